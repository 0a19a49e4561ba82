//! A trial's values are its name, which is printed and recorded as it is. So none of them may be a secret.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::{Desired, Job};
use crate::model::blueprint::Loaded;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::job;
use crate::model::run::KeyInputs;

pub fn check(desired: &Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    // Loading has refused these.
    let is_declared = |value: &Json| loaded.variables.iter().any(|given| given.is_secret && given.value == *value);
    let (mut findings, mut seen) = (Vec::new(), BTreeSet::new());
    for (name, trial) in desired.variants() {
        let values = trial
            .trial
            .iter()
            .flat_map(|values| &values.0)
            .filter(|(_, value)| !value.is_number() && !is_declared(value));
        for (dimension, value) in values.filter(|(dimension, value)| seen.insert((name, *dimension, value.to_string())))
        {
            let key = KeyPath::job(name).child("search").child("space").child(dimension);
            if desired.secrets.mask_setting(&key, value) != *value || is_masked_in(trial, value, desired) {
                let message = format!(
                    "`{dimension}` looks like a secret, and a trial's values are printed and recorded as they are"
                );
                let help = "search over a plain name that the job looks the secret up by, or rename it if it is none";
                findings.push(Diagnostic::error(Code::BadVariable, message, help).at(key));
            }
        }
    }
    findings
}

/// As behind `--api-token`.
fn is_masked_in(trial: &Job, value: &Json, desired: &Desired) -> bool {
    let (plain, spelled) = (job::definition(&trial.definition), value.to_string());
    let count = |key_inputs: &KeyInputs| json!(key_inputs).to_string().matches(spelled.trim_matches('"')).count();
    value.as_str().is_some_and(|text| !text.is_empty())
        && count(&desired.secrets.mask_key_inputs(&plain).0) < count(&plain)
}
