//! Rules that fail a plan, and the ways around them that must not work.

use fixtures::Folder;
use fixtures::priced::{CLUSTER, PODS};
use serde_json::{Value, json};

use super::{Offline, Report};

const NONE: [&str; 0] = [];

/// The `policy-` errors, without that prefix.
fn broken(report: &Report) -> Vec<String> {
    let errors = report.json["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
    errors.map(|error| error["code"].as_str().unwrap().replace("policy-", "")).collect()
}

#[track_caller]
fn offline(project: &Folder, rules: &str) -> Vec<String> {
    project.write("org.toml", rules);
    let codes = broken(&project.validate_under("org.toml"));
    assert_eq!(broken(&project.plan_under("org.toml")), codes);
    codes
}

#[test]
fn each_rule_is_broken_at_its_line_and_all_at_once() {
    let project = Folder::new(&CLUSTER.replace(
        "count = 2 }\n",
        "count = 2 }\ntags = { team = '' }\nsecurity_groups.ssh_from = ['0.0.0.0/1', '128.0.0.0/1']\n",
    ));
    let strict = "max_cost_usd = 3.52\nmax_hourly_usd = 1.5\nmax_gpus = 1\nallowed_targets = ['kubernetes']
        allowed_instance_types = ['g4dn.*']\nallowed_regions = ['eu-west-1']\nrequired_tags = ['team']
        max_deadline = '1h'\nforbid_open_ssh = true\nrequire_teardown = true\nallowed_registries = []";
    project.write("org.toml", strict);
    let report = project.validate_under("org.toml").fails();
    let expected =
        ["10 cost", "10 cost", "10 gpus", "6 target", "9 instance-type", "7 region", "11 tags", "4 teardown", "12 ssh"];
    assert_eq!(report.diagnostics(), expected.map(|found| found.replace(' ', " policy-")));
    assert_eq!(report.json["diagnostics"][0]["file"], "gpuplan.toml");
    let verdicts = report.json["policy"].clone();
    let holding = verdicts.as_array().unwrap().iter().filter(|verdict| verdict["holds"] == true);
    assert_eq!(
        Value::from_iter(holding.map(|verdict| verdict["rule"].clone())),
        json!(["allowed_registries", "require_teardown"])
    );

    project.set("emr/tags/team", "'risk'");
    project.set("emr/security_groups/ssh_from", "['10.0.0.0/8', '172.16.0.0/12', '203.0.113.0/24']");
    let just_enough = "[policy]\nmax_cost_usd = 3.53\nmax_hourly_usd = 1.57\nmax_gpus = 2\nallowed_targets = ['emr']
        allowed_instance_types = ['g4dn.*', 'm5.xlarge']\nallowed_regions = ['us-east-1']\nrequired_tags = ['team']
        max_deadline = '2h'\nforbid_open_ssh = true";
    assert_eq!(offline(&project, just_enough), NONE);
    let says = "holds   the compute costs up to $3.53 by its deadline (max_cost_usd = 3.53 in org.toml)";
    project.plan_under("org.toml").passes().says(says);
}

#[test]
fn a_cluster_cannot_get_around_a_rule() {
    let docker = "jobs/app/conf/spark.executorEnv.YARN_CONTAINER_RUNTIME_DOCKER_IMAGE";
    for (key, value, rule, code) in [
        ("emr/core/fallback_types", "['g5.12xlarge']", "max_cost_usd = 10", "cost"),
        ("emr/core/fallback_types", "['g5.12xlarge']", "max_gpus = 7", "gpus"),
        ("emr/core/fallback_types", "['g5.xlarge']", "allowed_instance_types = ['m5.*', 'g4dn.*']", "instance-type"),
        ("emr/core/fallback_types", "['x1e.xlarge']", "max_cost_usd = 1e6", "cost"),
        ("emr/core/ebs", "{ size_gb = 16000, count = 2 }", "max_cost_usd = 10", "cost"),
        ("emr/task/a", "{ instance_type = 'g99.xlarge' }", "max_gpus = 100", "gpus"),
        (
            "emr/task/a",
            "{ instance_type = 'g5.xlarge', count = 0 }",
            "allowed_instance_types = ['m5.*', 'g4*']",
            "instance-type",
        ),
        ("emr/region", "'cn-north-1'", "max_hourly_usd = 1e6", "cost"),
        ("emr/security_groups", "", "forbid_open_ssh = true", "ssh"),
        ("emr/security_groups/ssh_from", "['::/0']", "forbid_open_ssh = true", "ssh"),
        ("teardown", "'manual'", "require_teardown = true", "teardown"),
        ("jobs", "", "require_teardown = true", "teardown"),
        (docker, "'evil.io/a:1'", "allowed_registries = ['ghcr.io']", "registry"),
    ] {
        let project = Folder::new(CLUSTER);
        project.set("emr/security_groups", "{}");
        assert_eq!(offline(&project, rule), NONE, "{rule}");
        project.set(key, value);
        assert_eq!(offline(&project, rule), [code], "{key} = {value}");
    }
    let endless = Folder::new(&CLUSTER.replace("max_runtime = \"2h\"", "teardown = 'manual'"));
    assert_eq!(
        offline(&endless, "max_cost_usd = 1e6\nmax_hourly_usd = 2\nmax_deadline = '1000h'"),
        ["cost", "teardown"]
    );
}

#[test]
fn pods_cannot_name_their_own_price_or_nodes() {
    let project = Folder::new(PODS);
    project.set("kubernetes/gpu_hour_usd", "0");
    project.set("policy/max_cost_usd", "0");
    assert_eq!(offline(&project, "max_cost_usd = 1e6"), ["cost"]);
    assert_eq!(offline(&project, "max_cost_usd = 16.1\ngpu_hour_usd = 2"), ["cost"]);
    assert_eq!(offline(&project, "max_cost_usd = 16.2\ngpu_hour_usd = 2\nmax_gpus = 5"), NONE);
    assert_eq!(offline(&project, "max_gpus = 4"), ["gpus"]);

    let nodes = "allowed_instance_types = ['g5.*']\nallowed_regions = ['us-east-1']";
    assert_eq!(offline(&project, nodes), ["instance-type", "region"]);
    let selector =
        "{ 'node.kubernetes.io/instance-type' = 'g5.xlarge', 'topology.kubernetes.io/region' = 'us-east-1' }";
    project.set("kubernetes/node_selector", selector);
    assert_eq!(offline(&project, nodes), NONE);
    project.set(
        "jobs/etl/conf",
        "{ 'spark.kubernetes.executor.node.selector.node.kubernetes.io/instance-type' = 'p5.48xlarge' }",
    );
    assert_eq!(offline(&project, nodes), ["instance-type"]);

    project.write("pod.yaml", "metadata: {labels: {team: risk}}");
    project.set("jobs/etl/driver/pod_template", "'pod.yaml'");
    project.set("jobs/fit/worker/pod_template", "'pod.yaml'");
    assert_eq!(offline(&project, "required_tags = ['team']"), ["tags"]);
    project.set("jobs/etl/executors/pod_template", "'pod.yaml'");
    assert_eq!(offline(&project, "required_tags = ['team']"), NONE);
}

#[test]
fn gpus_count_however_spark_is_asked_for_them() {
    let resource = "spark.executor.resource";
    for (conf, codes) in [
        (format!("'{resource}.gpu.vendor' = 'nvidia.com'"), &[][..]),
        (format!("'{resource}.fpga.vendor' = 'xilinx.com', '{resource}.fpga.amount' = 8"), &[]),
        (format!("'{resource}.gpu.vendor' = 'amd.com'"), &["gpus"]),
        (format!("'{resource}.A100.vendor' = 'nvidia.com', '{resource}.A100.amount' = 8"), &["gpus"]),
        ("'spark.kubernetes.executor.podTemplateContainerName' = 'side'".to_owned(), &["conflicting-keys"]),
    ] {
        let project = Folder::new(PODS);
        project.set("jobs/etl/conf", &format!("{{ {conf} }}"));
        assert_eq!(offline(&project, "max_gpus = 5"), codes, "{conf}");
    }
}

/// The verdict of one rule on `etl` alone, with three executors.
#[track_caller]
fn verdict(rules: &str, keys: &str, template: &str) -> String {
    let (top, _) = PODS.split_once("executors =").unwrap();
    let project = Folder::new(&format!("{top}executors.count = 3\nexecutors.pod_template = 'pod.yaml'\n{keys}"));
    project.write("pod.yaml", template);
    project.write("org.toml", rules);
    let report = project.validate_under("org.toml");
    let verdict = report.json["policy"][0].clone();
    assert_eq!(verdict["holds"] == true, broken(&report).is_empty(), "{}", report.text);
    format!("{} {}", verdict["holds"], verdict["detail"].as_str().unwrap())
}

#[test]
fn a_templates_gpus_are_counted_or_break_the_rule() {
    let limits = |amounts: &str| format!("spec: {{containers: [{{name: c, resources: {{limits: {{{amounts}}}}}}}]}}");
    let gpus = |count: u32| format!("resources: {{limits: {{nvidia.com/gpu: {count}}}}}");
    let (sidecar, init) =
        (format!("{{name: s, restartPolicy: Always, {}}}", gpus(1)), format!("{{name: i, {}}}", gpus(2)));
    let unknown = "false gpuplan cannot tell how many GPUs";
    for (template, expected) in [
        (limits("amd.com/gpu: 1, gpu.intel.com/i915: 1"), "up to 6 GPUs"),
        (limits("nvidia.com/mig-1g.5gb: 2"), "up to 6 GPUs"),
        (limits("volcano.sh/vgpu-number: 2, volcano.sh/vgpu-memory: 3000"), "up to 6 GPUs"),
        (limits("nvidia.com/gpu: 1, nvidia.com/gpumem: 3000, vpc.amazonaws.com/efa: 4"), "up to 3 GPUs"),
        (limits("hugepages-2Mi: 1Gi, acme.io/card: 0"), "up to 0 GPUs"),
        (limits("nvidia.com/gpu: 2").replace("limits", "requests"), "up to 6 GPUs"),
        (limits("nvidia.com/gpu: 2").replace("limits", "requests: {nvidia.com/gpu: 0}, limits"), "up to 6 GPUs"),
        (format!("spec: {{initContainers: [{sidecar}, {init}]}}"), "up to 9 GPUs"),
        (format!("spec: {{initContainers: [{init}, {sidecar}]}}"), "up to 6 GPUs"),
        (limits("volcano.sh/vgpu-memory: 3000"), unknown),
        (limits("acme.io/card: 1"), unknown),
        ("spec: {resourceClaims: [{name: g, resourceClaimTemplateName: eight}]}".to_owned(), unknown),
        ("metadata: {annotations: {gpu-fraction: '0.5'}}".to_owned(), unknown),
        (
            "spec: {containers: [{name: c}, {name: s, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]}".to_owned(),
            unknown,
        ),
    ] {
        let found = verdict("max_gpus = 100", "", &template);
        assert!(found.contains(expected), "{template}: {found}");
    }
}

#[test]
fn every_dynamic_allocation_is_counted_or_breaks_the_rule() {
    let streaming = "conf.'spark.streaming.dynamicAllocation.enabled' = 'TRUE'";
    let option = "'-Dspark.streaming.dynamicAllocation.enabled=true'";
    for (keys, expected) in [
        (format!("{streaming}\nconf.'spark.streaming.dynamicAllocation.maxExecutors' = 50"), "up to 50 GPUs"),
        (streaming.to_owned(), "false dynamic allocation lets"),
        (streaming.replace("TRUE", "false"), "up to 3 GPUs"),
        (format!("conf.'spark.driver.extraJavaOptions' = {option}"), "false dynamic allocation is set here"),
        (format!("env_vars.SPARK_SUBMIT_OPTS = {option}"), "false dynamic allocation is set here"),
        ("env_vars.NVIDIA_VISIBLE_DEVICES = 'all'".to_owned(), "false gpuplan cannot tell"),
    ] {
        let found = verdict("max_gpus = 100", &format!("executors.gpus = 1\n{keys}"), "spec: {}");
        assert!(found.contains(expected), "{keys}: {found}");
    }
}

#[test]
fn a_cost_limit_counts_the_cores_and_memory_that_no_gpu_covers() {
    let rules = "max_cost_usd = 50\ngpu_hour_usd = 2";
    let sidecar = "spec: {containers: [{name: c}, {name: s, resources: {requests: {cpu: 1000}}}]}";
    // Each has a driver of one core and 1408 MiB, two hours, and a minute to stop.
    for (keys, template, expected) in [
        ("", "spec: {}", "true the compute costs up to $0.41"),
        ("executors.cores = 1000", "spec: {}", "false the compute costs up to $302.61"),
        ("conf.'spark.kubernetes.executor.request.cores' = 1000", "spec: {}", "false the compute costs up to $302.61"),
        ("", sidecar, "false the compute costs up to $302.91"),
        (
            "executors.memory = '999g'\nexecutors.memory_overhead = '1g'",
            "spec: {}",
            "false the compute costs up to $75.66",
        ),
        ("executors.gpus = 1\nexecutors.cores = 16", "spec: {}", "true the compute costs up to $12.10"),
        ("conf.'spark.dynamicAllocation.enabled' = true", "spec: {}", "false dynamic allocation lets"),
    ] {
        let found = verdict(rules, keys, template);
        assert!(found.starts_with(expected), "{keys}: {found}");
    }
    let found = verdict(&format!("{rules}\ncore_hour_usd = 1"), "", "spec: {}");
    assert!(found.starts_with("true the compute costs up to $8.07"), "{found}");
}

#[test]
fn every_image_must_come_from_an_allowed_registry() {
    let rule = "allowed_registries = ['ghcr.io/acme', 'docker.io/library', 'localhost:5000']";
    let project = Folder::new(PODS);
    for (image, is_allowed) in [
        ("ghcr.io/acme/team/trainer:1@sha256:00", true),
        ("busybox:1", true),
        ("localhost:5000/trainer", true),
        ("ghcr.io/acme-evil/trainer:1", false),
        ("ghcr.io.evil.com/acme/trainer:1", false),
        ("evil.com/ghcr.io/acme/trainer:1", false),
        ("acme/trainer:1", false),
        ("localhost:50001/trainer", false),
    ] {
        project.set("jobs/fit/image", &format!("'{image}'"));
        assert_eq!(offline(&project, rule).is_empty(), is_allowed, "{image}");
    }
    project.set("jobs/fit/image", "");
    project.set("jobs/etl/executors/pod_template", "'pod.yaml'");
    for (spec, expected) in [
        ("containers: [{name: replaced, image: evil.io/a}]", 0),
        ("containers: [{name: main}, {name: side, image: evil.io/a}]", 1),
        ("initContainers: [{name: first, image: evil.io/a}]", 1),
    ] {
        project.write("pod.yaml", format!("spec: {{{spec}}}"));
        assert_eq!(offline(&project, rule), vec!["registry"; expected], "{spec}");
    }
    project.write("pod.yaml", "spec: {}");
    project.set("jobs/etl/conf/spark.kubernetes.executor.container.image", "'evil.io/a:1'");
    assert_eq!(offline(&project, rule), ["registry"]);
}

#[test]
fn this_machine_is_free_but_a_remote_master_is_unknown() {
    let project = Folder::new("version = 1\nname = 'here'\njobs.app = { kind = 'spark', application = 'app.jar' }");
    let rules = "max_cost_usd = 0\nallowed_regions = []\nrequire_teardown = true";
    assert_eq!(offline(&project, rules), NONE);
    project.set("local/spark_master", "'spark://elsewhere:7077'");
    assert_eq!(offline(&project, rules), ["region"]);
}
