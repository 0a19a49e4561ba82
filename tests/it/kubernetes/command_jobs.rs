//! Command jobs, as real pods of an image that has Python and no other program.

use super::{Namespace, manifest};
use crate::command_jobs::{self, Target, run_of, set_script};
use crate::conformance;
use crate::support::{Project, eventually};

impl Namespace {
    fn commands_project(&self) -> Project {
        let project = self.trainers_project();
        project.set("kubernetes/image", "'localhost/python:1'");
        set_script(&project, "import time; time.sleep(3000)", &[]);
        project
    }

    fn play(&self, project: &Project, scenario: fn(&Project, &Target<'_>)) {
        let list = || self.bed.aws("s3 ls --recursive s3://store/").lines().map(str::to_owned).collect();
        let read = |uri: &str| self.bed.aws(&format!("s3 cp '{uri}' -"));
        scenario(project, &Target { read: &read, list: &list });
        assert_eq!(self.own_kinds(), [""; 0]);
    }
}

/// Shows a folder of the bed's to the pods.
fn mount(project: &Project, variable: &str, at: Option<&str>) {
    let folder = std::env::var(variable).unwrap();
    let volume = format!("{{ host_path = '{folder}', mount = '{}', read_only = true }}", at.unwrap_or(&folder));
    project.set("kubernetes/volumes/bed", &volume);
}

#[test]
fn torch_on_two_workers_under_volcano() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.commands_project();
    mount(&project, "GPUPLAN_BED_TORCH", None);
    project.set("kubernetes/volcano", "{}");
    project.set("jobs/app/workers", "2");
    assert_eq!(manifest(&project, "PodGroup")["spec"]["minMember"], 2);
    namespace.play(&project, command_jobs::torch_is_killed_and_resumes);
}

#[test]
fn xgboost_with_requirements() {
    let Some(namespace) = Namespace::new() else { return };
    namespace.play(&namespace.commands_project(), command_jobs::xgboost_gives_a_model_to_predict_with);
}

#[test]
fn arguments_files_and_secrets() {
    let Some(namespace) = Namespace::new() else { return };
    namespace.play(&namespace.commands_project(), command_jobs::workers_get_exactly_what_was_written);
}

#[test]
fn a_failing_worker() {
    let Some(namespace) = Namespace::new() else { return };
    namespace.play(&namespace.commands_project(), command_jobs::one_workers_failure_ends_the_others);
}

#[test]
fn it_conforms() {
    conformance::check(|| Some(Namespace::new()?.commands_project()));
}

#[test]
fn an_evicted_pod_leaves_its_checkpoint_its_log_and_its_requirements_to_the_next() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.commands_project();
    let script = "
import os, pathlib, shutil, signal, sys, time, tiny
last = pathlib.Path(os.environ['GPUPLAN_CHECKPOINTS'], 'last')
signal.signal(signal.SIGTERM, lambda *_: sys.exit(last.touch()))
print('shared memory:', shutil.disk_usage('/dev/shm').total >> 20, 'MiB; the key is', os.environ['AWS_SECRET_ACCESS_KEY'])
time.sleep(0 if last.exists() else 3000)
";
    set_script(&project, script, &[]);
    command_jobs::add_tiny_wheel(&project, "wheels", "1.0");
    project.write("requirements.txt", "wheels/tiny-1.0-py3-none-any.whl");
    project.set("jobs/app/requirements", "'requirements.txt'");
    project.write("cache/.keep", "");
    std::fs::set_permissions(project.path("cache"), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    project.set(
        "kubernetes/volumes/cache",
        &format!("{{ host_path = '{}', mount = '/cache' }}", project.path("cache").display()),
    );
    project.set("kubernetes/cache_volume", "'cache'");
    project.run("apply --yes --detach").exits(0);
    eventually("it runs", || project.run("logs app").stdout.contains("shared memory"));
    namespace.evict(&namespace.kubectl("get pods -o jsonpath={.items[0].metadata.name}"));
    project.await_status("app", "succeeded");

    // No client has followed it.
    let log = namespace.bed.object(&run_of(&project, "app")["log"]);
    assert_eq!(log.matches("shared memory: 2048 MiB; the key is ***").count(), 2, "{log}");
    assert_eq!(log.matches("installing requirements.txt").count(), 1, "{log}");
}

#[test]
fn an_idle_command_is_ended() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.commands_project();
    // As GKE does.
    mount(&project, "GPUPLAN_BED_DRIVER", Some("/usr/local/nvidia/lib64"));
    project.set("jobs/app/worker/gpus", "1");
    project.set("jobs/app/env_vars/STAND_IN_GPUS", "'75'");
    command_jobs::an_idle_gpu_ends_the_job(&project);
    eventually("the Job has failed", || {
        namespace.kubectl("get jobs -o jsonpath={.items[*].status.conditions[*].type}").contains("Failed")
    });
    project.run("destroy --yes").exits(0);
}

#[test]
fn an_image_without_the_runner_is_named() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.commands_project();
    project.set("kubernetes/trainer_image", "'localhost/shell:1'");
    project.run("apply --yes").exits(3).says("`kubernetes.trainer_image` could not give the worker its runner");
    project.set("kubernetes/trainer_image", "");
    project.run("validate").exits(1).says("takes gpuplan's runner from another");
}

#[test]
fn pyspark_has_its_requirements() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    project.set("jobs/app/main_class", "");
    command_jobs::pyspark_has_its_requirements(&project);
}

#[test]
fn a_result_that_is_deleted_after_a_detach_is_made_again() {
    let Some(namespace) = Namespace::new() else { return };
    crate::results::deleted::of_command_jobs(&namespace.bed, &namespace.commands_project());
}
