//! Searches on this machine, and what every target's must come to.

use serde_json::{Value, json};

use crate::support::Project;

const TOP: &str = "version = 1\nname = 'search'\n";

/// Twelve trials, a gate, and a job that reads the best model.
pub fn add_search(project: &Project, publish: &str) {
    let rows = (0..400).map(|row| format!("{},{},{}\n", row % 20, row / 20, u8::from((row % 20) * (row / 20) > 70)));
    project.write("train.csv", format!("a,b,y\n{}", String::from_iter(rows)));
    project.set(
        "jobs",
        &format!(
            "{{ fit = {{ kind = 'train', data = 'train.csv', label = 'y', objective = 'binary:logistic', holdout = 0.25, \
             rounds = 5, params = {{ max_depth = '{{{{trial.depth}}}}', eta = '{{{{trial.eta}}}}' }}, publish = '{publish}', \
             require = {{ auc = '>= 0.7', logloss = '<= published + 0.002' }}, \
             search = {{ space = {{ depth = [1, 4, 2], eta = [0.1, 0.9, 0.3, 0.01] }}, minimize = 'logloss' }} }}, \
             score = {{ kind = 'predict', model = '{{{{jobs.fit.model}}}}', data = 'train.csv' }} }}"
        ),
    );
}

/// The published model and the predictions are those of the trainer, run by hand with the best values.
pub fn assert_best_was_used(project: &Project, published: &str, read: impl Fn(&Value) -> String) {
    let fit = project.output("fit");
    let trials = fit["trials"].as_array().unwrap();
    assert!(trials.len() == 12 && trials.iter().all(|trial| trial["status"] == "succeeded"), "{fit}");
    let loss = |trial: &Value| trial["metrics"]["logloss"].as_f64().unwrap();
    assert!(trials.iter().all(|trial| loss(&fit) <= loss(trial)), "{fit}");
    assert_eq!([&fit["trial"], &fit["gate"]["passed"]], [&json!({ "depth": 4, "eta": 0.9 }), &json!(true)]);
    let settings = "--objective binary:logistic --holdout 0.25 --rounds 5 --param max_depth=4 --param eta=0.9";
    project.run(&format!("train --data train.csv --label y {settings} --model own.json")).exits(0);
    project.run("predict --model own.json --data train.csv --out own.csv").exits(0);
    for (place, own) in [
        (&fit["model"], "own.json"),
        (&json!(published), "own.json"),
        (&project.output("score")["predictions"], "own.csv"),
    ] {
        assert!(read(place).trim_end() == project.read(own).trim_end(), "{place}");
    }
    project.assert_settled();
}

pub fn runs(project: &Project, arguments: &str) -> Vec<Value> {
    project.run(&format!("runs {arguments} --format json")).exits(0).json()["runs"].as_array().unwrap().clone()
}

/// Each trial's loss is its value, and one that is no number fails. `use` copies the best one's output.
pub fn scripted(values: &str) -> Project {
    let project = Project::new(TOP);
    project.write("code/fit.sh", "test \"$1\" -ge 0 && echo \"{\\\"loss\\\": $1}\" >\"$GPUPLAN_OUTPUT/metrics.json\"");
    project.set(
        "jobs/fit",
        "{ kind = 'command', workdir = 'code', command = ['sh', 'fit.sh', '{{trial.x}}'], publish = 'best' }",
    );
    project.set("jobs/fit/search", &format!("{{ space.x = {values}, minimize = 'loss' }}"));
    project.set(
        "jobs/use",
        "{ kind = 'command', command = ['cp', '{{jobs.fit.output}}/metrics.json', '{{jobs.use.output}}'] }",
    );
    project
}

#[test]
fn a_version_1_search_opens() {
    let project = Project::new("");
    project.copy_in(&crate::support::repository("tests/samples/v1/search"), "");
    assert_eq!(to_run(&project), [""; 0]);
    let fit = project.output("fit");
    assert_eq!(
        [&fit["trial"]["x"], &fit["trials"][0]["status"], &fit["gate"]["passed"]],
        [&json!(3), &json!("failed"), &json!(true)]
    );
    assert_eq!(runs(&project, "use")[0]["parameters"]["jobs.fit"], fit["run"]);
}

fn to_run(project: &Project) -> Vec<String> {
    project.changes().iter().filter_map(|change| Some(change.strip_prefix("run jobs.")?.to_owned())).collect()
}

#[test]
fn twelve_trials_are_chosen_from_gated_published_and_used() {
    let project = Project::new(TOP);
    add_search(&project, "model.json");
    project.run("plan --out plan.json").exits(0).says("run jobs.fit: 12 trials, 1 at a time");
    project.run("apply plan.json").exits(0).says("The best is fit[depth=4,eta=0.9]");
    assert_best_was_used(&project, "model.json", |path| project.read(path.as_str().unwrap()));
    project.run("status").exits(0).says("trials 12 succeeded").says("gate passed").fits_80_columns();

    project.run("report --out report.html").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("logloss by depth") && page.contains("logloss by eta"));
    assert_eq!([page.matches("<circle").count(), page.matches("<td>succeeded").count()], [24, 12]);
    project
        .run("report --format markdown")
        .exits(0)
        .says("| depth | eta | logloss |")
        .says("| 4 | 0.9 |")
        .says("**Cost:** $0");

    // The best values, pasted in place of the search, have their result already.
    project.set("jobs/fit/search", "");
    project.set("jobs/fit/params", "{ max_depth = 4, eta = 0.9 }");
    assert_eq!(to_run(&project), ["score"]);
}

#[test]
fn a_wider_search_runs_only_what_is_new_and_a_narrower_one_nothing() {
    let project = scripted("[5, 3]");
    project.apply();
    project.write("earlier.toml", project.read("gpuplan.toml"));
    project.set("jobs/fit/search/space/x", "[2, 5, 3, 9]");
    project.run("plan --against earlier.toml").exits(0).says("search.space.x changed, which adds 2 trials");
    assert_eq!(to_run(&project), ["fit", "fit[x=2]", "fit[x=9]", "use"]);
    assert!(project.output("fit")["out_of_date"].as_str().unwrap().contains("2 trials still to run"));
    project.run("apply --yes").exits(0).says("2 of its 4 trials");
    assert_eq!((runs(&project, "fit").len(), &project.output("use")["metrics"]["loss"]), (4, &json!(2)));

    let given = Vec::from_iter(runs(&project, "use").iter().map(|run| run["parameters"]["jobs.fit"].clone()));
    assert_eq!(given, ["3", "2"].map(|x| runs(&project, &format!("'fit[x={x}]'"))[0]["run"].clone()));

    project.set("jobs/fit/search/space/x", "[9, 2]");
    project.assert_settled();
    project.set("jobs/fit/search/space/x", "[5, 3]");
    assert_eq!(project.changes(), ["update jobs.fit"]);
    project.apply();
    assert_eq!(
        (project.read("best/metrics.json").trim(), &project.output("use")["metrics"]["loss"]),
        ("{\"loss\": 3}", &json!(3))
    );

    project.set("jobs/fit/search", "{ space.x = [5, 3, 9], maximize = 'loss' }");
    assert_eq!(to_run(&project), ["use"]);
    project.run("apply --yes --rerun 'fit[x=3]'").exits(0).says("1 of its 3 trials");
    assert_eq!(project.output("use")["metrics"]["loss"], 9);
    project.run("plan --rerun 'fit[x=4]'").exits(1).says("there is no job `fit[x=4]`");
}

#[test]
fn of_equals_the_first_is_best() {
    let project = scripted("['7', '3', '3 ']");
    project.apply();
    assert_eq!(project.output("fit")["trial"]["x"], "3");
}

#[test]
fn a_failed_trial_holds_nothing_back_and_runs_again_only_under_other_settings() {
    let project = scripted("['bad', 4]");
    project
        .run("apply --yes")
        .exits(0)
        .says("1 succeeded, 1 failed")
        .says("warning: jobs.fit[x=bad]: attempt 1 failed");
    assert_eq!(project.output("fit")["trials"][0]["status"], "failed");
    assert_eq!(project.output("use")["metrics"]["loss"], 4);
    project.set("jobs/fit/publish", "'elsewhere'");
    project.run("plan").exits(0).says("1 trial of `fit` failed").says("1 to update.");
    project.run("plan --rerun 'fit[failed]'").exits(0).says("1 of its 2 trials");
    project.run("logs 'fit[x=bad]'").exits(0).says("bad");
    project.run("report --format markdown").exits(0).says("### ⚠️");
    project.set("jobs/fit/timeout", "'1h'");
    assert_eq!(to_run(&project), ["fit", "fit[x=bad]", "use"]);
}

#[test]
fn a_rerun_of_the_best_trial_that_fails_lets_no_worse_one_take_its_place() {
    let project = scripted("[2, 1]");
    project.write(
        "code/fit.sh",
        format!("test ! -e {} && {}", project.path("broken").display(), project.read("code/fit.sh")),
    );
    project.apply();
    project.write("broken", "");
    project.run("apply --yes --rerun 'fit[x=1]'").exits(3);
    assert_eq!(
        (project.read("best/metrics.json").trim(), runs(&project, "use --filter status=succeeded").len()),
        ("{\"loss\": 1}", 1)
    );
    project.assert_settled();
}

#[test]
fn if_every_trial_fails_so_does_the_job() {
    let project = scripted("['bad', 'worse']");
    let ran = project.run("apply --yes").exits(3).says("no trial of `fit` succeeded and reported `loss`");
    assert_eq!(ran.stderr.matches("The end of").count(), 1, "{}", ran.stderr);
    assert!(project.output("use")["status"] == "skipped" && !project.path("best").exists());
    assert_eq!(to_run(&project), ["fit", "fit[x=bad]", "fit[x=worse]", "use"]);

    project.set("jobs/fit/search", "{ space.x = [1, 2], minimize = 'los' }");
    project.run("apply --yes").exits(3);
    project.run("apply --yes").exits(3).says("did you mean `loss`?");
    project.set("jobs/fit/search/minimize", "'loss'");
    assert_eq!(to_run(&project), ["use"]);
}

#[test]
fn a_search_that_is_cut_short_publishes_nothing_and_goes_on_where_it_ended() {
    let project = scripted("[3, 1, 2]");
    let wait = format!("[ $1 = 3 ] || until [ -e {} ]; do sleep 0.1; done\n", project.path("go").display());
    project.write("code/fit.sh", wait + &project.read("code/fit.sh"));
    project.set("jobs/fit/search/parallel", "1");
    project.set("jobs/fit/worker", "{ cores = 1 }");
    project.run("apply --yes --detach").exits(0);
    let statuses = || Vec::from_iter(runs(&project, "fit").iter().map(|run| run["status"].clone()));
    crate::support::eventually("the second trial runs", || statuses() == ["succeeded", "running", "pending"]);
    project.run("status").exits(0).says("1 succeeded, 1 running, 1 pending");
    project.run("cancel 'fit[x=2]'").exits(0);
    assert_eq!(statuses(), ["succeeded", "running", "cancelled"]);
    project.run("cancel fit").exits(0);
    project.await_status("use", "skipped");
    assert_eq!(to_run(&project), ["fit", "fit[x=1]", "fit[x=2]", "use"]);
    assert!(!project.path("best").exists());

    project.write("go", "");
    project.apply();
    assert_eq!(project.output("use")["metrics"]["loss"], 1);
}

#[test]
fn only_the_best_trial_runs_again_for_a_deleted_output() {
    let project = scripted("[5, 3, 4]");
    project.apply();
    let delete =
        |index: usize| std::fs::remove_dir_all(runs(&project, "fit")[index]["output"].as_str().unwrap()).unwrap();
    delete(0);
    project.assert_settled();
    delete(1);
    assert_eq!(to_run(&project), ["fit", "fit[x=3]", "use"]);
}

#[test]
fn spark_trials_are_chosen_by_their_benchmark_lines() {
    let project = Project::new(TOP).with_shell_for_spark();
    project.write("app.py", "mkdir -p \"$2\"; echo $1 >\"$2/part\"; echo \"==> Benchmark: RMSE for [x]: $1\"");
    project.set(
        "jobs/fit",
        "{ kind = 'spark', application = 'app.py', args = ['{{trial.x}}', '{{jobs.fit.output}}'], publish = 'best' }",
    );
    project.set("jobs/fit/search", "{ space.x = [0.5, 0.25, 0.75], minimize = 'rmse' }");
    project.apply();
    assert_eq!(project.read("best/part"), "0.25\n");
    project.assert_settled();
}

#[test]
fn runs_are_filtered_sorted_and_written_as_csv_whose_cells_stay_text() {
    let project = scripted("[10, '=cmd()', 9, 2]");
    project.apply();
    let values = |arguments| Vec::from_iter(runs(&project, arguments).iter().map(|run| run["trial"]["x"].clone()));
    assert_eq!(values("fit --sort loss"), [json!(2), json!(9), json!(10), json!("=cmd()")]);
    assert_eq!(values("fit --sort loss --reverse"), [json!(10), json!(9), json!(2), json!("=cmd()")]);
    assert_eq!(values("fit --filter 'loss>=9' --filter x!=10"), [9]);
    assert_eq!(values("--filter status=failed --last 1"), ["=cmd()"]);
    project.run("runs --sort los").exits(1).says("did you mean `loss`?");
    project.run("runs --filter 'loss>0,5'").exits(1).says("`loss` is a number");
    project.run("runs --filter loss").exits(1).says("write it like");

    let text = project.run("runs fit --format csv").exits(0).stdout;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!([&rows[0]["metrics.loss"], &rows[1]["trial.x"], &rows[1]["status"]], ["10", "'=cmd()", "failed"]);
}
