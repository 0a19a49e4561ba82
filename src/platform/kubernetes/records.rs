//! What the store keeps about Kubernetes: where to look.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::blueprint::Duration;
use crate::digest::Digest;
use crate::run::AttemptRef;
use crate::stack::{Folder, Stack};
use crate::store::Location;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// Another machine may have another name for the same server. Inside a pod, there is none.
    pub context: Option<String>,
    pub server: String,
    #[serde(deserialize_with = "crate::store::plain_name")]
    pub namespace: String,
}

impl Place {
    pub const FILE_PREFIX: &str = "kubernetes-";

    pub fn file_name(&self) -> String {
        format!("{}{}.json", Self::FILE_PREFIX, Digest::of_json(self).short())
    }

    pub fn location(&self, stack: &Stack) -> Location {
        stack.folder(Folder::Places).join(self.file_name())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "namespace {} of {}", self.namespace, self.context.as_ref().unwrap_or(&self.server))
    }
}

/// Where an attempt's Job was sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KubernetesPlacement {
    #[serde(flatten)]
    pub place: Place,
    #[serde(deserialize_with = "crate::store::plain_name")]
    pub name: String,
    pub pending_timeout: Duration,
    /// It can do nothing until all of its executors run.
    pub needs_every_executor: bool,
    /// What the plan expected its GPUs to cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_usd: Option<f64>,
}

/// Written once the Job exists. It tells a Job that was deleted from one that was never created.
pub fn started_marker(attempt: &AttemptRef, stack: &Stack) -> Location {
    attempt.records(stack).join("started")
}
