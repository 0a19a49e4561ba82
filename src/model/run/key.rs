use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::util::digest::Digest;

const KEY_VERSION: u32 = 1;

/// Everything that decides a job's result, by the path that a plan shows. Its digest is the run key.
///
/// Keys outlive releases, so whatever is unset is left out: a setting added later then changes no existing key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KeyInputs(pub BTreeMap<String, Json>);

impl KeyInputs {
    pub fn add(&mut self, path: impl Into<String>, value: impl Into<Json>) {
        let value = value.into();
        if !value.is_null() && !value.as_array().is_some_and(Vec::is_empty) {
            self.0.insert(path.into(), value);
        }
    }

    pub fn key(&self) -> Digest {
        Digest::of_json(&(KEY_VERSION, self))
    }
}
