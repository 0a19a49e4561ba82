//! EMR's part of a plan, and the requests that each operation stands for.

use std::sync::OnceLock;

use super::api::{ClusterRequest, Request};
use super::groups::{GroupPlan, deletion_requests, group_ids};
use super::records::Place;
use super::roles::IamRequest;
use super::script::Script;
use super::spec::{ClusterSpec, GroupIds};
use super::state::SecurityGroup;
use crate::plan::{self, NewAttempt, Stage};

#[derive(Clone, Debug)]
pub enum Operation {
    Note(Place),
    /// Keeps a short-lived cluster from ending between one job's stop and the next one's start.
    Bridge {
        cluster: String,
        batch: Batch,
    },
    Terminate {
        cluster: String,
        lift_protection: bool,
        /// It is on its way out already, and is only waited for.
        is_ending: bool,
        stage: Stage,
    },
    DeleteGroups(Vec<SecurityGroup>),
    PrepareGroups(Vec<GroupPlan>),
    /// EMR needs the service role to end a cluster's nodes, so this must follow the end of every cluster that used it.
    DeleteRoles(Vec<IamRequest>),
    PrepareRoles(Vec<IamRequest>),
    Update {
        cluster: String,
        requests: Vec<ClusterRequest>,
    },
    /// Notes what a cluster costs after an update.
    Reprice {
        cluster: String,
        hourly_usd: Option<f64>,
    },
    Launch {
        spec: Box<ClusterSpec>,
        bootstrap: Vec<Script>,
        batch: Batch,
        hourly_usd: Option<f64>,
    },
    /// Releasing holds and turning keep-alive off may let the cluster end, so they follow the steps.
    Submit {
        cluster: String,
        batch: Batch,
        releases: Vec<Release>,
        lets_it_end: bool,
    },
    /// Waits for a cluster that is staying to be ready, and for these copy steps to complete.
    Await {
        cluster: Option<String>,
        copies: Vec<Script>,
    },
    Teardown {
        cluster: Option<String>,
        only_on_success: bool,
        with_groups: bool,
        with_roles: bool,
    },
}

/// Steps that are sent together, and the attempts among them.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub steps: Vec<Script>,
    pub attempts: Vec<NewAttempt>,
    pub step_suffix: Option<String>,
}

/// A hold that has served its purpose. One that this same plan adds has no id yet.
#[derive(Clone, Debug)]
pub struct Release {
    pub name: String,
    pub id: Option<String>,
}

/// The ids that AWS assigns during an apply: all that a plan does not know.
#[derive(Debug, Default)]
pub struct Assigned {
    pub groups: OnceLock<GroupIds>,
    pub cluster: OnceLock<String>,
}

impl Assigned {
    pub fn cluster_or<'a>(&'a self, known: &'a Option<String>) -> &'a str {
        known.as_ref().or(self.cluster.get()).map_or("(the cluster's id)", String::as_str)
    }

    pub fn launch_request(&self, spec: &ClusterSpec, token: &str, bootstrap: &[Script], batch: &Batch) -> Request {
        Request::Launch {
            groups: if spec.own_groups.is_some() { self.groups.get().cloned() } else { spec.fixed.groups.clone() },
            spec: Box::new(spec.clone()),
            token: token.to_owned(),
            bootstrap: bootstrap.to_vec(),
            steps: batch.steps.clone(),
        }
    }
}

impl Operation {
    pub fn within(self, region: &str) -> plan::Operation {
        plan::Operation::Emr { region: region.to_owned(), operation: self }
    }

    pub fn stage(&self) -> Stage {
        match self {
            Self::Note(_) => Stage::Record,
            Self::Bridge { .. } => Stage::Bridge,
            Self::Terminate { stage, .. } => *stage,
            Self::DeleteGroups(_) | Self::DeleteRoles(_) => Stage::Dismantle,
            Self::PrepareRoles(_) => Stage::Grant,
            Self::PrepareGroups(_) => Stage::Prepare,
            Self::Update { .. } => Stage::Update,
            Self::Reprice { .. } | Self::Launch { .. } | Self::Submit { .. } => Stage::Start,
            Self::Await { .. } => Stage::Await,
            Self::Teardown { .. } => Stage::Teardown,
        }
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        let (bootstrap, steps): (&[Script], &[Script]) = match self {
            Self::Launch { bootstrap, batch, .. } => (bootstrap, &batch.steps),
            Self::Submit { batch, .. } | Self::Bridge { batch, .. } => (&[], &batch.steps),
            _ => (&[], &[]),
        };
        let spec = if let Self::Launch { spec, .. } = self { Some(spec) } else { None };
        let actions = spec.into_iter().flat_map(|spec| {
            spec.fixed.bootstrap.iter().filter_map(|action| action.staged.as_ref()).chain(&spec.own_bootstrap)
        });
        bootstrap.iter().chain(actions).chain(steps)
    }

    /// What this sends when all goes well. An id that is not assigned yet is described in brackets.
    pub fn requests(&self, assigned: &Assigned) -> Vec<Request> {
        let each_to = |cluster: &str, requests: &[ClusterRequest]| {
            requests.iter().map(|request| request.clone().to(cluster)).collect()
        };
        match self {
            Self::Note(_) | Self::Reprice { .. } | Self::Await { .. } => Vec::new(),
            Self::Bridge { cluster, batch } => vec![ClusterRequest::AddSteps(batch.steps.clone()).to(cluster)],
            Self::Terminate { cluster, lift_protection, .. } => {
                let lift = lift_protection.then_some(ClusterRequest::Protect(false));
                lift.into_iter().chain([ClusterRequest::Terminate]).map(|request| request.to(cluster)).collect()
            }
            Self::DeleteGroups(groups) => deletion_requests(groups),
            Self::PrepareGroups(groups) => {
                let id = |group: &GroupPlan| {
                    group.existing.clone().unwrap_or_else(|| format!("(the {} group's id)", group.role.name()))
                };
                let ids: Vec<String> = groups.iter().map(id).collect();
                let all = assigned.groups.get_or_init(|| group_ids(&ids));
                let creations =
                    groups.iter().filter(|group| group.existing.is_none()).map(|group| group.create.clone());
                creations.chain(groups.iter().zip(&ids).flat_map(|(group, id)| group.rule_requests(id, all))).collect()
            }
            Self::PrepareRoles(requests) | Self::DeleteRoles(requests) => {
                requests.iter().cloned().map(Request::Iam).collect()
            }
            Self::Update { cluster, requests } => each_to(cluster, requests),
            Self::Launch { spec, bootstrap, batch, .. } => {
                vec![assigned.launch_request(spec, "(a new token)", bootstrap, batch)]
            }
            Self::Submit { cluster, batch, releases, lets_it_end } => {
                let add = (!batch.steps.is_empty()).then(|| ClusterRequest::AddSteps(batch.steps.clone()));
                let cancels = releases.iter().filter_map(|hold| hold.id.clone().map(ClusterRequest::CancelStep));
                let end = lets_it_end.then_some(ClusterRequest::KeepAlive(false));
                add.into_iter().chain(cancels).chain(end).map(|request| request.to(cluster)).collect()
            }
            Self::Teardown { cluster, .. } => vec![ClusterRequest::Terminate.to(assigned.cluster_or(cluster))],
        }
    }
}
