//! How an attempt is named among its job's others.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::util::digest::Digest;

const KEY_DIGITS: usize = 16;

/// Such as `3-9f86d081884c7d65`: the job's third attempt, and the start of its run key, salted or not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AttemptId {
    pub number: u32,
    key: String,
}

impl AttemptId {
    pub fn new(number: u32, key: &Digest) -> Self {
        Self { number, key: key.half()[..KEY_DIGITS].to_owned() }
    }

    pub fn short_key(&self) -> &str {
        &self.key[..8]
    }

    pub fn key(&self) -> &str {
        &self.key
    }
}

impl FromStr for AttemptId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_key = |key: &str| key.len() == KEY_DIGITS && key.bytes().all(|byte| byte.is_ascii_hexdigit());
        let parts = text.split_once('-').filter(|(_, key)| is_key(key));
        let id = parts.and_then(|(number, key)| Some(Self { number: number.parse().ok()?, key: key.to_owned() }));
        id.ok_or_else(|| format!("`{text}` does not name an attempt"))
    }
}

impl TryFrom<String> for AttemptId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<AttemptId> for String {
    fn from(id: AttemptId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.number, self.key)
    }
}
