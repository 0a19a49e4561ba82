//! This machine as a blueprint's target.

use super::operation::Start;
use super::queue::how_many_fit;
use super::sizing::{as_trial, on_this_machine};
use crate::model::blueprint::properties::Given;
use crate::model::blueprint::{Blueprint, JobDefinition, TargetKind};
use crate::model::capabilities::{Capabilities, SecretSources, SparkSupport, TrainerSupport};
use crate::model::cost::{Estimate, Obstacle};
use crate::model::desired::{Desired, Job};
use crate::model::job::Launch;
use crate::model::policy::Facts;
use crate::model::run::{KeyInputs, Placement};
use crate::model::sizing::Sizing;
use crate::platform::dispatch::{Compute, PlatformOperation};
use crate::platform::plan::{NewAttempt, Operation, Plan};
use crate::platform::traits::{PlanContext, Platform, SshSources};

pub struct Machine {
    pub spark_master: String,
}

pub fn capabilities(blueprint: &Blueprint) -> Capabilities {
    let master = blueprint.local.as_ref().and_then(|local| local.spark_master.clone());
    let help = "export the variable instead: a local job inherits gpuplan's environment";
    Capabilities {
        is_local: true,
        secrets: SecretSources { target: "this machine", keys: &[], help },
        spark: SparkSupport { master: master.unwrap_or_else(|| "local[*]".to_owned()), ..SparkSupport::default() },
        trainer: TrainerSupport { starts_workers: true, ..TrainerSupport::default() },
        ..Capabilities::default()
    }
}

impl Platform for Machine {
    fn fit(&self, job: &Job, _: &Compute) -> Sizing {
        Sizing::as_given(&job.resources)
    }

    fn describe_runtime(&self, job: &JobDefinition, _: &Compute, key_inputs: &mut KeyInputs) {
        key_inputs.add("runtime", job.work.runs_users_code().then_some("local"));
    }

    fn unpinned(&self, job: &JobDefinition) -> Vec<String> {
        let is_bare = matches!(job.work.launch(), Launch::Command(command) if command.requirements.is_none());
        Vec::from_iter(is_bare.then(|| "what is installed on this machine".to_owned()))
    }

    fn keeps(&self, placement: &Placement, _: &Compute) -> bool {
        matches!(placement, Placement::Local(_))
    }

    fn plan(&self, plan: &mut Plan, PlanContext { desired, runs, .. }: &PlanContext<'_>) {
        let turn = |new: &NewAttempt| {
            let size = if new.trial.is_some() { as_trial } else { on_this_machine };
            let request = size(&new.job(desired).resources, &self.spark_master);
            plan.limit_trials(&new.at.job, how_many_fit(request));
            // The machine's own queue sees to what fits.
            let parallel = desired.jobs[&new.at.job].search.as_ref().and_then(|search| search.parallel);
            (request, parallel.and_then(|most| runs.trial_ahead_of(&new.at, most as usize)).cloned())
        };
        let turns = runs.new.iter().map(turn).collect();
        if !runs.new.is_empty() {
            plan.add(Operation::Platform(PlatformOperation::Local(Start {
                attempts: runs.new.clone(),
                turns,
                folder: desired.folder.clone(),
                max_runtime: desired.max_runtime,
            })));
        }
    }

    fn facts<'a>(&self, desired: &Desired, estimate: &'a Estimate, _: Option<(&Compute, SshSources)>) -> Facts<'a> {
        let facts = Facts::new(Given::new(TargetKind::Local, "local"), self.teardown(), desired, estimate);
        if self.spark_master.starts_with("local") {
            return facts;
        }
        // Its Spark jobs go to a cluster that gpuplan knows nothing about.
        let message = format!("nothing is known about the nodes behind {}", self.spark_master);
        let help = "use a local master, or describe the cluster as a target";
        let unknown = || Obstacle::new("local.spark_master", &message, help).into();
        Facts {
            gpus: Err(unknown()),
            instance_types: Err(unknown()),
            regions: Err(unknown()),
            tagged: Err(unknown()),
            ssh_sources: Err(unknown()),
            ..facts
        }
    }
}
