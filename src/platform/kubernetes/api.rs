//! The narrow interface to one API server. Each method is one call, made once.

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Job,
    ConfigMap,
    Secret,
    Service,
    PodGroup,
    RoleBinding,
    Role,
    ServiceAccount,
    Queue,
    Namespace,
    Pod,
    Event,
    Node,
    ResourceQuota,
    LimitRange,
    PersistentVolumeClaim,
    PriorityClass,
    LocalQueue,
    ClusterQueue,
    Workload,
    SelfSubjectAccessReview,
    LocalSubjectAccessReview,
    SelfSubjectReview,
}

impl Kind {
    /// What an attempt consists of. The Job is first, and owns the rest.
    pub const OF_A_RUN: [Self; 5] = [Self::Job, Self::ConfigMap, Self::Secret, Self::Service, Self::PodGroup];
    pub const OF_THE_ACCOUNT: [Self; 3] = [Self::RoleBinding, Self::Role, Self::ServiceAccount];

    pub fn api_version(self) -> &'static str {
        match self {
            Self::Job => "batch/v1",
            Self::PodGroup | Self::Queue => "scheduling.volcano.sh/v1beta1",
            Self::Role | Self::RoleBinding => "rbac.authorization.k8s.io/v1",
            Self::PriorityClass => "scheduling.k8s.io/v1",
            Self::LocalQueue | Self::ClusterQueue | Self::Workload => "kueue.x-k8s.io/v1beta2",
            Self::SelfSubjectAccessReview | Self::LocalSubjectAccessReview => "authorization.k8s.io/v1",
            Self::SelfSubjectReview => "authentication.k8s.io/v1",
            _ => "v1",
        }
    }

    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn plural(self) -> String {
        format!("{self}{}", if self == Self::PriorityClass { "es" } else { "s" }).to_lowercase()
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Namespace
                | Self::Node
                | Self::Queue
                | Self::ClusterQueue
                | Self::PriorityClass
                | Self::SelfSubjectAccessReview
                | Self::SelfSubjectReview
        )
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, formatter)
    }
}

/// A kind of object, in one namespace or in all.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub kind: Kind,
    pub namespace: Option<&'a str>,
}

impl Kind {
    pub fn within(self, namespace: &str) -> Scope<'_> {
        Scope { kind: self, namespace: self.is_namespaced().then_some(namespace) }
    }

    pub fn everywhere(self) -> Scope<'static> {
        Scope { kind: self, namespace: None }
    }
}

#[derive(Clone, Copy)]
pub enum Selector<'a> {
    All,
    Label(&'a str, &'a str),
    Fields(&'a str),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub message: String,
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
    }

    pub fn is_transient(&self) -> bool {
        self.status.is_none_or(|status| status == 429 || status >= 500)
    }
}

pub type Reply<T> = Result<T, Error>;

/// Of a Secret, only the metadata is ever read.
#[async_trait]
pub trait Api: Send + Sync {
    async fn get(&self, scope: Scope<'_>, name: &str) -> Reply<Json>;
    async fn list(&self, scope: Scope<'_>, selector: Selector<'_>) -> Reply<Vec<Json>>;
    async fn create(&self, scope: Scope<'_>, object: &Json) -> Reply<Json>;
    /// Has the server judge a new object, and keep nothing.
    async fn dry_run(&self, scope: Scope<'_>, object: &Json) -> Reply<()>;
    /// Server-side apply. Returns the object's uid.
    async fn apply(&self, scope: Scope<'_>, object: &Json) -> Reply<String>;
    /// A Job stays until its pods are gone. A namesake with another uid is left alone.
    async fn delete(&self, scope: Scope<'_>, name: &str, uid: &str) -> Reply<()>;
    /// A container's lines, each after its time and a space.
    async fn log(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        follow: bool,
    ) -> Reply<BoxStream<'static, Reply<Vec<u8>>>>;
    /// The kind and the metadata of everything in a namespace, whatever has been installed.
    async fn contents(&self, namespace: &str) -> Reply<Vec<(String, Json)>>;
}
