//! The parts of Kubernetes' objects that gpuplan reads. Whatever else they hold is no concern of a plan's.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::names::{ROLE_LABEL, Role};
use crate::util::quantity::{Amounts, Quantity, largest, sum};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
pub struct Object<Spec = IgnoredAny, Status = IgnoredAny> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

pub type BatchJob = Object<JobSpec, JobStatus>;
pub type Pod = Object<PodSpec, PodStatus>;
pub type Node = Object<NodeSpec, NodeStatus>;
pub type Quota = Object<QuotaSpec, QuotaStatus>;
pub type LimitRange = Object<LimitRangeSpec>;
pub type Queue = Object<QueueSpec, QueueStatus>;
pub type PodGroup = Object<IgnoredAny, Progress>;
pub type Workload = Object<IgnoredAny, Progress>;
pub type LocalQueue = Object<LocalQueueSpec>;
pub type ClusterQueue = Object<ClusterQueueSpec>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Owner {
    pub uid: String,
}

impl Metadata {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    pub active_deadline_seconds: Option<i64>,
    pub completions: Option<u32>,
    pub suspend: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    pub start_time: Option<Timestamp>,
    pub conditions: Vec<Condition>,
    pub failed: u32,
}

impl BatchJob {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind && condition.status == "True")
    }

    /// When a queue last held it back, or let it go.
    pub fn last_suspension(&self) -> Option<Timestamp> {
        self.status.conditions.iter().find(|condition| condition.kind == "Suspended")?.since
    }

    /// Its clock does not run while a queue holds it back.
    pub fn deadline(&self) -> Option<Timestamp> {
        let start = self.status.start_time.filter(|_| !self.spec.suspend)?;
        start.checked_add(jiff::SignedDuration::from_secs(self.spec.active_deadline_seconds?)).ok()
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        self.condition("Complete").or(self.condition("Failed"))?.since
    }

    /// Kubernetes itself will start no more pods for it.
    pub fn is_finished(&self) -> bool {
        self.condition("Complete").or(self.condition("Failed")).is_some()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    /// Of the pod as a whole.
    pub resources: Resources,
    pub node_name: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub scheduling_gates: Vec<Named>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub resources: Resources,
    pub restart_policy: Option<String>,
    pub security_context: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    requests: Amounts,
    pub limits: Amounts,
}

impl Resources {
    pub fn limited_to(limits: Amounts) -> Self {
        Self { requests: Amounts::new(), limits }
    }

    /// The larger of each request and its limit.
    pub fn most(&self) -> Amounts {
        largest([self.requests.clone(), self.limits.clone()])
    }

    /// A limit stands for a request that was left out.
    pub fn requests(&self) -> Amounts {
        self.limits.clone().into_iter().chain(self.requests.clone()).collect()
    }
}

impl PodSpec {
    pub fn requests(&self) -> Amounts {
        self.total(Resources::requests)
    }

    pub fn limits(&self) -> Amounts {
        self.total(|resources| resources.limits.clone())
    }

    /// What runs side by side adds up. An init container runs only beside the sidecars that are listed before it.
    pub fn total(&self, of: impl Fn(&Resources) -> Amounts) -> Amounts {
        let (mut sidecars, mut stages) = (Amounts::new(), Vec::new());
        for init in &self.init_containers {
            let stage = sum(sidecars.clone().into_iter().chain(of(&init.resources)));
            if init.restart_policy.as_deref() == Some("Always") {
                sidecars.clone_from(&stage);
            }
            stages.push(stage);
        }
        stages.push(sum(self.containers.iter().flat_map(|container| of(&container.resources)).chain(sidecars)));
        largest(stages)
    }
}

/// A taint has the same fields, but for the operator.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerStatus {
    pub name: String,
    pub state: ContainerStates,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerStates {
    pub waiting: Option<ContainerState>,
    pub running: Option<ContainerState>,
    pub terminated: Option<ContainerState>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerState {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Pod {
    pub fn role(&self) -> Role {
        let roles = [Role::Driver, Role::Executor];
        roles.into_iter().find(|role| self.metadata.label(ROLE_LABEL) == Some(role.name())).unwrap_or(Role::Worker)
    }

    /// Which of several workers it is.
    pub fn index(&self) -> Option<u32> {
        self.metadata.annotations.get("batch.kubernetes.io/job-completion-index")?.parse().ok()
    }

    /// Of the job's own container, as opposed to a sidecar.
    fn states(&self) -> Option<&ContainerStates> {
        self.status
            .container_statuses
            .iter()
            .find(|status| status.name == self.role().name())
            .map(|status| &status.state)
    }

    pub fn exit(&self) -> Option<&ContainerState> {
        self.states()?.terminated.as_ref()
    }

    pub fn was_out_of_memory(&self) -> bool {
        self.exit().is_some_and(|exit| exit.reason == "OOMKilled")
    }

    pub fn is_running(&self) -> bool {
        self.states().is_some_and(|states| states.running.is_some())
    }

    pub fn is_held_by_kueue(&self) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name.starts_with("kueue.x-k8s.io/"))
    }

    pub fn has_started(&self) -> bool {
        self.is_running() || self.exit().is_some()
    }

    /// A container that could not be started reports the epoch.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.exit().or(self.states()?.running.as_ref())?.started_at.filter(|start| *start > Timestamp::UNIX_EPOCH)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub allocatable: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub hard: Amounts,
    pub scopes: Vec<String>,
    pub scope_selector: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub used: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRangeSpec {
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Limit {
    #[serde(rename = "type")]
    pub subject: String,
    pub min: Amounts,
    pub max: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QueueSpec {
    pub capability: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QueueStatus {
    pub state: Option<String>,
    pub allocated: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub metadata: Metadata,
    pub last_timestamp: Option<Timestamp>,
}

impl Event {
    pub fn time(&self) -> Option<Timestamp> {
        self.last_timestamp.or(self.metadata.creation_timestamp)
    }
}

impl std::fmt::Display for Event {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.reason, self.message)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub phase: String,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueueSpec {
    pub cluster_queue: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueSpec {
    /// It may borrow from the others in it.
    #[serde(alias = "cohort")]
    pub cohort_name: Option<String>,
    pub resource_groups: Vec<ResourceGroup>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ResourceGroup {
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct FlavorQuotas {
    pub resources: Vec<NominalQuota>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NominalQuota {
    pub name: String,
    pub nominal_quota: Quantity,
}
