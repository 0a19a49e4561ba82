//! A plan as the executor reads it: what to do, and what each operation has to wait for.

use std::path::PathBuf;

use crate::artifact::Upload;
use crate::blueprint::{Duration, JobResult};
use crate::digest::Digest;
use crate::job::CommandLine;
use crate::platform::{emr, kubernetes};
use crate::run::verify::{Planned, Verified};
use crate::run::{AttemptRef, Claim, Current, KeyInputs, Outcome, Watch};
use crate::sizing::Sizing;
use crate::store::{Listing, Location};

#[derive(Clone, Debug)]
pub struct NewAttempt {
    pub at: AttemptRef,
    pub key: Digest,
    pub key_inputs: KeyInputs,
    pub settings: Digest,
    pub watches: Vec<(Watch, Option<Planned>)>,
    pub command: CommandLine,
    pub fit: Sizing,
    pub checkpoints: Option<Location>,
    /// The attempts that have yet to succeed before this one starts.
    pub needs: Vec<AttemptRef>,
    pub timeout: Option<Duration>,
    pub retries: u32,
}

#[derive(Clone, Debug)]
pub enum Operation {
    /// Writes down an outcome that only the platform knew.
    Record(AttemptRef, Outcome),
    /// Writes down what a success is held to.
    Verify(AttemptRef, Verified),
    /// Writes down that a success does not count.
    Reject(AttemptRef, Outcome),
    Choose {
        job: String,
        current: Current,
    },
    /// With `is_run_again`, a new attempt has the same key, and must not start if this one turns out to have succeeded.
    Stop {
        claim: Box<Claim>,
        is_run_again: bool,
    },
    Upload {
        address: String,
        upload: Upload,
    },
    Emr {
        region: String,
        operation: emr::Operation,
    },
    Kubernetes(kubernetes::Operation),
    StartLocal {
        attempts: Vec<NewAttempt>,
        folder: PathBuf,
        max_runtime: Option<Duration>,
    },
    Follow(AttemptRef),
    Publish {
        attempt: AttemptRef,
        result: JobResult,
        format: Option<&'static str>,
        to: Location,
        /// The files there that the stack did not write, and that the plan names.
        taken_over: Listing,
    },
    Purge,
}

/// Operations start in this order, except where [`Operation::waits_for`] lets them overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Record,
    /// Into the store, where nothing is overwritten.
    Upload,
    Bridge,
    Stop,
    /// To a named destination, which a running job may be reading.
    Overwrite,
    /// Roles: a stopped job loses its rights, and no cluster is replaced by one that could not get them.
    Grant,
    /// Ending a cluster that nothing takes the place of.
    Remove,
    /// Ending a cluster that is being replaced, once its successor has all that it needs.
    Replace,
    Dismantle,
    Prepare,
    Update,
    Start,
    Await,
    Follow,
    Publish,
    Teardown,
    Purge,
}

impl Operation {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Record(..) | Self::Verify(..) | Self::Reject(..) | Self::Choose { .. } => Stage::Record,
            Self::Stop { .. } => Stage::Stop,
            Self::Upload { upload, .. } if upload.remote_state.is_addressed_by_content => Stage::Upload,
            Self::Upload { .. } => Stage::Overwrite,
            Self::Emr { operation, .. } => operation.stage(),
            Self::Kubernetes(operation) => operation.stage(),
            Self::StartLocal { .. } => Stage::Start,
            Self::Follow(_) => Stage::Follow,
            Self::Publish { .. } => Stage::Publish,
            Self::Purge => Stage::Purge,
        }
    }

    /// The attempts that it starts.
    pub fn attempts(&self) -> &[NewAttempt] {
        use emr::Operation::{Launch, Submit};
        match self {
            Self::StartLocal { attempts, .. } => attempts,
            Self::Emr { operation: Launch { batch, .. } | Submit { batch, .. }, .. } => &batch.attempts,
            Self::Kubernetes(kubernetes::Operation::Start { attempt, .. }) => std::slice::from_ref(attempt),
            _ => &[],
        }
    }

    /// Whether this may start only once `other` has succeeded.
    pub fn waits_for(&self, other: &Self) -> bool {
        use Stage::*;
        use kubernetes::Operation::{Clean, Start as StartJob};
        // On Kubernetes each attempt goes its own way: needs, start, outcome, clean-up.
        match (self, other) {
            (Self::Publish { attempt, .. } | Self::Kubernetes(Clean { attempt, .. }), Self::Follow(followed)) => {
                return attempt == followed;
            }
            (Self::Kubernetes(StartJob { attempt, .. }), Self::Follow(followed)) => {
                return attempt.needs.contains(followed);
            }
            (Self::Follow(followed), Self::Kubernetes(StartJob { attempt, .. })) => return attempt.at == *followed,
            (Self::Publish { .. } | Self::Kubernetes(Clean { .. }), Self::Kubernetes(StartJob { .. })) => return false,
            _ => {}
        }
        match (self.stage(), other.stage()) {
            // Compute that is no longer wanted ends whatever else fails.
            (Remove, _) => false,
            (Teardown, Await | Publish) => false,
            (Dismantle | Prepare | Update, Upload | Overwrite) | (Follow | Publish, Await) => false,
            (own, earlier) => earlier < own,
        }
    }

    /// Whether `--detach` leaves it out.
    pub fn needs_watching(&self, operations: &[Self]) -> bool {
        let is_watch = |operation: &Self| matches!(operation.stage(), Stage::Await | Stage::Follow | Stage::Teardown);
        is_watch(self) || operations.iter().any(|other| is_watch(other) && self.waits_for(other))
    }
}
