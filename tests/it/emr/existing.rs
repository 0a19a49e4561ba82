//! Jobs on a cluster that is someone else's.

use serde_json::json;

use super::fleeting;
use crate::support::{Bed, Project};

/// Another stack stands in for the cluster's owner.
pub fn lender(bed: &Bed) -> Project {
    let owner = fleeting(bed);
    owner.set("name", "'owner'");
    owner.set("jobs", "");
    owner.set("teardown", "'manual'");
    owner.set("emr/core", "{ instance_type = 'g4dn.xlarge', count = 2 }");
    owner.set("emr/gpu_scheduling", "true");
    owner.apply();
    owner
}

pub fn borrower(bed: &Bed) -> Project {
    let project = fleeting(bed);
    project.set("emr", &format!("{{ region = 'us-east-1', cluster_id = '{}' }}", bed.newest_cluster_id()));
    project
}

#[test]
fn jobs_run_in_order_on_it_and_nothing_else_is_done_to_it() {
    let Some(bed) = Bed::executing() else { return };
    let _owner = lender(&bed);
    bed.aws(&format!("emr modify-cluster --cluster-id {} --step-concurrency-level 2", bed.newest_cluster_id()));
    let project = borrower(&bed);
    project
        .set("jobs/later", "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', after = ['app'] }");
    bed.take_writes();
    project.apply();
    assert_eq!(project.output("later")["status"], "succeeded");
    project.assert_settled();
    project.run("destroy --yes --purge").exits(0);
    assert_eq!((bed.take_writes(), bed.states()), (vec!["AddJobFlowSteps".to_owned()], vec!["WAITING".to_owned()]));
}

#[test]
fn the_plan_says_whether_there_is_room() {
    let Some(bed) = Bed::inert() else { return };
    let owner = lender(&bed);
    let project = borrower(&bed);
    project.set("jobs/app/executors", "{ count = 3, gpus = 1 }");
    project.run("validate").exits(0);
    project.run("plan").exits(1).says("error[gpu-slots]");
    project.set("jobs/app/executors/count", "2");
    project.set("jobs/app/workers", "2");
    project.run("plan").exits(0).says("set emr.resource_manager_url");

    project.set("emr/resource_manager_url", &format!("'{}/_bed/{}/yarn/cluster/apps'", bed.url, bed.account));
    let node = |used_gpus: u32, state: &str| json!({ "memory_mb": 12288, "vcores": 4, "gpus": 1, "used_gpus": used_gpus, "state": state });
    for (second, verdict) in
        [(node(0, "RUNNING"), "it starts now"), (node(1, "RUNNING"), "it waits"), (node(0, "LOST"), "it can never fit")]
    {
        bed.configure(json!({ "yarn_nodes": [node(0, "RUNNING"), second] }));
        project.run("plan").exits(0).says(verdict);
    }
    project.set("emr/resource_manager_url", &format!("'{}/_bed/{}/nowhere'", bed.url, bed.account));
    assert!(project.plan()["unchecked"].as_array().unwrap().iter().any(|entry| entry["code"] == "free-capacity"));

    // Two stacks' attempts of one name are told apart.
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    let first = project.read("gpuplan.toml");
    project.set("name", "'second'");
    project.run("apply --yes --detach").exits(0).says("it would wait for 1 step");
    assert_eq!(project.output("app")["status"], "pending");
    project.write("gpuplan.toml", first);
    assert_eq!(project.output("app")["status"], "running");

    // Not even its own stack ends it, while that names it as borrowed.
    owner.set("emr", &format!("{{ region = 'us-east-1', cluster_id = '{}' }}", bed.newest_cluster_id()));
    owner.run("destroy --yes").exits(0);
    assert_eq!(bed.states(), ["RUNNING"]);
    bed.befall("kill");
    crate::support::eventually("it has ended", || bed.states() == ["TERMINATED_WITH_ERRORS"]);
    project.run("plan").exits(1).says("error[missing-cluster]");
}

#[test]
fn a_job_does_not_wait_for_ever_on_one_that_was_killed() {
    let Some(bed) = Bed::executing() else { return };
    let _owner = lender(&bed);
    let cluster = bed.newest_cluster_id();
    bed.aws(&format!("emr modify-cluster --cluster-id {cluster} --step-concurrency-level 2"));
    let project = borrower(&bed);
    project.set("jobs/app/args", "['-sleep=600']");
    project.set("jobs/later", "{ kind = 'spark', application = 'app.jar', after = ['app'] }");
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    crate::support::eventually("the later step has started", || bed.clusters()[0]["steps"][1]["state"] == "RUNNING");

    let step = bed.clusters()[0]["steps"][0]["id"].as_str().unwrap().to_owned();
    let option = "--step-cancellation-option TERMINATE_PROCESS";
    bed.aws(&format!("emr cancel-steps --cluster-id {cluster} --step-ids {step} {option}"));
    project.await_status("later", "skipped");
}
