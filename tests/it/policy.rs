//! Where policies come from, and what they make of live plans. The rules themselves are tested in `src/engine/tests`.

use fixtures::priced::CLUSTER;
use serde_json::json;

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
fn mistakes_in_a_policy_file_are_reported_at_its_lines() {
    let project = Project::new(CLUSTER);
    project.set("vars/limit", "100");
    project.set("emr/core/instance_type", "'m5.xlarge'");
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
