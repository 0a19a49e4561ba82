//! The trainer, or a user's command under the runner: a pod for each worker.

use std::path::Path;

use gpuplan_trainer::runner::{LOST_WORKER_STATUS, launcher_in};
use serde_json::{Value as Json, json};

use super::masking::Masking;
use super::pod::{literal, resources, variable};
use super::{CERTIFICATES, Confidential, OWN_FOLDER, Parts, Run};
use crate::model::blueprint::Worker;
use crate::model::job::Program;
use crate::platform::kubernetes::names::Role;
use crate::platform::kubernetes::template::overlay;

const PORT: u16 = 7474;
const SHARED_MEMORY: &str = "/dev/shm";
/// The init container that brings the runner.
pub const RUNNER_CONTAINER: &str = "gpuplan-runner";

pub(super) fn parts(run: &Run<'_>, worker: &Worker) -> Parts {
    let (name, fit, command) = (&run.name, &run.attempt.fit, &run.attempt.command);
    let workers = fit.workers.unwrap_or(1);
    let s3 = run.desired.s3.for_remote_job(&Path::new(OWN_FOLDER).join("conf").join(CERTIFICATES));
    let is_users = |variable: &str| run.job.definition.variable_names().any(|own| own == variable);
    let mut env: Vec<Json> = s3
        .trainer_env()
        .iter()
        .filter(|(name, _)| !is_users(name))
        .map(|(name, value)| variable(name, value))
        .collect();
    let mut options = Vec::new();
    if workers > 1 {
        // The first worker may have to wait for the last one's node and image.
        let time_limit = run.spec.pending_timeout().seconds();
        options.extend([
            format!("--workers={workers}"),
            format!("--coordinator={name}-0.{name}:{PORT}"),
            format!("--join-timeout={time_limit}"),
        ]);
        let key = json!({ "secretKeyRef": { "name": name, "key": Confidential::WorkerKey.key() } });
        env.push(json!({ "name": "GPUPLAN_WORKER_KEY", "valueFrom": key }));
        env.push(variable("GPUPLAN_LOST_WORKER_STATUS", &LOST_WORKER_STATUS.to_string()));
    }

    let (volumes, mounts): (Vec<_>, Vec<_>) = run.spec.certificates.iter().map(|_| run.own_files()).unzip();
    let template = worker.pod_template.as_ref();
    let own = run.spec.template(template)["spec"]["containers"][0].clone();
    let mut size = resources(&fit.executor.clone().unwrap_or_default());
    // A default gives way to the template's own amount.
    let left_out = [("cpu", worker.cores.is_none()), ("memory", worker.memory.is_none())];
    for (resource, _) in left_out.into_iter().filter(|&(_, is_left_out)| is_left_out) {
        if ["requests", "limits"].iter().any(|bound| !own["resources"][bound][resource].is_null()) {
            (size["requests"][resource], size["limits"][resource]) = (Json::Null, Json::Null);
        }
    }
    let mut spec = json!({ "subdomain": (workers > 1).then_some(name), "volumes": volumes });
    let mut container =
        json!({ "command": ["gpuplan-trainer"], "env": env, "resources": size, "volumeMounts": mounts });
    if command.program == Program::Runner {
        options.extend(add_runner(run, &own, &mut spec, &mut container));
        options
            .extend(run.attempt.measured_places(&run.desired.stack).iter().map(|place| format!("--measure={place}")));
    }
    container["args"] = command.args_with(options).iter().map(|argument| literal(argument)).collect();
    let mut pod = run.pod(Role::Worker, template, spec, container);
    if command.program == Program::Runner {
        // Whatever a LimitRange or a quota allows the job's container, it allows this one, which then adds nothing.
        let mut size = pod["spec"]["containers"][0]["resources"].clone();
        for bound in ["requests", "limits"] {
            size[bound] = json!({ "cpu": size[bound]["cpu"], "memory": size[bound]["memory"] });
        }
        let size = json!({ "requests": size["requests"], "limits": size["limits"] });
        overlay(&mut pod, json!({ "spec": { "initContainers": [bring_runner(run, &own, size)] } }));
    }
    Parts {
        pods: vec![(Role::Worker, workers, pod)],
        files: Vec::new(),
        confidential: Vec::from_iter((workers > 1).then_some(Confidential::WorkerKey)),
    }
}

fn tools_mount() -> Json {
    json!({ "name": "gpuplan-tools", "mountPath": tools_folder() })
}

fn tools_folder() -> String {
    format!("{OWN_FOLDER}/tools")
}

/// Has the user's image start with the runner, and returns that one's options. `own` is the template's container.
fn add_runner(run: &Run<'_>, own: &Json, spec: &mut Json, container: &mut Json) -> [String; 3] {
    let work = format!("{OWN_FOLDER}/work");
    let mut volumes = vec![json!({ "name": "gpuplan-tools", "emptyDir": {} })];
    let mut mounts = vec![tools_mount()];
    // A container's own shared memory is 64 MiB, too little for NCCL and for PyTorch's data loaders. This one counts
    // towards the worker's memory, and has no other limit.
    for (name, path, source) in
        [("gpuplan-work", &*work, json!({})), ("gpuplan-shm", SHARED_MEMORY, json!({ "medium": "Memory" }))]
    {
        let in_template = own["volumeMounts"].as_array().into_iter().flatten().any(|mount| mount["mountPath"] == path);
        if !in_template && run.spec.table.volumes.values().all(|volume| volume.mount != path) {
            volumes.push(json!({ "name": name, "emptyDir": source }));
            mounts.push(json!({ "name": name, "mountPath": path }));
        }
    }
    overlay(spec, json!({ "volumes": volumes }));
    overlay(
        container,
        json!({ "command": launcher_in(&tools_folder()), "env": Masking::of(run).env, "volumeMounts": mounts }),
    );
    [
        format!("--tools={}", tools_folder()),
        format!("--scratch={work}"),
        format!("--log={}", run.attempt.at.records(&run.desired.stack)),
    ]
}

fn bring_runner(run: &Run<'_>, own: &Json, size: Json) -> Json {
    json!({
        "name": RUNNER_CONTAINER,
        "image": run.spec.table.trainer_image,
        "imagePullPolicy": run.spec.table.image_pull_policy,
        "command": ["gpuplan-trainer", "install-runner", tools_folder()],
        "resources": size,
        "securityContext": own["securityContext"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [tools_mount()],
    })
}
