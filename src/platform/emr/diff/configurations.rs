//! What a cluster was launched with can be overridden on each of its groups or fleets, but never removed.

use super::{Diff, Pairing};
use crate::model::blueprint::Release;
use crate::model::change::{Field, Values};
use crate::platform::emr::api::ClusterRequest;
use crate::platform::emr::derived_config::with_derived_config_of;
use crate::platform::emr::spec::{ClusterSpec, Configurations};
use crate::platform::emr::state::{Cluster, InstanceGroup};

/// EMR has no action that makes a running node take up a change to these.
const READ_ONLY_AT_LAUNCH: [&str; 4] =
    ["container-executor", "hadoop-ssl-client", "hadoop-ssl-server", "hdfs-encryption-zones"];

/// Returns what every node must have laid over the cluster's own configurations.
pub fn diff(diff: &mut Diff, spec: &ClusterSpec, cluster: &Cluster, pairing: &Pairing) -> Configurations {
    let launched = cluster.details.launch.as_ref().map_or(&cluster.configurations, |launch| &launch.configurations);
    let mut overrides = with_derived_config_of(launched, &spec.configurations, spec.version);
    let (launched_values, wanted) = (flatten(launched), flatten(&overrides));
    overrides.retain(|classification, properties| {
        properties
            .retain(|name, value| launched.get(classification).and_then(|launched| launched.get(name)) != Some(value));
        !properties.is_empty()
    });

    let mut fields: Vec<Field> = Vec::new();
    let mut groups = Vec::new();
    for (set, group) in pairing.served.iter().filter(|(set, _)| set.pool.count > 0) {
        let effective = launched_values.clone().into_iter().chain(flatten(&group.overrides)).collect();
        let mut differences = Field::differences(&effective, &wanted);
        if differences.is_empty() {
            continue;
        }
        differences.retain(|field| fields.iter().all(|known| known.path != field.path));
        fields.extend(differences);
        if cluster.has_fleets {
            let (fleet, nodes) = (group.id.clone(), set.nodes.clone().into());
            diff.requests.push(ClusterRequest::ReconfigureFleet {
                fleet,
                nodes,
                overrides: never_empty(&overrides, group),
            });
        } else {
            groups.push(group.id.clone());
        }
    }
    for field in &mut fields {
        field.forces_replacement = is_fixed(spec, field, &launched_values);
    }
    let request = (!groups.is_empty()).then(|| ClusterRequest::Reconfigure { groups, overrides: overrides.clone() });
    diff.in_place(fields, request);
    overrides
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
