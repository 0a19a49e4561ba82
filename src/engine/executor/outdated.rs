//! A plan that events overtake while it is being carried out, and how far the consent to it reaches.

use std::collections::BTreeSet;

use crate::model::artifact::Version;
use crate::model::change::{Action, Change};
use crate::model::location::Location;
use crate::model::run::AttemptRef;
use crate::model::saved_plan::Facts;
use crate::platform::{Operation, Plan};

/// What a plan would do, as far as consent is concerned.
pub struct Scope {
    inputs: Facts,
    changes: Vec<Change>,
    ended_clusters: BTreeSet<String>,
    /// Other people's files at `publish`, and their versions.
    replaced_files: BTreeSet<(Location, Version)>,
    pub attempts: BTreeSet<AttemptRef>,
}

impl Scope {
    pub fn of(plan: &Plan, inputs: &Facts) -> Self {
        let ended_clusters =
            plan.operations().filter_map(|operation| Some(operation.platform()?.ended_cluster()?.to_owned()));
        let mut replaced_files = BTreeSet::new();
        for operation in plan.operations() {
            if let Operation::Publish { to, taken_over, .. } = operation {
                replaced_files.extend(taken_over.iter().map(|(path, file)| (to.join(path), file.version.clone())));
            }
        }
        Self {
            replaced_files,
            inputs: inputs.clone(),
            changes: plan.changes.clone(),
            ended_clusters: ended_clusters.collect(),
            attempts: plan.attempts().map(|new| new.at.clone()).collect(),
        }
    }

    /// Whether a later plan for the same blueprint does only what is left of this one. Its attempts may be others.
    pub fn covers(&self, later: &Self) -> bool {
        self.covers_with(later, |_| false)
    }

    /// The same for a plan that makes up for lost compute, which it may create anew for the jobs that ran on it.
    pub fn covers_relaunch(&self, later: &Self) -> bool {
        let was_followed =
            |job: &str| self.changes.iter().any(|old| old.address == job && old.action == Action::Attach);
        self.covers_with(later, |change| {
            change.action == Action::Create || (change.action == Action::Run && was_followed(&change.address))
        })
    }

    fn covers_with(&self, later: &Self, is_allowed: impl Fn(&Change) -> bool) -> bool {
        let is_approved = |change| self.changes.iter().any(|approved| is_part_of(change, approved));
        later.inputs == self.inputs
            && later.ended_clusters.is_subset(&self.ended_clusters)
            && later.replaced_files.is_subset(&self.replaced_files)
            && later.changes.iter().all(|change| is_approved(change) || is_allowed(change))
    }
}

fn is_part_of(change: &Change, approved: &Change) -> bool {
    use Action::*;
    change.address == approved.address
        && match (approved.action, change.action) {
            // A job's update publishes its result.
            (Run, Run) | (Run | Attach, Attach | Update) | (Replace, Create | Delete) => true,
            _ => change == approved,
        }
}

#[cfg(test)]
mod tests {
    use Action::*;

    use super::*;

    fn scope(changes: &[(Action, &str)]) -> Scope {
        let changes = changes.iter().map(|&(action, address)| Change::new(action, address, "")).collect();
        Scope::of(&Plan { changes, ..Plan::default() }, &Facts::new())
    }

    #[test]
    fn consent_covers_the_rest_of_a_plan_and_nothing_else() {
        let approved = scope(&[(Replace, "emr.cluster"), (Run, "jobs.fit"), (Attach, "jobs.etl")]);
        assert!(approved.covers(&scope(&[])));
        assert!(approved.covers(&scope(&[(Delete, "emr.cluster"), (Update, "jobs.fit")])));
        assert!(approved.covers(&scope(&[(Create, "emr.cluster"), (Run, "jobs.fit")])));

        for more in [(Run, "jobs.etl"), (Delete, "jobs.fit"), (Run, "jobs.score")] {
            assert!(!approved.covers(&scope(&[more])), "{more:?}");
        }
        assert!(!scope(&[(Run, "jobs.fit")]).covers(&scope(&[(Create, "emr.cluster"), (Run, "jobs.fit")])));
        assert!(!approved.covers(&Scope { ended_clusters: ["j-OTHER".to_owned()].into(), ..scope(&[]) }));
        let theirs = ("s3://prod/model.json".parse().unwrap(), "etag".to_owned());
        assert!(!approved.covers(&Scope { replaced_files: [theirs].into(), ..scope(&[]) }));
        assert!(!approved.covers(&Scope { inputs: [("artifacts.raw".into(), "new".into())].into(), ..scope(&[]) }));
    }
}
