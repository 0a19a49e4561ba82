//! When an apply's operations began and ended. It is kept beside each attempt that the apply started or followed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::AttemptRef;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::stack::Stack;

pub const TIMELINE_PREFIX: &str = "timeline-";

#[derive(Debug, Serialize, Deserialize)]
pub struct Timeline {
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub address: String,
    pub activity: Activity,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Upload,
    Provision,
    Follow,
    Publish,
    Teardown,
    /// One that a later release has added.
    #[serde(other)]
    Other,
}

impl Record for Timeline {
    const FORMAT_VERSION: u32 = 1;
}

impl Timeline {
    /// The lock keeps two applies from starting at the same time.
    pub fn location(stack: &Stack, attempt: &AttemptRef, started_at: Timestamp) -> Location {
        attempt.records(stack).join(format!("{TIMELINE_PREFIX}{}.json", started_at.strftime("%Y%m%dT%H%M%S%3f")))
    }
}
