//! The narrow interface to IAM.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::Value as Json;

use crate::platform::emr::api::{Page, Reply};
use crate::platform::emr::spec::Tags;

#[derive(Clone, Debug, Default)]
pub struct IamRole {
    pub name: String,
    /// Known only of one that was read.
    pub arn: String,
    pub tags: Tags,
    pub trust: Json,
    pub boundary: Option<String>,
    /// The ARNs of its managed policies.
    pub attached: BTreeSet<String>,
    pub inline: BTreeMap<String, Json>,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    pub tags: Tags,
    pub roles: Vec<String>,
}

#[async_trait]
pub trait Iam {
    /// Of the whole account. The listing has no tags.
    async fn role_names(&self, page: Option<String>) -> Reply<Page<String>>;
    /// Without its policies, which have calls of their own.
    async fn role(&self, name: &str) -> Reply<Option<IamRole>>;
    async fn attached_policies(&self, role: &str, page: Option<String>) -> Reply<Page<String>>;
    async fn inline_policy_names(&self, role: &str, page: Option<String>) -> Reply<Page<String>>;
    async fn inline_policy(&self, role: &str, name: &str) -> Reply<Json>;
    async fn instance_profile(&self, name: &str) -> Reply<Option<Profile>>;
}

#[derive(Clone, Debug)]
pub enum IamRequest {
    CreateRole { role: String, trust: Json, boundary: Option<String>, tags: Tags },
    Trust { role: String, trust: Json },
    Bound { role: String, boundary: Option<String> },
    Attach { role: String, arn: String },
    Detach { role: String, arn: String },
    PutPolicy { role: String, name: String, document: Json },
    DeletePolicy { role: String, name: String },
    DeleteRole { role: String },
    CreateProfile { profile: String, tags: Tags },
    AddToProfile { profile: String, role: String },
    RemoveFromProfile { profile: String, role: String },
    DeleteProfile { profile: String },
}

impl IamRequest {
    pub fn is_removal(&self) -> bool {
        matches!(
            self,
            Self::Bound { boundary: None, .. }
                | Self::Detach { .. }
                | Self::DeletePolicy { .. }
                | Self::DeleteRole { .. }
                | Self::RemoveFromProfile { .. }
                | Self::DeleteProfile { .. }
        )
    }
}
