//! Divides each rental's cost among the runs that were on it. What no run takes is idle time.

use std::collections::BTreeMap;
use std::iter::{Sum, successors};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::{Rate, Rental, RunSpan, Spending, day_of, hours, start_of};
use crate::model::compute::ComputeKind;
use crate::model::cost::rounded;
use crate::model::run::Status;

/// Its JSON form is public.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    pub usd: f64,
    pub gpu_hours: f64,
    // These six add up to `usd`.
    pub succeeded_usd: f64,
    pub failed_usd: f64,
    pub killed_usd: f64,
    pub running_usd: f64,
    pub unknown_usd: f64,
    pub idle_usd: f64,
    pub idle_hours: f64,
    /// Of the runs' cost, by their GPUs' samples.
    pub idle_gpu_usd: f64,
    /// Of compute that is taken to have ended, although that is not on record.
    pub inferred_usd: f64,
    pub unpriced_hours: f64,
    pub hours_without_gpu_count: f64,
    pub runs: u32,
    pub failed_runs: u32,
    pub killed_runs: u32,
}

/// Part of what one principal spent in one stack on one day.
pub struct Charge<'a> {
    pub stack: &'a str,
    pub principal: Option<&'a str>,
    pub day: Date,
    pub totals: Totals,
}

/// A run, with the label of its stack.
type Tenant<'a> = (&'a str, &'a RunSpan);

impl Spending {
    pub fn charges(&self, since: Timestamp) -> Vec<Charge<'_>> {
        let all = || self.stacks.iter().map(|(label, stack)| (label.as_str(), stack));
        let rentals = all().flat_map(|(label, stack)| stack.rentals.iter().map(move |rental| (label, rental)));
        let mut rentals = BTreeMap::from_iter(rentals.map(|(label, it)| (&it.key, (label, it, Vec::new()))));
        let mut charges = Vec::new();
        for (stack, run) in all().flat_map(|(label, stack)| stack.runs.iter().map(move |run| (label, run))) {
            let mut rented = run.rental.as_ref().and_then(|key| rentals.get_mut(key));
            rented.iter_mut().for_each(|(_, _, tenants)| tenants.push((stack, run)));
            let status = self.status(run, rented.map(|(_, rental, _)| *rental));
            if run.submitted_at >= since && status != Status::Skipped {
                let (principal, day) = (Some(run.principal.as_str()), day_of(run.submitted_at));
                charges.push(Charge { stack, principal, day, totals: Totals::of_run(status) });
            }
        }
        for (owner, rental, tenants) in rentals.into_values() {
            self.divide(owner, rental, tenants, since, &mut charges);
        }
        charges
    }

    /// A step writes its own outcome, so one that has none was killed with its cluster. Only an apply writes a Job's.
    fn status(&self, run: &RunSpan, rental: Option<&Rental>) -> Status {
        run.status.unwrap_or(match rental {
            Some(rental) if rental.is_running(self.now) => Status::Running,
            Some(rental) if rental.kind == ComputeKind::Cluster => Status::Interrupted,
            _ => Status::Unknown,
        })
    }

    fn divide<'a>(
        &self,
        owner: &'a str,
        rental: &'a Rental,
        mut tenants: Vec<Tenant<'a>>,
        since: Timestamp,
        charges: &mut Vec<Charge<'a>>,
    ) {
        tenants.retain(|(_, run)| run.start.is_some());
        tenants.sort_by_key(|(_, run)| run.start);
        let days = successors(Some(day_of(rental.start.max(since))), |day| day.tomorrow().ok());
        let last = rental.end.map_or(self.now, |end| end.min(self.now));
        let midnights = days.map_while(start_of).take_while(|&midnight| midnight < last);
        let cuts = tenants.iter().flat_map(|(_, run)| [run.start, run.end]).flatten().chain(midnights);
        let is_inferred = !rental.is_end_known && !rental.is_running(self.now);

        let (mut later, mut active) = (tenants.iter().copied().peekable(), Vec::<Tenant<'_>>::new());
        for (from, to) in rental.stretches(since, self.now, cuts) {
            active.extend(std::iter::from_fn(|| later.next_if(|(_, run)| run.start <= Some(from))));
            active.retain(|(_, run)| run.end.is_none_or(|end| from < end));
            let taken: f64 = active.iter().map(|(_, run)| run.share).sum();
            let part = |share: f64| Totals::of_time(rental.rate_at(from), hours(from, to) * share, is_inferred);
            let day = day_of(from);
            for &(stack, run) in &active {
                let totals = part(run.share / taken.max(1.0)).spent_on(self.status(run, Some(rental)), run.idle_share);
                charges.push(Charge { stack, principal: Some(&run.principal), day, totals });
            }
            if taken < 1.0 {
                let idle = part(1.0 - taken);
                let totals = Totals { idle_usd: idle.usd, idle_hours: hours(from, to) * (1.0 - taken), ..idle };
                charges.push(Charge { stack: owner, principal: rental.principal.as_deref(), day, totals });
            }
        }
    }
}

fn is_killed(status: Status) -> bool {
    matches!(status, Status::TimedOut | Status::Cancelled | Status::Interrupted)
}

impl Totals {
    fn of_run(status: Status) -> Self {
        let (failed_runs, killed_runs) = ((status == Status::Failed).into(), is_killed(status).into());
        Self { runs: 1, failed_runs, killed_runs, ..Self::default() }
    }

    fn of_time(Rate { hourly_usd, gpus, .. }: Rate, hours: f64, is_inferred: bool) -> Self {
        let usd = hourly_usd.unwrap_or(0.0) * hours;
        Self {
            usd,
            gpu_hours: gpus.unwrap_or(0.0) * hours,
            inferred_usd: if is_inferred { usd } else { 0.0 },
            unpriced_hours: if hourly_usd.is_none() { hours } else { 0.0 },
            hours_without_gpu_count: if gpus.is_none() { hours } else { 0.0 },
            ..Self::default()
        }
    }

    fn spent_on(mut self, status: Status, idle_share: Option<f64>) -> Self {
        let part = match status {
            Status::Succeeded => &mut self.succeeded_usd,
            Status::Failed | Status::Skipped => &mut self.failed_usd,
            Status::TimedOut | Status::Cancelled | Status::Interrupted => &mut self.killed_usd,
            Status::Pending | Status::Running => &mut self.running_usd,
            Status::Unknown => &mut self.unknown_usd,
        };
        *part = self.usd;
        Self { idle_gpu_usd: self.usd * idle_share.unwrap_or(0.0), ..self }
    }

    fn amounts(&mut self) -> [&mut f64; 13] {
        [
            &mut self.usd,
            &mut self.gpu_hours,
            &mut self.succeeded_usd,
            &mut self.failed_usd,
            &mut self.killed_usd,
            &mut self.running_usd,
            &mut self.unknown_usd,
            &mut self.idle_usd,
            &mut self.idle_hours,
            &mut self.idle_gpu_usd,
            &mut self.inferred_usd,
            &mut self.unpriced_hours,
            &mut self.hours_without_gpu_count,
        ]
    }
}

/// Only the sum is rounded.
impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for mut part in parts {
            all.amounts().into_iter().zip(part.amounts()).for_each(|(sum, amount)| *sum += *amount);
            all.runs += part.runs;
            all.failed_runs += part.failed_runs;
            all.killed_runs += part.killed_runs;
        }
        all.amounts().into_iter().for_each(|sum| *sum = rounded(*sum));
        all
    }
}
