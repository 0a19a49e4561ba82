//! Command jobs, as barrier stages of real Spark.

use serde_json::json;

use super::fleeting;
use crate::command_jobs::{self, Target, run_of, set_script};
use crate::conformance;
use crate::support::{Bed, Project, eventually};

fn project(bed: &Bed, core: &str) -> Project {
    let project = fleeting(bed);
    project.set("emr/core", &format!("{{ instance_type = '{core}', count = 2 }}"));
    set_script(&project, "import time; time.sleep(3000)", &[]);
    project
}

fn play(scenario: fn(&Project, &Target<'_>)) {
    let Some(bed) = Bed::executing() else { return };
    let list = || bed.aws("s3 ls --recursive s3://store/gpuplan/").lines().map(str::to_owned).collect();
    let read = |uri: &str| bed.aws(&format!("s3 cp '{uri}' -"));
    scenario(&project(&bed, "m5.xlarge"), &Target { read: &read, list: &list });
    assert!(bed.states().iter().all(|state| state.starts_with("TERMINAT")));
}

#[test]
fn torch_on_two_workers() {
    play(command_jobs::torch_is_killed_and_resumes);
}

#[test]
fn xgboost_with_requirements() {
    play(command_jobs::xgboost_gives_a_model_to_predict_with);
}

#[test]
fn arguments_files_and_secrets() {
    play(command_jobs::workers_get_exactly_what_was_written);
}

#[test]
fn a_failing_worker() {
    play(command_jobs::one_workers_failure_ends_the_others);
}

#[test]
fn it_conforms() {
    conformance::check(|| Some(project(&Bed::executing()?, "m5.xlarge")));
}

#[test]
fn a_cancelled_job_saves_a_last_checkpoint_for_the_next_cluster() {
    let Some(bed) = Bed::executing() else { return };
    let project = project(&bed, "g4dn.12xlarge");
    let script = "
import os, pathlib, signal, sys, time
last = pathlib.Path(os.environ['GPUPLAN_CHECKPOINTS'], 'last')
signal.signal(signal.SIGTERM, lambda *_: sys.exit(last.touch()))
print('sees', len(os.environ['CUDA_VISIBLE_DEVICES'].split(',')), 'GPUs')
time.sleep(0 if last.exists() else 3000)
";
    set_script(&project, script, &[]);
    project.set("jobs/app/worker/gpus", "2");
    project.run("apply --yes --detach").exits(0);
    eventually("it runs", || project.run("logs app").stdout.contains("sees 2 GPUs"));
    project.run("cancel app").exits(0);
    project.apply();
    assert_eq!(run_of(&project, "app")["gpu_usage"]["gpus"].as_array().map(Vec::len), Some(2));
}

#[test]
fn an_idle_command_is_ended() {
    let Some(bed) = Bed::executing() else { return };
    let project = project(&bed, "g4dn.xlarge");
    command_jobs::an_idle_gpu_ends_the_job(&project);
    let app = run_of(&project, "app");
    assert!(app["cost_usd"].as_f64() > Some(0.0) && app["gpu_usage"]["idle_cost_usd"] == app["cost_usd"], "{app}");
}

#[test]
fn an_idle_spark_job_is_ended() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("emr/core", "{ instance_type = 'g4dn.xlarge', count = 1 }");
    project.set("jobs/app/executors/gpus", "1");
    project.set("jobs/app/args", &json!(["-sleep=600"]).to_string());
    command_jobs::an_idle_gpu_ends_the_job(&project);
}

#[test]
fn pyspark_has_its_requirements() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs/app/main_class", "");
    command_jobs::pyspark_has_its_requirements(&project);
}

#[test]
fn a_result_that_is_deleted_after_a_detach_is_made_again() {
    let Some(bed) = Bed::executing() else { return };
    crate::results::deleted::of_command_jobs(&bed, &project(&bed, "m5.xlarge"));
}
