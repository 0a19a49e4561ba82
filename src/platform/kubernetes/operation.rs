//! Kubernetes' part of a plan.

use std::collections::BTreeSet;

use super::api::Kind;
use super::manifest::{Bundle, Manifest};
use super::observe::Found;
use super::places::Note;
use super::records::{KubernetesPlacement, Place};
use crate::blueprint::Teardown;
use crate::plan::{self, NewAttempt, Stage};
use crate::run::AttemptRef;

#[derive(Clone, Debug)]
pub enum Operation {
    /// Before these kinds of object are sent there.
    Note(Place, BTreeSet<Kind>),
    /// For an attempt that ended while nobody was following it.
    KeepLog(AttemptRef, KubernetesPlacement),
    /// The `notes` go last, once nothing is left that they would lead to.
    Remove {
        address: String,
        place: Place,
        objects: Vec<Found>,
        notes: Vec<Note>,
    },
    Prepare {
        place: Place,
        manifests: Vec<Manifest>,
    },
    /// Nothing in the cluster orders Jobs, so this waits for the attempts that it needs.
    Start {
        attempt: Box<NewAttempt>,
        placement: KubernetesPlacement,
        bundle: Box<Bundle>,
    },
    /// Removes an attempt's Job, now that its outcome is recorded, unless `teardown` keeps it.
    Clean {
        attempt: AttemptRef,
        placement: KubernetesPlacement,
        teardown: Teardown,
    },
}

impl From<Operation> for plan::Operation {
    fn from(operation: Operation) -> Self {
        Self::Kubernetes(operation)
    }
}

impl Operation {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Note(..) | Self::KeepLog(..) => Stage::Record,
            Self::Remove { .. } => Stage::Dismantle,
            Self::Prepare { .. } => Stage::Prepare,
            Self::Start { .. } => Stage::Start,
            Self::Clean { .. } => Stage::Teardown,
        }
    }

    /// What it deletes, other than an ended attempt's leftovers and what goes with its owner.
    pub fn deletions(&self) -> impl Iterator<Item = &Found> {
        let objects = match self {
            Self::Remove { address, objects, .. } if !address.starts_with("jobs.") => objects.as_slice(),
            _ => &[],
        };
        objects.iter().filter(|found| found.metadata.owner_references.is_empty())
    }

    /// What it sends.
    pub fn manifests(&self) -> Vec<&Manifest> {
        match self {
            Self::Prepare { manifests, .. } => manifests.iter().collect(),
            Self::Start { bundle, .. } => bundle.manifests().collect(),
            _ => Vec::new(),
        }
    }
}

/// A Job that Kubernetes has finished with holds no resources, so it may stay for inspection. Its PodGroup may not.
pub fn keeps_finished_job(teardown: Teardown, has_succeeded: bool) -> bool {
    teardown == Teardown::Manual || (teardown == Teardown::OnSuccess && !has_succeeded)
}
