//! What all of an attempt's pods have in common.

use serde_json::{Value as Json, json};

use super::{OWN_FOLDER, Run};
use crate::model::blueprint::{Operator, Volume};
use crate::model::sizing::Container;
use crate::platform::kubernetes::devices::VISIBLE_DEVICES;
use crate::platform::kubernetes::names::{ROLE_LABEL, Role, object_name};
use crate::platform::kubernetes::spec::image_of;
use crate::platform::kubernetes::template::overlay;
use crate::util::quantity::Quantity;

pub const GPU: &str = "nvidia.com/gpu";

/// Kubernetes expands `$(NAME)` in a container's command, arguments and variables, and reads `$$` as one `$`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub fn variable(name: &str, value: &str) -> Json {
    json!({ "name": name, "value": literal(value) })
}

/// Limits equal requests: a quota may insist on limits, and a LimitRange's default one may be too low.
pub fn resources(size: &Container) -> Json {
    let memory = Quantity::mebibytes(size.memory().0).spelled("memory");
    let amounts =
        json!({ "cpu": size.cores.to_string(), "memory": memory, GPU: (size.gpus > 0).then(|| size.gpus.to_string()) });
    json!({ "requests": amounts, "limits": amounts })
}

impl Run<'_> {
    /// The user's template, under the blueprint's settings, under the role's own `spec` and `container`.
    pub(super) fn pod(&self, role: Role, template: Option<&String>, spec: Json, container: Json) -> Json {
        let table = &self.spec.table;
        let mut pod = self.spec.template(template);
        let mut containers =
            pod["spec"]["containers"].as_array().cloned().filter(|all| !all.is_empty()).unwrap_or(vec![json!({})]);
        overlay(&mut containers[0], self.container(role));
        overlay(&mut containers[0], container);
        let has_gpus = containers[0]["resources"]["limits"][GPU].as_str().is_some_and(|amount| amount != "0");
        if !has_gpus {
            // A CUDA image would otherwise see every GPU of its node, including those that other pods hold.
            overlay(&mut containers[0], json!({ "env": [variable(VISIBLE_DEVICES, "void")] }));
        }

        let tolerations = table.tolerations.iter().map(|given| {
            let operator = given.operator.unwrap_or(if given.value.is_some() { Operator::Equal } else { Operator::Exists });
            json!({ "key": given.key, "operator": operator, "value": given.value.as_ref().map(|value| &value.0), "effect": given.effect })
        });
        let of_gpus = has_gpus.then(|| json!({ "key": GPU, "operator": "Exists", "effect": "NoSchedule" }));
        let selector: serde_json::Map<_, _> =
            table.node_selector.iter().map(|(key, value)| (key.clone(), value.0.as_str().into())).collect();
        let volcano = table.volcano.as_ref();
        let common = json!({
            "restartPolicy": "Never",
            "serviceAccountName": table.service_account,
            "schedulerName": volcano.map(|_| "volcano"),
            "priorityClassName": volcano.map(|volcano| &volcano.priority_class),
            "imagePullSecrets": table.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect::<Json>(),
            "nodeSelector": (!selector.is_empty()).then_some(selector),
            "tolerations": tolerations.chain(of_gpus).collect::<Json>(),
            "volumes": table.volumes.iter().map(|(name, source)| volume(name, source)).collect::<Json>(),
        });
        let group = json!({ "scheduling.k8s.io/group-name": volcano.map(|_| &self.name) });
        overlay(&mut pod, json!({ "metadata": self.marks(), "spec": common }));
        overlay(
            &mut pod,
            json!({ "metadata": { "labels": { ROLE_LABEL: role.name() }, "annotations": group }, "spec": spec }),
        );
        pod["spec"]["containers"] = containers.into();
        pod
    }

    fn container(&self, role: Role) -> Json {
        let (table, job) = (&self.spec.table, &self.job.definition);
        let secrets = job.secrets().map(|(name, from)| {
            json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": from.secret, "key": from.key } } })
        });
        let plain = self.attempt.command.env.iter().map(|(name, value)| variable(name, value));
        let mounts = table.volumes.iter().map(|(name, Volume { mount, sub_path, read_only, .. })| {
            json!({ "name": object_name(name, name), "mountPath": mount, "subPath": sub_path, "readOnly": read_only })
        });
        json!({
            "name": role.name(),
            "image": image_of(job, table),
            "imagePullPolicy": table.image_pull_policy,
            "envFrom": table.store_secret.iter().map(|name| json!({ "secretRef": { "name": name } })).collect::<Json>(),
            "env": plain.chain(secrets).collect::<Json>(),
            "volumeMounts": mounts.collect::<Json>(),
        })
    }

    /// The volume with the attempt's ConfigMap, and its mount.
    pub(super) fn own_files(&self) -> (Json, Json) {
        let volume = json!({ "name": "gpuplan-conf", "configMap": { "name": self.name, "defaultMode": 0o555 } });
        (volume, json!({ "name": "gpuplan-conf", "mountPath": format!("{OWN_FOLDER}/conf") }))
    }
}

fn volume(name: &str, volume: &Volume) -> Json {
    json!({
        "name": object_name(name, name),
        "persistentVolumeClaim": volume.claim.as_ref().map(|claim| json!({ "claimName": claim, "readOnly": volume.read_only })),
        "configMap": volume.config_map.as_ref().map(|name| json!({ "name": name })),
        "secret": volume.secret.as_ref().map(|name| json!({ "secretName": name })),
        "hostPath": volume.host_path.as_ref().map(|path| json!({ "path": path })),
    })
}
