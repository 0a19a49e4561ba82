//! No cluster bills for ever unless the blueprint says so. Inert nodes arm no deadline, as those that never come do not.

use serde_json::json;

use super::{STANDING, fleeting, launch_request};
use crate::support::{Bed, Project, Ran, eventually};

const HOUR: u32 = 3600;

/// Its cluster is this old, of a `max_runtime` of four hours, and its job has started or waits to.
fn detached(bed: &Bed, age: u32) -> Project {
    let project = fleeting(bed);
    bed.configure(json!({ "backdate_seconds": age }));
    project.run("apply --yes --detach").exits(0);
    bed.configure(json!({ "backdate_seconds": 0 }));
    project
}

#[test]
fn a_cluster_without_jobs_must_say_when_it_ends_and_can_be_destroyed_even_so() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.apply();
    project.set("teardown", "");
    project.run("apply --yes").exits(1).says("error[missing-key]").says("nothing says when it ends");
    project.run("status").exits(0).says("with no deadline");
    project.set("teardown", "'manual'");
    project.assert_settled();

    project.set("teardown", "");
    project.set("max_runtime", "'2h'");
    project.run("plan").exits(0).says("the new one stays until `gpuplan destroy`, or for 2h");
    project.set("max_runtime", "");
    project.run("destroy --yes").exits(0);
    assert_eq!(bed.states(), ["TERMINATED"]);
}

#[test]
fn a_following_apply_ends_an_overdue_cluster_that_still_waits_for_its_nodes() {
    for has_job in [true, false] {
        let Some(bed) = Bed::inert() else { return };
        bed.configure(json!({ "backdate_seconds": 5 * HOUR, "state_seconds": 10 * HOUR }));
        let project = fleeting(&bed);
        if !has_job {
            project.set("jobs", "");
            project.set("max_runtime", "'4h'");
        }
        let apply = project.spawn("apply --yes");
        eventually("the cluster is being ended", || bed.states() == ["TERMINATING"]);
        bed.configure(json!({ "state_seconds": 0.3 }));
        let ran = Ran::from(apply.wait_with_output().unwrap()).says("has outlived its max_runtime");
        match has_job {
            true => ran.exits(3).says("timed out"),
            false => ran.exits(1).says("Nothing of this stack is running"),
        };
    }
}

#[test]
fn emr_itself_ends_a_detached_cluster_whose_spot_core_nodes_never_come() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "spot_unavailable": ["g4dn.xlarge"], "state_seconds": 3 }));
    let project = fleeting(&bed);
    project.set("emr/core", "{ instance_type = 'g4dn.xlarge', market = 'spot' }");
    project.run("apply --yes --detach").exits(0);
    eventually("the cluster ends", || bed.states() == ["TERMINATED_WITH_ERRORS"]);
    let core = &launch_request(&bed)["Instances"]["InstanceFleets"][1];
    let timeout = json!({ "TimeoutDurationMinutes": 60, "TimeoutAction": "TERMINATE_CLUSTER" });
    assert_eq!(core["LaunchSpecifications"], json!({ "SpotSpecification": timeout }));
}

#[test]
fn the_next_apply_replaces_an_overdue_cluster() {
    let Some(bed) = Bed::inert() else { return };
    let project = detached(&bed, 5 * HOUR);
    project.run("apply --yes --detach").exits(0).says("replace emr.cluster").says("has outlived its max_runtime");
    assert_eq!((bed.states()[0].as_str(), bed.states().len()), ("TERMINATED", 2));
}

#[test]
fn a_job_gets_a_new_cluster_if_the_old_one_is_short_of_time() {
    let Some(bed) = Bed::inert() else { return };
    let project = detached(&bed, 3 * HOUR);
    let is_replaced = || project.changes().contains(&"replace emr.cluster".to_owned());
    assert!(!is_replaced());
    project.set("jobs/app/args", "['other']");
    project.run("plan").exits(0).says("replace emr.cluster").says("the new jobs may need 2h");
    project.set("jobs/app/timeout", "'30m'");
    assert!(!is_replaced());
    project.set("jobs/app/timeout", "'90m'");
    assert!(is_replaced());
}

#[test]
fn a_job_is_refused_if_the_cluster_is_short_of_time_and_another_runs_on_it() {
    let Some(bed) = Bed::inert() else { return };
    let project = detached(&bed, 3 * HOUR);
    project.set("jobs/later", "{ kind = 'spark', application = 'app.jar', timeout = '90m' }");
    project.run("apply --yes").exits(1).says("error[deadline-running]").says("the new jobs may need 2h");
    project.set("jobs/later/timeout", "'30m'");
    assert_eq!(project.changes(), ["attach jobs.app", "run jobs.later"]);
}
