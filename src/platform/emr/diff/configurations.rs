//! What a cluster was launched with can be overridden on each of its groups or fleets, but never removed.

use super::{Diff, Pairing};
use crate::model::blueprint::Release;
use crate::model::change::{Field, Values};
use crate::platform::emr::api::ClusterRequest;
use crate::platform::emr::derived_config::own_overrides;
use crate::platform::emr::derived_config::with_derived_config_of;
use crate::platform::emr::nodes::NodeSet;
use crate::platform::emr::spec::{ClusterSpec, Configurations};
use crate::platform::emr::state::{Cluster, InstanceGroup};
use std::collections::BTreeMap;

/// EMR has no action that makes a running node take up a change to these.
const READ_ONLY_AT_LAUNCH: [&str; 4] =
    ["container-executor", "hadoop-ssl-client", "hadoop-ssl-server", "hdfs-encryption-zones"];

/// Returns what a set's nodes must have over the cluster's own configurations.
pub fn diff(
    diff: &mut Diff,
    spec: &ClusterSpec,
    cluster: &Cluster,
    pairing: &Pairing,
) -> impl Fn(&NodeSet) -> Configurations + use<> {
    let launched = cluster.details.launch.as_ref().map_or(&cluster.configurations, |launch| &launch.configurations);
    let for_all = with_derived_config_of(launched, &spec.configurations, spec.version);
    let (launched_values, wanted) = (flatten(launched), flatten(&for_all));
    let mut changed = for_all.clone();
    changed.retain(|classification, properties| {
        properties
            .retain(|name, value| launched.get(classification).and_then(|launched| launched.get(name)) != Some(value));
        !properties.is_empty()
    });
    let overrides_of = move |set: &NodeSet| {
        let mut overrides = changed.clone();
        for (classification, properties) in own_overrides(set, &for_all) {
            overrides.entry(classification).or_default().extend(properties);
        }
        overrides
    };

    let mut fields: Vec<Field> = Vec::new();
    let mut groups: BTreeMap<Configurations, Vec<String>> = BTreeMap::new();
    for (set, group) in pairing.served.iter().filter(|(set, _)| set.pool.count > 0) {
        let overrides = overrides_of(set);
        let effective = launched_values.clone().into_iter().chain(flatten(&group.overrides)).collect();
        let wanted = wanted.clone().into_iter().chain(flatten(&overrides)).collect();
        let mut differences = Field::differences(&effective, &wanted);
        if differences.is_empty() {
            continue;
        }
        differences.retain(|field| fields.iter().all(|known| known.path != field.path));
        fields.extend(differences);
        if cluster.has_fleets {
            let (fleet, nodes, overrides) =
                (group.id.clone(), set.nodes.clone().into(), never_empty(&overrides, group));
            diff.requests.push(ClusterRequest::ReconfigureFleet { fleet, nodes, overrides });
        } else {
            groups.entry(overrides).or_default().push(group.id.clone());
        }
    }
    for field in &mut fields {
        field.forces_replacement = is_fixed(spec, field, &launched_values);
    }
    diff.in_place(
        fields,
        groups.into_iter().map(|(overrides, groups)| ClusterRequest::Reconfigure { groups, overrides }),
    );
    overrides_of
}

pub fn is_fixed(spec: &ClusterSpec, field: &Field, launched: &Values) -> bool {
    let classification = field.path.split(['.', '/']).nth(1).unwrap_or_default();
    spec.version < Release(5, 21)
        || READ_ONLY_AT_LAUNCH.contains(&classification)
        || (field.after.is_null() && launched.contains_key(&field.path))
}

/// A fleet takes no configurations to mean no change, so its last overrides are taken back by naming them, empty.
fn never_empty(overrides: &Configurations, fleet: &InstanceGroup) -> Configurations {
    let emptied = fleet.overrides.keys().map(|classification| (classification.clone(), Default::default()));
    if overrides.is_empty() { emptied.collect() } else { overrides.clone() }
}

pub fn flatten(configurations: &Configurations) -> Values {
    let properties = configurations.iter().flat_map(|(classification, properties)| {
        properties
            .iter()
            .map(move |(name, value)| (format!("configurations.{classification}.{name}"), value.as_str().into()))
    });
    properties.collect()
}
