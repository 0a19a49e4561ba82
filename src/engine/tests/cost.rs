//! What an offline plan says that it will cost.

use fixtures::Folder;
use fixtures::priced::*;
use serde_json::{Value, json};

use super::Offline;

/// A GiB of gp2 for an hour, in the built-in table.
const GP2: f64 = 0.10 / 730.0;
/// The same of gp3, which the root volume is.
const GP3: f64 = 0.08 / 730.0;
/// The primary node of [`CLUSTER`], with its root volume and the data volumes that EMR adds.
const PRIMARY: f64 = 0.192 + 0.048 + 15.0 * GP3 + 64.0 * GP2;

fn offline(project: &Folder) -> Value {
    project.plan().passes().json["cost"].take()
}

#[test]
fn a_cluster_costs_its_instances_the_fee_and_its_volumes() {
    let project = Folder::new(CLUSTER);
    // g4dn has a disk of its own, so EMR adds no volume to it.
    let hourly = PRIMARY + 2.0 * (0.526 * 1.25 + 15.0 * GP3);
    let cost = offline(&project);
    assert_costs(&cost, hourly, HOURS * hourly);
    assert_eq!(cost["gpu_hours"], 2.0 * HOURS);
    assert_eq!(project.validate().passes().json["cost"], cost);
    project.plan().passes().says("built-in table of 20").says("EMR's fee is estimated");

    project.set("emr/root_volume_gb", "100");
    project.set("emr/core/ebs", "{ size_gb = 1000, count = 2 }");
    project.set("emr/task/idle", "{ instance_type = 'g5.48xlarge', count = 0 }");
    project.set("max_runtime", "'29m 1s'");
    let hourly = hourly + 3.0 * 85.0 * GP3 + 2.0 * 2000.0 * 0.08 / 730.0;
    assert_costs(&offline(&project), hourly, 0.75 * hourly);
}

#[test]
fn the_bound_is_the_most_expensive_that_emr_may_choose() {
    let project = Folder::new(CLUSTER);
    let cluster = |ec2: f64, on_demand: f64| 2.0 * PRIMARY + 2.0 * (ec2 + on_demand / 4.0 + 15.0 * GP3);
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

#[test]
fn no_bound_is_given_where_the_deadline_may_not_hold() {
    let (project, why) = (Folder::new(CLUSTER), "EMR keeps a protected cluster");
    project.set("teardown", "'manual'");
    project.set("emr/termination_protected", "true");
    let cost = offline(&project);
    assert!(cost["hourly_usd"].is_f64() && cost["max_usd"].is_null() && cost["gpu_hours"].is_null(), "{cost:#}");
    assert!(!project.plan().passes().says(why).text.contains("; at most"));
    project.set("policy/max_cost_usd", "1000");
    project.validate().fails().says("error[policy-cost]").says(why);
    project.set("policy", "{ max_deadline = '100h' }");
    project.validate().fails().says("max_deadline").says(why);
}

#[test]
fn the_bound_counts_the_wait_for_spot_nodes() {
    for role in ["primary", "core"] {
        let project = Folder::new(CLUSTER);
        project.set(&format!("emr/{role}/market"), "'spot'");
        assert_eq!(offline(&project)["gpu_hours"], 2.0 * (HOURS + 1.0));
        project.set("max_runtime", "'15m'");
        assert_eq!(offline(&project)["gpu_hours"], 2.0 * 0.75);
        project.set(&format!("emr/{role}/on_demand_fallback"), "'30m'");
        assert_eq!(offline(&project)["gpu_hours"], 2.0 * 1.0);
    }
}

#[test]
fn what_is_not_known_is_null() {
    let project = Folder::new(CLUSTER);
    project.set("emr/core/fallback_types", "['x1e.xlarge']");
    let cost = offline(&project);
    assert!(cost["hourly_usd"].is_f64() && cost["max_usd"].is_null(), "{cost:#}");
    project.plan().passes().says("no price is known for x1e.xlarge in us-east-1");

    project.set("emr/region", "'cn-north-1'");
    assert_eq!(offline(&project)["hourly_usd"], Value::Null);

    let project = Folder::new(&CLUSTER.replace("max_runtime = \"2h\"", "teardown = 'manual'"));
    let cost = offline(&project);
    assert!(cost["hourly_usd"].is_f64() && cost["max_usd"].is_null() && cost["gpu_hours"].is_null(), "{cost:#}");
}

#[test]
fn a_borrowed_cluster_costs_the_stack_nothing() {
    let project = Folder::new(CLUSTER);
    project.set("emr", "{ cluster_id = 'j-THEIRS', region = 'us-east-1' }");
    assert_costs(&offline(&project), 0.0, 0.0);
    project.plan().passes().says("j-THEIRS is an existing cluster, and costs this stack nothing");
}

#[test]
fn pods_count_gpu_hours_until_each_jobs_own_deadline() {
    let project = Folder::new(PODS);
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
