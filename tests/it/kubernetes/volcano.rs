//! Against the bed's model of Volcano.

use super::{Namespace, manifest};
use crate::support::{Project, eventually};
use serde_json::{Value, json};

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
    // It would hold its `minResources` against the Queue, and starve other stacks.
    let project = start_detached(&namespace, "5s", "1");
    await_no_pod_group(&namespace);
    project.await_status("app", "timed_out");
}

#[test]
fn an_evicted_pod_is_replaced_in_its_pod_group() {
    let Some(namespace) = Namespace::new() else { return };
    let project = start_detached(&namespace, "1h", "0");
    assert!(namespace.kubectl("get podgroups -o jsonpath={.items[0].spec.minResources}").contains("cpu"));
    let placed =
        || namespace.kubectl("get pods --field-selector spec.nodeName=node1 -o jsonpath={.items[*].metadata.name}");
    eventually("it has a pod", || !placed().is_empty());
    let first = placed();
    namespace.evict(&first);
    eventually("it has another", || !placed().is_empty() && !placed().contains(&first));
    let status = project.run("status --format json").exits(0).json();
    assert_eq!(status["compute"].as_array().unwrap().len(), 1, "{status:#}");
    project.run("cancel").exits(0);
    await_no_pod_group(&namespace);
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

impl Namespace {
    fn create_queue(&self, capability: Value) {
        let (metadata, spec) = (json!({ "name": self.name }), json!({ "capability": capability }));
        self.create(json!({ "apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": metadata, "spec": spec }));
        self.kubectl(&format!("wait queue/{} --for jsonpath={{.status.state}}=Open --timeout 60s", self.name));
    }
}

#[test]
fn a_new_queue_passes_the_webhook_and_is_used_once_it_is_open() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.trainers_project().with_env("KUBECONFIG", &namespace.admin);
    let queue = "create_queue = { capability = { 'nvidia.com/gpu' = 8 }, weight = 2, reclaimable = false }";
    project.set("kubernetes/volcano", &format!("{{ queue = '{}', {queue} }}", namespace.name));
    project.apply();
    assert_eq!(namespace.kubectl(&format!("get queue {} -o jsonpath={{.spec.reclaimable}}", namespace.name)), "false");
}

#[test]
fn an_executor_that_no_node_holds_yet_gets_to_ask_for_one() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    project.set("kubernetes/autoscaling", "true");
    project.set("jobs/app/args", "['-gpus']");
    project.set("jobs/app/executors/gpus", "9");
    project.set("kubernetes/volcano", "{ min_resources = 1.0 }");
    project.run("plan").exits(1).says("Volcano would never admit the job: it reserves 9 of nvidia.com/gpu");
    project.set("kubernetes/volcano", "{}");
    project.run("apply --yes --detach").exits(0);
    let reason = "get pods -l gpuplan/role=executor -o jsonpath={.items[*].status.conditions[0].reason}";
    eventually("an autoscaler would see it", || namespace.kubectl(reason) == "Unschedulable");
    project.run("cancel").exits(0);
}

#[test]
fn jobs_whose_drivers_could_fill_the_queue_start_in_turn() {
    let Some(namespace) = Namespace::new() else { return };
    namespace.create_queue(json!({ "cpu": 2 }));
    let project = namespace.project();
    project.set("kubernetes/volcano", &format!("{{ queue = '{}', min_resources = 0.5 }}", namespace.name));
    project.set("kubernetes/pending_timeout", "'3m'");
    let job = "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', driver.memory = '512m', \
               executors = { count = 1, memory = '512m' }, args = ['-gpus'] }";
    project.set("jobs", &format!("{{ a = {job}, b = {job} }}"));
    project.apply().says("it starts after jobs.a").says("jobs.a | gpus none").says("jobs.b | gpus none");
}

#[test]
fn volcanos_own_reason_is_shown_and_a_job_that_may_yet_run_has_not_failed() {
    let Some(namespace) = Namespace::new() else { return };
    namespace.create_queue(json!({ "cpu": 1 }));
    // A tenant may not read the Queue, so its plan passes.
    let project = namespace.tenants_project();
    project.set("kubernetes/volcano", &format!("{{ queue = '{}' }}", namespace.name));
    project.set("kubernetes/pending_timeout", "'1s'");
    project.run("apply --yes --detach").exits(0);
    eventually("it is overdue", || namespace.kubectl("get events").contains("quota insufficient"));
    std::thread::sleep(std::time::Duration::from_secs(2));
    project.await_status("app", "pending");
    let applied = project.run("apply --yes").exits(3).says("of 1s: Unschedulable: queue resource quota insufficient");
    assert!(!applied.stderr.contains("0/0 tasks"), "{}", applied.stderr);
}

#[test]
fn an_admin_is_told_that_pod_groups_need_a_grant() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    namespace.kubectl("delete rolebinding podgroups");
    project.set("kubernetes/volcano", "{}");
    project.run("apply --yes").exits(1).says("you may not create podgroups").says("Volcano's installer gives");
}
