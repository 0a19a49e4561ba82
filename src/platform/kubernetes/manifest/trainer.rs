//! The trainer: a pod for each worker.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::pod::{literal, resources, variable};
use super::{CERTIFICATES, Confidential, LOST_WORKER_STATUS, OWN_FOLDER, Parts, Run};
use crate::model::blueprint::Worker;
use crate::platform::kubernetes::names::Role;

const PORT: u16 = 7474;

pub(super) fn parts(run: &Run<'_>, worker: &Worker) -> Parts {
    let (name, fit) = (&run.name, &run.attempt.fit);
    let workers = fit.workers.unwrap_or(1);
    let mut args: Vec<String> = run.attempt.command.args.iter().map(|argument| literal(argument)).collect();

    let s3 = run.desired.s3.for_remote_job(&Path::new(OWN_FOLDER).join("conf").join(CERTIFICATES));
    let is_users = |variable: &str| run.job.definition.variable_names().any(|own| own == variable);
    let mut env: Vec<Json> = s3
        .trainer_env()
        .iter()
        .filter(|(name, _)| !is_users(name))
        .map(|(name, value)| variable(name, value))
        .collect();
    if workers > 1 {
        // The first worker may have to wait for the last one's node and image.
        let time_limit = run.spec.pending_timeout().seconds();
        args.extend([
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
    let mut size = resources(&fit.executor.clone().unwrap_or_default());
    // A default gives way to the template's own amount.
    let in_template = run.spec.template(template)["spec"]["containers"][0]["resources"].clone();
    let left_out = [("cpu", worker.cores.is_none()), ("memory", worker.memory.is_none())];
    for (resource, _) in left_out.into_iter().filter(|&(_, is_left_out)| is_left_out) {
        if ["requests", "limits"].iter().any(|bound| !in_template[bound][resource].is_null()) {
            (size["requests"][resource], size["limits"][resource]) = (Json::Null, Json::Null);
        }
    }
    let pod = run.pod(
        Role::Worker,
        template,
        json!({ "subdomain": (workers > 1).then_some(name), "volumes": volumes }),
        json!({ "command": ["gpuplan-trainer"], "args": args, "env": env, "resources": size, "volumeMounts": mounts }),
    );
    Parts {
        pods: vec![(Role::Worker, workers, pod)],
        files: Vec::new(),
        confidential: Vec::from_iter((workers > 1).then_some(Confidential::WorkerKey)),
    }
}
