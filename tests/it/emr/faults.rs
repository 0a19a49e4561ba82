//! Lost replies, stale listings, refusals and kills: none may start a second cluster or a second run.

use rustix::process::Signal;
use serde_json::json;

use super::{STANDING, fleeting};
use crate::support::{Bed, Project, Ran, eventually};

#[test]
fn a_lost_reply_creates_nothing_twice() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.set("emr/security_groups", "{}");
    bed.configure(json!({ "hide_new_clusters_seconds": 5 }));
    for operation in ["CreateSecurityGroup", "RunJobFlow", "AddJobFlowSteps"] {
        bed.fault(json!({ "operation": operation, "drop_reply": true }));
    }
    project.run("apply --yes --detach").exits(0).says("looking for the cluster");
    project.set("jobs/second", "{ kind = 'spark', application = 'app.jar' }");
    project.run("apply --yes --detach").exits(0).says("looking for the steps");

    let clusters = bed.clusters();
    assert_eq!(
        (clusters.len(), clusters[0]["steps"].as_array().unwrap().len(), bed.groups("gpuplan").len()),
        (1, 2, 2)
    );
    assert_eq!(project.changes(), ["attach jobs.app", "attach jobs.second"]);
}

#[test]
fn a_launch_that_never_took_effect_is_planned_again() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    bed.fault(json!({ "operation": "RunJobFlow", "code": "InternalServerError", "status": 500 }));
    project.run("apply --yes --detach").exits(0).says("Planning again");
    assert_eq!((bed.take_writes(), bed.clusters().len()), (vec!["RunJobFlow".to_owned(); 2], 1));
}

#[test]
fn a_saved_plan_whose_cluster_ends_under_it_starts_no_other() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    project.set("jobs/second", "{ kind = 'spark', application = 'app.jar' }");
    project.run("plan --out saved.json").exits(0);

    bed.take_requests();
    bed.fault(json!({ "operation": "AddJobFlowSteps", "code": "ThrottlingException", "count": 1000 }));
    let apply = project.spawn("apply saved.json");
    eventually("the step is sent", || bed.take_writes().contains(&"AddJobFlowSteps".to_owned()));
    bed.befall("kill");
    bed.heal();
    Ran::from(apply.wait_with_output().unwrap()).exits(4).says("ended in the meantime");
    assert_eq!(bed.clusters().len(), 1);
}

#[test]
fn a_kill_during_the_launch_leaves_a_cluster_that_the_next_apply_finds() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    bed.configure(json!({ "hide_new_clusters_seconds": 6 }));
    bed.fault(json!({ "operation": "RunJobFlow", "drop_reply": true }));
    let apply = project.spawn("apply --yes");
    eventually("the cluster exists", || !bed.clusters().is_empty());
    Ran::after_signal(apply, Signal::KILL);
    project.run("apply --yes --detach").exits(0).says("= attach jobs.app");
    assert_eq!(bed.clusters().len(), 1);
}

#[test]
fn a_stale_listing_hides_no_cluster() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    bed.configure(json!({ "hide_new_clusters_seconds": 600 }));
    project.run("apply --yes --detach").exits(0);
    project.assert_settled();
}

#[test]
fn a_refused_launch_leaves_nothing_claimed() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    bed.fault(json!({ "operation": "RunJobFlow", "code": "AccessDeniedException" }));
    project.run("apply --yes").exits(1).says("RunJobFlow failed: AccessDeniedException");
    assert_eq!(project.changes(), ["create emr.cluster", "run jobs.app"]);
}

#[test]
fn a_cluster_that_dies_says_why() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.set("emr/key_name", "'no-such-key'");
    bed.fault(json!({ "operation": "DescribeKeyPairs", "deny": true, "count": 100 }));
    project.run("apply --yes").exits(1).says("attempt 1 was interrupted").says("VALIDATION_ERROR");
    project.set("jobs", "");
    project.set("teardown", "'manual'");
    project.run("apply --yes").exits(1).says("VALIDATION_ERROR");
}

#[test]
fn throttling_is_waited_out_and_a_denial_is_not_absence() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    for operation in ["ListClusters", "RunJobFlow"] {
        bed.fault(json!({ "operation": operation, "code": "ThrottlingException", "count": 2 }));
    }
    project.apply();
    for operation in ["ListClusters", "DescribeCluster", "ListInstanceGroups", "DescribeSecurityGroups"] {
        bed.fault(json!({ "operation": operation, "code": "AccessDeniedException" }));
        project.run("apply --yes").exits(1).says("error[read-failed]").says(operation);
    }
    assert_eq!(bed.states(), ["WAITING"]);
}

#[test]
fn ctrl_c_leaves_the_job_running_and_a_failed_poll_is_no_failed_job() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    let apply = project.spawn("apply --yes");
    project.await_status("app", "running");
    bed.fault(json!({ "operation": "ListSteps", "code": "AccessDeniedException", "count": 1000 }));
    let is_denied = |request: &serde_json::Value| request["operation"] == "ListSteps" && request["status"] == 400;
    for _ in 0..2 {
        eventually("a poll has failed", || bed.take_requests().iter().any(is_denied));
    }
    bed.heal();
    Ran::after_signal(apply, Signal::INT)
        .exits(130)
        .says("To follow them: gpuplan apply")
        .says("To end them:    gpuplan destroy");
    assert_eq!(project.changes(), ["attach jobs.app"]);
    assert!(!bed.aws("s3 ls --recursive s3://store").contains("lock.json"));
}

#[test]
fn a_failed_apply_leaves_a_short_lived_cluster_able_to_end() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.set("emr/core/instance_type", "'m5.xlarge'");
    project.run("apply --yes --detach").exits(0);
    project.set("emr/core/count", "2");
    project.set("jobs/second", "{ kind = 'spark', application = 'app.jar' }");
    bed.fault(json!({ "operation": "ModifyInstanceGroups", "code": "ValidationException" }));
    bed.take_writes();
    project.run("apply --yes --detach").exits(1).says("Still running");
    assert_eq!(bed.take_writes(), ["AddJobFlowSteps", "ModifyInstanceGroups"]);
    project.run("apply --yes --detach").exits(0);
    assert_eq!(project.changes(), ["attach jobs.app", "attach jobs.second"]);
}

#[test]
fn a_cluster_is_not_replaced_until_its_successor_can_start() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.apply();
    project.set("emr/release", "'emr-7.13.0'");
    project.set("artifacts/data/source", "'train.csv'");
    bed.fault(json!({ "operation": "PutObject", "key_contains": "train.csv", "code": "AccessDenied", "status": 403 }));
    project.run("apply --yes").exits(1).says("AccessDenied");
    assert_eq!(bed.states(), ["WAITING"]);
}

#[test]
fn a_job_that_succeeds_while_it_is_being_stopped_does_not_run_again() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    let record = project.output("app")["log"].as_str().unwrap().replace("log.txt", "succeeded.json");
    project.write("outcome.json", r#"{"format_version": 1, "status": "succeeded"}"#);

    project.set("emr/root_volume_gb", "50");
    let apply = project.spawn("apply --yes");
    eventually("it is asked to stop", || bed.aws("s3 ls --recursive s3://store").contains("cancel"));
    bed.aws(&format!("s3 cp {} {record}", project.path("outcome.json").display()));
    Ran::from(apply.wait_with_output().unwrap()).exits(0).says("Planning again: `app` succeeded in the meantime");
    assert_eq!((bed.states(), project.changes()), (vec!["TERMINATED".to_owned()], vec![]));
}
