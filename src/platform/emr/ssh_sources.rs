//! Who can reach SSH through security groups that are not the stack's.

use anyhow::ensure;
use futures::future::try_join_all;
use ipnet::IpNet;
use std::collections::BTreeSet;

use super::api::GroupFilter;
use super::preflight::with_timeout;
use super::spec::Fixed;
use super::state::{Peer, Rule};
use crate::model::blueprint::properties::Given;
use crate::model::cost::Obstacle;
use crate::model::diagnostic::KeyPath;
use crate::model::policy::{Known, Unknown};
use crate::platform::World;
use crate::platform::traits::SshSources;

const SSH: i32 = 22;

pub async fn read_ssh_sources(world: &World, region: &str, fixed: &Fixed) -> SshSources {
    let client = &*world.emr.of(region);
    let managed = fixed.groups.iter().flat_map(|ids| [&ids.primary, &ids.core]);
    let ids = BTreeSet::from_iter(managed.chain(fixed.additional_groups.iter().flatten()));
    ids.first()?;
    let reads = ids.into_iter().map(|id| async move {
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

/// What was read, as a policy's fact about `key`.
pub fn as_fact(live: Option<SshSources>, key: KeyPath) -> Known<Given<Vec<IpNet>>> {
    let cause = match live.ok_or(Unknown::NeedsLivePlan)? {
        Some(Ok(ranges)) => return Ok(Given::new(ranges, key)),
        Some(Err(cause)) => format!("{cause:#}"),
        None => "EMR does not name them".to_owned(),
    };
    let help = "plan with credentials that allow ec2:DescribeSecurityGroups";
    Err(Obstacle::new(key, format!("the security groups could not be read ({cause})"), help).into())
}
