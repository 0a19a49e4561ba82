//! One spelling for each meaning, so that respelling a job does not run it again.

use serde_json::Value as Json;

use crate::model::blueprint::{JobDefinition, Reference};
use crate::model::run::KeyInputs;

const UNORDERED: [&str; 3] = ["exclude", "text_columns", "na_values"];

pub fn canonical(name: &str, job: &JobDefinition, written: &KeyInputs) -> KeyInputs {
    let mut key_inputs = written.clone();
    name_inputs_by_key(name, job, &mut key_inputs);
    job.work.canonicalize(&mut key_inputs);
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
