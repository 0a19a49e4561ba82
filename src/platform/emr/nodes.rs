//! The sets of nodes that a blueprint asks for.
//!
//! EMR holds a cluster's nodes either in instance groups or in instance fleets. Only a fleet can mix types, markets and
//! zones, and only groups allow several sets of task nodes, so the blueprint's needs decide between them.

use super::spec::Configurations;
use crate::model::blueprint::Emr;
use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::state::Role;
use crate::model::blueprint::{Duration, Market, NodeGroup, Pool, VolumeType};
use crate::model::change::Values;
use crate::model::diagnostic::KeyPath;
use crate::util::digest::Digest;

/// Emptied groups count too, since EMR cannot delete one.
pub const MAX_TASK_GROUPS: usize = 48;
const SHAPE_LABEL: &str = " gpuplan:";
const MAX_TASK_NAME_CHARS: usize = 200;
/// From the least that EMR takes to its console's default.
const SPOT_TIMEOUT_MINUTES: (u32, u32) = (5, 60);

/// What no API can change about a set of nodes.
#[derive(Clone, Debug, Default)]
pub struct Nodes {
    pub name: Option<String>,
    pub instance_type: String,
    pub fallback_types: Vec<String>,
    /// Those that are not 1.
    pub weights: BTreeMap<String, u32>,
    pub market: Market,
    pub on_demand_count: Option<u32>,
    pub max_price: Option<f64>,
    pub on_demand_fallback: Option<Duration>,
    /// How many volumes each node has, by their type and size in GiB.
    pub volumes: BTreeMap<(String, u32), u32>,
}

impl From<&NodeGroup> for Nodes {
    fn from(group: &NodeGroup) -> Self {
        let volumes = group
            .ebs
            .iter()
            .map(|ebs| ((ebs.volume_type.unwrap_or(VolumeType::Gp3).to_string(), ebs.size_gb), ebs.count.unwrap_or(1)));
        Self {
            name: group.name.clone(),
            instance_type: group.instance_type.clone(),
            fallback_types: group.fallback_types.iter().map(|fallback| fallback.0.clone()).collect(),
            weights: group.weights(),
            market: group.market.unwrap_or_default(),
            on_demand_count: group.on_demand_count,
            max_price: group.max_price,
            on_demand_fallback: group.on_demand_fallback,
            volumes: volumes.collect(),
        }
    }
}

impl Nodes {
    /// The preferred one is first.
    pub fn types(&self) -> impl Iterator<Item = &String> {
        [&self.instance_type].into_iter().chain(&self.fallback_types)
    }

    pub fn needs_fleet(&self) -> bool {
        !self.fallback_types.is_empty()
            || self.on_demand_fallback.is_some()
            || !self.weights.is_empty()
            || self.on_demand_count.is_some()
    }

    pub fn weight(&self, instance_type: &str) -> u32 {
        self.weights.get(instance_type).copied().unwrap_or(1)
    }

    /// How they make up a count.
    pub fn capacity(&self, count: u32) -> Capacity {
        match self.on_demand_count.map(|on_demand| on_demand.min(count)) {
            Some(on_demand) => Capacity { on_demand, spot: count - on_demand },
            None => Capacity::new(self.market, count),
        }
    }

    /// Whether EMR is told the order of the types. For spot nodes that takes a timeout, which task nodes have only with
    /// a fallback, and a permission that EMR's default role lacks.
    pub fn is_prioritized(&self) -> bool {
        !self.fallback_types.is_empty() && (self.market == Market::OnDemand || self.on_demand_fallback.is_some())
    }

    /// By blueprint key below `table`. Launch records store these, so the spellings must stay.
    pub fn values(&self, table: &str) -> Values {
        let Self {
            name,
            instance_type,
            fallback_types,
            weights,
            market,
            on_demand_count,
            max_price,
            on_demand_fallback,
            volumes,
        } = self.clone();
        let volumes: Vec<_> =
            volumes.iter().map(|((kind, size), count)| format!("{count} x {size} GiB {kind}")).collect();
        let values: [(&str, Json); 9] = [
            ("name", name.into()),
            ("instance_type", instance_type.into()),
            ("fallback_types", (!fallback_types.is_empty()).then_some(fallback_types).into()),
            ("market", (market == Market::Spot).then(|| market.to_string()).into()),
            ("weights", (!weights.is_empty()).then(|| Json::from_iter(weights)).into()),
            ("on_demand_count", on_demand_count.into()),
            ("max_price", max_price.into()),
            ("on_demand_fallback", on_demand_fallback.map(String::from).into()),
            ("ebs", volumes.join(" + ").into()),
        ];
        let set = values.into_iter().filter(|(_, value)| !value.is_null() && value != "");
        set.map(|(key, value)| (format!("{table}.{key}"), value)).collect()
    }
}

/// A number of nodes in each market or, where they have weights, of units of weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    pub on_demand: u32,
    pub spot: u32,
}

impl Capacity {
    pub fn new(market: Market, count: u32) -> Self {
        match market {
            Market::OnDemand => Self { on_demand: count, spot: 0 },
            Market::Spot => Self { on_demand: 0, spot: count },
        }
    }

    pub fn total(self) -> u32 {
        self.on_demand + self.spot
    }
}

/// The primary node, the core nodes, or one task group.
#[derive(Clone, Debug)]
pub struct NodeSet {
    pub pool: Pool,
    pub role: Role,
    pub nodes: Nodes,
    /// What its nodes have over the cluster's configurations.
    pub overrides: Configurations,
    /// Any fleet of the cluster needs an allocation strategy. EMR has refused a cluster in which only some had one.
    pub has_strategy: bool,
    pub capacity_reservation: Option<String>,
    /// How long EMR waits for its spot nodes before it ends the cluster. Only a fleet can have this.
    pub spot_timeout: Option<Duration>,
}

impl NodeSet {
    pub fn new(pool: Pool, group: &NodeGroup, emr: &Emr, max_runtime: Option<Duration>) -> Self {
        let role = match pool.name.as_str() {
            "primary" => Role::Primary,
            "core" => Role::Core,
            _ => Role::Task,
        };
        let capacity_reservation = emr.capacity_reservation.clone();
        let has_strategy =
            capacity_reservation.is_some() || emr.pools().any(|(_, other)| Nodes::from(other).is_prioritized());
        let nodes = Nodes::from(group);
        // A cluster waits for these nodes before any bootstrap action arms its deadline, and the others bill meanwhile.
        let is_awaited = role != Role::Task && nodes.market == Market::Spot && nodes.on_demand_fallback.is_none();
        let spot_timeout = max_runtime.filter(|_| is_awaited).map(|limit| {
            let (least, most) = SPOT_TIMEOUT_MINUTES;
            Duration::from_seconds(60 * (limit.seconds() / 60).clamp(least, most))
        });
        Self { pool, role, nodes, overrides: Configurations::new(), has_strategy, capacity_reservation, spot_timeout }
    }

    /// How long EMR waits for its spot nodes, if that has a limit.
    pub fn spot_wait(&self) -> Option<Duration> {
        self.nodes.on_demand_fallback.or(self.spot_timeout)
    }

    pub fn capacity(&self) -> Capacity {
        self.nodes.capacity(self.pool.count)
    }

    pub fn count_key(&self) -> KeyPath {
        self.pool.key.child("count")
    }

    /// A task group's name ends in a digest of its shape. A group never changes, so that says exactly what was asked
    /// for, which EMR's own account of it does not: it fills in volumes and prices.
    pub fn name_on_emr(&self) -> Option<String> {
        let Some(key) = self.pool.name.strip_prefix("task.") else { return self.nodes.name.clone() };
        let shown: String = self.nodes.name.as_deref().unwrap_or(key).chars().take(MAX_TASK_NAME_CHARS).collect();
        Some(format!("{shown}{SHAPE_LABEL}{}", self.shape()))
    }

    /// Whether a group or fleet of this name was created with this shape, under whatever name.
    pub fn has_shape_of(&self, name_on_emr: &str) -> bool {
        split_task_name(name_on_emr).is_some_and(|(_, shape)| shape == self.shape())
    }

    /// The market is left out because a fleet can change it.
    fn shape(&self) -> String {
        let values = Nodes { name: None, market: Market::OnDemand, ..self.nodes.clone() }.values("task");
        Digest::of_json(&(values, self.nodes.is_prioritized())).short().to_owned()
    }
}

/// The name and the shape, if gpuplan created the group.
pub fn split_task_name(name_on_emr: &str) -> Option<(&str, &str)> {
    name_on_emr.rsplit_once(SHAPE_LABEL)
}
