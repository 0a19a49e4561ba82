//! What really ran, as only the platforms know it, and the promises that were broken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::identity::{Identity, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// No compute outlives its deadline.
    Deadline,
    /// Once the faults are over, applying leads to an empty plan.
    Convergence,
    /// No attempt starts twice, no finished job runs again, and each run key has one result.
    OneResult,
    /// Nothing unowned is changed.
    Ownership,
    /// Exit statuses and records say what is so.
    Honesty,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub detail: String,
}

/// An attempt runs for as long as its platform holds this.
pub type Life = Arc<()>;

#[derive(Default)]
pub struct Ledger {
    started: BTreeMap<Run, Weak<()>>,
    /// The runs whose success a platform or the store can vouch for.
    pub finished: BTreeSet<Run>,
    /// The runs whose input or result somebody has changed since, so that their work may be done again.
    pub spoiled: BTreeSet<Run>,
    pub first_violation: Option<Violation>,
}

impl Ledger {
    pub fn violation(&mut self, promise: Promise, detail: String) {
        self.first_violation.get_or_insert(Violation { promise, detail });
    }

    pub fn start(&mut self, run: &Run) -> Life {
        let life = Life::default();
        if self.started.insert(run.clone(), Arc::downgrade(&life)).is_some() {
            self.violation(Promise::OneResult, format!("{run} started twice"));
        }
        self.refuse_repeat(run);
        life
    }

    pub fn finish(&mut self, run: &Run) {
        self.refuse_repeat(run);
        self.finished.insert(run.clone());
    }

    pub fn running(&self) -> impl Iterator<Item = &Run> {
        self.started.iter().filter(|(_, life)| life.strong_count() > 0).map(|(run, _)| run)
    }

    /// Its attempts are numbered from 1 again.
    pub fn purge(&mut self, identity: Identity) {
        self.started.retain(|run, _| run.identity != identity);
        self.finished.retain(|run| run.identity != identity);
        self.spoiled.retain(|run| run.identity != identity);
    }

    fn refuse_repeat(&mut self, run: &Run) {
        if let Some(done) = self.finished.difference(&self.spoiled).find(|done| done.has_same_key(run)) {
            self.violation(Promise::OneResult, format!("{run} ran although {done} has succeeded"));
        }
    }

    pub fn touch(&mut self, is_own: bool, what: impl FnOnce() -> String) {
        if !is_own {
            self.violation(Promise::Ownership, what());
        }
    }
}
