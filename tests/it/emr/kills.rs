//! The real binary, killed at each call that it makes. What a call did stands, and no later call arrives.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::fleeting;
use crate::support::{Bed, Project, eventually};

/// Most of the time goes to waiting.
const AT_ONCE: usize = 4;

/// Runs `history` for the first call, the second, and so on until it kills at none. It is given the calls to count, and
/// how many of them to let pass.
///
/// Concurrent calls arrive in any order, so counting can miss one. Each of `crucial` is therefore also picked by name.
fn for_each_call(crucial: &[&str], history: impl Fn(&Bed, &Project, Value, usize) -> Option<Value> + Sync) {
    let play = |bed: &Bed, name: &str, which, skip| {
        bed.configure(json!({ "inert_step_seconds": 0.1, "state_seconds": 0.1, "linger_seconds": 0 }));
        let project = fleeting(bed);
        project.set("store", &format!("'s3://store-{}'", name.to_lowercase()));
        project.set("emr/security_groups", "{}");
        history(bed, &project, which, skip)
    };
    let next = AtomicUsize::new(0);
    let work = || {
        // Opening an account takes longer than a history, so each is only a new stack.
        let bed = Bed::inert().unwrap();
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.map_while(|number| play(&bed, &number.to_string(), json!({}), number)).count()
    };
    let kills: usize = std::thread::scope(|scope| {
        [(); AT_ONCE].map(|()| scope.spawn(work)).into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("killed at {kills} calls");
    assert!(kills > crucial.len());

    let bed = Bed::inert().unwrap();
    for name in crucial {
        let call = play(&bed, name, json!({ "operation": name }), 0);
        assert_eq!(call.unwrap_or_default()["operation"], *name);
    }
}

#[test]
fn an_apply_killed_at_any_call_leaves_nothing_billing_and_runs_its_job_once() {
    let Some(_) = Bed::inert() else { return };
    let crucial = ["CreateBucket", "CreateSecurityGroup", "RunJobFlow", "ListSteps", "DeleteSecurityGroup"];
    for_each_call(&crucial, |bed, project, which, skip| {
        let earlier = bed.clusters().len();
        let call = bed.kill_at(project, "apply --yes", which, skip)?;
        // Every other time, the next apply comes at once, and finds the cluster alive.
        if skip % 2 == 0 {
            eventually("the cluster ends by itself", || bed.states().iter().all(|state| state == "TERMINATED"));
        }
        let again = project.run("apply --yes");
        assert_eq!(again.status, Some(0), "after {call}: {again:?}");
        let clusters = &bed.clusters()[earlier..];
        let steps: Vec<_> = clusters.iter().flat_map(|cluster| cluster["steps"].as_array().unwrap()).collect();
        assert!(steps.len() == 1 && steps[0]["state"] == "COMPLETED", "after {call}: {steps:?}");
        assert_eq!(bed.states()[earlier..], ["TERMINATED"], "after {call}");
        // The security groups would be in the plan.
        assert_eq!(project.changes(), [""; 0], "after {call}");
        Some(call)
    });
}

#[test]
fn a_destroy_killed_at_any_call_is_finished_by_the_next() {
    let Some(_) = Bed::inert() else { return };
    for_each_call(&["ListClusters", "TerminateJobFlows", "DeleteSecurityGroup"], |bed, project, which, skip| {
        bed.configure(json!({ "inert_step_seconds": null }));
        project.run("apply --yes --detach").exits(0);
        let call = bed.kill_at(project, "destroy --yes", which, skip)?;
        let again = project.run("destroy --yes");
        assert_eq!(again.status, Some(0), "after {call}: {again:?}");
        assert!(bed.states().iter().all(|state| state == "TERMINATED"), "after {call}");
        assert_eq!(project.run("plan --destroy --format json").exits(0).changes(), [""; 0], "after {call}");
        Some(call)
    });
}
