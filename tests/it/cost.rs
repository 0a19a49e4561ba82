//! What a live plan says that it will cost.

use fixtures::priced::*;
use serde_json::{Value, json};

use crate::support::{Bed, Project};

/// A GiB of gp2 for an hour, in the bed.
const BED_GP2: f64 = 0.001;
const BED_GP3: f64 = 0.0005;
/// The primary node of [`CLUSTER`], with its root volume and the data volumes that EMR adds.
const BED_PRIMARY: f64 = 0.2 * 1.1 + 15.0 * BED_GP3 + 64.0 * BED_GP2;

#[test]
fn a_live_plan_has_todays_prices_or_says_why_not() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    with_spot_tasks(&project);
    let cluster = |ec2: f64| 2.0 * BED_PRIMARY + 2.0 * (ec2 + 0.1 + 15.0 * BED_GP3);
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
    assert_eq!(plan["cost"], project.run("plan --offline --format json").exits(0).json()["cost"]);
    assert!(plan["unchecked"].as_array().unwrap().iter().any(|unchecked| unchecked["code"] == "prices"), "{plan:#}");
}

#[test]
fn a_standing_cluster_goes_on_costing() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.set("jobs", "");
    project.apply();
    let hourly = BED_PRIMARY + 2.0 * (1.1 + 15.0 * BED_GP3);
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
