//! Reads the user's YAML templates, and lays gpuplan's own fields over them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value as Json, json};

use super::state::PodSpec;
use crate::util::quantity::Amounts;

const OF_SCHEDULING: [&str; 18] = [
    "activeDeadlineSeconds",
    "affinity",
    "imagePullSecrets",
    "nodeName",
    "nodeSelector",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "restartPolicy",
    "schedulerName",
    "schedulingGates",
    "serviceAccountName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
];
const OF_SIZE_AND_HEALTH: [&str; 6] =
    ["resources", "resizePolicy", "imagePullPolicy", "livenessProbe", "readinessProbe", "startupProbe"];

/// The `metadata` and `spec` of the one object in a file.
fn read(path: &Path, kind: &str) -> Result<Json> {
    let options = serde_saphyr::options! { with_snippet: false };
    let written: Json = serde_saphyr::from_str_with_options(&crate::util::bounded::read_text(path)?, options)?;
    let object = written.as_object().context("it holds no object")?;
    ensure!(object.get("kind").is_none_or(|own| own == kind), "its kind is {}, not {kind}", written["kind"]);
    if let Some(key) =
        object.keys().find(|key| !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str()))
    {
        bail!("`{key}` belongs under `spec` or `metadata`");
    }
    let mut template = json!({ "metadata": {}, "spec": {} });
    // A name, an owner or a status would be wrong for each new object.
    let metadata =
        json!({ "labels": written["metadata"]["labels"], "annotations": written["metadata"]["annotations"] });
    overlay(&mut template, json!({ "metadata": metadata, "spec": written["spec"] }));
    ensure!(template["spec"].is_object(), "its `spec` is not a table");
    Ok(template)
}

pub fn read_pod(path: &Path) -> Result<Json> {
    let template = read(path, "Pod")?;
    let understood =
        serde_json::to_value(serde_json::from_value::<Pod>(with_quoted_amounts(template.clone(), false))?)?;
    if let Some(path) = first_lost(&template, &understood) {
        bail!("a Pod has no field {}", path.trim_start_matches('.'));
    }
    serde_json::from_value::<PodSpec>(template["spec"].clone())?;
    Ok(with_quoted_amounts(template, false))
}

pub fn read_pod_group(path: &Path) -> Result<Json> {
    let mut template = read(path, "PodGroup")?;
    if let Some(amounts) = template["spec"].get_mut("minResources") {
        serde_json::from_value::<Amounts>(amounts.clone())?;
        *amounts = with_quoted_amounts(amounts.take(), true);
    }
    Ok(template)
}

/// What can bear on a job's result, less the volumes, init containers and variables that its run key has already.
pub fn rest_of_pod(mut pod: Json) -> Option<Json> {
    let remove = |object: &mut Json, fields: &[&str]| {
        object.as_object_mut().into_iter().for_each(|all| all.retain(|name, _| !fields.contains(&name.as_str())));
    };
    // Labels are for bookkeeping, unless the pod reads its own.
    if !pod["spec"].to_string().contains("metadata.labels") {
        remove(&mut pod["metadata"], &["labels"]);
    }
    remove(&mut pod["spec"], &OF_SCHEDULING);
    remove(&mut pod["spec"], &["volumes", "initContainers"]);
    if let Some(containers) = pod["spec"].get_mut("containers").and_then(Json::as_array_mut) {
        containers.iter_mut().for_each(|container| remove(container, &OF_SIZE_AND_HEALTH));
        containers.iter_mut().take(1).for_each(|own| remove(own, &["name", "image", "env", "envFrom", "volumeMounts"]));
        containers.retain(|container| *container != json!({}));
    }
    pod["spec"].as_object_mut()?.retain(|_, value| *value != json!([]));
    pod.sort_all_objects();
    (pod != json!({ "metadata": {}, "spec": {} })).then_some(pod)
}

/// The kind and name of each image, ConfigMap and claim that a pod refers to. gpuplan sets its first container's image.
pub fn named_objects(pod: &Json) -> Vec<(&'static str, String)> {
    let list = |value: &Json| value.as_array().cloned().unwrap_or_default();
    let spec = &pod["spec"];
    let containers = [list(&spec["containers"]), list(&spec["initContainers"])].concat();
    let own = usize::from(!list(&spec["containers"]).is_empty());
    let images = containers[own..].iter().map(|container| ("image", container["image"].clone()));
    let variables =
        containers.iter().flat_map(|container| [list(&container["env"]), list(&container["envFrom"])].concat());
    let users = variables.chain(list(&spec["volumes"])).flat_map(|user| {
        let maps = [&user["configMap"], &user["configMapRef"], &user["valueFrom"]["configMapKeyRef"]];
        let claim = ("volume", user["persistentVolumeClaim"]["claimName"].clone());
        maps.map(|map| ("ConfigMap", map["name"].clone())).into_iter().chain([claim])
    });
    images.chain(users).filter_map(|(kind, name)| Some((kind, name.as_str()?.to_owned()))).collect()
}

/// Kubernetes takes `nvidia.com/gpu: 1`, but its Rust types and Spark's take only text.
fn with_quoted_amounts(value: Json, is_amount: bool) -> Json {
    match value {
        Json::Number(number) if is_amount => number.to_string().into(),
        Json::Array(items) => items.into_iter().map(|item| with_quoted_amounts(item, false)).collect(),
        Json::Object(fields) => {
            let quote = |(key, value): (String, Json)| {
                let holds_amounts = is_amount || ["requests", "limits", "sizeLimit"].contains(&key.as_str());
                (key, with_quoted_amounts(value, holds_amounts))
            };
            fields.into_iter().map(quote).collect()
        }
        other => other,
    }
}

/// The API server would drop a misspelt field, or refuse it only once the job starts.
fn first_lost(written: &Json, understood: &Json) -> Option<String> {
    match written {
        Json::Object(fields) => fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| {
            let rest = understood.get(key).map_or(Some(String::new()), |kept| first_lost(value, kept))?;
            Some(format!(".{key}{rest}"))
        }),
        Json::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", first_lost(item, &understood[index])?))),
        _ => None,
    }
}

/// Tables merge, and a null sets nothing. Lists of tables join, an entry replacing one of the same name or mount point.
pub fn overlay(base: &mut Json, own: Json) {
    let identity = |entry: &Json| entry.get("mountPath").or(entry.get("name")).unwrap_or(entry).clone();
    match own {
        Json::Null => {}
        Json::Object(fields) => {
            if !base.is_object() {
                *base = json!({});
            }
            for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])) {
                overlay(&mut base[key], value);
            }
        }
        Json::Array(entries) if entries.iter().all(Json::is_object) => {
            let mut joined = base.as_array().cloned().unwrap_or_default();
            joined.retain(|old| entries.iter().all(|new| identity(new) != identity(old)));
            joined.extend(entries.into_iter().map(without_nulls));
            *base = joined.into();
        }
        other => *base = other,
    }
}

pub fn without_nulls(value: Json) -> Json {
    let mut clean = Json::Null;
    overlay(&mut clean, value);
    clean
}
