//! How attempts are named, and where their files are.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Status;
use crate::blueprint::JobResult;
use crate::digest::Digest;
use crate::stack::{Folder, Stack};
use crate::store::Location;

const KEY_DIGITS: usize = 16;
pub const CLAIM_FILE: &str = "claim.json";
pub const VERIFIED_FILE: &str = "verified.json";

/// Such as `3-9f86d081884c7d65`: the job's third attempt, and the start of its run key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AttemptId {
    pub number: u32,
    key: String,
}

impl AttemptId {
    pub fn new(number: u32, key: &Digest) -> Self {
        Self { number, key: key.half()[..KEY_DIGITS].to_owned() }
    }

    /// Such as "attempt 3 timed out".
    pub fn describe(&self, status: Status) -> String {
        let predicate = match status {
            Status::Pending => "is waiting to start",
            Status::Running => "is running",
            Status::Succeeded => "succeeded",
            Status::Failed => "failed",
            Status::TimedOut => "timed out",
            Status::Cancelled => "was cancelled",
            Status::Interrupted => "was interrupted",
            Status::Skipped => "was skipped",
            Status::Unknown => "has an unknown outcome",
        };
        format!("attempt {} {predicate}", self.number)
    }

    pub fn short_key(&self) -> &str {
        &self.key[..8]
    }

    pub fn has_same_key(&self, other: &Self) -> bool {
        self.key == other.key
    }

    pub fn has_key(&self, key: &Digest) -> bool {
        key.half().starts_with(&self.key)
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AttemptRef {
    #[serde(deserialize_with = "crate::store::plain_name")]
    pub job: String,
    #[serde(rename = "attempt")]
    pub id: AttemptId,
}

impl AttemptRef {
    pub fn address(&self) -> String {
        format!("jobs.{}", self.job)
    }

    pub fn records(&self, stack: &Stack) -> Location {
        stack.folder(Folder::Runs).join(self.to_string())
    }

    pub fn claim(&self, stack: &Stack) -> Location {
        self.records(stack).join(CLAIM_FILE)
    }

    /// The status is the file's name, so that one listing gives a stack's whole history.
    pub fn outcome(&self, stack: &Stack, status: Status) -> Location {
        self.records(stack).join(format!("{status}.json"))
    }

    pub fn verified(&self, stack: &Stack) -> Location {
        self.records(stack).join(VERIFIED_FILE)
    }

    pub fn log(&self, stack: &Stack) -> Location {
        self.records(stack).join("log.txt")
    }

    /// Whatever runs the attempt stops it once this file exists.
    pub fn cancel_marker(&self, stack: &Stack) -> Location {
        self.records(stack).join("cancel")
    }

    pub fn output(&self, stack: &Stack) -> Location {
        stack.folder(Folder::Outputs).join(self.to_string())
    }

    /// `format` is as in [`JobResult::file`].
    pub fn result(&self, stack: &Stack, result: JobResult, format: Option<&str>) -> Location {
        self.output(stack).join(result.file(format).unwrap_or_default())
    }
}

impl fmt::Display for AttemptRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.job, self.id)
    }
}
