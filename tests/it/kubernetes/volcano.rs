//! Volcano counts a PodGroup's `minResources` against its Queue whenever its pods are gone, so an ended job leaves none.

use super::{Namespace, manifest};
use crate::support::{Project, eventually};

/// Its pod never starts, which keeps these quick.
fn start_detached(namespace: &Namespace, max_runtime: &str, retries: &str) -> Project {
    let project = namespace.tenants_project();
    project.set("kubernetes/volcano", "{}");
    project.set("jobs/app/image", "'localhost/missing:1'");
    project.set("jobs/app/retries", retries);
    project.set("max_runtime", &format!("'{max_runtime}'"));
    project.run("apply --yes --detach").exits(0);
    project
}

fn await_no_pod_group(namespace: &Namespace) {
    eventually("there is no PodGroup", || namespace.kubectl("get podgroups -o name").is_empty());
}

#[test]
fn a_pod_group_goes_at_the_deadline_with_no_client() {
    let Some(namespace) = Namespace::new() else { return };
    // With retries, it cannot go with its pod.
    let project = start_detached(&namespace, "5s", "1");
    await_no_pod_group(&namespace);
    project.await_status("app", "timed_out");
}

#[test]
fn a_pod_group_goes_with_an_evicted_pod_with_no_client() {
    let Some(namespace) = Namespace::new() else { return };
    let project = start_detached(&namespace, "1h", "0");
    assert!(namespace.kubectl("get podgroups -o jsonpath={.items[0].spec.minResources}").contains("cpu"));
    let status = project.run("status --format json").exits(0).json();
    assert_eq!(status["compute"].as_array().unwrap().len(), 1, "{status:#}");
    namespace.kubectl("delete pods --all --wait=false");
    await_no_pod_group(&namespace);
    project.await_status("app", "failed");
}

#[test]
fn a_job_that_is_kept_for_inspection_keeps_no_pod_group() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.trainers_project();
    project.set("teardown", "'manual'");
    project.set("kubernetes/volcano", "{}");
    assert_eq!(manifest(&project, "PodGroup")["spec"].get("minResources"), None);
    project.set("kubernetes/volcano/min_resources", "{ cpu = 1 }");
    project.apply();
    eventually("only the Job and its pod are left", || namespace.own_kinds() == ["Job", "Pod"]);
}
