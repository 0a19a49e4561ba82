//! Rules that fail a plan, and the ways around them that must not work.

use serde_json::{Value, json};

use crate::cost::{CLUSTER, PODS};
use crate::support::{Bed, Project, Ran};

/// The `policy-` errors, without that prefix.
#[track_caller]
fn broken(ran: &Ran) -> Vec<String> {
    let report = ran.json();
    let errors = report["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
    let codes: Vec<_> = errors.map(|error| error["code"].as_str().unwrap().replace("policy-", "")).collect();
    assert_eq!(ran.status, Some(i32::from(!codes.is_empty())), "{report:#}");
    codes
}

#[track_caller]
fn offline(project: &Project, rules: &str) -> Vec<String> {
    project.write("org.toml", rules);
    let codes = broken(&project.run("validate --policy org.toml --format json"));
    assert_eq!(broken(&project.run("plan --offline --policy org.toml --format json")), codes);
    codes
}

#[track_caller]
fn live(project: &Project, rules: &str) -> Vec<String> {
    project.write("org.toml", rules);
    broken(&project.run("plan --policy org.toml --format json"))
}

const NONE: [&str; 0] = [];

#[test]
fn each_rule_is_broken_at_its_line_and_all_at_once() {
    let project = Project::new(&CLUSTER.replace(
        "count = 2 }\n",
        "count = 2 }\ntags = { team = '' }\nsecurity_groups.ssh_from = ['0.0.0.0/1', '128.0.0.0/1']\n",
    ));
    let strict = "max_cost_usd = 3.53\nmax_hourly_usd = 1.5\nmax_gpus = 1\nallowed_targets = ['kubernetes']
        allowed_instance_types = ['g4dn.*']\nallowed_regions = ['eu-west-1']\nrequired_tags = ['team']
        max_deadline = '1h'\nforbid_open_ssh = true\nrequire_teardown = true\nallowed_registries = []";
    project.write("org.toml", strict);
    let ran = project.run("validate --policy org.toml --format json").exits(1);
    let expected =
        ["10 cost", "10 cost", "10 gpus", "6 target", "9 instance-type", "7 region", "11 tags", "4 teardown", "12 ssh"];
    assert_eq!(ran.diagnostics(), expected.map(|found| found.replace(' ', " policy-")));
    assert_eq!(ran.json()["diagnostics"][0]["file"], "gpuplan.toml");
    let verdicts = ran.json()["policy"].take();
    let holding = verdicts.as_array().unwrap().iter().filter(|verdict| verdict["holds"] == true);
    assert_eq!(
        Value::from_iter(holding.map(|verdict| verdict["rule"].clone())),
        json!(["allowed_registries", "require_teardown"])
    );

    project.set("emr/tags/team", "'risk'");
    project.set("emr/security_groups/ssh_from", "['10.0.0.0/8', '172.16.0.0/12', '203.0.113.0/24']");
    let just_enough = "[policy]\nmax_cost_usd = 3.54\nmax_hourly_usd = 1.57\nmax_gpus = 2\nallowed_targets = ['emr']
        allowed_instance_types = ['g4dn.*', 'm5.xlarge']\nallowed_regions = ['us-east-1']\nrequired_tags = ['team']
        max_deadline = '2h'\nforbid_open_ssh = true";
    assert_eq!(offline(&project, just_enough), NONE);
    let says = "holds   the compute costs up to $3.54 by its deadline (max_cost_usd = 3.54 in org.toml)";
    project.run("plan --offline --policy org.toml").exits(0).says(says);
}

#[test]
fn every_policy_counts() {
    let project = Project::new(CLUSTER);
    project.write("org.toml", "max_gpus = 2");
    project.write("lax.toml", "max_gpus = 100");
    project.set("vars/nodes", "2");
    project.set("emr/core/count", "'{{vars.nodes}}'");
    project.set("policy/max_gpus", "1");
    project.set("environments/big/policy/max_gpus", "100");
    project.set("environments/small", "{}");
    let project = project.with_env("GPUPLAN_POLICY", "org.toml");
    assert_eq!(broken(&project.run("validate --env big --format json")), NONE);
    project.run("validate --env small").exits(1).says("max_gpus = 1 in [policy]");
    project.run("validate --env big --var nodes=3 --policy lax.toml").exits(1).says("max_gpus = 2 in org.toml");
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
        let project = Project::new(CLUSTER);
        project.set("emr/security_groups", "{}");
        assert_eq!(offline(&project, rule), NONE, "{rule}");
        project.set(key, value);
        assert_eq!(offline(&project, rule), [code], "{key} = {value}");
    }
    let endless = Project::new(&CLUSTER.replace("max_runtime = \"2h\"", "teardown = 'manual'"));
    assert_eq!(
        offline(&endless, "max_cost_usd = 1e6\nmax_hourly_usd = 2\nmax_deadline = '1000h'"),
        ["cost", "teardown"]
    );
}

#[test]
fn pods_cannot_name_their_own_price_or_nodes() {
    let project = Project::new(PODS);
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
        let project = Project::new(PODS);
        project.set("jobs/etl/conf", &format!("{{ {conf} }}"));
        assert_eq!(offline(&project, "max_gpus = 5"), codes, "{conf}");
    }
}

/// The verdict of one rule on `etl` alone, with three executors.
#[track_caller]
fn verdict(rules: &str, keys: &str, template: &str) -> String {
    let (top, _) = PODS.split_once("executors =").unwrap();
    let project = Project::new(&format!("{top}executors.count = 3\nexecutors.pod_template = 'pod.yaml'\n{keys}"));
    project.write("pod.yaml", template);
    project.write("org.toml", rules);
    let ran = project.run("validate --policy org.toml --format json");
    let verdict = ran.json()["policy"][0].take();
    assert_eq!(verdict["holds"] == true, broken(&ran).is_empty(), "{}", ran.stdout);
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
    let project = Project::new(PODS);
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
    let project = Project::new("version = 1\nname = 'here'\njobs.app = { kind = 'spark', application = 'app.jar' }");
    let rules = "max_cost_usd = 0\nallowed_regions = []\nrequire_teardown = true";
    assert_eq!(offline(&project, rules), NONE);
    project.set("local/spark_master", "'spark://elsewhere:7077'");
    assert_eq!(offline(&project, rules), ["region"]);
}

#[test]
fn mistakes_in_a_policy_file_are_reported_at_its_lines() {
    let project = Project::new(CLUSTER);
    project.set("vars/limit", "100");
    for (rules, expected) in [
        ("max_cost = 1\nmax_gpus = '{{vars.limit}}'", &["1 unknown-key", "2 wrong-type"][..]),
        ("allowed_registries = [\n'https://ghcr.io',\n'acme']", &["2 bad-value", "3 bad-value"]),
        ("max_gpus = 1\n[policy]\nmax_cost_usd = -1", &["1 unknown-key", "3 bad-value"]),
        ("policy = 1", &["1 wrong-type"]),
        ("\nmax_gpus = ", &["2 syntax"]),
        ("# nothing", &["1 missing-key"]),
    ] {
        project.write("org.toml", rules);
        let ran = project.run("plan --offline --policy org.toml --format json").exits(1);
        assert_eq!(ran.diagnostics(), expected, "{rules}");
        assert_eq!(ran.json()["diagnostics"][0]["file"], "org.toml");
    }
    project.run("validate --policy nowhere.toml").exits(1).says("cannot read nowhere.toml");
}

#[test]
fn a_policy_stops_a_launch_and_never_a_removal() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER)).with_env("GPUPLAN_POLICY", "org.toml");
    project.set("jobs", "");
    project.set("emr/core/count", "3");
    project.write("org.toml", "max_gpus = 1");
    project.run("apply --yes").exits(1).says("policy-gpus");
    let calls = bed.take_requests();
    assert!(calls.iter().all(|call| !["RunJobFlow", "CreateBucket"].contains(&call["operation"].as_str().unwrap())));

    project.write("org.toml", "max_gpus = 3");
    project.apply();
    project.write("org.toml", "max_gpus = 1");
    project.run("plan").exits(0).says("warning[policy-gpus]").says("BROKEN");
    project.set("emr/core/count", "4");
    project.run("apply --yes").exits(1).says("error[policy-gpus]");
    project.set("emr/core/count", "2");
    assert_eq!(project.changes(), ["update emr.cluster"]);

    project.write("org.toml", "max_gpus = 1\nnonsense = true");
    project.set("teardown", "'after-run'");
    assert_eq!(project.changes(), ["delete emr.cluster"]);
    project.set("policy/max_gpus", "'nonsense'");
    project.run("destroy --yes").exits(0);
    assert_eq!(bed.states(), ["TERMINATED"]);
}

#[test]
fn what_is_borrowed_is_judged_by_what_aws_says() {
    let Some(bed) = Bed::inert() else { return };
    let group = bed.aws("ec2 create-security-group --group-name a --description a --query GroupId --output text");
    let owner = bed.host(Project::new(CLUSTER));
    owner.set("jobs", "");
    owner.set("emr/tags/team", "'risk'");
    owner.set("emr/security_groups", &format!("{{ primary = '{group}', core = '{group}' }}"));
    assert_eq!(live(&owner, "forbid_open_ssh = true"), NONE);
    owner.apply();

    let project = bed.host(Project::new(&CLUSTER.replace("priced", "guest")));
    project.set("emr", &format!("{{ cluster_id = '{}', region = 'us-east-1' }}", bed.newest_cluster_id()));
    let strict = "max_gpus = 1\nallowed_instance_types = ['m5.*']\nrequired_tags = ['owner']";
    assert_eq!(offline(&project, strict), NONE);
    project.run("plan --offline --policy org.toml").exits(0).says("max_gpus = 1 in org.toml: a live plan checks this");
    assert_eq!(live(&project, strict), ["gpus", "instance-type", "tags"]);
    assert_eq!(
        live(&project, "max_gpus = 2\nrequired_tags = ['team']\nforbid_open_ssh = true\nmax_cost_usd = 0"),
        NONE
    );

    bed.aws(&format!(
        "ec2 authorize-security-group-ingress --group-id {group} --protocol tcp --port 22 --cidr 0.0.0.0/0"
    ));
    assert_eq!(live(&project, "forbid_open_ssh = true"), ["ssh"]);
    owner.set("emr/core/count", "3");
    assert_eq!(live(&owner, "forbid_open_ssh = true"), ["ssh"]);
}

#[test]
fn a_live_plan_may_know_a_price_that_the_table_lacks() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.set("emr/primary/instance_type", "'r5n.xlarge'");
    assert_eq!(offline(&project, "max_cost_usd = 100"), ["cost"]);
    assert_eq!(live(&project, "max_cost_usd = 100"), NONE);
    bed.configure(json!({ "unpriced": ["r5n.xlarge"] }));
    assert_eq!(live(&project, "max_cost_usd = 100"), ["cost"]);
}
