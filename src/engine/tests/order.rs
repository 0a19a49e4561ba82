//! What the steps of a plan wait for.

use std::collections::BTreeSet;

use fixtures::Folder;
use fixtures::blueprints::*;

use super::Offline;
use crate::platform::{Operation, Plan, Step};

const KUBERNETES: &str = "[kubernetes]\nnamespace = 'ml'\nimage = 'spark:3.5'\n";

/// `etl`, and `next`, which needs it.
fn pipeline(top: &str) -> Plan {
    let publish = "args = ['{{jobs.etl.output}}']\npublish = 's3://bucket/out'\n";
    Folder::new(&[top, SPARK, publish, &SPARK.replace("etl", "next"), "after = ['etl']"].concat()).planned().plan
}

fn on_every_platform() -> [Plan; 3] {
    let remote = EMR.replace("manual", "after-run");
    [LOCAL.to_owned(), remote.clone() + CLUSTER, remote + KUBERNETES].map(|top| pipeline(&top))
}

fn name(step: &Step) -> String {
    let jobs = Vec::from_iter(step.operation.attempts().iter().map(|attempt| attempt.at.job.as_str()));
    match &step.operation {
        Operation::Upload { .. } => "upload".to_owned(),
        Operation::Follow(attempt) => format!("follow {}", attempt.job),
        Operation::Publish { attempt, .. } => format!("publish {}", attempt.job),
        Operation::Platform(_) if !jobs.is_empty() => format!("start {}", jobs.join(" ")),
        _ => "other".to_owned(),
    }
}

/// All that a failure of the steps with this name holds back.
fn held_back(plan: &Plan, failed: &str) -> BTreeSet<String> {
    let mut ids = BTreeSet::from_iter(plan.steps.iter().filter(|step| name(step) == failed).map(|step| step.id));
    assert!(!ids.is_empty(), "no step is {failed}");
    plan.steps.iter().filter(|step| !step.after.is_disjoint(&ids) && ids.insert(step.id)).map(name).collect()
}

#[test]
fn a_result_is_published_once_its_job_has_ended_and_holds_nothing_back() {
    for plan in on_every_platform() {
        assert!(held_back(&plan, "follow etl").contains("publish etl"));
        assert!(!held_back(&plan, "follow next").contains("publish etl"));
        assert_eq!(held_back(&plan, "publish etl"), BTreeSet::new());
    }
}

#[test]
fn no_remote_job_starts_without_its_files() {
    let [_, emr, kubernetes] = on_every_platform();
    assert!(held_back(&emr, "upload").contains("start etl next"));
    assert!(held_back(&kubernetes, "upload").is_superset(&["start etl", "start next"].map(str::to_owned).into()));
}

#[test]
fn detach_starts_all_that_can_start_with_no_client() {
    for (mut plan, started) in on_every_platform().into_iter().zip(["start etl next", "start etl next", "start etl"]) {
        plan.detach();
        let left = plan.steps.iter().map(name).filter(|name| !["upload", "other"].contains(&name.as_str()));
        assert_eq!(Vec::from_iter(left), [started]);
    }
}
