//! Who can reach SSH through security groups that are not the stack's.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use ipnet::IpNet;

use super::api::GroupFilter;
use super::observe::Actual;
use super::preflight::with_timeout;
use super::state::{Peer, Rule};
use crate::desired::Desired;
use crate::world::World;

const SSH: i32 = 22;

/// The ranges that the existing groups, or the existing cluster's, let in. `None` if the blueprint names neither.
pub async fn read_ssh_sources(world: &World, desired: &Desired, actual: &Actual) -> Option<Result<Vec<IpNet>>> {
    let existing_cluster = actual.existing_cluster.as_ref().map(|existing| &existing.cluster.fixed);
    let ids = desired.cluster().map(|spec| &spec.fixed).or(existing_cluster)?.groups.as_ref()?;
    let client = &*world.emr.of(desired.region()?);
    let reads = [&ids.primary, &ids.core].map(|id| async move {
        let groups = client.security_groups(GroupFilter::Id(id)).await?;
        ensure!(!groups.is_empty(), "there is no security group {id}");
        Ok(Vec::from_iter(groups.iter().flat_map(|group| &group.ingress).filter_map(ssh_source)))
    });
    Some(with_timeout(try_join_all(reads)).await.map(|ranges| ranges.concat()))
}

fn ssh_source(rule: &Rule) -> Option<IpNet> {
    let is_udp = matches!(rule.protocol.as_str(), "udp" | "17");
    let opens_ssh = !is_udp && rule.port_range().is_some_and(|(first, last)| (first..=last).contains(&SSH));
    match &rule.peer {
        Peer::Range(range) if opens_ssh => range.parse().ok(),
        _ => None,
    }
}
