//! What YARN's ResourceManager says is free. It is advice: the figures change from one moment to the next.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value as Json;

use super::sizing::{Nodes, Yarn};
use super::yarn::GPU_RESOURCE;
use crate::model::blueprint::Mib;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::sizing::{JobResources, NodeCapacity, Sizing};

#[async_trait]
pub trait ResourceManager: Send + Sync {
    /// The answer to `/ws/v1/cluster/nodes`.
    async fn nodes(&self, url: &str) -> Result<Json>;
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    state: String,
    #[serde(rename = "availMemoryMB")]
    free_memory: i64,
    #[serde(rename = "usedMemoryMB")]
    used_memory: i64,
    /// Below zero where YARN does not count cores, and has handed out more than there are.
    available_virtual_cores: i64,
    used_virtual_cores: i64,
    /// Hadoop 2 has neither of these.
    #[serde(default)]
    available_resource: Json,
    #[serde(default)]
    used_resource: Json,
}

pub fn running_nodes(mut answer: Json) -> Result<Vec<NodeReport>> {
    let listed = answer.pointer_mut("/nodes/node").map(Json::take).unwrap_or_else(|| Json::Array(Vec::new()));
    let mut nodes: Vec<NodeReport> = serde_json::from_value(listed)?;
    nodes.retain(|node| node.state == "RUNNING");
    ensure!(!nodes.is_empty(), "the ResourceManager lists no running node");
    Ok(nodes)
}

fn amounts(resource: &Json) -> impl Iterator<Item = (&str, i64)> {
    let listed = resource["resourceInformations"]["resourceInformation"].as_array().into_iter().flatten();
    listed.filter_map(|entry| Some((entry["name"].as_str()?, entry["value"].as_i64()?)))
}

impl NodeReport {
    /// What is free or, `with_used`, all that there is. `gpus` stands in where YARN does not know them.
    fn room(&self, with_used: bool, gpus: u32) -> NodeCapacity {
        let count = |free: i64, used: i64| free.saturating_add(if with_used { used } else { 0 }).max(0).unsigned_abs();
        let used =
            |name: &str| amounts(&self.used_resource).find(|(other, _)| *other == name).map_or(0, |(_, amount)| amount);
        let custom = amounts(&self.available_resource).filter(|(name, _)| !["memory-mb", "vcores"].contains(name));
        let mut resources: BTreeMap<String, u64> =
            custom.map(|(name, free)| (name.to_owned(), count(free, used(name)))).collect();
        let narrow = |amount: u64| amount.try_into().unwrap_or(u32::MAX);
        NodeCapacity {
            cores: narrow(count(self.available_virtual_cores, self.used_virtual_cores)),
            memory: Mib(count(self.free_memory, self.used_memory)),
            gpus: resources.remove(GPU_RESOURCE).map_or(gpus, narrow),
            resources,
        }
    }
}

/// The reports, with equal nodes together. `expected` are the same nodes as EMR and the catalogue have them.
pub fn as_nodes(reports: &[NodeReport], expected: &[Nodes]) -> Vec<Nodes> {
    let gpus = expected
        .iter()
        .map(|nodes| nodes.each.as_ref().map_or(nodes.has_gpu.into(), |room| room.gpus))
        .min()
        .unwrap_or(0);
    let gpu_memory = expected.iter().filter(|nodes| nodes.has_gpu).map(|nodes| nodes.gpu_memory).min().flatten();
    let mut all: Vec<Nodes> = Vec::new();
    for room in reports.iter().map(|report| report.room(true, gpus)) {
        match all.iter_mut().find(|nodes| nodes.each.as_ref() == Some(&room)) {
            Some(nodes) => nodes.count += 1,
            None => {
                let (pool, instance_type, has_gpu) = ("yarn".to_owned(), "running node".to_owned(), room.gpus > 0);
                all.push(Nodes {
                    pool,
                    instance_type,
                    count: 1,
                    each: Some(room),
                    has_gpu,
                    gpu_memory,
                    hosts_masters: true,
                });
            }
        }
    }
    all
}

pub fn advise(fit: &mut Sizing, resources: &JobResources, yarn: &Yarn, reports: &[NodeReport]) {
    let gpus = yarn.nodes.iter().filter_map(|nodes| Some(nodes.each.as_ref()?.gpus)).min().unwrap_or(0);
    let rooms = |with_used| reports.iter().map(|report| report.room(with_used, gpus)).collect::<Vec<_>>();
    let free = rooms(false);
    let (cores, gpus) = free
        .iter()
        .fold((0_u32, 0_u32), |(cores, gpus), room| (cores.saturating_add(room.cores), gpus.saturating_add(room.gpus)));
    let in_all = NodeCapacity {
        cores,
        gpus,
        memory: free.iter().fold(Mib(0), |sum, room| sum + room.memory),
        ..NodeCapacity::default()
    };
    fit.now = Some(if yarn.starts_within(fit, &free) {
        format!("it starts now: the nodes have {in_all} free")
    } else if yarn.starts_within(fit, &rooms(true)) {
        format!("it waits for other applications: the nodes have {in_all} free")
    } else {
        let problem = Diagnostic::warning(
            Code::FreeCapacity,
            "the job can never fit the nodes that are running",
            "make it smaller, or have the cluster grow",
        );
        fit.diagnostics.push(problem.at(resources.key.clone()));
        "it can never fit, unless the cluster grows".to_owned()
    });
}
