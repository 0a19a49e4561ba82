//! The engine, on this machine, with the real trainer.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Bed, Project, Ran, eventually};

pub const TRAIN: &str = r#"
version = 1
name = "small"

[jobs.fit]
kind = "train"
data = "train.csv"
label = "y"
objective = "binary:logistic"
rounds = 3
threads = 1
"#;

pub const SCORE: &str = "{ kind = 'predict', model = '{{jobs.fit.model}}', data = 'train.csv', keep = ['size'] }";

/// Far more rounds than any test waits for.
const ENDLESS: &str = "100000000";

pub fn endless() -> Project {
    let project = Project::new(&format!("max_runtime = '4m'\n{TRAIN}"));
    project.set("jobs/fit/rounds", ENDLESS);
    project.set("jobs/fit/data", "'flights/train.csv'");
    project.set("jobs/fit/label", "'late'");
    project.copy_in(&crate::support::repository("data/flights"), "flights");
    project
}

fn await_supervisors_exit(project: &Project) {
    eventually("the supervisor has left", || {
        fs::read_dir(project.path(".gpuplan/small/work/fit")).unwrap().count() == 0
    });
}

#[test]
fn the_readmes_example_trains_a_good_model() {
    let project = Project::example("local.toml");
    let applied = project.apply();
    let fit = project.output("fit");
    assert_eq!((&fit["status"], &fit["device"]), (&json!("succeeded"), &json!("cpu")));
    let auc = fit["metrics"]["auc"].as_f64().unwrap();
    assert!(auc >= 0.70, "{auc}");
    applied.says(fit["model"].as_str().unwrap()).says(&format!("{auc:.5}"));
    assert!(fs::read_to_string(fit["model"].as_str().unwrap()).unwrap().contains("carrier"));
    project.assert_settled();
}

#[test]
fn only_what_decides_the_result_runs_a_job_again() {
    let project = Project::new(TRAIN);
    project.set("jobs/fit/params", "{ eta = 1.0, max_depth = 2 }");
    project.apply();

    project.write("train.csv", project.read("train.csv"));
    project.set("jobs/fit/params", "{ max_depth = 2, eta = 1 }");
    for (key, value) in [("timeout", "'1h'"), ("retries", "2"), ("threads", "2"), ("device", "'cpu'")] {
        project.set(&format!("jobs/fit/{key}"), value);
    }
    project.assert_settled();

    project.set("jobs/fit/params/max_depth", "4");
    let change = &project.plan()["changes"][0];
    assert_eq!(change["reason"], "params.max_depth changed");
    assert_eq!(
        change["fields"],
        json!([{ "path": "params.max_depth", "before": 2, "after": 4, "forces_replacement": false }])
    );

    project.set("jobs/fit/params/max_depth", "2");
    project.write("train.csv", project.read("train.csv") + "1,red,0\n");
    assert_eq!(project.changes(), ["create artifacts.fit.data", "run jobs.fit"]);
}

#[test]
fn a_jobs_keys_give_the_model_that_the_same_flags_give() {
    let project = Project::new(TRAIN);
    let rows: String = (0..300)
        .map(|row| {
            format!(
                "{};{},5;{};{row};{}\n",
                row % 5,
                row % 11,
                ["?", "1", "2"][row % 3],
                u8::from(row % 5 + row % 11 > 7)
            )
        })
        .collect();
    project.write("train.csv", rows);
    for (key, value) in [
        ("columns", "['zip', 'size', 'rooms', 'w', 'y']"),
        ("text_columns", "['zip']"),
        ("na_values", "['?']"),
        ("decimal", "'comma'"),
        ("weight", "'w'"),
        ("features", "['zip', 'size', 'rooms']"),
        ("eval", "'train.csv'"),
        ("early_stopping_rounds", "2"),
        ("params", "{ eta = 0.5, eval_metric = ['auc', 'error'], monotone_constraints = { size = 1 } }"),
    ] {
        project.set(&format!("jobs/fit/{key}"), value);
    }
    project.apply();
    let flags = "--column zip --column size --column rooms --column w --column y --text zip --na ? --decimal comma \
        --weight w --eval train.csv --early-stopping-rounds 2 --param eta=0.5 --param eval_metric=auc,error \
        --param monotone_constraints=size:1 --label y --objective binary:logistic --rounds 3";
    project.run(&format!("train --data train.csv --model m.json {flags}")).exits(0);
    assert!(fs::read_to_string(project.output("fit")["model"].as_str().unwrap()).unwrap() == project.read("m.json"));
}

#[test]
fn going_back_to_an_earlier_key_brings_its_result_back() {
    let project = Project::new(TRAIN);
    project.set("jobs/fit/publish", "'models/'");
    project.apply();
    let (first, first_model) = (project.output("fit"), project.read("models/model.json"));
    project.set("jobs/fit/rounds", "4");
    project.apply();
    assert_ne!(project.read("models/model.json"), first_model);

    project.set("jobs/fit/rounds", "3");
    assert_eq!(project.changes(), ["update jobs.fit"]);
    project.apply();
    assert_eq!((project.output("fit"), project.read("models/model.json")), (first, first_model));
    project.assert_settled();

    fs::remove_file(project.path("models/model.json")).unwrap();
    assert_eq!(project.changes(), ["update jobs.fit"]);
}

#[test]
fn a_reference_is_a_dependency_and_rerun_reaches_dependents() {
    let project = Project::new(&format!("jobs.score = {SCORE}\n{}", TRAIN));
    project.set("jobs/other", "{ kind = 'train', data = 'train.csv', label = 'size', rounds = 1 }");
    project.apply();
    let predictions = fs::read_to_string(project.output("score")["predictions"].as_str().unwrap()).unwrap();
    assert_eq!(predictions.lines().count(), 201);

    assert_eq!(project.run("plan --rerun fit --format json").changes(), ["run jobs.fit", "run jobs.score"]);
    project
        .run("apply --yes --rerun fit")
        .exits(0)
        .says("jobs.score: attempt 2 succeeded")
        .says("jobs.other: attempt 1 succeeded");
    project.assert_settled();
}

#[test]
fn a_failed_job_exits_3_with_its_log_and_skips_its_dependents() {
    let project = Project::new(TRAIN);
    project.set("jobs/score", SCORE);
    project.set("jobs/fit/retries", "1");
    project.set("jobs/fit/publish", "'model.json'");
    project.write("train.csv", project.read("train.csv") + "oops,red,1\n");
    let failed = project.run("apply --yes").exits(3).says("error: jobs.fit: attempt 1 failed with exit status 1");
    let failed = failed.says("  | gpuplan: try 2 of 2").says("  | error: train.csv, line 202");
    assert!(!failed.stderr.contains("error: jobs.score") && !project.path("model.json").exists());
    assert_eq!(
        (&project.output("fit")["model"], &project.output("score")["status"]),
        (&json!(null), &json!("skipped"))
    );
    assert_eq!(project.plan()["changes"][0]["reason"], "attempt 1 failed");
}

#[test]
fn cuda_without_a_gpu_fails_rather_than_falling_back() {
    let project = Project::new(TRAIN);
    project.set("jobs/fit/device", "'cuda'");
    project.run("apply --yes").exits(3).says("use the device `cpu`");
}

#[test]
fn timeouts_end_a_job() {
    for key in ["jobs/fit/timeout", "max_runtime"] {
        let project = endless();
        project.set(key, "'1s'");
        project.run("apply --yes").exits(3).says("attempt 1 timed out");
        assert_eq!(project.output("fit")["status"], "timed_out");
    }
}

#[test]
fn a_detached_job_is_attached_to_and_stopped_once_unwanted() {
    let project = endless();
    project.run("apply --yes --detach").exits(0).says("gpuplan apply gpuplan.toml");
    project.set("jobs/fit/timeout", "'1m'");
    assert_eq!(project.run("plan --format json").says("attempt-under-way").changes(), ["attach jobs.fit"]);
    project.set("jobs/fit/rounds", "2");
    assert_eq!(project.changes(), ["delete jobs.fit", "run jobs.fit"]);
    project.apply().says("attempt 1 was cancelled").says("attempt 2 succeeded");
}

#[test]
fn detached_jobs_finish_in_order_with_no_client() {
    let project = Project::new(TRAIN);
    project.set("jobs/score", SCORE);
    project.run("apply --yes --detach").exits(0);
    project.await_status("score", "succeeded");
    project.assert_settled();
}

#[test]
fn one_apply_holds_the_lock_and_a_killed_one_leaves_its_job_running() {
    let project = endless();
    let first = project.spawn("apply --yes");
    project.await_status("fit", "running");
    project.run("apply --yes").exits(5).says(&format!("process {}", first.id()));
    project.run("destroy --yes --lock-timeout 1s").exits(5);

    Ran::after_signal(first, Signal::KILL);
    assert_eq!(project.changes(), ["attach jobs.fit"]);
    project.run("destroy --yes").exits(0);
    assert_eq!(project.output("fit")["status"], "cancelled");
}

#[test]
fn ctrl_c_stops_a_local_job_and_frees_the_lock() {
    let project = endless();
    let apply = project.spawn("apply --yes");
    project.await_status("fit", "running");
    Ran::after_signal(apply, Signal::INT).exits(130);
    assert_eq!(project.output("fit")["status"], "cancelled");
    assert!(!project.path(".gpuplan/small/lock.json").exists());
}

#[test]
fn a_claim_whose_process_is_gone_runs_again() {
    let project = Project::new(TRAIN);
    project.apply();
    let records = format!(".gpuplan/small/runs/fit/{}", project.output("fit")["run"].as_str().unwrap());
    await_supervisors_exit(&project);
    fs::remove_file(project.path(&format!("{records}/succeeded.json"))).unwrap();
    assert_eq!(project.plan()["changes"][0]["reason"], "attempt 1 was interrupted");
    project.apply().says("attempt 2 succeeded");
    assert!(project.path(&format!("{records}/interrupted.json")).exists());
}

#[test]
fn a_later_attempt_inherits_the_checkpoints_unless_it_is_a_rerun() {
    let project = endless();
    project.set("jobs/fit/workers", "2");
    project.set("jobs/fit/timeout", "'1s'");
    let folders = ["", "", "--rerun fit", ""].map(|flags| {
        project.run(&format!("apply --yes {flags}")).exits(3);
        let claim = project.output("fit")["log"].as_str().unwrap().replace("log.txt", "claim.json");
        fs::read_to_string(claim).unwrap().parse::<serde_json::Value>().unwrap()["checkpoints"].take()
    });
    assert!(
        folders[0].is_string() && folders[0] == folders[1] && folders[1] != folders[2] && folders[2] == folders[3],
        "{folders:?}"
    );
}

#[test]
fn folders_and_globs_are_inputs() {
    let project = Project::new(TRAIN);
    for file in ["parts/a.csv", "parts/b.csv"] {
        project.write(file, project.read("train.csv"));
    }
    project.set("jobs/fit/data", "'parts/*.csv'");
    project.set("artifacts/everything", "{ source = '.', include = ['**/*.csv'] }");
    project.apply();
    project.write("parts/notes.txt", "not data");
    std::os::unix::fs::symlink("nowhere", project.path("parts/python")).unwrap();
    project.assert_settled();
    project.write("parts/c.csv", project.read("train.csv"));
    assert_eq!(project.changes(), ["create artifacts.everything", "create artifacts.fit.data", "run jobs.fit"]);
    std::os::unix::fs::symlink("nowhere", project.path("parts/d.csv")).unwrap();
    project.run("plan").exits(1).says("d.csv: No such file");
}

#[test]
fn a_store_among_the_users_own_files_neither_hides_nor_purges_them() {
    let project =
        Project::new(&format!("store = '.'\nartifacts.all = {{ source = '.', include = ['**/*.csv'] }}{TRAIN}"));
    let mine =
        ["small/scripts/mine.csv", "small/outputs/fit/mine.csv", "small/runs/mine.json", "small/launches/x.json"];
    mine.iter().for_each(|file| project.write(file, "mine"));
    project.apply().says("artifacts.all: upload 2 files").says("KiB; copy 1 file within the store");
    project.assert_settled();
    project.run("destroy --yes --purge").exits(0);
    let left =
        walkdir::WalkDir::new(project.path("small")).into_iter().flatten().filter(|found| found.file_type().is_file());
    assert_eq!(left.count(), mine.len());
    assert!(mine.iter().all(|file| project.read(file) == "mine"));
}

#[test]
fn a_moved_project_keeps_its_results() {
    let project = Project::new(TRAIN);
    project.apply();
    let moved = Project::new(TRAIN);
    await_supervisors_exit(&project);
    moved.copy_in(&project.path(".gpuplan"), ".gpuplan");
    moved.assert_settled();
    assert!(moved.output("fit")["model"].as_str().unwrap().starts_with(moved.path("").to_str().unwrap()));
}

#[test]
fn destroy_needs_only_the_identity_and_purges_only_its_own() {
    let project = Project::new(TRAIN);
    project.apply();
    project.write(".gpuplan/small/notes.txt", "mine");
    project.write("gpuplan.toml", format!("{TRAIN}\nbogus = '{{{{vars.nope}}}}'\n[vars]\nx = {{ required = true }}"));
    project.run("destroy --yes").exits(0).says("Nothing to do");
    assert_eq!(project.output("fit")["status"], "succeeded");

    project.run("destroy --yes --purge --var y=1").exits(1).says("unknown-variable");
    project.run("destroy --yes --purge").exits(0).says("- delete store");
    assert_eq!((project.output("fit"), project.read(".gpuplan/small/notes.txt")), (json!(null), "mine".to_owned()));

    project.write("gpuplan.toml", format!("stor = 'elsewhere'\n{TRAIN}"));
    project.run("destroy --yes").exits(1).says("did you mean `store`?");
}

#[test]
fn a_model_that_could_not_be_uploaded_is_sent_by_the_next_apply() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(TRAIN));
    project.set("store", "'s3://store/prefix'");
    let expire = || bed.fault(json!({ "operation": "PutObject", "key_contains": "model.json", "deny": true }));
    expire();
    project.run("apply --yes --detach").exits(0);
    eventually("the upload is refused", || {
        bed.take_requests().iter().any(|call| call["key"].as_str().is_some_and(|key| key.ends_with("model.json")))
    });
    project.await_status("fit", "pending");
    project.set("jobs/late", "{ kind = 'predict', model = '{{jobs.fit.model}}', data = 'train.csv' }");
    project.apply().says("jobs.fit: attempt 1 succeeded").says("jobs.late: attempt 1 succeeded");
    project.assert_settled();

    expire();
    expire();
    project.run("apply --yes --rerun fit").exits(1).says("its result is only in");
}

#[test]
fn a_commands_output_that_could_not_be_uploaded_is_sent_by_the_next_apply() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new("version = 1\nname = 'x'\nstore = 's3://store/prefix'"));
    let script = "cd {{jobs.fit.output}} && mkdir .git && echo weights >.git/model.pt && echo other >other";
    project.set("jobs/fit", &format!("{{ kind = 'command', command = ['sh', '-c', '{script}'] }}"));
    // The runner's try, and its supervisor's.
    bed.fault(json!({ "operation": "PutObject", "key_contains": "model.pt", "deny": true, "count": 2 }));
    project.run("apply --yes --detach").exits(0);
    let mut refusals = 0;
    eventually("both are refused", || {
        let is_model = |call: &&serde_json::Value| call["key"].as_str().is_some_and(|key| key.ends_with("model.pt"));
        refusals += bed.take_requests().iter().filter(is_model).count();
        refusals == 2
    });
    project.await_status("fit", "pending");
    project.apply().says("jobs.fit: attempt 1 succeeded");
    let output = project.output("fit")["output"].as_str().unwrap().to_owned();
    let saved = [".git/model.pt", "other"].map(|name| bed.aws(&format!("s3 cp {output}/{name} -")));
    assert_eq!(saved, ["weights", "other"]);
    project.assert_settled();
}
