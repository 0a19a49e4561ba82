//! Where an attempt's files are.

use std::fmt;

use gpuplan_trainer::runner::SIZES_FILE;
use serde::{Deserialize, Serialize};

use super::Status;
use crate::model::attempt_id::AttemptId;
use crate::model::blueprint::{JobResult, has_format};
use crate::model::location::Location;
use crate::model::stack::{Folder, Stack};

pub const CLAIM_FILE: &str = "claim.json";
pub const TRACKED_PREFIX: &str = "tracked-";
pub const VERIFIED_FILE: &str = "verified.json";

impl AttemptId {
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
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AttemptRef {
    #[serde(deserialize_with = "crate::model::record::plain_name")]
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

    pub fn sizes(&self, stack: &Stack) -> Location {
        self.records(stack).join(SIZES_FILE)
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

    /// As it is displayed.
    pub fn parse(text: &str) -> Option<Self> {
        let (job, id) = text.split_once('/').filter(|(job, _)| has_format("name", job))?;
        Some(Self { job: job.to_owned(), id: id.parse().ok()? })
    }
}

impl fmt::Display for AttemptRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.job, self.id)
    }
}
