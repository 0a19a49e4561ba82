//! A plan as people and their tools read it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Run,
    Attach,
}

impl std::fmt::Display for Action {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub address: String,
    pub action: Action,
    pub reason: String,
    pub fields: Vec<Field>,
}

impl Change {
    pub fn new(action: Action, address: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { address: address.into(), action, reason: reason.into(), fields: Vec::new() }
    }

    /// It is one of a search's, which has a change of its own. Only JSON lists these.
    pub fn is_of_trial(&self) -> bool {
        self.address.starts_with("jobs.") && self.address.ends_with(']')
    }

    pub fn with(self, fields: Vec<Field>) -> Self {
        Self { fields, ..self }
    }
}

/// Values by their dotted path. What is unset is absent.
pub type Values = BTreeMap<String, Json>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub path: String,
    pub before: Json,
    pub after: Json,
    pub forces_replacement: bool,
}

impl Field {
    pub fn new(path: impl Into<String>, before: impl Into<Json>, after: impl Into<Json>) -> Self {
        Self { path: path.into(), before: before.into(), after: after.into(), forces_replacement: false }
    }

    pub fn set(path: impl Into<String>, value: impl Into<Json>) -> Self {
        Self::new(path, Json::Null, value)
    }

    /// It says where files go, which may be a path of this machine.
    pub fn is_destination(&self) -> bool {
        matches!(self.path.as_str(), "uri" | "publish")
    }

    pub fn forcing_replacement(self) -> Self {
        Self { forces_replacement: true, ..self }
    }

    pub fn differences(before: &Values, after: &Values) -> Vec<Self> {
        let paths: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
        let changed = paths.into_iter().filter(|path| before.get(*path) != after.get(*path));
        changed.map(|path| Self::new(path, before.get(path).cloned(), after.get(path).cloned())).collect()
    }
}

/// "a, b and 3 more changed".
pub fn changed<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    let paths: Vec<&str> = fields.into_iter().map(|field| field.path.as_str()).collect();
    match paths[..] {
        [only] => format!("{only} changed"),
        [first, second] => format!("{first} and {second} changed"),
        [first, second, third] => format!("{first}, {second} and {third} changed"),
        [first, second, ref rest @ ..] => format!("{first}, {second} and {} more changed", rest.len()),
        [] => "its run key changed".to_owned(),
    }
}
