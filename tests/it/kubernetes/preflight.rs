//! What a live plan finds out before anything starts.

use serde_json::json;

use super::{Namespace, manifest};

#[test]
fn pod_groups_of_every_form_are_what_volcano_takes() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("jobs/app/executors", "{ count = 3, cores = 2, memory = '8g', gpus = 1 }");
    project.write("group.yaml", "kind: PodGroup\nspec:\n  queue: default\n  minMember: 9\n  minResources: {cpu: 1.5}");
    // The driver has 512 + 384 MiB, and each executor 8192 + 819.
    for (volcano, least) in [
        ("min_resources = 'auto'", json!({ "cpu": "7", "memory": "27929Mi", "nvidia.com/gpu": "3" })),
        ("min_resources = 0.5", json!({ "cpu": "3500m", "memory": "13965Mi", "nvidia.com/gpu": "2" })),
        (
            "min_resources = { cpu = 1.5, memory = '16Gi' }, priority_class = 'high'",
            json!({ "cpu": "1.5", "memory": "16Gi" }),
        ),
        ("pod_group_template = 'group.yaml'", json!({ "cpu": "1.5" })),
    ] {
        project.set("kubernetes/volcano", &format!("{{ {volcano} }}"));
        let group = manifest(&project, "PodGroup");
        assert_eq!((&group["spec"]["minResources"], &group["spec"]["minMember"]), (&least, &json!(1)));
        namespace
            .try_kubectl("apply --server-side --dry-run=server --validate=strict -f -", &group.to_string())
            .exits(0);
    }
}

#[test]
fn a_request_is_held_to_the_queue_the_quota_the_limits_and_the_nodes() {
    let Some(namespace) = Namespace::new() else { return };
    let (project, name) = (namespace.project(), &namespace.name);
    project.run("plan").exits(0).says("+ create kubernetes.namespace");
    namespace.kubectl(&format!("create namespace {name}"));
    let blueprint = project.read("gpuplan.toml");
    let plan_with = |key: &str, value: &str| {
        project.write("gpuplan.toml", &blueprint);
        project.set(key, value);
        project.run("plan")
    };
    plan_with("jobs/app/executors/gpus", "9")
        .exits(1)
        .says("the executor asks for 9 of nvidia.com/gpu, and the largest node has 8");
    project.set("kubernetes/autoscaling", "true");
    project
        .run("plan")
        .exits(0)
        .says("warning[node-size]")
        .says("it would wait: the nodes have room for 0 of 1 executor pods");
    plan_with(
        "jobs/app",
        "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', workers = 9, executors.gpus = 1 }",
    )
    .exits(1)
    .says("would hold 8");
    plan_with("kubernetes/node_selector", "{ pool = 'gpu' }").exits(1).says("pool=gpu");
    plan_with("kubernetes/context", "'nowhere'").exits(1).says("no context `nowhere`");
    plan_with("kubernetes/volumes", "{ a = { claim = 'rows', mount = '/a' } }")
        .exits(1)
        .says("there is no PersistentVolumeClaim rows");

    namespace.kubectl(&format!("label namespace {name} pod-security.kubernetes.io/enforce=restricted"));
    plan_with("jobs/app/retries", "1").exits(1).says("error[pod-security]");
    namespace.kubectl(&format!("label namespace {name} pod-security.kubernetes.io/enforce-"));

    let volcano = format!("{{ queue = '{name}' }}");
    plan_with("kubernetes/volcano", &volcano).exits(1).says(&format!("there is no Queue {name}"));
    namespace.create(json!({ "apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": { "name": name }, "spec": { "capability": { "memory": "1Gi" } } }));
    namespace.kubectl(&format!(
        r#"patch queue {name} --subresource status --type merge -p '{{"status": {{"state": "Closed"}}}}'"#
    ));
    project.run("plan").exits(1).says("is Closed").says("asks for 1792Mi of memory, and the Queue").says("allows 1Gi");
    project.set("kubernetes/volcano/create_queue", "{}");
    project.run("plan").exits(1).says("exists, and is not this stack's");

    namespace.kubectl("create quota small --hard limits.cpu=2,requests.nvidia.com/gpu=0");
    namespace.create(json!({ "apiVersion": "v1", "kind": "LimitRange", "metadata": { "name": "modest" }, "spec": { "limits": [{ "type": "Container", "max": { "memory": "2Gi" } }] } }));
    plan_with("jobs/app/executors/gpus", "0").exits(0).says("there is room");
    plan_with("jobs/app/executors", "{ count = 1, cores = 2, gpus = 1, memory = '4g' }")
        .exits(1)
        .says("asks for 3 of limits.cpu, and the ResourceQuota small allows 2")
        .says("asks for 1 of requests.nvidia.com/gpu")
        .says("asks for 4505Mi of memory, and the LimitRange modest allows at most 2Gi");
}

#[test]
fn missing_rights_are_named() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    namespace.kubectl("create serviceaccount weak");
    namespace.kubectl("create role weak --verb create,get,list,watch,delete --resource pods,configmaps");
    namespace.kubectl(&format!("create rolebinding weak --role weak --serviceaccount {}:weak", namespace.name));
    project.set("kubernetes/service_account", "'weak'");
    project.run("plan").exits(1).says("runs as weak, which may not deletecollection configmaps");

    project.set("kubernetes/service_account", "");
    project.set("kubernetes/volcano", "{ queue = 'mine', create_queue = {} }");
    project.run("plan --out plan.json").exits(0).says("warning[forbidden]").says("you may not create queues");
    project.run("apply plan.json").exits(1).says("error[forbidden]");
    project.run("apply --yes").exits(1).says("you may not create queues");
    assert_eq!(namespace.own_kinds(), [""; 0]);
}
