//! GPUs, behind the bed's stand-in for NVML. No real one is read.

use super::*;

const SLEEP: &str =
    "import os, sys, time; print('sees', repr(os.environ['CUDA_VISIBLE_DEVICES'])); time.sleep(int(sys.argv[1]))";

/// On a machine with four GPUs, of which the user has chosen three.
fn project(seconds: &str) -> Option<Project> {
    let project = local(SLEEP, &[seconds]).with_env("LD_LIBRARY_PATH", &bed_part("GPUPLAN_BED_DRIVER")?);
    Some(project.with_env("STAND_IN_GPUS", "75,75,75,75").with_env("CUDA_VISIBLE_DEVICES", "3,1,0"))
}

#[test]
fn each_worker_sees_and_reads_only_its_own() {
    let Some(project) = project("5") else { return };
    project.set("jobs/app/workers", "2");
    project.set("jobs/app/env_vars/STAND_IN_UTILIZATION", "'10,0,10,80'");
    // One GPU that works keeps the job alive.
    project.set("jobs/app/gpu_idle_timeout", "'2s'");
    project.apply();
    project.run("logs app").says("[worker 1] sees '1'").says("sees '3'");
    let usage = &run_of(&project, "app")["gpu_usage"];
    let percent = |gpu: usize| usage["gpus"][gpu]["utilization_percent"].as_f64().unwrap();
    assert_eq!((percent(0), percent(1), &usage["peak_memory_mib"]), (80.0, 0.0, &json!(3072)));
    project.run("status").exits(0).fits_80_columns().says("worker 1, GPU 0: 0% utilised, 3.00 GiB at most, 100% idle");
    project.run("runs").exits(0).says("2 GPUs: ");
    project.run("report --out report.html").exits(0);
    assert!(project.read("report.html").contains("GPU utilisation"));

    project.set("jobs/app/worker/gpus", "2");
    project.run("apply --yes").exits(3).says("the job needs 4 GPUs, and this machine shows 3");
    project.set("jobs/app/worker/gpus", "0");
    project.apply();
    project.run("logs app").says("sees ''");
    assert_eq!(run_of(&project, "app")["gpu_usage"], Value::Null);
}

#[test]
fn more_workers_than_gpus_are_told_that_they_get_none() {
    let Some(project) = project("0") else { return };
    project.set("jobs/app/workers", "4");
    project.apply().says("no worker gets a GPU, as there are 4 workers and 3 GPUs; set `workers = 3`");
    project.run("logs app").says("gpuplan: no worker gets a GPU").says("sees ''");
}

#[test]
fn trials_that_run_at_once_have_gpus_of_their_own() {
    let Some(project) = project("1") else { return };
    // A folder cannot be made twice, so a trial fails if another has its GPU.
    let held = format!("{}/$CUDA_VISIBLE_DEVICES", project.path("").display());
    let report = r#"echo "{\"gpu\": $CUDA_VISIBLE_DEVICES}" >$GPUPLAN_OUTPUT/metrics.json"#;
    let script = format!("mkdir {held} && sleep 1 && rmdir {held} && {report}");
    project.set("jobs/app/command", &json!(["sh", "-c", script, "{{trial.n}}"]).to_string());
    project.set("jobs/app/search", "{ space.n = [1, 2, 3, 4, 5], minimize = 'gpu' }");
    let at_once = std::thread::available_parallelism().unwrap().get().min(3);
    project.apply().says(&format!("5 trials, {at_once} at a time")).says("5 succeeded");
    let trials = project.output("app")["trials"].take();
    assert!(trials.as_array().unwrap().iter().all(|trial| [3, 1, 0].iter().any(|gpu| trial["metrics"]["gpu"] == *gpu)));
}

#[test]
fn an_idle_command_is_ended() {
    project("3000").iter().for_each(an_idle_gpu_ends_the_job);
}

#[test]
fn an_idle_trainer_is_ended() {
    let Some(project) = project("0") else { return };
    project.set("jobs/app", "{ kind = 'train', data = 'train.csv', label = 'y', rounds = 100000000 }");
    an_idle_gpu_ends_the_job(&project.with_env("CUDA_VISIBLE_DEVICES", "0"));
}

#[test]
fn no_reading_is_not_idle() {
    let Some(project) = project("4") else { return };
    project.set("jobs/app/env_vars/STAND_IN_UTILIZATION", "'-'");
    project.set("jobs/app/gpu_idle_timeout", "'1s'");
    project.apply();
    let usage = &run_of(&project, "app")["gpu_usage"];
    assert_eq!((&usage["idle_share"], &usage["unread_share"]), (&json!(0.0), &json!(1.0)));
    project.run("status").says("1 GPU: no readings");
}

#[test]
fn the_first_format_is_read() {
    let project = local("", &[]);
    project.apply();
    let records = format!(".gpuplan/x/runs/app/{}", project.output("app")["run"].as_str().unwrap());
    project.copy_in(&fixtures::repository("tests/samples/v1/command/usage"), &records);
    project.run("status").exits(0).says("1 GPU: 45% utilised, 3.00 GiB at most, 50% idle");
}
