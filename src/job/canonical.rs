//! One spelling for each meaning, so that respelling a job does not run it again.

use serde_json::Value as Json;

use super::properties::current_name;
use super::trainer::{objective, params};
use crate::blueprint::{JobDefinition, Mib, Reference, Train, Work};
use crate::run::KeyInputs;

/// The Spark properties that have a key of their own.
const KEYS: [(&str, &str); 11] = [
    ("spark.driver.cores", "driver.cores"),
    ("spark.driver.memory", "driver.memory"),
    ("spark.driver.memoryOverhead", "driver.memory_overhead"),
    ("spark.driver.resource.gpu.amount", "driver.gpus"),
    ("spark.executor.cores", "executors.cores"),
    ("spark.executor.memory", "executors.memory"),
    ("spark.executor.memoryOverhead", "executors.memory_overhead"),
    ("spark.executor.resource.gpu.amount", "executors.gpus"),
    ("spark.executor.instances", "executors.count"),
    ("spark.yarn.am.cores", "application_master.cores"),
    ("spark.yarn.am.memory", "application_master.memory"),
];
const UNORDERED: [&str; 3] = ["exclude", "text_columns", "na_values"];

pub fn canonical(name: &str, job: &JobDefinition, written: &KeyInputs) -> KeyInputs {
    let mut key_inputs = written.clone();
    name_inputs_by_key(name, job, &mut key_inputs);
    match &job.work {
        Work::Train(train) => train_settings(train, &mut key_inputs),
        Work::Spark(_) => spark_sizes(&mut key_inputs),
        Work::Predict(_) => {}
    }
    for path in UNORDERED {
        if let Some(Json::Array(items)) = key_inputs.0.get_mut(path) {
            items.sort_by_key(Json::to_string);
            items.dedup();
        }
    }
    key_inputs
}

/// `data = "{{artifacts.rows}}"` means what the artifact's source would mean in its place.
fn name_inputs_by_key(name: &str, job: &JobDefinition, key_inputs: &mut KeyInputs) {
    let written = key_inputs.clone();
    let inputs = job.work.inputs();
    let inputs = Vec::from_iter(inputs.iter().filter_map(|(key, text)| Some((key, text.split_reference()?))));
    let inputs = inputs.iter().filter(|(_, (reference, _))| matches!(reference, Reference::Artifact(_)));
    for (_, (reference, _)) in inputs.clone() {
        let uses = job.references().filter(|other| other == reference).count();
        if uses == inputs.clone().filter(|(_, (other, _))| other == reference).count() {
            key_inputs.0.remove(&reference.to_string());
        }
    }
    for (key, (reference, rest)) in inputs {
        let own = format!("artifacts.{name}.{key}");
        key_inputs.add(**key, format!("{{{{{own}}}}}{rest}"));
        key_inputs.add(own, written.0.get(&reference.to_string()).cloned());
    }
}

fn train_settings(train: &Train, key_inputs: &mut KeyInputs) {
    let Some((objective, params)) = gpuplan_trainer::canonical_settings(objective(train), &params(train)) else {
        return;
    };
    key_inputs.0.retain(|path, _| !path.starts_with("params."));
    key_inputs.add("objective", objective);
    for (name, value) in params {
        match value.parse::<u32>() {
            Ok(rounds) if gpuplan_trainer::names_rounds(name) => key_inputs.add("rounds", rounds),
            _ => key_inputs.add(format!("params.{name}"), value),
        }
    }
}

fn spark_sizes(key_inputs: &mut KeyInputs) {
    let key_of = |path: &str| {
        let property = current_name(path.strip_prefix("conf.")?);
        KEYS.iter().find(|(known, _)| *known == property).map(|(_, key)| *key)
    };
    let moved = Vec::from_iter(key_inputs.0.keys().filter_map(|path| Some((path.clone(), key_of(path)?))));
    for (path, key) in moved {
        let value = key_inputs.0.remove(&path);
        key_inputs.add(key, value);
    }
    for (_, key) in KEYS {
        let Some(Json::String(text)) = key_inputs.0.get(key) else { continue };
        let value: Option<Json> = match Mib::parse(text) {
            _ if !key.contains("memory") => text.parse::<u32>().ok().map(Json::from),
            Some(Mib(size)) if size % 1024 == 0 => Some(format!("{}g", size / 1024).into()),
            size => size.map(|size| size.for_spark().into()),
        };
        key_inputs.add(key, value);
    }
}
