//! All that outlives a gpuplan process.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::fault_rates::FaultRates;
use super::identity::{Identity, Run};
use super::ledger::{Ledger, Life, Promise};
use super::searches::Searches;
use super::trace::trace;
use super::{aws, blueprint, kubernetes};
use crate::model::run::Status;
use crate::model::stack::Folder;

const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Each can be turned off, at the edge of the engine, to show that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// The SDK's own retries are off.
    NoBlindRetries,
    /// Compute carries its deadline.
    Deadline,
    /// The lock and the claims are conditional writes.
    ConditionalWrites,
    /// Listings are narrowed to the stack's mark.
    Mark,
    /// A step does not run an attempt that was given up on.
    LateStepStops,
    /// A step says in the store that it has started.
    StartMarker,
}

pub struct Cloud {
    without: Option<Safeguard>,
    epoch: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub fault_rates: FaultRates,
    pub s3: aws::Bucket,
    pub emr: aws::Emr,
    pub ec2: aws::Ec2,
    pub kubernetes: kubernetes::Objects,
    pub ledger: Ledger,
    /// An input may be overwritten during the commands that are running.
    pub is_meddled_with: bool,
    /// Whether `etl` writes to a table of its own choice.
    pub has_table: bool,
    pub searches: Searches,
}

impl State {
    pub fn recorded_status(&self, run: &Run) -> Option<Status> {
        let records = self.s3.list(run.record("").key());
        Status::FINAL.into_iter().find(|status| records.contains_key(&format!("{status}.json")))
    }

    fn claimed(&self) -> Vec<Run> {
        Identity::ALL.into_iter().flat_map(|identity| self.runs_with(identity, "claim.json")).collect()
    }

    /// An input has been written, and nothing on record says that these attempts had ended before.
    pub fn spoil_unverified(&mut self) {
        let unverified = self.claimed().into_iter().filter(|run| !self.s3.has(&run.record("verified.json")));
        self.ledger.spoiled.extend(unverified);
    }

    /// Once two forms of `etl` may have written the one table, an earlier result may be gone.
    pub fn spoil_sharers_of_table(&mut self) {
        let claimed = if self.has_table { self.claimed() } else { Vec::new() };
        let mut writers = claimed.iter().filter(|run| run.at.job == "etl");
        if writers.next().is_some_and(|first| writers.any(|other| !other.has_same_key(first))) {
            self.ledger.spoiled.extend(claimed);
        }
    }

    /// The attempts that have this file among their records.
    pub fn runs_with(&self, identity: Identity, file: &str) -> Vec<Run> {
        let records = self.s3.list(identity.stack().folder(Folder::Runs).key());
        records.keys().filter_map(|path| Run::of(identity, path.strip_suffix(file)?.strip_suffix('/')?)).collect()
    }
}

impl Default for Cloud {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Cloud {
    pub fn new(without: Option<Safeguard>) -> Self {
        let epoch = Instant::now();
        let state = State { s3: aws::Bucket::new(move || EPOCH + epoch.elapsed()), ..State::default() };
        Self { without, epoch, state: Mutex::new(state) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn now(&self) -> Timestamp {
        EPOCH + self.epoch.elapsed()
    }

    pub fn has(&self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }

    pub fn trace(&self, event: fmt::Arguments<'_>) {
        trace(format_args!("{:>10.3} {event}", self.epoch.elapsed().as_secs_f64()));
    }

    /// Holds compute that starts now to its deadline, whether or not any client is left.
    pub fn watch(
        self: &Arc<Self>,
        what: String,
        grace: Duration,
        is_running: impl Fn(&State) -> bool + Send + 'static,
    ) {
        let cloud = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(blueprint::MAX_LIFETIME + grace).await;
            let mut state = cloud.state();
            if is_running(&state) {
                state.ledger.violation(Promise::Deadline, format!("{what} is still running"));
            }
        });
    }

    pub fn start(self: &Arc<Self>, run: &Run) -> Life {
        let life = {
            let mut state = self.state();
            state.spoil_sharers_of_table();
            if state.is_meddled_with {
                state.spoil_unverified();
            }
            state.ledger.start(run)
        };
        let alive = Arc::downgrade(&life);
        self.watch(run.to_string(), Duration::ZERO, move |_| alive.strong_count() > 0);
        life
    }

    /// The faults end, and with them the lag of what is unlisted.
    pub fn stop_faults(&self) {
        let (now, mut state) = (self.now(), self.state());
        state.fault_rates = FaultRates::default();
        state.emr.list_all(now);
        state.ec2.list_all(now);
    }
}
