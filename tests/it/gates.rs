//! `require`, publishing, and the way from a published result back to its attempt.

use std::process::Command;

use serde_json::json;

use crate::searches::runs;
use crate::support::{Bed, Project, Ran};

const BLUEPRINT: &str = r#"
version = 1
name = "gated"
vars.auc = 0.66

[artifacts.rows]
source = "train.csv"

[jobs.fit]
kind = "command"
command = ["sh", "-c", "echo '{\"auc\": {{vars.auc}} }' >$GPUPLAN_OUTPUT/metrics.json", "{{artifacts.rows}}"]
require.auc = ">= published"
publish = "prod"

[jobs.use]
kind = "command"
command = ["ls", "{{jobs.fit.output}}"]
"#;

fn apply(project: &Project, auc: f64) -> Ran {
    project.set("vars/auc", &auc.to_string());
    project.run("apply --yes")
}

fn published(project: &Project) -> f64 {
    project.read("prod/metrics.json").parse::<serde_json::Value>().unwrap()["auc"].as_f64().unwrap()
}

#[test]
fn a_worse_result_is_kept_and_neither_published_nor_used() {
    let project = Project::new(BLUEPRINT);
    apply(&project, 0.66).exits(0).says("gate passed");
    apply(&project, 0.58).exits(3).says("auc 0.58000 is not >= published (published is 0.66000)");
    let fit = project.output("fit");
    assert_eq!(
        [&fit["status"], &fit["published"], &fit["gate"]["passed"]],
        [&json!("succeeded"), &json!(false), &json!(false)]
    );
    let check = &fit["gate"]["checks"][0];
    assert_eq!([&check["value"], &check["published"]], [0.58, 0.66]);
    assert!(fit["published_run"].as_str().unwrap().starts_with("fit/1-"));
    assert_eq!((published(&project), &project.output("use")["status"]), (0.66, &json!("skipped")));
    let report = project.run("report --format markdown").exits(0).says("1 gate failed");
    report
        .says("| metric | this run | published (attempt 1) | change |")
        .says("| auc | 0.58000 | 0.66000 | -0.080000 |");

    project.assert_settled();
    project.run("plan --format markdown").exits(0).says("no changes, and a result does not pass its gate");
    project.run("apply --yes").exits(3).says("gate-failed");
    apply(&project, 0.7).exits(0);
    project.run("report --format markdown").exits(0).says("published before (attempt 1)").says("| +0.040000 |");
    assert_eq!((published(&project), runs(&project, "fit").len()), (0.7, 3));
}

#[test]
fn loosening_or_tightening_runs_nothing_again() {
    let project = Project::new(BLUEPRINT);
    project.set("jobs/fit/require/auc", "'>= 0.660001'");
    apply(&project, 0.66).exits(3).says("auc 0.660000 is not >= 0.660001");
    assert!(!project.path("prod").exists());
    // The published result is not asked to beat itself.
    project.set("jobs/fit/require/auc", "'> published'");
    assert_eq!(project.changes(), ["update jobs.fit", "run jobs.use"]);
    project.write("earlier.toml", BLUEPRINT);
    project.run("plan --against earlier.toml").exits(0).says("require.auc changed, which does not run it again");
    project.apply();
    project.apply();
    project.set("jobs/fit/require", "{ auc = '> 0.9', f1 = '> 0' }");
    project.run("apply --yes").exits(3).says("f1 must be > 0 (the job reported no such metric");
    assert_eq!((published(&project), runs(&project, "fit").len()), (0.66, 1));
}

#[test]
fn a_job_that_waits_is_held_to_a_gate_that_is_tightened_meanwhile() {
    let project = Project::new(BLUEPRINT);
    let script = format!(
        "until [ -e {} ]; do sleep 0.1; done; echo '{{\"auc\": 0.5}}' >$GPUPLAN_OUTPUT/metrics.json",
        project.path("go").display()
    );
    project.set("jobs/fit/command", &json!(["sh", "-c", script]).to_string());
    project.run("apply --yes --detach").exits(0);
    project.set("jobs/fit/require/auc", "'> 0.9'");
    project.run("apply --yes --detach").exits(0).says("attach jobs.fit");
    project.write("go", "");
    project.run("apply --yes").exits(3);
    assert!(runs(&project, "use").iter().all(|run| run["status"] != "succeeded"));
}

#[test]
fn a_comparison_on_other_rows_is_said_to_be_so() {
    let project = Project::new("version = 1\nname = 'rows'\n");
    project.write("eval.csv", project.read("train.csv") + "1,blue,0\n");
    project
        .set("jobs/fit", "{ kind = 'train', data = 'train.csv', eval = 'eval.csv', label = 'y', publish = 'm.json' }");
    project.set("jobs/fit/require", "{ rmse = '<= published + 1' }");
    project.apply();
    let says_so = |ran: Ran| format!("{ran:?}").contains("other evaluation data");
    project.write("train.csv", project.read("train.csv") + "3,red,1\n");
    assert!(!says_so(project.apply()) && !says_so(project.run("report --format markdown").exits(0)));
    project.write("eval.csv", project.read("train.csv"));
    project.run("plan").exits(1).says("`eval` has the same rows as `data`");
    project.write("eval.csv", project.read("train.csv") + "2,blue,0\n");
    assert!(says_so(project.apply()) && says_so(project.run("report --format markdown").exits(0)));
    project.write("eval.csv", project.read("train.csv") + "4,red,1\n");
    project.set("jobs/fit/require/rmse", "'<= published - 1'");
    project.run("apply --yes").exits(3);
    assert!(project.output("fit")["gate"]["checks"][0]["note"].as_str().unwrap().contains("other evaluation data"));
}

#[test]
fn what_is_published_and_has_no_known_metrics_stops_the_plan() {
    let project = Project::new(BLUEPRINT);
    project.write("prod/metrics.json", "someone else's");
    project.run("apply --yes --take-over").exits(1).says("unknown-published");
    assert_eq!(project.read("prod/metrics.json"), "someone else's");
}

#[test]
fn a_result_whose_receipt_was_never_written_still_counts_as_published() {
    let project = Project::new(BLUEPRINT);
    apply(&project, 0.66).exits(0);
    std::fs::remove_dir_all(project.path(".gpuplan/gated/receipts")).unwrap();
    project.write("prod/metrics.json", project.read("prod/metrics.json"));
    apply(&project, 0.58).exits(3).says("published is 0.66000");
}

#[test]
fn a_file_that_all_results_share_does_not_say_which_is_published() {
    let project = Project::new(&BLUEPRINT.replace("/metrics.json", "/metrics.json; seq 99 >$GPUPLAN_OUTPUT/words"));
    apply(&project, 0.1).exits(0);
    apply(&project, 0.9).exits(0);
    // As a fresh checkout does.
    for file in ["prod/words", "prod/metrics.json"] {
        project.write(file, project.read(file));
        apply(&project, 0.5).exits(3).says("published is 0.90000");
    }
    project.write("prod/metrics.json", "edited");
    project.run("apply --yes --take-over --var auc=0.6").exits(1).says("unknown-published");
}

#[test]
fn going_back_takes_no_training() {
    let project = Project::new(BLUEPRINT);
    apply(&project, 0.66).exits(0);
    apply(&project, 0.7).exits(0);
    project.run("publish fit --attempt 1").exits(1);
    project.run("publish fit --attempt 3 --yes").exits(1).says("has no attempt 3");
    project.run("publish use --attempt 1 --yes").exits(1).says("has no `publish`");
    assert_eq!(published(&project), 0.7);
    project.run("publish fit --attempt 1 --yes").exits(0);
    assert_eq!((published(&project), runs(&project, "fit").len()), (0.66, 2));
    apply(&project, 0.66).exits(0).says("Nothing to do");
}

#[test]
fn a_file_that_is_replaced_at_the_last_moment_is_left_as_it_is() {
    let Some(bed) = Bed::inert() else { return };
    bed.aws("s3 mb s3://prod");
    for (store, write) in [("s3://prod/store", "CopyObject"), ("store", "PutObject")] {
        let project = bed.host(Project::new("version = 1\nname = 'race'\n"));
        let (key, theirs) = (format!("{write}.json"), project.path("train.csv"));
        project.set("store", &format!("'{store}'"));
        project.set(
            "jobs/fit",
            &format!("{{ kind = 'train', data = 'train.csv', label = 'y', publish = 's3://prod/{key}' }}"),
        );
        project.apply();
        project.set("jobs/fit/rounds", "3");
        // The write is held up on its way, and the other writer gets in first.
        bed.fault(json!({ "operation": write, "key_contains": key, "delay_seconds": 20 }));
        bed.take_requests();
        let apply = project.spawn("apply --yes");
        crate::support::eventually("the write is sent", || {
            bed.take_requests().iter().any(|it| it["operation"] == write && it["key"] == key)
        });
        bed.aws(&format!("s3 cp {} s3://prod/{key}", theirs.display()));
        Ran::from(apply.wait_with_output().unwrap()).exits(1).says("someone else has just changed");
        assert!(bed.object(&json!(format!("s3://prod/{key}"))).starts_with("size,colour,y"));
    }
}

#[test]
fn an_attempt_records_its_commit_and_whether_the_tree_was_dirty() {
    let project = Project::new(BLUEPRINT);
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments.split(' '));
        Ran::from(git.current_dir(project.path("")).output().unwrap()).exits(0).stdout.trim().to_owned()
    };
    let recorded = |auc: f64| {
        project.run(&format!("apply --yes --var auc={auc}")).exits(0);
        runs(&project, "fit").pop().unwrap()["git"].take()
    };
    assert!(recorded(0.1).is_null());
    for arguments in ["init --quiet", "add gpuplan.toml app.jar", "commit --quiet --message first"] {
        git(arguments);
    }
    assert_eq!(recorded(0.2), json!({ "commit": git("rev-parse HEAD"), "dirty": true }));
    git("add train.csv");
    git("commit --quiet --message rows");
    // The store and what is published are untracked.
    assert_eq!(recorded(0.3), json!({ "commit": git("rev-parse HEAD"), "dirty": false }));
    project.write("app.jar", "edited");
    assert_eq!(recorded(0.4)["dirty"], true);
}
