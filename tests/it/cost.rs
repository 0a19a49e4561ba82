//! What a plan says that it will cost.

use serde_json::{Value, json};

use crate::support::{Bed, Project};

pub const CLUSTER: &str = r#"version = 1
name = "priced"
store = "s3://store/gpuplan"
max_runtime = "2h"

[emr]
region = "us-east-1"
release = "emr-7.14.0"
primary = { instance_type = "m5.xlarge" }
core = { instance_type = "g4dn.xlarge", count = 2 }

[jobs.app]
kind = "spark"
application = "app.jar"
main_class = "bed.Sample"
"#;

pub const PODS: &str = r#"version = 1
name = "pods"
store = "s3://store/gpuplan"
max_runtime = "2h"

[kubernetes]
namespace = "ml"
image = "ghcr.io/acme/spark:3.5"
store_secret = "store"

[jobs.etl]
kind = "spark"
application = "app.jar"
executors = { count = 3, gpus = 1 }

[jobs.fit]
kind = "train"
data = "train.csv"
label = "y"
device = "cuda"
workers = 2
timeout = "44m"
"#;

/// [`CLUSTER`]'s `max_runtime`, ten minutes to start and five to end.
const HOURS: f64 = 2.25;
/// A GiB of gp2 for an hour: in the built-in table, and in the bed.
const GP2: f64 = 0.10 / 730.0;
const BED_GP2: f64 = 0.001;
/// The primary node of [`CLUSTER`], with its root volume and the data volumes that EMR adds.
const PRIMARY: f64 = 0.192 + 0.048 + (15.0 + 64.0) * GP2;
const BED_PRIMARY: f64 = 0.2 * 1.1 + (15.0 + 64.0) * BED_GP2;

fn offline(project: &Project) -> Value {
    project.run("plan --offline --format json").exits(0).json()["cost"].take()
}

#[track_caller]
fn assert_costs(cost: &Value, hourly: f64, most: f64) {
    let is_near = |field: &str, amount: f64| cost[field].as_f64().is_some_and(|own| (own - amount).abs() < 3e-4);
    assert!(is_near("hourly_usd", hourly) && is_near("max_usd", most), "not {hourly} and {most}: {cost:#}");
}

#[test]
fn a_cluster_costs_its_instances_the_fee_and_its_volumes() {
    let project = Project::new(CLUSTER);
    // g4dn has a disk of its own, so EMR adds no volume to it.
    let hourly = PRIMARY + 2.0 * (0.526 * 1.25 + 15.0 * GP2);
    let cost = offline(&project);
    assert_costs(&cost, hourly, HOURS * hourly);
    assert_eq!(cost["gpu_hours"], 2.0 * HOURS);
    assert_eq!(project.run("validate --format json").exits(0).json()["cost"], cost);
    project.run("plan --offline").exits(0).says("built-in table of 20").says("EMR's fee is estimated");

    project.set("emr/root_volume_gb", "100");
    project.set("emr/core/ebs", "{ size_gb = 1000, count = 2 }");
    project.set("emr/task/idle", "{ instance_type = 'g5.48xlarge', count = 0 }");
    project.set("max_runtime", "'29m 1s'");
    let hourly = hourly + 3.0 * 85.0 * GP2 + 2.0 * 2000.0 * 0.08 / 730.0;
    assert_costs(&offline(&project), hourly, 0.75 * hourly);
}

#[test]
fn the_bound_is_the_most_expensive_that_emr_may_choose() {
    let project = Project::new(CLUSTER);
    let cluster = |ec2: f64, on_demand: f64| 2.0 * PRIMARY + 2.0 * (ec2 + on_demand / 4.0 + 15.0 * GP2);
    with_spot_tasks(&project);
    assert_costs(&offline(&project), cluster(0.526, 0.526), HOURS * cluster(0.526, 0.526));
    project.set("emr/task/gpus/max_price", "0.3");
    assert_costs(&offline(&project), cluster(0.3, 0.526), HOURS * cluster(0.3, 0.526));
    project.set("emr/task/gpus/on_demand_fallback", "'10m'");
    project.set("emr/task/gpus/fallback_types", "['g5.12xlarge', 'g5.xlarge']");
    let cost = offline(&project);
    assert_costs(&cost, cluster(0.526, 0.526), HOURS * cluster(5.672, 5.672));
    assert_eq!(cost["gpu_hours"], 8.0 * HOURS);
}

/// The core node then costs as much as the primary.
fn with_spot_tasks(project: &Project) {
    project.set("emr/core", "{ instance_type = 'm5.xlarge' }");
    project.set("emr/task/gpus", "{ instance_type = 'g4dn.xlarge', count = 2, market = 'spot' }");
}

#[test]
fn no_bound_is_given_where_the_deadline_may_not_hold() {
    for (key, value, why) in [
        ("emr/termination_protected", "true", "EMR keeps a protected cluster"),
        ("emr/core/market", "'spot'", "spot core nodes are awaited without limit"),
    ] {
        let project = Project::new(CLUSTER);
        project.set("teardown", "'manual'");
        project.set(key, value);
        let cost = offline(&project);
        assert!(cost["hourly_usd"].is_f64() && cost["max_usd"].is_null() && cost["gpu_hours"].is_null(), "{cost:#}");
        assert!(!project.run("plan --offline").exits(0).says(why).stdout.contains("; at most"));
        project.set("policy/max_cost_usd", "1000");
        project.run("validate").exits(1).says("error[policy-cost]").says(why);
        project.set("policy", "{ max_deadline = '100h' }");
        project.run("validate").exits(1).says("max_deadline").says(why);
    }
    let project = Project::new(CLUSTER);
    project.set("emr/core/market", "'spot'");
    project.set("emr/core/on_demand_fallback", "'30m'");
    assert_eq!(offline(&project)["gpu_hours"], 2.0 * (HOURS + 0.5));
}

#[test]
fn what_is_not_known_is_null() {
    let project = Project::new(CLUSTER);
    project.set("emr/core/fallback_types", "['x1e.xlarge']");
    let cost = offline(&project);
    assert!(cost["hourly_usd"].is_f64() && cost["max_usd"].is_null(), "{cost:#}");
    project.run("plan --offline").exits(0).says("no price is known for x1e.xlarge in us-east-1");

    project.set("emr/region", "'cn-north-1'");
    assert_eq!(offline(&project)["hourly_usd"], Value::Null);

    let project = Project::new(&CLUSTER.replace("max_runtime = \"2h\"", "teardown = 'manual'"));
    let cost = offline(&project);
    assert!(cost["hourly_usd"].is_f64() && cost["max_usd"].is_null() && cost["gpu_hours"].is_null(), "{cost:#}");
}

#[test]
fn a_borrowed_cluster_costs_the_stack_nothing() {
    let project = Project::new(CLUSTER);
    project.set("emr", "{ cluster_id = 'j-THEIRS', region = 'us-east-1' }");
    assert_costs(&offline(&project), 0.0, 0.0);
    project.run("plan --offline").exits(0).says("j-THEIRS is an existing cluster, and costs this stack nothing");
}

#[test]
fn pods_count_gpu_hours_until_each_jobs_own_deadline() {
    let project = Project::new(PODS);
    // The trainer's deadline is its timeout, the wait for its pods, and a minute. Each role has 30 seconds to stop.
    let (etl, fit) = (2.0 + 60.0 / 3600.0, 1.0 + 30.0 / 3600.0);
    let cost = offline(&project);
    assert_eq!(
        [&cost["gpu_hours"], &cost["hourly_usd"], &cost["max_usd"]],
        [&json!(8.0667), &Value::Null, &Value::Null]
    );
    project.set("kubernetes/gpu_hour_usd", "2");
    assert_costs(&offline(&project), 10.0, 6.0 * etl + 4.0 * fit);
    project.set("jobs/fit/after", "['etl']");
    assert_costs(&offline(&project), 6.0, 6.0 * etl + 4.0 * fit);

    let sidecar = "{name: side, image: busybox, resources: {limits: {nvidia.com/gpu: 2}}}";
    project.write(
        "pod.yaml",
        format!("spec: {{terminationGracePeriodSeconds: 3600, containers: [{{name: main}}, {sidecar}]}}"),
    );
    project.set("jobs/fit/worker/pod_template", "'pod.yaml'");
    assert_costs(&offline(&project), 12.0, 6.0 * etl + 12.0 * 2.0);

    project.set("jobs/etl/conf/spark.dynamicAllocation.enabled", "true");
    assert_eq!(offline(&project)["gpu_hours"], Value::Null);
    project.set("jobs/etl/conf/spark.dynamicAllocation.maxExecutors", "10");
    assert_costs(&offline(&project), 20.0, 20.0 * etl + 12.0 * 2.0);
}

#[test]
fn a_live_plan_has_todays_prices_or_says_why_not() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    with_spot_tasks(&project);
    let cluster = |ec2: f64| 2.0 * BED_PRIMARY + 2.0 * (ec2 + 0.1 + 15.0 * BED_GP2);
    let plan = project.plan();
    assert_costs(&plan["cost"], cluster(0.4), HOURS * cluster(1.0));
    assert_eq!(
        plan["cost"]["basis"],
        "prices in us-east-1 from AWS's Price List; today's spot prices in the most expensive zone"
    );
    project.set("emr/region", "'eu-west-1'");
    assert_costs(&project.plan()["cost"], cluster(0.4), HOURS * cluster(1.0));

    bed.fault(json!({ "operation": "GetProducts", "deny": true, "count": 100 }));
    bed.fault(json!({ "operation": "DescribeSpotPriceHistory", "delay_seconds": 60 }));
    let plan = project.plan();
    assert_eq!(plan["cost"], offline(&project));
    assert!(plan["unchecked"].as_array().unwrap().iter().any(|unchecked| unchecked["code"] == "prices"), "{plan:#}");
}

#[test]
fn a_standing_cluster_goes_on_costing() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.set("jobs", "");
    project.apply();
    let hourly = BED_PRIMARY + 2.0 * (1.1 + 15.0 * BED_GP2);
    let plan = project.plan();
    assert_eq!(plan["changes"], json!([]));
    assert_costs(&plan["cost"], hourly, HOURS * hourly);
    assert_costs(&project.run("plan --destroy --format json").exits(0).json()["cost"], 0.0, 0.0);
}

#[test]
fn a_finished_run_costs_nothing_more_and_prices_the_next() {
    let Some(bed) = Bed::executing() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.write("app.jar", std::fs::read(std::env::var("GPUPLAN_BED_JAR").unwrap()).unwrap());
    let first = project.plan()["cost"].take();
    assert_eq!(first["last_run_usd"], Value::Null);
    project.apply();

    let cluster = bed.newest_cluster_id();
    let timeline = bed.aws(&format!("emr describe-cluster --cluster-id {cluster} --query Cluster.Status.Timeline"));
    let timeline: Value = serde_json::from_str(&timeline).unwrap();
    let second = |event: &str| match &timeline[event] {
        Value::String(time) => time.parse::<jiff::Timestamp>().unwrap().as_duration().as_secs_f64(),
        seconds => seconds.as_f64().unwrap(),
    };
    let spent = first["hourly_usd"].as_f64().unwrap() * (second("EndDateTime") - second("CreationDateTime")) / 3600.0;
    let settled = project.plan()["cost"].take();
    assert_costs(&settled, 0.0, 0.0);
    assert!(spent > 0.0 && (settled["last_run_usd"].as_f64().unwrap() - spent).abs() < 1e-3, "{spent}: {settled:#}");

    // It was the old cluster that ran, whatever the next one will be.
    project.set("emr/core/count", "20");
    project.set("jobs/app/args", "['again']");
    assert_eq!(project.plan()["cost"]["last_run_usd"], settled["last_run_usd"]);
}
