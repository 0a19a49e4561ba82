//! Where an attempt was sent, as its record stores it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::blueprint::Duration;
use crate::model::location::Location;
use crate::model::stack::{Folder, Stack};
use crate::util::digest::Digest;

pub const WAITING_FOR_JOBS: &str = "waiting for other jobs";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "target", rename_all = "lowercase")]
pub enum Placement {
    Local(LocalPlacement),
    Emr(EmrPlacement),
    Kubernetes(KubernetesPlacement),
}

impl Placement {
    /// The host, if it is a user's own machine.
    pub fn host(&self) -> Option<&str> {
        if let Self::Local(placement) = self { Some(&placement.host) } else { None }
    }

    /// Whether it is on the compute with this id. A record may know a cluster only by its launch's token.
    pub fn is_on(&self, id: &str, launch_token: Option<&str>) -> bool {
        match self {
            Self::Local(_) => false,
            Self::Emr(EmrPlacement { cluster: ClusterRef::Id(own), .. }) => own == id,
            Self::Emr(EmrPlacement { cluster: ClusterRef::Launch(token), .. }) => launch_token == Some(token),
            Self::Kubernetes(placement) => placement.name == id,
        }
    }

    /// What an attempt did between its record and its start. A Job is recorded only once its turn has come.
    pub fn describe_wait(&self, is_behind_others: bool) -> Option<&'static str> {
        match self {
            Self::Kubernetes(_) => Some("waiting for pods"),
            _ if is_behind_others => Some(WAITING_FOR_JOBS),
            Self::Emr(_) => Some("waiting for the cluster"),
            Self::Local(_) => None,
        }
    }

    /// Completes "it runs on".
    pub fn describe(&self) -> String {
        match self {
            Self::Local(placement) => placement.host.clone(),
            Self::Emr(placement) => placement.describe(),
            Self::Kubernetes(placement) => placement.place.to_string(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalPlacement {
    pub host: String,
    pub deadline: Option<Timestamp>,
}

/// Where an attempt's step was sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EmrPlacement {
    pub account: String,
    pub region: String,
    pub cluster: ClusterRef,
    /// Ends the step's name, on a cluster that is not the stack's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_suffix: Option<String>,
    /// The cluster's newest step before this one. An older one may have the same name, from before a purge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_step: Option<String>,
    /// The name of the step that it shares with its search's other trials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_step: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClusterRef {
    Id(String),
    /// The token of a cluster that had no id yet.
    Launch(String),
}

impl EmrPlacement {
    pub fn is_existing(&self) -> bool {
        self.step_suffix.is_some()
    }

    pub fn describe(&self) -> String {
        match &self.cluster {
            ClusterRef::Id(id) if self.is_existing() => format!("the existing cluster {id} in {}", self.region),
            _ => format!("the stack's cluster in {}", self.region),
        }
    }
}

/// Where an attempt's Job was sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KubernetesPlacement {
    #[serde(flatten)]
    pub place: Place,
    #[serde(deserialize_with = "crate::model::record::plain_name")]
    pub name: String,
    pub pending_timeout: Duration,
    /// It can do nothing until all of its executors run.
    pub needs_every_executor: bool,
    /// Its first worker keeps the log in the store.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_log: bool,
    /// A search or a gate goes by its metrics.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_judged: bool,
    /// What the plan expected its GPUs to cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_usd: Option<f64>,
    /// The most that its pods hold at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<f64>,
    /// Its Job's, from when that starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// Another machine may have another name for the same server. Inside a pod, there is none.
    pub context: Option<String>,
    pub server: String,
    #[serde(deserialize_with = "crate::model::record::plain_name")]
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
