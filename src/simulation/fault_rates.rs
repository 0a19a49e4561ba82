//! What goes wrong on the platforms' side. Each seed leaves most of it out, so that rare faults are not drowned.

use std::ops::Range;
use std::time::Duration;

/// The default is a day on which nothing goes wrong.
#[derive(Clone, Debug, Default)]
pub struct FaultRates {
    /// The chance that a call gets no answer. It may have taken effect.
    pub silence: f64,
    /// The same, for the calls that start or end compute.
    pub silence_on_compute: f64,
    /// How long something new may be missing from AWS's listings.
    pub listing_lag: Duration,
    /// The share of EMR's rates that the rest of the account uses.
    pub rate_taken: f64,
    pub failed_launch: f64,
    pub hung_start: f64,
    pub spot_loss: f64,
    pub failed_job: f64,
    pub hung_job: f64,
    /// A node cannot write a job's outcome to the store.
    pub lost_record: f64,
    /// The chance that one of a node's other requests to the store fails.
    pub failed_node_call: f64,
    /// A call that nobody may make, for a scenario that needs it beside another fault.
    pub denied: Option<&'static str>,
}

/// What becomes of one run of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOutcome {
    Succeeds,
    Fails,
    Hangs,
    LosesItsNode,
}

impl FaultRates {
    pub fn random() -> Self {
        let sometimes = |most: f64| if chance(0.25) { fastrand::f64() * most } else { 0.0 };
        Self {
            silence: sometimes(0.05),
            silence_on_compute: sometimes(0.9),
            listing_lag: Duration::from_secs_f64(sometimes(30.0).max(sometimes(300.0))),
            rate_taken: sometimes(0.95),
            failed_launch: sometimes(0.5),
            hung_start: sometimes(0.4),
            spot_loss: sometimes(0.5),
            failed_job: sometimes(0.6),
            hung_job: sometimes(0.4),
            lost_record: sometimes(0.8),
            failed_node_call: sometimes(0.9),
            denied: None,
        }
    }

    pub fn fate(&self) -> (JobOutcome, Duration) {
        let odds = [
            (self.failed_job, JobOutcome::Fails),
            (self.spot_loss, JobOutcome::LosesItsNode),
            (self.hung_job, JobOutcome::Hangs),
        ];
        match odds.into_iter().find(|(odds, _)| chance(*odds)).map_or(JobOutcome::Succeeds, |(_, fate)| fate) {
            JobOutcome::Hangs => (JobOutcome::Hangs, Duration::from_hours(24 * 365)),
            fate => (fate, seconds(1..40)),
        }
    }
}

/// For what is done once for all seeds, and draws on the generator. No history may depend on which one did it.
pub fn aside<T>(work: impl FnOnce() -> T) -> T {
    let seed = fastrand::get_seed();
    let result = work();
    fastrand::seed(seed);
    result
}

pub fn chance(odds: f64) -> bool {
    fastrand::f64() < odds
}

pub fn seconds(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range.start * 1000..range.end * 1000))
}

pub fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}
