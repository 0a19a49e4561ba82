//! `output`, `status` and `report` answer for what they were given.

use serde_json::{Value, json};

use super::FIT;
use crate::support::Project;

#[test]
fn each_month_has_its_own_answer() {
    let project = Project::new(FIT);
    for (month, rows) in [(11, "1,red\n"), (12, "2,blue\n"), (1, "3,red\n")] {
        project.write(&format!("{month}.csv"), format!("size,colour\n{rows}"));
    }
    project.set("vars/month", "11");
    project.set("jobs/score", "{ kind = 'predict', model = '{{jobs.fit.model}}', data = '{{vars.month}}.csv' }");
    project.set("jobs/score/publish", "'latest.csv'");
    project.apply();
    project.run("apply --yes --var month=12").exits(0);

    for command in ["output", "status"] {
        let answer = |month| project.run(&format!("{command} --format json --var month={month}")).exits(0).json();
        for (month, attempt, is_published) in [(11, "1-", false), (12, "2-", true)] {
            let score = &answer(month)["jobs"]["score"];
            assert!(score["run"].as_str().unwrap().starts_with(attempt), "{score}");
            assert_eq!((&score["published"], &score["out_of_date"]), (&json!(is_published), &Value::Null));
        }
        let january = answer(1);
        assert_eq!((&january["jobs"]["score"], &january["not_run"]), (&Value::Null, &json!(["score"])));
        assert_eq!(january["jobs"]["fit"]["status"], "succeeded");
        project.run(command).exits(0).says("not yet: the next apply copies it");
    }
    project.run("report --out r.html").exits(0);
    assert!(project.read("r.html").contains("outputs/score/1-") && project.read("r.html").contains("not yet"));
    project.run("report --out r.html --var month=1").exits(0).says("`score` has not run with these settings");
    assert!(!project.read("r.html").contains("outputs/score/"));
}

#[test]
fn a_result_whose_input_has_changed_is_still_found_and_says_so() {
    let project = Project::new(FIT);
    project.apply();
    project.write("train.csv", project.read("train.csv") + "1,red,0\n");
    let fit = project.output("fit");
    assert!(fit["model"].is_string());
    assert_eq!(fit["out_of_date"], "an input has changed since, or is missing");

    project.set("jobs/fit/rounds", "'many'");
    assert!(project.output("fit")["out_of_date"].as_str().unwrap().contains("not compared with the blueprint"));
}

#[test]
fn a_metric_on_the_training_rows_is_labelled_and_compared_with_no_other() {
    let project = Project::new(FIT);
    project.apply().says("train-rmse");
    assert_eq!(project.output("fit")["metrics_on"], "train");
    for command in ["output", "status", "runs"] {
        project.run(command).exits(0).says("train-rmse");
    }
    project.run("report --out r.html").exits(0);
    assert!(project.read("r.html").contains("<dt>train-rmse</dt>"));

    project.set("jobs/fit/eval", "'train.csv'");
    assert!(!project.apply().stdout.contains("train-rmse"));
    let metrics = project.run("runs --compare 1 2 --format json").exits(0).json()["metrics"].clone();
    let rmse = metrics.as_array().unwrap().iter().filter(|metric| metric["name"] == "rmse");
    let rmse = Vec::from_iter(rmse.map(|metric| json!([metric["metrics_on"], metric["change"]])));
    assert_eq!(rmse, [json!(["train", null]), json!(["eval", null])]);
}
