//! Whether an apply that has lost its compute may start more, within the jobs' `retries` and the reviewed cost.
//!
//! The cost of a plan is that of its compute until `max_runtime`. So new compute gets only the time that is left.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Checked;
use super::executor::Summary;
use crate::model::blueprint::Duration;
use crate::model::run::Status;
use crate::platform::Loss;

/// With less, the nodes would be paid for starting and ending.
const MIN_TIME_LEFT: SignedDuration = SignedDuration::from_mins(5);
/// These are no job's fault, and take none of its retries.
const MAX_EARLY_LAUNCHES: u32 = 3;

/// What an apply has used up on compute that it lost.
#[derive(Clone, Debug, Default)]
pub struct Spent {
    pub time: Option<Duration>,
    /// Of each job that was lost with it.
    pub retries: BTreeMap<String, u32>,
    early_launches: u32,
}

impl Spent {
    /// Adds the loss that ended an execution, and returns its reason too. `None` if that is not all that went wrong, or
    /// if too little is left.
    pub fn after(
        &self,
        summary: &Summary,
        checked: &Checked,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Option<(Self, String)> {
        let lost = Vec::from_iter(summary.outcomes.iter().filter(|(_, outcome)| outcome.status != Status::Succeeded));
        let of_jobs = lost.iter().map(|(_, end)| end.reason.clone().filter(|_| end.status == Status::Interrupted));
        let of_steps = summary.errors.iter().map(|error| Some(error.root_cause().to_string()));
        let reasons: Vec<String> = of_jobs.chain(of_steps).collect::<Option<_>>()?;
        let losses: Vec<Loss> = reasons.iter().map(|reason| checked.target.loss(reason)).collect::<Option<_>>()?;

        let mut spent = self.clone();
        let is_early = losses.first()? == &Loss::EarlyLaunch;
        spent.early_launches += u32::from(is_early);
        let any_has_started = lost.iter().any(|(_, outcome)| outcome.started_at.is_some());
        let mut have_retries = Vec::new();
        for (attempt, outcome) in &lost {
            let before = self.retries.get(&attempt.job).copied().unwrap_or_default();
            let used = spent.retries.entry(attempt.job.clone()).or_default();
            // One that only waited behind the job that was lost has no say.
            if !is_early && outcome.started_at.is_some() == any_has_started {
                // Once for a search, however many of its trials were lost.
                *used = before + 1;
                have_retries.push(*used <= checked.desired.jobs.get(&attempt.job)?.definition.retries);
            }
        }
        let is_allowed = match () {
            () if is_early => spent.early_launches <= MAX_EARLY_LAUNCHES,
            () if any_has_started => !have_retries.contains(&false),
            () => have_retries.contains(&true),
        };

        let minutes = u32::try_from(now.duration_since(started_at).as_mins() + 1).ok()?;
        let time = *spent.time.insert(Duration::from_seconds(minutes.checked_mul(60)?));
        let has_time = |limit: Duration| SignedDuration::from(limit) - time.into() >= MIN_TIME_LEFT;
        (is_allowed && checked.desired.max_runtime.is_none_or(has_time)).then(|| (spent, reasons[0].clone()))
    }
}
