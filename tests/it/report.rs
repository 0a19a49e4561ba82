//! `report`, and the trainer's figures behind its charts.

use std::fs;
use std::io::{BufRead, BufReader};

use regex::Regex;
use serde_json::{Value, json};

use crate::local::TRAIN;
use crate::support::{Bed, Project, repository};

/// The page, which must need nothing else.
#[track_caller]
pub fn page(project: &Project, arguments: &str) -> String {
    project.run(&format!("report --out report.html {arguments}")).exits(0);
    let page = project.read("report.html");
    let outside = Regex::new(r"<script|<link|<img|<[^>]* (src|href)=|url\(|@import|NaN").unwrap();
    assert_eq!(outside.find(&page), None);
    page
}

/// What a reader sees, with single spaces.
pub fn words(page: &str) -> String {
    let body = Regex::new("<[^>]*>").unwrap().replace_all(page.split_once("<body>").unwrap().1, " ");
    body.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_has(page: &str, phrases: &[&str]) {
    let words = words(page);
    phrases.iter().for_each(|phrase| assert!(words.contains(phrase), "no {phrase:?} in {words}"));
}

#[test]
fn a_classifier_and_its_predictions() {
    let project = Project::example("local.toml");
    project.run("report --out report.html").exits(1).says("no job of this stack has run yet");
    project.set("jobs/apply", "{ kind = 'predict', model = '{{jobs.fit.model}}', data = '{{artifacts.test}}' }");
    let plan = project.plan();
    let fields = plan["changes"].as_array().unwrap().iter().flat_map(|change| change["fields"].as_array().unwrap());
    let digest = fields.into_iter().find(|field| field["path"] == "artifacts.train").unwrap()["after"].clone();
    project.apply();

    let whole = page(&project, "");
    let auc = format!("auc {:.5}", project.output("fit")["metrics"]["auc"].as_f64().unwrap());
    assert_has(&whole, &["Succeeded 2 of 2", "Cost $0", &auc, "Learning curve: logloss", "ROC", "sched_dep_time"]);
    assert_has(&whole, &["artifacts.train upload", "jobs.fit training", "jobs.apply waiting for other jobs"]);
    assert_has(&whole, &[digest.as_str().unwrap(), "predictions.csv", "params.max_depth 8"]);
    assert!(whole.find("<h2>jobs.fit") < whole.find("<h2>jobs.apply"));
    assert_eq!(whole.matches("<svg").count(), 3);
    assert!(!page(&project, "--job apply").contains("<svg"));
    project.run("report --job fti --out report.html").exits(1).says("did you mean `fit`?");

    project.run("report --out gpuplan.toml").exits(1).says("left as it is");
    project.write("index.html", "<!DOCTYPE html><p>Mine");
    project.run("report --out index.html").exits(1).says("left as it is");
    project.set("jobs/fit/rounds", "'many'");
    assert_has(&page(&project, ""), &["Succeeded 2 of 2"]);
}

#[test]
fn names_stay_text_and_secrets_stay_out() {
    let project = Project::new(TRAIN);
    let rows: String = (0..90).map(|row| format!("{row},{}\n", ["<b>a", "b&c", "d\u{202e}"][row / 30])).collect();
    project.write("train.csv", format!("<script>alert(1)</script>,y\n{rows}"));
    project.set("jobs/fit/objective", "'multi:softprob'");
    project.set("jobs/fit/env_vars", "{ DB_PASSWORD = 'hunter2000' }");
    project.set("jobs/fit/rerun_on", "'<img src=x> postgres://me:swordfish@db'");
    project.apply();
    let trained = page(&project, "");
    assert_has(&trained, &["&lt;script&gt;alert(1)", "&lt;b&gt;a", "b&amp;c", r"d\u{202e}", "postgres://me:***@db"]);

    project.write("train.csv", "size,y\n1,2\nhunter2000,3\n");
    project.set("jobs/fit/objective", "'reg:squarederror'");
    project.run("apply --yes").exits(3);
    let failed = page(&project, "");
    assert_has(&failed, &["Succeeded 0 of 1", "attempt 2 failed", "exit status 1", "`***`", "is not a number"]);
    assert!(![trained, failed].iter().any(|page| page.contains("hunter2000") || page.contains("swordfish")));
}

#[test]
fn a_regression_has_residuals_even_if_it_is_perfect() {
    let project = Project::new(TRAIN);
    project.set("jobs/fit/objective", "'reg:squarederror'");
    project.apply();
    assert_has(&page(&project, ""), &["Residuals On 200 training rows", "Learning curve: rmse"]);
    project.write("train.csv", "size,y\n1,5\n2,5\n");
    project.set("jobs/fit/rounds", "1");
    project.apply();
    assert_has(&page(&project, ""), &["Residuals On 2 training rows", "predicts a constant"]);
}

#[test]
fn the_charts_agree_with_the_metrics_for_any_number_of_workers() {
    let project = Project::example("local.toml");
    let train = |more: &str| {
        let data =
            "--data data/flights/train.csv --eval data/flights/test.csv --label late --objective binary:logistic";
        project.run(&format!("train {data} --model m.json --format json {more}")).exits(0).json()
    };
    let (summary, shorter) = (train("--rounds 12"), train("--rounds 5"));
    let (charts, number) = (&summary["charts"], |value: &Value| value.as_f64().unwrap());
    assert_eq!((&charts["rounds"][4], &charts["eval"]["rows"]), (&json!(5), &json!(4000)));
    assert!((9_800.0..10_200.0).contains(&number(&charts["train"]["rows"])));
    for metric in ["auc", "logloss"] {
        let curve = &charts["eval"]["metrics"][metric];
        assert!((number(&curve[4]) - number(&shorter["metrics"][metric])).abs() < 1e-5);
        assert!((number(&curve[11]) - number(&summary["metrics"][metric])).abs() < 1e-5);
    }
    let points: Vec<[f64; 2]> = serde_json::from_value(charts["roc"][0]["points"].clone()).unwrap();
    let area: f64 = points.windows(2).map(|pair| (pair[1][0] - pair[0][0]) * (pair[0][1] + pair[1][1]) / 2.0).sum();
    assert!((area - number(&summary["metrics"]["auc"])).abs() < 0.003, "{area}");
    assert_eq!(train("--rounds 12 --workers 3")["charts"], *charts);
}

#[test]
fn a_class_too_rare_for_a_plain_sample_is_charted_truly() {
    let project = Project::empty();
    let rows: String = (0..200_000).map(|row| format!("{},{}\n", row % 100, u8::from(row % 20_000 == 7))).collect();
    project.write("rare.csv", format!("x,y\n{rows}"));
    let train = "train --data rare.csv --label y --objective binary:logistic --rounds 9 --model m.json --format json";
    let summary = project.run(train).exits(0).json();
    let charted = summary["charts"]["train"]["metrics"]["logloss"][8].as_f64().unwrap();
    assert!((charted / summary["metrics"]["logloss"].as_f64().unwrap() - 1.0).abs() < 0.05, "{summary}");
    assert_eq!(summary["charts"]["roc"][0]["class"], 1);
    assert_eq!(project.run(&format!("{train} --workers 3")).exits(0).json()["charts"], summary["charts"]);
}

#[test]
fn records_of_an_earlier_release_and_a_stored_timeline_are_read() {
    let project = Project::empty();
    project.copy_in(&repository("tests/samples/v1/local"), "");
    assert_has(&page(&project, ""), &["jobs.fit training", "Feature importance"]);
    let timeline = fs::read(repository("tests/samples/v1/timeline.json")).unwrap();
    project.write("store/sample/runs/fit/1-358d0ca62a965d1f/timeline-20261225T135140000.json", timeline);
    assert_has(&page(&project, ""), &["artifacts.fit.data upload"]);
}

#[test]
fn a_cluster_that_is_lost_still_has_a_timeline_and_a_cost() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::example("emr-train.toml"));
    // An apply does not depend on its timeline.
    bed.fault(json!({ "operation": "PutObject", "key_contains": "timeline-", "deny": true }));
    project.run("apply --yes --detach").exits(0);
    project.await_status("fit", "running");
    assert_has(
        &page(&project, ""),
        &["attempt 1 is running", "jobs.fit under way", "cluster in us-west-2", "Cost unknown"],
    );

    let mut apply = project.spawn("apply --yes");
    let mut said = BufReader::new(apply.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line == "jobs.fit: running"));
    bed.befall("kill");
    said.for_each(drop);
    apply.wait().unwrap();
    assert_has(
        &page(&project, ""),
        &["attempt 1 was interrupted", "jobs.fit training", "Cost $0.0", "whole life", "Likely cause"],
    );
}
