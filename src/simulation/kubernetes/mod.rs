//! One Kubernetes cluster, without Volcano.

mod controllers;
mod server;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tokio::task::AbortHandle;

pub use self::server::Server;
use super::blueprint::SHARED_NAMESPACE;
use super::identity::Run;
use crate::platform::kubernetes::interface::{Kind, MARK_LABEL, Scope};

/// A kind, a namespace and a name.
type Key = (Kind, String, String);

fn key(Scope { kind, namespace }: Scope<'_>, name: &str) -> Key {
    (kind, namespace.unwrap_or_default().to_owned(), name.to_owned())
}

fn mark_of(object: &Json) -> Option<&str> {
    object["metadata"]["labels"][MARK_LABEL].as_str()
}

fn has_mark(object: &Json, mark: &str) -> bool {
    mark_of(object) == Some(mark)
}

fn is_complete(job: &Json) -> bool {
    job["status"]["conditions"][0]["type"] == "Complete"
}

#[derive(Default)]
pub struct Objects {
    all: BTreeMap<Key, Json>,
    /// By Job.
    controllers: BTreeMap<Key, AbortHandle>,
    created: u32,
    /// A stack has found another's objects in its namespace, which then stays.
    has_lodger: bool,
}

impl Objects {
    /// With a namespace in which another stack has a Job.
    pub fn shared() -> Self {
        let job = json!({ "metadata": { "name": "theirs", "uid": "job", "labels": { MARK_LABEL: "v1-other" } } });
        let namespace = json!({ "metadata": { "name": SHARED_NAMESPACE, "uid": "namespace" } });
        let all = [
            (key(Kind::Job.within(SHARED_NAMESPACE), "theirs"), job),
            (key(Kind::Namespace.everywhere(), SHARED_NAMESPACE), namespace),
        ];
        Self { all: all.into(), ..Self::default() }
    }

    pub fn marked<'a>(&'a self, mark: &'a str) -> impl Iterator<Item = String> {
        self.all
            .iter()
            .filter(|(key, object)| has_mark(object, mark) && !(key.0 == Kind::Namespace && self.has_lodger))
            .map(|((kind, _, name), _)| format!("{kind} {name}"))
    }

    pub fn has_job_of(&self, run: &Run) -> bool {
        let mut own = self.all.iter().filter(|(key, job)| key.0 == Kind::Job && has_mark(job, run.identity.mark()));
        own.any(|(_, job)| controllers::run_of(job) == *run)
    }

    pub fn running_jobs(&self, mark: &str, namespace: &str) -> Vec<String> {
        let jobs = self.all.iter().filter(|((kind, place, _), _)| *kind == Kind::Job && place == namespace);
        let is_running =
            |job: &Json| job["status"]["conditions"].is_null() && job["metadata"]["deletionTimestamp"].is_null();
        jobs.filter(|(_, job)| has_mark(job, mark) && is_running(job)).map(|((.., name), _)| name.clone()).collect()
    }

    /// The pods that hold resources.
    pub fn busy_pods(&self, mark: &str) -> impl Iterator<Item = &String> {
        let is_busy = move |pod: &Json| {
            has_mark(pod, mark) && matches!(pod["status"]["phase"].as_str(), Some("Pending" | "Running"))
        };
        self.all.iter().filter(move |((kind, ..), pod)| *kind == Kind::Pod && is_busy(pod)).map(|((.., name), _)| name)
    }
}
