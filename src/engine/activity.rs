//! What a stack has running at this moment, and what that costs. Reading it takes no lock and writes nothing.

use anyhow::Result;

use super::Entry;
use crate::model::blueprint::Teardown;
use crate::model::compute::LiveCompute;
use crate::model::run::{Attempt, History};
use crate::platform::{Compute, Target, World};
use crate::util::unread::Unread;

#[derive(Debug, Default)]
pub struct Activity {
    pub compute: Vec<LiveCompute>,
    /// Each job's current attempt, and every attempt that has no recorded outcome.
    pub runs: Vec<Entry>,
    /// The reads that failed.
    pub unread: Vec<String>,
    /// Other places that the stack has used, which cannot be reached from here.
    pub out_of_reach: Vec<String>,
    pub observed: Compute,
}

impl Activity {
    pub async fn read(world: &World, target: Option<&Target>) -> Self {
        let [mut on_platforms, mut unread] = <[Unread; 2]>::default();
        let records = world.records();
        let (runs, observed) = futures::join!(
            async {
                Entry::read_all(world, of_interest(&History::recorded(&world.storage, &world.stack).await?)).await
            },
            Compute::observe(world, &records, target, false, &mut on_platforms),
        );
        let (runs, compute) = (unread.note(runs), observed.live(world, &mut unread).await);
        let mut activity = Self { runs, compute, out_of_reach: observed.out_of_reach(), observed, unread: Vec::new() };
        activity.add_own_compute();

        let unasked = activity.runs.iter().filter_map(|run| run.unread.clone());
        for failure in [unread, on_platforms].iter().flat_map(Unread::messages).chain(unasked) {
            if !activity.unread.contains(&failure) {
                activity.unread.push(failure);
            }
        }

        activity.out_of_reach.dedup();
        // One that `on-success` holds has done its work, and stays all the same.
        if target.and_then(|target| target.teardown()) == Some(Teardown::OnSuccess)
            && activity.idle(world.clock.now()).is_some()
        {
            activity.compute.iter_mut().for_each(|compute| compute.ends_with_its_jobs = false);
        }
        activity
    }

    /// What may be running, going by the store alone.
    pub async fn recall(world: &World) -> Result<Self> {
        let (runs, compute) = futures::try_join!(
            async {
                let records = world.records();
                Entry::recall_all(&records, of_interest(&History::of(&records).await?)).await
            },
            Compute::recall(world)
        )?;
        let mut activity = Self { runs, compute, ..Self::default() };
        activity.add_own_compute();
        Ok(activity)
    }

    /// Only a record knows the price of what is one attempt's alone, and it stands in for that if it could not be seen.
    fn add_own_compute(&mut self) {
        for run in &self.runs {
            let Some(own) = run.own_compute() else { continue };
            match self.compute.iter_mut().find(|seen| seen.id == own.id) {
                Some(seen) => seen.hourly_usd = run.hourly_usd,
                None if run.may_be_live() => self.compute.push(own),
                None => {}
            }
        }
    }

    pub fn live_runs(&self) -> impl Iterator<Item = &Entry> {
        self.runs.iter().filter(|run| run.may_be_live())
    }

    pub fn is_idle(&self) -> bool {
        self.compute.is_empty() && self.live_runs().next().is_none()
    }

    /// Unknown if any part is, or if a failed read may hide all of it.
    pub fn hourly_usd(&self) -> Option<f64> {
        let total = self.compute.iter().map(|compute| compute.hourly_usd).sum::<Option<f64>>();
        total.filter(|_| self.unread.is_empty() || !self.compute.is_empty()).map(crate::model::cost::rounded)
    }
}

fn of_interest(history: &History) -> impl Iterator<Item = &Attempt> {
    history.0.values().flat_map(|job| {
        let is_current = |attempt: &Attempt| job.current().is_some_and(|current| current.at == attempt.at);
        job.attempts.iter().filter(move |attempt| !attempt.is_recorded || is_current(attempt))
    })
}
