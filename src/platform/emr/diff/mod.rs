//! Compares a cluster with its spec, by meaning.

mod configurations;
mod nodes;

use std::collections::BTreeSet;

use serde_json::Value as Json;

pub use self::configurations::flatten;
use self::nodes::Pairing;
pub use self::nodes::growing_sets;
use super::api::ClusterRequest;
use super::spec::{ClusterSpec, OWN_TAG_PREFIX, Tags};
use super::state::{Cluster, SecurityGroup};
use crate::model::change::Field;

/// Left out of a blueprint, these are chosen by EMR. Left out of EMR's answer, they were not echoed.
const CHOSEN_BY_EMR: [&str; 11] = [
    "subnet",
    "os_release",
    "capacity_reservation",
    "on_demand_count",
    "auto_scaling_role",
    "scale_down_behavior",
    "root_volume_gb",
    "security_groups",
    "name",
    "ebs",
    "max_price",
];

#[derive(Debug, Default)]
pub struct Diff {
    pub fields: Vec<Field>,
    /// These make the changes that force no replacement.
    pub requests: Vec<ClusterRequest>,
}

impl Diff {
    pub fn forces_replacement(&self) -> bool {
        self.fields.iter().any(|field| field.forces_replacement)
    }

    fn in_place(
        &mut self,
        fields: impl IntoIterator<Item = Field>,
        requests: impl IntoIterator<Item = ClusterRequest>,
    ) {
        self.fields.extend(fields);
        self.requests.extend(requests);
    }

    fn setting(&mut self, path: &str, before: impl Into<Json>, after: impl Into<Json>, request: ClusterRequest) {
        let field = Field::new(path, before, after);
        if field.before != field.after {
            self.in_place([field], [request]);
        }
    }
}

pub fn diff(spec: &ClusterSpec, cluster: &Cluster, own_groups: &[SecurityGroup]) -> Diff {
    let mut diff = Diff::default();
    if cluster.region != spec.region {
        diff.fields.push(Field::new("region", cluster.region.as_str(), spec.region.as_str()).forcing_replacement());
        return diff;
    }
    diff.fields.extend(fixed(spec, cluster, own_groups));
    diff.fields.extend(cluster.details.edited_scripts.iter().cloned());

    let protected = spec.protected.unwrap_or(false);
    diff.setting("termination_protected", cluster.protected, protected, ClusterRequest::Protect(protected));
    let (idle_before, idle_after) =
        (cluster.details.idle_timeout.map(String::from), spec.idle_timeout.map(String::from));
    diff.setting("idle_timeout", idle_before, idle_after, ClusterRequest::IdleTimeout(spec.idle_timeout));
    diff.setting(
        "step_concurrency",
        cluster.step_concurrency,
        spec.step_concurrency,
        ClusterRequest::StepConcurrency(spec.step_concurrency),
    );
    tags(&mut diff, spec, cluster);
    let pairing = Pairing::new(spec, cluster);
    pairing.resize(&mut diff);
    // New nodes come last, so that they start with the configuration that the rest has by then.
    let overrides = configurations::diff(&mut diff, spec, cluster, &pairing);
    pairing.add(&mut diff, overrides);
    diff
}

/// Whether an edit of the blueprint would replace a cluster that was launched from `launched`.
pub fn is_fixed(launched: &ClusterSpec, wanted: &ClusterSpec, field: &Field) -> bool {
    match field.path.starts_with("configurations.") {
        true => configurations::is_fixed(wanted, field, &flatten(&launched.configurations)),
        false => {
            field.path == "region"
                || [launched, wanted].iter().any(|spec| spec.fixed_values().contains_key(&field.path))
        }
    }
}

/// A setting stands if the launch asked for the same, or if EMR reports what is now asked for.
fn fixed(spec: &ClusterSpec, cluster: &Cluster, own_groups: &[SecurityGroup]) -> Vec<Field> {
    let is_own = |id: &String| own_groups.iter().any(|group| group.id == *id);
    let reported = cluster.fixed.values(cluster.fixed.groups.as_ref().is_some_and(|ids| is_own(&ids.primary)));
    let launched = cluster.details.launch.as_ref().map(|launch| &launch.fixed);
    let wanted = spec.fixed_values();

    let paths: BTreeSet<&String> = wanted.keys().chain(launched.unwrap_or(&reported).keys()).collect();
    let changed = paths.into_iter().filter_map(|path| {
        let (wanted, reported) = (wanted.get(path), reported.get(path));
        let is_chosen_by_emr = path.rsplit('.').next().is_some_and(|key| CHOSEN_BY_EMR.contains(&key));
        let stands = (wanted.is_some() && wanted == reported)
            || match launched {
                Some(launched) => wanted == launched.get(path),
                None => is_chosen_by_emr && (wanted.is_none() || reported.is_none()),
            };
        let before = launched.and_then(|launched| launched.get(path)).or(reported);
        (!stands).then(|| Field::new(path, before.cloned(), wanted.cloned()).forcing_replacement())
    });
    changed.collect()
}

fn tags(diff: &mut Diff, spec: &ClusterSpec, cluster: &Cluster) {
    let is_stray =
        |key: &&String| !spec.tags.contains_key(*key) && !key.starts_with("aws:") && !key.starts_with(OWN_TAG_PREFIX);
    let stray: Vec<String> = cluster.tags.keys().filter(is_stray).cloned().collect();
    let unset: Tags =
        spec.tags.clone().into_iter().filter(|(key, value)| cluster.tags.get(key) != Some(value)).collect();
    // A new deadline shows as `max_runtime` already.
    let is_shown = |key: &&String| !(diff.forces_replacement() && key.starts_with(OWN_TAG_PREFIX));
    let field =
        |key: &String| Field::new(format!("tags.{key}"), cluster.tags.get(key).cloned(), spec.tags.get(key).cloned());
    let fields: Vec<Field> = stray.iter().chain(unset.keys()).filter(is_shown).map(field).collect();
    let untag = (!stray.is_empty()).then_some(ClusterRequest::Untag(stray));
    diff.in_place(fields, untag.into_iter().chain((!unset.is_empty()).then_some(ClusterRequest::Tag(unset))));
}
