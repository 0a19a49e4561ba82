//! What the staged scripts do, with steps that really run.

use serde_json::json;

use super::fleeting;
use crate::conformance;
use crate::support::{AWKWARD_ARGUMENTS, Bed, echoed_arguments, eventually};

#[test]
fn arguments_arrive_byte_for_byte_however_long() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    let beyond_a_steps_limit = "x".repeat(11_000);
    let arguments = [&AWKWARD_ARGUMENTS[..], &[&beyond_a_steps_limit, "-env=GREETING"]].concat();
    project.set("jobs/app/args", &toml::Value::from(arguments.clone()).to_string());
    project.set("jobs/app/env_vars/GREETING", r#""it's; id""#);
    project.set("emr/security_groups", "{}");
    assert!(!project.run("plan").stdout.contains("it's; id"));
    project.apply();

    let log = bed.object(&project.output("app")["log"]);
    assert_eq!(echoed_arguments(&log), arguments);
    // Only the very value is masked, so it has arrived whole.
    assert!(log.lines().any(|line| line == "env GREETING=***"), "{log}");
    assert_eq!((bed.states(), bed.groups("gpuplan")), (vec!["TERMINATED".to_owned()], vec![]));
    project.assert_settled();
}

#[test]
fn a_failed_job_exits_3_with_its_log_and_the_cluster_ends() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs/app/args", "['-fail=out of cheese']");
    project.set("jobs/app/retries", "1");
    project.set("jobs/next", "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', after = ['app'] }");
    project.run("apply --yes").exits(3).says("  | gpuplan: try 2 of 2").says("out of cheese");
    assert_eq!(
        (&project.output("app")["status"], &project.output("next")["status"]),
        (&json!("failed"), &json!("skipped"))
    );
    assert_eq!(bed.states(), ["TERMINATED"]);
    assert_eq!(project.changes(), ["create emr.cluster", "run jobs.app", "run jobs.next"]);
}

#[test]
fn a_cluster_mode_drivers_failure_reaches_the_log() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs/app/args", "['-fail=out of cheese']");
    project.set("jobs/app/deploy_mode", "'cluster'");
    project.run("apply --yes").exits(3);
    assert_eq!(echoed_arguments(&bed.object(&project.output("app")["log"])), ["-fail=out of cheese"]);
}

#[test]
fn a_timeout_ends_the_job_and_its_yarn_application() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs/app/args", "['-sleep=600']");
    project.set("jobs/app/deploy_mode", "'cluster'");
    project.set("jobs/app/timeout", "'8s'");
    project.run("apply --yes").exits(3).says("attempt 1 timed out");
    assert_eq!(bed.clusters()[0]["yarn"][0].as_array().unwrap()[..2], ["application", "-kill"]);
}

#[test]
fn a_detached_pipeline_finishes_and_ends_its_cluster_with_no_client() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("artifacts/raw/source", "'train.csv'");
    project.set("jobs/app/args", "['-copy={{artifacts.raw}},{{jobs.app.output}}']");
    project.set("jobs/fit", "{ kind = 'train', data = '{{jobs.app.output}}', label = 'y', rounds = 2 }");
    project.set("jobs/score", "{ kind = 'predict', model = '{{jobs.fit.model}}', data = '{{artifacts.raw}}' }");
    project.run("apply --yes --detach").exits(0);
    assert_eq!(project.changes(), ["attach jobs.app", "attach jobs.fit", "attach jobs.score"]);
    eventually("the cluster has ended", || bed.states() == ["TERMINATED"]);
    project.assert_settled();

    project.set("jobs/score/publish", "'s3://store/latest/'");
    project.apply();
    assert_eq!(bed.object(&json!("s3://store/latest/predictions.csv")).lines().count(), 201);
    assert_eq!(bed.clusters().len(), 1);
}

#[test]
fn a_changed_parameter_stops_the_running_job_and_keeps_its_cluster() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs/app/args", "['-sleep=600']");
    project.run("apply --yes --detach").exits(0);
    let log = project.output("app")["log"].as_str().unwrap().to_owned();
    eventually("the log has been copied", || bed.aws("s3 ls --recursive s3://store").contains("log.txt"));
    assert_eq!(project.output("app")["status"], "running");

    project.set("jobs/app/args", "['-sleep=0']");
    assert_eq!(project.changes(), ["delete jobs.app", "run jobs.app"]);
    project.apply().says("attempt 1 was cancelled").says("attempt 2 succeeded").says("deadline-running");
    assert_eq!(bed.states(), ["TERMINATED"]);
    assert_eq!(echoed_arguments(&bed.object(&json!(log))), ["-sleep=600"]);
}

#[test]
fn on_success_keeps_a_failed_cluster_for_the_next_try() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("teardown", "'on-success'");
    project.set("jobs/app/args", "['-fail=first']");
    project.run("apply --yes").exits(3).says("stays until about");
    assert_eq!(project.changes(), ["run jobs.app"]);

    bed.fault(json!({ "operation": "CancelSteps", "code": "ValidationException" }));
    project.set("jobs/app/args", "");
    project.run("apply --yes --detach").exits(0);
    eventually("the cluster has ended by itself", || bed.states() == ["TERMINATED"]);
    assert_eq!(project.output("app")["status"], "succeeded");
    project.assert_settled();
}

#[test]
fn the_deadline_ends_a_cluster_with_no_client() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("max_runtime", "'1s'");
    project.set("jobs/app/args", "['-sleep=600']");
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    bed.befall("shutdown");
    project.await_status("app", "timed_out");
    assert_eq!(project.changes(), ["create emr.cluster", "run jobs.app"]);
}

#[test]
fn a_success_that_only_emr_knows_of_is_not_run_again() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.apply();
    let run = project.output("app")["run"].as_str().unwrap().to_owned();
    let erase = || bed.aws(&format!("s3 rm s3://store/gpuplan/fleeting/runs/app/{run}/succeeded.json"));
    erase();
    project.assert_settled();
    project.apply();
    bed.befall("forget");
    project.assert_settled();

    erase();
    assert_eq!(project.output("app")["status"], "unknown");
    project.run("apply --yes").exits(1).says("error[unknown-outcome]").says("--rerun app");
    project.run("apply --yes --rerun app").exits(0);
    project.assert_settled();
}

#[test]
fn hdfs_files_that_gpuplan_did_not_put_there_are_not_overwritten() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs", "");
    project.set("teardown", "'manual'");
    project.set("artifacts/first", "{ source = 'train.csv', destination = 'hdfs:/shared/' }");
    project.apply();
    project.set("artifacts/first/destination", "'hdfs:/shared'");
    project.run("apply --yes").exits(1).says("hdfs:/shared exists, and gpuplan did not put it there");
    assert_eq!(project.changes(), ["update artifacts.first.hdfs"]);
}

#[test]
fn attempts_end_as_on_every_platform() {
    conformance::check(|| Some(fleeting(&Bed::executing()?)));
}
