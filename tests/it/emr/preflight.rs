//! The live checks before a launch or a growth.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{STANDING, default_subnet, fleeting, standing};
use crate::support::{Bed, Project};

const G_ON_DEMAND: &str = "L-DB2E81BA";
const G_SPOT: &str = "L-3819A6DF";

fn unchecked(plan: &Value) -> Vec<&str> {
    plan["unchecked"].as_array().unwrap().iter().map(|unchecked| unchecked["code"].as_str().unwrap()).collect()
}

/// Each diagnostic of a live plan as "SEVERITY CODE KEY", with the first key on its line.
fn findings(project: &Project) -> Vec<String> {
    let (plan, blueprint) = (project.run("plan --format json").json(), project.read("gpuplan.toml"));
    let describe = |found: &Value| {
        let line = blueprint.lines().nth(found["line"].as_u64().unwrap() as usize - 1).unwrap();
        format!("{} {} {}", found["severity"], found["code"], line.split(' ').next().unwrap()).replace('"', "")
    };
    plan["diagnostics"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn everything_that_is_missing_is_reported_at_once_and_at_its_line() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    for key in ["service_role", "instance_profile", "auto_scaling_role", "key_name", "security_configuration"] {
        project.set(&format!("emr/{key}"), "'nothing'");
    }
    project.set("emr/ami", "'ami-0123456789abcdef0'");
    project.set("emr/subnet", "'subnet-0123456789abcdef0'");
    project.set("emr/security_groups", "{ primary = 'sg-01234567', core = 'sg-89abcdef' }");
    let expected = [
        "error missing-role service_role",
        "error missing-role instance_profile",
        "error missing-role auto_scaling_role",
        "error missing-subnet subnet",
        "error missing-security-group primary",
        "error missing-security-group core",
        "error missing-key-pair key_name",
        "error unusable-ami ami",
        "error missing-security-configuration security_configuration",
    ];
    assert_eq!(findings(&project), expected);
    project.run("apply --yes").exits(1);
    assert_eq!((bed.take_writes(), bed.aws("s3 ls")), (vec![], String::new()));

    project.set("emr/security_groups", "{}");
    assert_eq!(findings(&project).iter().filter(|found| found.contains("missing-subnet")).count(), 1);
}

#[test]
fn the_zone_must_offer_the_type() {
    let Some(bed) = Bed::inert() else { return };
    let subnet = default_subnet(&bed, 0);
    let zone = bed
        .aws(&format!("ec2 describe-subnets --subnet-ids {subnet} --query Subnets[0].AvailabilityZone --output text"));
    bed.configure(json!({ "unoffered": { &zone: ["g4dn.xlarge"] } }));
    let project = bed.host(Project::new(STANDING));
    assert_eq!(findings(&project), [""; 0]);
    project.set("emr/subnet", &format!("'{subnet}'"));
    assert_eq!(findings(&project), ["error type-not-offered instance_type"]);
    project.run("plan").says(&format!("{zone} does not offer g4dn.xlarge")).says("a subnet in us-east-1");

    project.set("emr/core/instance_type", "'g5.xlarge'");
    project.apply();
    project.set("emr/task/more/instance_type", "'g4dn.xlarge'");
    assert_eq!(findings(&project), ["error type-not-offered instance_type"]);
}

#[test]
fn the_quota_counts_what_others_use_and_each_market_apart() {
    let Some(bed) = Bed::inert() else { return };
    let others = json!([{ "type": "g5.xlarge", "count": 1 }, { "type": "g5.xlarge", "count": 9, "spot": true }]);
    bed.configure(json!({ "vcpu_quotas": { G_ON_DEMAND: 12, G_SPOT: 36 }, "other_instances": others }));
    let project = bed.host(Project::new(STANDING));
    assert_eq!(findings(&project), [""; 0]);
    project.set("emr/core/count", "3");
    assert_eq!(findings(&project), ["error vcpu-quota count"]);
    project
        .run("plan")
        .says(
            "3 x g4dn.xlarge need 12 vCPUs, and the on-demand quota for G and VT instances in us-east-1 is 12, less 4",
        )
        .says("--quota-code L-DB2E81BA --desired-value 16");
    project.set("emr/iam", "{}");
    project.set("emr/core/fallback_types", "['p3.2xlarge']");
    assert_eq!(findings(&project), ["warning vcpu-quota count"]);

    project.set("emr/core", "{ instance_type = 'g4dn.xlarge', count = 2, market = 'spot' }");
    project.run("plan").exits(1).says(G_SPOT);
    project.set("emr/core/on_demand_fallback", "'5m'");
    assert_eq!(findings(&project), ["warning vcpu-quota count"]);
}

#[test]
fn a_growth_is_held_to_the_quota_and_a_replacement_does_not_count_twice() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "vcpu_quotas": { G_ON_DEMAND: 12 } }));
    let project = standing(&bed);
    project.set("emr/core/count", "3");
    assert_eq!(findings(&project), [""; 0]);
    project.set("emr/task/more", "{ instance_type = 'g5.xlarge', count = 1 }");
    project.run("plan").exits(1).says("less 12 for this cluster's other nodes");
    project.set("emr/task", "");
    project.set("emr/root_volume_gb", "50");
    assert_eq!((project.changes(), findings(&project)), (vec!["replace emr.cluster".to_owned()], vec![]));
}

#[test]
fn a_type_that_emr_lacks_in_the_region_is_refused_although_the_catalogue_has_it() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "unsupported": ["g4dn.xlarge"] }));
    let project = bed.host(Project::new(STANDING));
    assert_eq!(findings(&project), ["error type-not-offered core"]);
    project.run("plan").says("does not run on g4dn.xlarge in us-east-1");
}

#[test]
fn a_plan_that_starts_no_node_checks_nothing() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    project.assert_settled();
    assert!(bed.take_requests().len() <= 30);
    project.set("emr/core/count", "1");
    assert_eq!(project.changes(), ["update emr.cluster"]);
    let requests = bed.take_requests();
    let is_check = |request: &&Value| {
        ["iam", "service-quotas"].iter().any(|service| request["service"] == *service)
            || ["GetServiceQuota", "DescribeInstances", "DescribeInstanceTypeOfferings", "ListSupportedInstanceTypes"]
                .iter()
                .any(|name| request["operation"] == *name)
    };
    assert_eq!(requests.iter().find(is_check), None);
}

#[test]
fn the_v2_policy_needs_its_tag_and_passes_only_the_default_role() {
    let Some(bed) = Bed::inert() else { return };
    let subnet = default_subnet(&bed, 0);
    let project =
        bed.host(Project::new(&format!("{STANDING}subnet = '{subnet}'\nservice_role = 'EMR_DefaultRole_V2'")));
    assert_eq!(findings(&project), ["error managed-policy-tag subnet"]);
    let help = project.run("plan --format json").json()["diagnostics"][0]["help"].take();
    bed.aws(help.as_str().unwrap().strip_prefix("aws ").unwrap());
    project.apply();

    bed.aws("iam create-role --role-name Mine --assume-role-policy-document {}");
    bed.aws("iam create-instance-profile --instance-profile-name Mine");
    project.set("emr/instance_profile", "'Mine'");
    project.run("plan").exits(1).says("the instance profile Mine holds no role");
    bed.aws("iam add-role-to-instance-profile --instance-profile-name Mine --role-name Mine");
    assert_eq!(findings(&project), ["error pass-role instance_profile"]);
    bed.aws("iam attach-role-policy --role-name EMR_DefaultRole_V2 --policy-arn arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess");
    assert!(unchecked(&project.plan()).contains(&"pass-role"));
}

#[test]
fn a_check_that_is_denied_or_slow_is_listed_and_holds_nothing_up() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    let checks = ["type-not-offered", "vcpu-quota", "missing-role", "catalogue"];
    let listed = |plan: Value| checks.map(|code| unchecked(&plan).contains(&code));
    assert_eq!(listed(project.plan()), [false; 4]);
    for command in ["validate", "plan --offline"] {
        assert_eq!(listed(project.run(&format!("{command} --format json")).exits(0).json()), [true, true, true, false]);
    }

    bed.fault(json!({ "service": "iam", "deny": true, "count": 100 }));
    bed.fault(json!({ "operation": "DescribeReleaseLabel", "deny": true, "count": 100 }));
    bed.fault(json!({ "operation": "GetServiceQuota", "delay_seconds": 60, "count": 100 }));
    bed.fault(json!({ "operation": "DescribeInstanceTypeOfferings", "code": "RequestLimitExceeded", "count": 100 }));
    let started = Instant::now();
    assert_eq!(listed(project.plan()), [true; 4]);
    assert!(started.elapsed() < Duration::from_secs(40));
    project.run("apply --yes --detach").exits(0).says("AWS did not answer within 5 seconds");
}

#[test]
fn a_type_that_only_aws_knows_is_counted_at_its_real_size() {
    let Some(bed) = Bed::inert() else { return };
    let new_type = json!({ "g9.xlarge": { "vcpus": 6, "memory_mib": 16384, "gpus": 1, "gpu_memory_mib": 24576 } });
    bed.configure(json!({ "extra_instance_types": new_type, "vcpu_quotas": { G_ON_DEMAND: 0 } }));
    let project = bed.host(Project::new(&STANDING.replace("g4dn", "g9")));
    project.run("plan").exits(1).says("2 x g9.xlarge need 12 vCPUs");
}
