//! Adds what a blueprint has left running to what it asks for now, so that a rename gets around no limit.

use super::{Bound, Estimate, Line, Obstacle, known, product, rounded};
use crate::model::blueprint::Duration;
use crate::model::compute::Stranded;

impl Estimate {
    pub fn include(&mut self, old: Stranded) {
        let unknown = |fact: &str| old.obstacle(&format!("{fact}, so its cost has no bound"));
        let hourly = old.compute.hourly_usd.ok_or_else(|| unknown("has no known price"));
        let hours = old.hours_left.ok_or_else(|| unknown("is not certain to end"));
        let gpus = old.gpus.ok_or_else(|| old.obstacle("has an unknown number of GPUs"));
        let add = |sum: &mut Bound, part: Bound| *sum = sum.clone().and_then(|sum| Ok(sum + part?));
        add(&mut self.total_usd, product(&hours, &hourly));
        add(&mut self.gpu_hours, product(&hours, &gpus));
        add(&mut self.hourly_usd, hourly);
        add(&mut self.gpus, gpus);

        let cost = &mut self.cost;
        if cost.lines.is_empty() {
            (self.largest, cost.basis) = (old.key.into(), None);
        }
        cost.hourly_usd = cost.hourly_usd.zip(old.compute.hourly_usd).map(|(own, old)| rounded(own + old));
        (cost.max_usd, cost.gpu_hours) = (known(&self.total_usd), known(&self.gpu_hours));
        let detail = format!("still running, for the stack {}", old.stack.root());
        cost.lines.push(Line { subject: old.compute.id.clone(), detail, hourly_usd: old.compute.hourly_usd });
        let note =
            hours.err().map_or_else(|| format!("{} counts until its own deadline", old.subject()), |why| why.message);
        cost.basis = Some(Vec::from_iter(cost.basis.take().into_iter().chain([note])).join("; "));
        self.stranded.push(old);
    }

    pub fn stranded_without_teardown(&self) -> Option<Obstacle> {
        let old = self.stranded.iter().find(|old| !old.compute.ends_with_its_jobs)?;
        Some(old.obstacle("does not end with its jobs"))
    }

    pub fn stranded_beyond(&self, limit: Duration) -> Option<Obstacle> {
        let is_within = |old: &Stranded| old.hours_left.is_some() && old.max_runtime.is_some_and(|own| own <= limit);
        let old = self.stranded.iter().find(|old| !is_within(old))?;
        Some(old.obstacle(&format!("is not certain to end within {limit}")))
    }
}

impl Stranded {
    fn obstacle(&self, predicate: &str) -> Obstacle {
        Obstacle::new(self.key, format!("{} {predicate}", self.subject()), format!("end it first: {}", self.command))
    }
}
