//! Where real EMR differs from the obvious reading of its API, so that a first launch would fail.

use serde_json::{Value, json};

use super::{STANDING, allow_strategies, fleeting, launch_request, standing, subnet_in};
use crate::support::{Bed, Project, eventually};

#[test]
fn applications_are_those_of_the_release() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.set("emr/release", "'emr-spark-8.2.0'");
    project.apply();
    project.assert_settled();
    project.set("emr/applications", "['Spark', 'Livi']");
    project.run("plan").exits(1).says("has no application Livi").says("did you mean `Livy`?");
}

#[test]
fn the_trainer_runs_on_each_lines_python_with_no_aws_cli_in_its_container() {
    for release in ["emr-5.36.0", "emr-spark-8.2.0"] {
        let Some(bed) = Bed::executing() else { return };
        let project = fleeting(&bed);
        project.write("train.csv", "x,y\n1,0\n2,1\n3,0\n4,1\n");
        project.set("emr/release", &format!("'{release}'"));
        project.set("jobs/app", "{ kind = 'train', data = 'train.csv', label = 'y', rounds = 2 }");
        if release.starts_with("emr-5") {
            // Its nodes' glibc is too old for a trainer that is built here.
            let rendered = project.run("render").exits(0);
            rendered.says("spark.pyspark.python=python3");
        } else {
            project.apply();
            assert!(bed.object(&project.output("app")["model"]).contains("learner"));
        }
    }
}

#[test]
fn new_roles_are_waited_for_however_their_lag_shows() {
    std::thread::scope(|threads| {
        for (shows_as, clusters) in [("denied", 1..=1), ("ended", 2..=4)] {
            threads.spawn(move || {
                let Some(bed) = Bed::inert() else { return };
                bed.configure(
                    json!({ "instance_profile_lag_seconds": 3600, "lag_shows_as": shows_as, "inert_step_seconds": 0 }),
                );
                let project = fleeting(&bed);
                project.set("emr/iam", "{}");
                let apply = project.spawn("apply --yes");
                let mut calls = Vec::new();
                eventually("a launch is tried", || {
                    calls.extend(bed.take_requests());
                    calls.iter().any(|call| call["operation"] == "RunJobFlow" && !call["status"].is_null())
                        || !bed.clusters().is_empty()
                        || calls.iter().filter(|call| call["operation"] == "RunJobFlow").count() > 1
                });
                bed.configure(json!({ "instance_profile_lag_seconds": 0 }));
                crate::support::Ran::from(apply.wait_with_output().unwrap()).exits(0);
                assert!(clusters.contains(&bed.clusters().len()), "{:?}", bed.states());
                // Made again, they would be too new again.
                assert!(!bed.take_writes().contains(&"CreateRole".to_owned()));
                project.assert_settled();
            });
        }
    });
}

#[test]
fn an_accounts_first_cluster_needs_emrs_service_linked_role() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "has_cleanup_role": false, "may_create_cleanup_role": false }));
    let project = bed.host(Project::new(STANDING));
    project.run("plan").exits(0).says("warning[service-linked-role]").says("aws iam create-service-linked-role");
    project.run("apply --yes").exits(1).says("Service-linked role");
    bed.configure(json!({ "may_create_cleanup_role": true }));
    project.apply();
    project.set("emr/release", "'emr-7.13.0'");
    assert_eq!(project.plan()["diagnostics"], json!([]));
}

#[test]
fn a_protected_cluster_outlives_its_deadline_and_the_plan_says_so() {
    let Some(bed) = Bed::executing() else { return };
    let project = bed.host(Project::new(STANDING));
    project.set("max_runtime", "'1h'");
    project.set("emr/termination_protected", "true");
    assert_eq!(project.plan()["cost"]["max_usd"], Value::Null);
    project.apply().says("it may outlive its max_runtime");
    bed.befall("shutdown");
    project.run("status").exits(0).says("is running");
}

#[test]
fn allocation_strategies_are_on_every_fleet_and_need_a_role_that_allows_them() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    let others = ["m5a", "m5d", "m6i", "r5", "r5a"].map(|family| format!("{family}.xlarge"));
    project.set("emr/core", &format!("{{ instance_type = 'm5.xlarge', fallback_types = {others:?} }}"));
    project.run("plan").exits(1).says("error[allocation-strategy]").says("ec2:CreateLaunchTemplateVersion");
    allow_strategies(&bed);
    project.apply();
    project.assert_settled();
}

#[test]
fn a_service_role_is_sent_with_its_path_and_must_be_passable() {
    let Some(bed) = Bed::inert() else { return };
    let trust = json!({ "Version": "2012-10-17", "Statement": [
        { "Effect": "Allow", "Principal": { "Service": "elasticmapreduce.amazonaws.com" }, "Action": "sts:AssumeRole" }
    ] });
    let create =
        format!("iam create-role --role-name Emr --path /service-role/ --assume-role-policy-document '{trust}'");
    let arn = bed.aws(&format!("{create} --query Role.Arn --output text"));
    bed.aws("iam attach-role-policy --role-name Emr --policy-arn arn:aws:iam::aws:policy/service-role/AmazonElasticMapReduceRole");
    let project = bed.host(Project::new(STANDING));
    project.set("emr/service_role", "'Emr'");
    project.run("plan").exits(1).says("only by its whole path").says(&arn);

    project.set("emr/service_role", &format!("'{arn}'"));
    bed.configure(json!({ "passable_roles": ["EMR_DefaultRole_V2", "EMR_EC2_DefaultRole"] }));
    project.run("apply --yes").exits(1).says("AmazonEMRFullAccessPolicy_v2 grants it only for");
    bed.configure(json!({ "passable_roles": null }));
    project.apply();
}

#[test]
fn an_account_without_idle_timeouts_can_plan_and_import() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    for error in ["ValidationException", "UnknownOperationException"] {
        bed.configure(json!({ "idle_policy_error": error }));
        project.assert_settled();
        project.run(&format!("import --cluster-id {}", bed.newest_cluster_id())).exits(0);
    }
    bed.fault(json!({ "operation": "GetAutoTerminationPolicy", "deny": true }));
    project.run("plan").exits(1);
}

#[test]
fn without_a_subnet_the_launch_goes_to_a_zone_that_offers_the_types() {
    let Some(bed) = Bed::inert() else { return };
    let zones = bed.aws("ec2 describe-subnets --query Subnets[].AvailabilityZone --output text");
    let (last, others) =
        Vec::from_iter(zones.split('\t')).split_last().map(|(last, others)| (*last, others.to_vec())).unwrap();
    bed.configure(json!({ "unoffered": Value::from_iter(others.iter().map(|&zone| (zone, json!(["g4dn.xlarge"])))) }));
    let project = standing(&bed);
    assert_eq!(launch_request(&bed)["Instances"]["Ec2SubnetId"], subnet_in(&bed, last));
    project.assert_settled();
}
