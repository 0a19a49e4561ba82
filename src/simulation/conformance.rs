//! Plays `tests/conformance.toml`, which holds the simulated platforms to what the real ones do.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::blueprint::{Blueprint, OWN_NAMESPACE, Site};
use super::link::Link;
use super::scenario::{Scenario, UserCommand, stage};
use super::trace::{has_said, recorded};

#[test]
fn attempts_end_as_on_every_platform() {
    let suite: Json = toml::from_str(include_str!("../../tests/conformance.toml")).unwrap();
    for site in [Blueprint::PLAIN.site, Site::Existing, Site::Kubernetes { namespace: OWN_NAMESPACE }] {
        for case in suite["cases"].as_array().unwrap() {
            let job = case["job"].as_str().unwrap();
            let blueprint = Blueprint { site, trains: true, has_timeout: job == "overruns", ..Blueprint::PLAIN };
            let (statuses, trace) = recorded(|| stage(0, None, async |scenario| play(scenario, blueprint, job).await));
            let [status, dependent] = statuses.unwrap();
            let tries = trace.lines().filter(|line| line.contains("etl") && line.contains(" starts ")).count();
            let found = json!({ "status": status, "tries": tries, "dependent": dependent });
            assert_eq!(found, case["expect"], "a job that {job} on {site:?}:\n{trace}");
        }
    }
}

/// Returns the statuses of `etl` and of `fit`, which needs it.
async fn play(scenario: &Scenario, blueprint: Blueprint, job: &str) -> [Json; 2] {
    let cloud = &scenario.cloud;
    scenario.populate(0);
    match job {
        "succeeds" => {}
        "fails" | "fails-once" => cloud.state().fault_rates.failed_job = 1.0,
        "overruns" | "is-cancelled" => cloud.state().fault_rates.hung_job = 1.0,
        other => panic!("no job {other}"),
    }
    let once_it_runs = async {
        while !has_said(" starts ") {
            sleep(Duration::from_millis(500)).await;
        }
        if job == "fails-once" {
            cloud.state().fault_rates.failed_job = 0.0;
        } else if job == "is-cancelled" {
            blueprint.read().cancel(&Link::new(cloud, blueprint.identity, "cancel", None).world(), Some("etl")).await;
        }
    };
    futures::join!(scenario.run("calm", blueprint, UserCommand::Apply, None, &[]), once_it_runs);
    let state = cloud.state();
    let runs = state.runs_with(blueprint.identity, "claim.json");
    ["etl", "fit"]
        .map(|job| json!(runs.iter().find(|run| run.at.job == job).and_then(|run| state.recorded_status(run))))
}
