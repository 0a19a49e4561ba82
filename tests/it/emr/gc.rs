//! `gc` on AWS. An inert cluster arms no deadline, so it outlives one as a hung cluster would.

use serde_json::{Value, json};

use super::{STANDING, launch_request, new_group};
use crate::review::access::{action, allowed_by};
use crate::support::{Bed, Project, Ran, eventually};

const GC: &str = "gc --region us-east-1 --region eu-west-1 --grace 0s";

fn stack(bed: &Bed, name: &str, settings: &[(&str, &str)]) -> Project {
    let project = bed.host(Project::new(STANDING));
    project.set("name", &format!("'{name}'"));
    settings.iter().for_each(|(key, value)| project.set(key, value));
    project.apply();
    project
}

/// Runs gc where there is no blueprint.
fn gc(bed: &Bed, arguments: &str) -> Ran {
    let project = bed.host(Project::new(""));
    std::fs::remove_file(project.path("gpuplan.toml")).unwrap();
    project.run(arguments)
}

/// As "STACK KIND STATE".
fn verdicts(ran: &Ran) -> Vec<String> {
    let verdict = |item: &Value| {
        [&item["stack"]["name"], &item["kind"], &item["state"]].map(|word| word.as_str().unwrap()).join(" ")
    };
    ran.json()["resources"].as_array().unwrap().iter().map(verdict).collect()
}

fn someone_elses_cluster(bed: &Bed, more: &str) {
    bed.aws(&format!(
        "emr create-cluster --release-label emr-7.14.0 --use-default-roles --instance-type m5.xlarge --instance-count 1 {more}"
    ));
}

#[test]
fn only_what_has_expired_is_removed_and_the_policy_covers_it() {
    let Some(bed) = Bed::inert() else { return };
    let expired = stack(&bed, "expired", &[("max_runtime", "'1s'"), ("emr/iam", "{}"), ("emr/region", "'eu-west-1'")]);
    let endless = stack(&bed, "endless", &[]);
    stack(&bed, "live", &[("max_runtime", "'4h'")]);
    stack(&bed, "protected", &[("max_runtime", "'1s'"), ("emr/security_groups", "")]);
    bed.aws(&format!("emr modify-cluster-attributes --cluster-id {} --termination-protected", bed.newest_cluster_id()));
    someone_elses_cluster(&bed, "--name expired");
    new_group(&bed, "gpuplan-theirs");
    bed.take_requests();

    let listed = gc(&bed, "gc --grace 0s --format json").exits(0);
    let others = ["live cluster stays", "live security_groups stays", "protected cluster stays"];
    let expected =
        |own: &[&'static str]| [&["endless cluster stays", "endless security_groups stays"], own, &others].concat();
    assert_eq!(
        verdicts(&listed),
        expected(&["expired cluster expired", "expired security_groups stays", "expired roles stays"])
    );
    assert!(listed.json()["resources"][2]["hourly_usd"].as_f64().unwrap() > 0.0);
    let mut calls = bed.take_requests();
    gc(&bed, GC)
        .exits(0)
        .fits_80_columns()
        .says("it has no deadline")
        .says("protected from termination")
        .says("Expired: 1");
    gc(&bed, "gc --region eu-west-1 --delete --yes").exits(0).says("less than 1h ago").says("Removed: 0");
    gc(&bed, &format!("{GC} --delete")).exits(1).says("--yes");
    assert_eq!(bed.take_writes(), [""; 0]);

    gc(&bed, &format!("{GC} --delete --yes")).exits(0).says("Removed: 1");
    eventually("it has ended", || bed.states() == ["TERMINATED", "WAITING", "WAITING", "WAITING", "WAITING"]);
    gc(&bed, "gc --region us-east-1 --grace 0s --delete --yes").exits(0).says("has used eu-west-1, which was not read");
    let removed = gc(&bed, &format!("{GC} --delete --yes --format json")).exits(0);
    assert_eq!(verdicts(&removed), expected(&["expired security_groups removed", "expired roles removed"]));
    calls.extend(bed.take_requests());
    let allowed = allowed_by("gc");
    assert_eq!(Vec::from_iter(calls.iter().filter_map(action).filter(|action| !allowed.contains(action))), [""; 0]);

    assert_eq!(verdicts(&gc(&bed, &format!("{GC} --format json")).exits(0)), expected(&[]));
    expired.run("destroy").exits(0).says("Nothing to do");
    endless.assert_settled();
    assert_eq!(bed.groups("gpuplan-theirs").len(), 1);
}

#[test]
fn in_doubt_a_resource_stays_and_a_denied_read_is_reported() {
    let Some(bed) = Bed::inert() else { return };
    let project = stack(&bed, "small", &[("max_runtime", "'1s'")]);
    let (id, instances) = (bed.newest_cluster_id(), launch_request(&bed)["Instances"].take());
    let delete = || gc(&bed, "gc --region us-east-1 --grace 0s --delete --yes");
    let end_newest = || {
        bed.befall("kill");
        eventually("it has ended", || bed.states().last().unwrap() == "TERMINATED_WITH_ERRORS");
    };

    bed.aws(&format!("emr add-tags --resource-id {id} --tags gpuplan:store=s3://store/other"));
    delete().exits(0).says("its other tags do not match its ownership tag").says("Removed: 0");
    end_newest();

    let [primary, core] = ["Master", "Slave"]
        .map(|role| format!("EmrManaged{role}SecurityGroup"))
        .map(|key| format!("{key}={}", instances[&key].as_str().unwrap()));
    someone_elses_cluster(&bed, &format!("--ec2-attributes {primary},{core}"));
    delete().exits(0).says(&format!("cluster {} needs them", bed.newest_cluster_id()));
    for operation in ["ListClusters", "DescribeCluster"] {
        bed.fault(json!({ "operation": operation, "deny": true }));
        delete().exits(1).says(&format!("{operation} failed")).says("a cluster in us-east-1 may need them");
    }
    end_newest();

    bed.fault(json!({ "operation": "ListObjectsV2", "deny": true }));
    delete().exits(1).says("its stack's store cannot be read");
    bed.fault(json!({ "operation": "DescribeSecurityGroups", "deny": true }));
    delete().exits(1).says("Not everything could be read");

    // An apply holds the lock, and has yet to launch its cluster.
    bed.fault(json!({ "operation": "DescribeVpcs", "delay_seconds": 120 }));
    bed.take_requests();
    let apply = project.spawn("apply --yes");
    eventually("it plans", || bed.take_requests().iter().any(|call| call["operation"] == "DescribeVpcs"));
    delete().exits(0).says("is running `gpuplan apply` on its stack");
    Ran::after_signal(apply, rustix::process::Signal::KILL);

    let own = |role: &str| instances[format!("EmrManaged{role}SecurityGroup")].clone();
    project.set("emr/security_groups", &format!("{{ primary = {}, core = {} }}", own("Master"), own("Slave")));
    project.apply();
    end_newest();
    delete().exits(0).says("names them as existing groups");

    project.set("max_runtime", "");
    project.apply();
    end_newest();
    delete().exits(0).says("their stack has no deadline");
    bed.aws("s3 rm --recursive s3://store");
    delete().exits(0).says("the store has no record of a cluster");
    assert_eq!(bed.groups("gpuplan-small").len(), 2);
}

#[test]
fn a_cluster_that_was_slow_to_start_has_that_much_longer() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "state_seconds": 2 }));
    stack(&bed, "slow", &[("max_runtime", "'1h'")]);
    let time = |json: &Value| json.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let query =
        format!("emr describe-cluster --cluster-id {} --query Cluster.Status.Timeline", bed.newest_cluster_id());
    let timeline: Value = serde_json::from_str(&bed.aws(&query)).unwrap();
    let [created, ready] = ["CreationDateTime", "ReadyDateTime"].map(|key| timeline[key].as_f64().unwrap() as i64);
    assert!(ready > created);
    let listed = gc(&bed, &format!("{GC} --format json")).exits(0).json();
    assert_eq!(time(&listed["resources"][0]["deadline"]), ready + 3600);
}

#[test]
fn many_clusters_are_read_within_emrs_rates() {
    let Some(bed) = Bed::inert() else { return };
    let launch = "import boto3\nemr = boto3.client('emr')\nfor _ in range(16): emr.run_job_flow(Name='theirs', \
        ReleaseLabel='emr-7.14.0', JobFlowRole='EMR_EC2_DefaultRole', ServiceRole='EMR_DefaultRole', \
        Instances=dict(KeepJobFlowAliveWhenNoSteps=True, \
        InstanceGroups=[dict(InstanceRole='MASTER', InstanceType='m5.xlarge', InstanceCount=1)]))";
    let mut python = std::process::Command::new(std::env::var("GPUPLAN_BED_PYTHON").unwrap());
    Ran::from(python.args(["-c", launch]).envs(bed.env()).output().unwrap()).exits(0);
    bed.configure(json!({ "rate_limits": true }));
    bed.take_requests();
    gc(&bed, "gc --region us-east-1").exits(0).says("Found nothing of gpuplan's");
    let calls = bed.take_requests();
    let described = calls.iter().filter(|call| call["operation"] == "DescribeCluster");
    assert_eq!(Vec::from_iter(described.map(|call| &call["status"])), [&json!(200); 16]);
}

#[test]
fn credentials_that_fail_are_not_taken_for_none() {
    let Some(bed) = Bed::inert() else { return };
    let project = Project::empty().with_env("AWS_ENDPOINT_URL", &bed.url);
    project.write("home/.aws/config", "[default]\nregion = us-east-1\ncredential_process = false\n");
    project.run("gc").exits(1).says("cannot read AWS");
}
