//! Compares a cluster with its spec, by meaning.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::api::ClusterRequest;
use super::spec::{ClusterSpec, Configurations, OWN_TAG_PREFIX, Tags};
use super::state::{Cluster, Role, SecurityGroup};
use crate::blueprint::Release;
use crate::plan::{Field, Values};

/// Left out of a blueprint, these are chosen by EMR. Left out of EMR's answer, they were not echoed.
const CHOSEN_BY_EMR: [&str; 8] = [
    "subnet",
    "scale_down_behavior",
    "root_volume_gb",
    "security_groups",
    "primary.name",
    "primary.ebs",
    "core.name",
    "core.ebs",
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

    let protected = spec.protected.unwrap_or(false);
    diff.setting("termination_protected", cluster.protected, protected, ClusterRequest::Protect(protected));
    let (idle_before, idle_after) =
        (cluster.details.idle_timeout.map(String::from), spec.idle_timeout.map(String::from));
    diff.setting("idle_timeout", idle_before, idle_after, ClusterRequest::IdleTimeout(spec.idle_timeout));
    diff.setting("step_concurrency", cluster.step_concurrency, 1, ClusterRequest::OneStepAtATime);
    tags(&mut diff, spec, cluster);
    counts(&mut diff, spec, cluster);
    configurations(&mut diff, spec, cluster);
    diff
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
        let stands = (wanted.is_some() && wanted == reported)
            || match launched {
                Some(launched) => wanted == launched.get(path),
                None => CHOSEN_BY_EMR.contains(&path.as_str()) && (wanted.is_none() || reported.is_none()),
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

fn counts(diff: &mut Diff, spec: &ClusterSpec, cluster: &Cluster) {
    let mut counts = Vec::new();
    for group in &cluster.details.groups {
        // A task group was added from outside. It cannot be deleted, only emptied.
        let (path, wanted) = match group.role {
            Role::Primary => continue,
            Role::Core => ("core.count".to_owned(), spec.core_count),
            Role::Task => (format!("task.{}.count", group.id), 0),
        };
        if group.requested != wanted {
            diff.fields.push(Field::new(path, group.requested, wanted));
            counts.push((group.id.clone(), wanted));
        }
    }
    diff.requests.extend((!counts.is_empty()).then_some(ClusterRequest::Resize(counts)));
}

/// What a cluster was launched with can be overridden on each of its groups, but never removed.
fn configurations(diff: &mut Diff, spec: &ClusterSpec, cluster: &Cluster) {
    let launched = cluster.details.launch.as_ref().map_or(&cluster.configurations, |launch| &launch.configurations);
    let (launched_values, wanted) = (flatten(launched), flatten(&spec.configurations));
    let mut fields: Vec<Field> = Vec::new();
    let mut groups = Vec::new();
    for group in cluster.details.groups.iter().filter(|group| group.role != Role::Task) {
        let effective = launched_values.clone().into_iter().chain(flatten(&group.overrides)).collect();
        let differences = Field::differences(&effective, &wanted);
        groups.extend((!differences.is_empty()).then(|| group.id.clone()));
        for field in differences {
            if !fields.iter().any(|known| known.path == field.path) {
                fields.push(field);
            }
        }
    }
    for field in &mut fields {
        field.forces_replacement = spec.version < Release(5, 21)
            || field.path.starts_with("configurations.container-executor.")
            || (field.after.is_null() && launched_values.contains_key(&field.path));
    }
    let mut overrides = spec.configurations.clone();
    overrides.retain(|classification, properties| {
        properties
            .retain(|name, value| launched.get(classification).and_then(|launched| launched.get(name)) != Some(value));
        !properties.is_empty()
    });
    diff.in_place(fields, (!groups.is_empty()).then_some(ClusterRequest::Reconfigure { groups, overrides }));
}

pub fn flatten(configurations: &Configurations) -> Values {
    let properties = configurations.iter().flat_map(|(classification, properties)| {
        properties
            .iter()
            .map(move |(name, value)| (format!("configurations.{classification}.{name}"), value.as_str().into()))
    });
    properties.collect()
}
