//! What a process takes, and what a node has.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::blueprint::Mib;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Container {
    pub cores: u32,
    #[serde(rename = "heap_mib")]
    pub heap: Mib,
    #[serde(rename = "overhead_mib")]
    pub overhead: Mib,
    /// Spark's off-heap memory, and Python's.
    #[serde(rename = "other_mib")]
    pub other: Mib,
    pub gpus: u32,
    /// YARN's custom resources.
    pub resources: BTreeMap<String, u64>,
}

impl Container {
    pub fn memory(&self) -> Mib {
        self.heap + self.overhead + self.other
    }
}

/// A custom resource that is not listed is not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NodeCapacity {
    pub cores: u32,
    #[serde(rename = "memory_mib")]
    pub memory: Mib,
    pub gpus: u32,
    pub resources: BTreeMap<String, u64>,
}

/// How a scheduler counts.
#[derive(Clone, Copy, Debug)]
pub struct Counting {
    /// YARN's default calculator hands out memory alone.
    pub cores: bool,
    /// Requests are rounded up to a multiple of this.
    pub step: Mib,
    /// The most for one container, however large its node.
    pub most_memory: Mib,
    pub most_cores: u32,
}

impl Counting {
    pub fn memory_of(self, container: &Container) -> Mib {
        Mib(container.memory().0.checked_next_multiple_of(self.step.0.max(1)).unwrap_or(u64::MAX))
    }
}

impl NodeCapacity {
    /// How many such containers fit, and the resource that runs out first.
    pub fn holds(&self, container: &Container, counting: Counting) -> (u32, String) {
        let cores = if counting.cores { container.cores } else { 0 };
        let mut amounts = vec![
            ("GPUs", self.gpus.into(), container.gpus.into()),
            ("memory", self.memory.0, counting.memory_of(container).0),
            ("cores", self.cores.into(), cores.into()),
        ];
        let custom = container.resources.iter();
        amounts.extend(custom.filter_map(|(name, &need)| Some((name.as_str(), *self.resources.get(name)?, need))));
        let counts =
            amounts.into_iter().filter_map(|(name, have, need): (_, u64, u64)| Some((have.checked_div(need)?, name)));
        let (count, name) = counts.min_by_key(|&(count, _)| count).unwrap_or((0, "memory"));
        (count.try_into().unwrap_or(u32::MAX), name.to_owned())
    }

    pub fn without(&self, container: &Container, counting: Counting) -> Self {
        let left = |(name, have): (&String, &u64)| {
            (name.clone(), have.saturating_sub(container.resources.get(name).copied().unwrap_or(0)))
        };
        Self {
            cores: self.cores.saturating_sub(if counting.cores { container.cores } else { 0 }),
            memory: self.memory.less(counting.memory_of(container)),
            gpus: self.gpus.saturating_sub(container.gpus),
            resources: self.resources.iter().map(left).collect(),
        }
    }

    pub fn divided_by(self, parts: u32) -> Self {
        let resources = self.resources.into_iter().map(|(name, amount)| (name, amount / u64::from(parts))).collect();
        Self {
            cores: self.cores / parts,
            memory: Mib(self.memory.0 / u64::from(parts)),
            gpus: self.gpus / parts,
            resources,
        }
    }

    /// What both are certain to have.
    pub fn least(self, other: Self) -> Self {
        Self {
            cores: self.cores.min(other.cores),
            memory: self.memory.min(other.memory),
            gpus: self.gpus.min(other.gpus),
            resources: self.resources,
        }
    }
}
