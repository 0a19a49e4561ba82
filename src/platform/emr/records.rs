//! What the store keeps about EMR. None of it says what exists: it says where to look, and what was asked for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::spec::Configurations;
use super::state::Cluster;
use crate::model::change::Values;
use crate::model::inputs::Scripts;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::{ClusterRef, EmrPlacement};
use crate::model::stack::{Folder, Stack};
use crate::util::digest::Digest;

/// Noted before first use, so that a stack which moves, or renames its cluster, still finds what it left.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub account: String,
    pub region: String,
    pub cluster_name: String,
    /// The stack may own roles in this account. Without this, nothing asks for rights in IAM.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_roles: bool,
}

impl Place {
    pub const FILE_PREFIX: &str = "emr-";

    pub fn location(&self, stack: &Stack) -> Location {
        stack.folder(Folder::Places).join(format!("{}{}.json", Self::FILE_PREFIX, Digest::of_json(self).short()))
    }
}

/// The intent to create a cluster, written first because RunJobFlow has no idempotency token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// The cluster carries this as a tag. Tokens sort by time.
    #[serde(deserialize_with = "crate::model::record::plain_name")]
    pub token: String,
    pub place: Place,
    pub requested_at: Timestamp,
    /// What was asked for. EMR does not echo all of it, nor tell a default from a choice.
    pub fixed: Values,
    pub configurations: Configurations,
    /// What the bootstrap scripts in S3 were.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: Scripts,
    /// What the plan expected the cluster to cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_usd: Option<f64>,
    /// What later plans expected, after they had changed it. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_prices: Vec<LaterPrice>,
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaterPrice {
    pub since: Timestamp,
    pub hourly_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Cluster(String),
    Refused(String),
}

impl Launch {
    pub fn location(stack: &Stack, token: &str) -> Location {
        stack.folder(Folder::Launches).join(format!("{token}.json"))
    }
}

impl Record for Place {
    const FORMAT_VERSION: u32 = 1;
}

impl Record for Launch {
    const FORMAT_VERSION: u32 = 1;
}

impl EmrPlacement {
    pub fn is_on(&self, cluster: &Cluster) -> bool {
        match &self.cluster {
            ClusterRef::Id(id) => *id == cluster.id,
            ClusterRef::Launch(token) => cluster.launch_token() == Some(token),
        }
    }
}
