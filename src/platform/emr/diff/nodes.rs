//! Pairs each set of nodes with the group or fleet that serves it.
//!
//! EMR can neither reshape nor delete a task group. A changed one is added anew, and one that serves nothing is emptied.

use super::Diff;
use crate::model::change::{Field, Values};
use crate::platform::emr::api::ClusterRequest;
use crate::platform::emr::nodes::{Capacity, MAX_TASK_GROUPS, NodeSet, split_task_name};
use crate::platform::emr::spec::{ClusterSpec, Configurations};
use crate::platform::emr::state::{Activity, Cluster, InstanceGroup, Role};

pub struct Pairing<'a> {
    spec: &'a ClusterSpec,
    cluster: &'a Cluster,
    pub served: Vec<(&'a NodeSet, &'a InstanceGroup)>,
    /// The task groups that have nodes in the blueprint, and nothing on the cluster to hold them.
    missing: Vec<&'a NodeSet>,
    unused: Vec<&'a InstanceGroup>,
}

impl<'a> Pairing<'a> {
    pub fn new(spec: &'a ClusterSpec, cluster: &'a Cluster) -> Self {
        let mut unused: Vec<_> =
            cluster.details.groups.iter().filter(|group| group.activity != Activity::Ended).collect();
        // Of two that would serve, the one that has nodes keeps them.
        unused.sort_by_key(|group| (group.requested.total() == 0, &group.id));
        let (mut served, mut missing) = (Vec::new(), Vec::new());
        for set in &spec.node_sets {
            match unused.iter().position(|group| serves(group, set, cluster.has_fleets)) {
                Some(index) => served.push((set, unused.remove(index))),
                None if set.role == Role::Task && set.pool.count > 0 => missing.push(set),
                None => {}
            }
        }
        Self { spec, cluster, served, missing, unused }
    }

    pub fn resize(&self, diff: &mut Diff) {
        let mut sizes = Vec::new();
        for (set, group) in self.served.iter().filter(|(set, group)| set.role != Role::Primary && !has_size(group, set))
        {
            let (before, table) = (group.requested, &set.pool.name);
            if before.total() != set.pool.count {
                diff.fields.push(Field::new(format!("{table}.count"), before.total(), set.pool.count));
            }
            let market = format!("{table}.market");
            if set.pool.count > 0 && !is_in_market(group, set) && diff.fields.iter().all(|field| field.path != market) {
                let mix = format!("{} on-demand, {} spot", before.on_demand, before.spot);
                diff.fields.push(Field::new(market, mix, set.nodes.market.to_string()));
            }
            sizes.push((group.id.clone(), set.capacity()));
        }
        for group in self.unused.iter().filter(|group| group.role == Role::Task && group.requested.total() > 0) {
            let is_taken = |name: &&str| self.spec.tasks().any(|set| set.pool.name.strip_prefix("task.") == Some(name));
            let name = own_name(group).filter(|name| !is_taken(name)).unwrap_or(&group.id);
            diff.fields.push(Field::new(format!("task.{name}.count"), group.requested.total(), 0));
            sizes.push((group.id.clone(), Capacity::default()));
        }
        if self.cluster.has_fleets {
            diff.requests
                .extend(sizes.into_iter().map(|(fleet, target)| ClusterRequest::ResizeFleet { fleet, target }));
        } else if !sizes.is_empty() {
            diff.requests.push(ClusterRequest::Resize(sizes));
        }
    }

    pub fn add(&self, diff: &mut Diff, overrides: impl Fn(&NodeSet) -> Configurations) {
        let Self { cluster, missing, .. } = self;
        let present = cluster.details.groups.iter().filter(|group| group.role == Role::Task).count();
        let room = if cluster.has_fleets { 1 } else { MAX_TASK_GROUPS };
        let cannot_hold =
            |set: &NodeSet| present + missing.len() > room || (set.nodes.needs_fleet() && !cluster.has_fleets);
        for set in missing {
            let mut fields = Field::differences(&self.superseded_values(set), &set.nodes.values(&set.pool.name));
            fields.push(Field::set(format!("{}.count", set.pool.name), set.pool.count));
            diff.fields.extend(fields.into_iter().map(|field| Field { forces_replacement: cannot_hold(set), ..field }));
        }
        let sets = missing.iter().map(|&set| NodeSet { overrides: overrides(set), ..set.clone() });
        if cluster.has_fleets {
            diff.requests.extend(sets.map(|set| ClusterRequest::AddFleet(set.into())));
        } else if !missing.is_empty() {
            diff.requests.push(ClusterRequest::AddGroups(sets.collect()));
        }
    }

    /// The settings of the group whose nodes `set` takes the place of, where they are known to be the user's own.
    fn superseded_values(&self, set: &NodeSet) -> Values {
        let name = set.name_on_emr().unwrap_or_default();
        let name = split_task_name(&name).map(|(name, _)| name);
        let old = self.unused.iter().find(|group| own_name(group) == name && group.requested.total() > 0);
        let mut values = old.map(|old| old.nodes.values(&set.pool.name)).unwrap_or_default();
        let wanted = set.nodes.values(&set.pool.name);
        values.retain(|path, _| !path.ends_with(".name") && (wanted.contains_key(path) || !path.ends_with(".ebs")));
        values
    }
}

/// The sets that would get nodes which they do not have yet.
pub fn growing_sets<'a>(spec: &'a ClusterSpec, cluster: &'a Cluster) -> Vec<&'a NodeSet> {
    let Pairing { served, missing, .. } = Pairing::new(spec, cluster);
    let grows = |(set, group): &(&NodeSet, &InstanceGroup)| {
        let (wanted, before) = (set.capacity(), group.requested);
        !has_size(group, set) && (wanted.on_demand > before.on_demand || wanted.spot > before.spot)
    };
    served.into_iter().filter(grows).map(|(set, _)| set).chain(missing).collect()
}

/// The primary's and the core's shapes are compared with the cluster's other fixed settings.
fn serves(group: &InstanceGroup, set: &NodeSet, is_fleet: bool) -> bool {
    group.role == set.role
        && match set.role {
            Role::Primary | Role::Core => true,
            // There is only one, so its name is not worth a new cluster.
            Role::Task if is_fleet => group.nodes.name.as_ref().is_some_and(|name| set.has_shape_of(name)),
            Role::Task => group.nodes.name == set.name_on_emr() && group.nodes.market == set.nodes.market,
        }
}

fn has_size(group: &InstanceGroup, set: &NodeSet) -> bool {
    group.requested.total() == set.pool.count && is_in_market(group, set)
}

/// A fleet that has fallen back to on-demand nodes is doing as it was told.
fn is_in_market(group: &InstanceGroup, set: &NodeSet) -> bool {
    set.nodes.on_demand_fallback.is_some() || group.requested == set.nodes.capacity(group.requested.total())
}

fn own_name(group: &InstanceGroup) -> Option<&str> {
    split_task_name(group.nodes.name.as_ref()?).map(|(name, _)| name)
}
