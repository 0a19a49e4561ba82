//! Compute that is running: a stack's own, and what a blueprint has left behind.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::blueprint::Duration;
use crate::model::stack::Stack;
use crate::util::text::layout::moment;

/// A cluster of the stack's own that has not ended, or a Kubernetes Job that has not finished. Its JSON form is public.
#[derive(Clone, Debug, Serialize)]
pub struct LiveCompute {
    pub kind: ComputeKind,
    pub id: String,
    pub place: String,
    pub state: ComputeState,
    pub created_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// It needs nobody to end it once its work is done.
    pub ends_with_its_jobs: bool,
    pub hourly_usd: Option<f64>,
    #[serde(flatten)]
    pub access: Access,
}

/// How to look into it. Its JSON form is public.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Access {
    /// A link.
    pub console: Option<String>,
    /// A command.
    pub shell: Option<String>,
    /// A command that forwards Spark's UI to a port of this machine.
    pub spark_ui: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ComputeKind {
    Cluster,
    Job,
}

impl ComputeKind {
    pub fn subject(self, id: &str) -> String {
        match self {
            Self::Cluster => format!("cluster {id}"),
            Self::Job => format!("the Job {id}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ComputeState {
    Starting,
    Running,
    Ending,
    /// The store says that it was requested, and its platform could not be asked.
    Unconfirmed,
}

impl LiveCompute {
    /// What it is, and when it ends by itself.
    pub fn describe(&self) -> String {
        let Self { kind, id, place, state, deadline, ends_with_its_jobs, .. } = self;
        let predicate = match state {
            ComputeState::Starting => "is starting",
            ComputeState::Running => "is running",
            ComputeState::Ending => "is ending",
            ComputeState::Unconfirmed => "was requested",
        };
        let end = match (state, deadline.map(moment), ends_with_its_jobs) {
            (ComputeState::Ending, ..) | (ComputeState::Unconfirmed, None, _) => String::new(),
            (_, Some(deadline), true) => format!(", until its work is done or about {deadline}"),
            (_, Some(deadline), false) => format!(", until about {deadline}"),
            (_, None, true) => ", until its work is done".to_owned(),
            (_, None, false) => ", with no deadline".to_owned(),
        };
        format!("{} in {place} {predicate}{end}", kind.subject(id))
    }
}

/// Its JSON form is public.
#[derive(Clone, Debug, Serialize)]
pub struct Stranded {
    #[serde(flatten)]
    pub compute: LiveCompute,
    pub stack: Stack,
    pub relation: Relation,
    /// Ends it, with all else that its stack has.
    pub command: String,
    /// The blueprint's key that no longer leads to it.
    #[serde(skip)]
    pub key: &'static str,
    /// A claim may know a cluster only by this.
    #[serde(skip)]
    pub launch_token: Option<String>,
    #[serde(skip)]
    pub gpus: Option<f64>,
    #[serde(skip)]
    pub max_runtime: Option<Duration>,
    /// `None` if nothing is certain to end it.
    #[serde(skip)]
    pub hours_left: Option<f64>,
}

/// What another stack is to this blueprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// This blueprint made it. Policies count only these.
    Former,
    /// It has the name or the store, and nothing says which blueprint made it.
    Unknown,
    /// It has the name, and another blueprint or another `--var` made it.
    Namesake,
}

impl Stranded {
    pub fn subject(&self) -> String {
        self.compute.kind.subject(&self.compute.id)
    }
}
