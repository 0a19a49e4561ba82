//! What two workers, or a run and its checkpoint, must have in common.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::quoted;

/// Values by names that the user would know, so that a difference can be told.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RunSignature(BTreeMap<String, String>);

impl RunSignature {
    pub fn with(self, name: &str, value: impl Display) -> Self {
        self.with_all(name, [value])
    }

    /// Without values, the term is absent.
    pub fn with_all(mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
        if !values.is_empty() {
            self.0.insert(name.to_owned(), values.join(", "));
        }
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// A term's name, its value here, and its value in `other`.
    pub fn first_difference(&self, other: &Self) -> Option<[String; 3]> {
        let name = self.0.keys().chain(other.0.keys()).find(|&name| self.0.get(name) != other.0.get(name))?;
        let show = |signature: &Self| signature.0.get(name).map_or_else(|| "none".to_owned(), |value| quoted(value));
        Some([name.clone(), show(self), show(other)])
    }
}

/// Tells contents apart that differ by accident.
pub(crate) fn short_digest(content: &[u8]) -> String {
    Sha256::digest(content)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
