//! Kubernetes' part of a plan.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::api::Kind;
use super::apply::perform;
use super::manifest::{Bundle, Manifest};
use super::observe::Found;
use super::places::Note;
use crate::model::blueprint::Teardown;
use crate::model::run::{Activity, AttemptRef, KubernetesPlacement, Need, Place};
use crate::platform;
use crate::platform::dispatch::{Assigned, PlatformOperation, Previewer, World};
use crate::platform::plan::{CommonSteps, NewAttempt, Plan, StepId};
use crate::platform::traits::{Effect, Execution, Perform};
use crate::util::progress::Progress;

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
        /// Those that must first leave its queue, however they end.
        ahead: Vec<AttemptRef>,
    },
    /// Removes an attempt's Job, now that its outcome is recorded, unless `teardown` keeps it.
    Clean {
        attempt: AttemptRef,
        placement: KubernetesPlacement,
        teardown: Teardown,
    },
}

impl From<Operation> for platform::Operation {
    fn from(operation: Operation) -> Self {
        Self::Platform(PlatformOperation::Kubernetes(operation))
    }
}

pub fn own_steps(plan: &Plan) -> impl Iterator<Item = (StepId, &Operation)> {
    plan.steps.iter().filter_map(|step| match step.operation.platform()? {
        PlatformOperation::Kubernetes(operation) => Some((step.id, operation)),
        _ => None,
    })
}

/// Each attempt goes its own way: its needs, its start, its outcome, and then its clean-up.
pub fn order(plan: &mut Plan, common: &CommonSteps) -> Vec<StepId> {
    let [mut notes, mut logs, mut removals, mut preparations, mut of_attempts] = Default::default();
    let mut edges = Vec::new();
    for (id, operation) in own_steps(plan) {
        let group: &mut Vec<StepId> = match operation {
            Operation::Note(..) => &mut notes,
            Operation::KeepLog(..) => &mut logs,
            Operation::Remove { .. } => &mut removals,
            Operation::Prepare { .. } => &mut preparations,
            Operation::Start { attempt, ahead, .. } => {
                let awaited = attempt.needs.iter().flat_map(Need::attempts).chain(ahead.iter().cloned());
                edges.extend(awaited.filter_map(|other| Some((id, *common.follows.get(&other)?))));
                edges.push((common.follows[&attempt.at], id));
                &mut of_attempts
            }
            Operation::Clean { attempt, .. } => {
                edges.push((id, common.follows[attempt]));
                &mut of_attempts
            }
        };
        group.push(id);
    }
    // No running job is given up for a successor that cannot start.
    plan.order(&[&common.stops[..], &common.overwrites].concat(), &[&notes]);
    notes.extend(logs);
    // A Job may be all that knows its outcome and its log.
    plan.order(&removals, &[&common.records, &notes, &common.stops]);
    plan.order(&preparations, &[&common.records, &notes, &common.stops, &common.removals]);
    plan.order(&of_attempts, &[&common.before_start(), &notes, &preparations]);
    plan.order_pairs(edges);
    [notes, preparations].concat()
}

#[async_trait(?Send)]
impl Perform for Operation {
    fn attempts(&self) -> &[NewAttempt] {
        if let Self::Start { attempt, .. } = self { std::slice::from_ref(attempt) } else { &[] }
    }

    fn is_removal(&self) -> bool {
        matches!(self, Self::Remove { .. })
    }

    fn subject(&self) -> Option<(String, Activity)> {
        match self {
            Self::Note(..) | Self::KeepLog(..) | Self::Start { .. } => None,
            Self::Remove { address, .. } => Some((address.clone(), Activity::Teardown)),
            Self::Prepare { .. } => Some(("kubernetes".to_owned(), Activity::Provision)),
            Self::Clean { attempt, .. } => Some((attempt.address(), Activity::Teardown)),
        }
    }

    async fn effects(&self, _: &Assigned, _: Previewer) -> Result<Vec<Effect>> {
        let sent = self.manifests().into_iter().map(|manifest| Effect::Manifest {
            name: format!("{} {}", manifest.kind, manifest.name()),
            body: manifest.body.clone(),
        });
        let deleted = self.deletions().map(|Found { kind, metadata, .. }| Effect::Deletion {
            name: format!("{kind} {}", metadata.name),
            uid: metadata.uid.clone(),
        });
        Ok(sent.chain(deleted).collect())
    }

    async fn perform(&self, execution: &Execution<'_>) -> Result<()> {
        perform(execution.world, self, execution.progress).await
    }

    /// This needs no lock: a note only says where to look.
    async fn make_findable(&self, world: &World, _: &Progress) -> Result<()> {
        let Self::Note(place, kinds) = self else { return Ok(()) };
        let noted = Note::write(world, place, kinds).await;
        noted.with_context(|| format!("{place} may hold what only a destroy with this blueprint finds"))
    }
}

impl Operation {
    /// What it deletes, other than an ended attempt's leftovers and what goes with its owner.
    fn deletions(&self) -> impl Iterator<Item = &Found> {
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
