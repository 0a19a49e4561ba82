//! Narrows the subnets of a launch to those whose zone offers the nodes' types. Nothing says that EMR would: it
//! chooses by the core nodes at best, and then looks for the task nodes there.

use super::client::Client;
use super::preflight::{Subnet, with_timeout};
use super::spec::{ClusterSpec, MANAGED_POLICY_TAG};

/// `None` leaves them as the blueprint has them: all suit, none does, or EC2 would not say.
pub async fn suitable_subnets(client: &Client, spec: &ClusterSpec) -> Option<Vec<String>> {
    let (named, types) = (&spec.fixed.subnets, &Vec::from_iter(spec.instance_types()));
    if named.len() == 1 {
        return None;
    }
    let reads = async {
        futures::try_join!(
            client.read(|api| api.subnets(named)),
            client.read_all(|api, page| api.offerings(types, page))
        )
    };
    let (subnets, offerings) = with_timeout(reads).await.ok()?;
    let suits = |subnet: &&Subnet| {
        let is_offered =
            |name: &String| offerings.iter().any(|(offered, zone)| offered == name && *zone == subnet.zone);
        spec.populated_sets().all(|set| set.nodes.types().any(is_offered))
    };
    let mut suitable = Vec::from_iter(subnets.iter().filter(suits));
    if suitable.is_empty() || suitable.len() == subnets.len() {
        return None;
    }
    // AWS's second managed policy reaches only a subnet that has its tag.
    let is_tagged = |subnet: &&Subnet| subnet.tags.contains_key(MANAGED_POLICY_TAG);
    if named.is_empty() && suitable.iter().any(is_tagged) {
        suitable.retain(is_tagged);
    }
    let ids = suitable.iter().map(|subnet| subnet.id.clone());
    // Instance groups take one. A draw gives a second launch the chance of another zone.
    Some(if spec.needs_fleets() { ids.collect() } else { Vec::from_iter(fastrand::choice(ids)) })
}
