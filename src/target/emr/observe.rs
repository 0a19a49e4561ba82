//! Finds what carries the stack's mark, in every place that the stack has used.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use jiff::SignedDuration;

use super::api::{ClusterFilter, GroupFilter};
use super::client::look_for;
use super::records::{Answer, Launch, Place};
use super::script::HdfsCopy;
use super::spec::{ClusterSpec, MARK_TAG, has_idle_timeout};
use super::state::{Cluster, Details, Phase, Role, SecurityGroup, Step};
use crate::blueprint::Release;
use crate::stack::Folder;
use crate::world::World;

/// Allows for this machine's clock being ahead of EMR's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);

#[derive(Debug, Default)]
pub struct Actual {
    /// The stack's clusters that have not ended, those that are ending included.
    pub clusters: Vec<Cluster>,
    pub groups: Vec<SecurityGroup>,
    /// The places that the store has noted.
    pub places: BTreeSet<Place>,
    /// Those of them that belong to another account than the caller's.
    pub out_of_reach: Vec<Place>,
    /// The caller's account. It is unknown offline.
    pub account: Option<String>,
    /// Where the stack's own security groups belong.
    pub vpc: Option<String>,
}

pub async fn observe(world: &World, spec: Option<&ClusterSpec>) -> Result<Actual> {
    let (places, newest_launch) = tokio::try_join!(read_places(world), read_newest_launch(world))?;
    let mut actual = Actual { places, ..Actual::default() };
    let Some(any_region) = spec.map(|spec| &spec.region).or(actual.places.first().map(|place| &place.region)) else {
        return Ok(actual);
    };
    let account = world.emr.of(any_region).account().await?.clone();
    actual.out_of_reach = actual.places.iter().filter(|place| place.account != account).cloned().collect();

    let mut names: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let noted =
        actual.places.iter().filter(|place| place.account == account).map(|place| (&place.region, &place.cluster_name));
    for (region, name) in noted.chain(spec.map(|spec| (&spec.region, &spec.name))) {
        names.entry(region).or_default().push(name);
    }
    let mark = &world.stack.mark();
    let searches = names.iter().map(|(region, names)| async move {
        let client = world.emr.of(region);
        let found = tokio::try_join!(
            client.clusters_named(ClusterFilter::NotEnded, names),
            client.security_groups(GroupFilter::Marked(mark))
        );
        found.with_context(|| format!("cannot tell what exists in {region}"))
    });
    for (clusters, groups) in try_join_all(searches).await? {
        actual.clusters.extend(clusters);
        actual.groups.extend(groups);
    }

    // A listing may lag behind the latest launch.
    if let Some(launch) = newest_launch.filter(|launch| launch.place.account == account)
        && !actual.clusters.iter().any(|cluster| cluster.launch_token() == Some(&launch.token))
        && let Some(id) = cluster_of(world, &launch).await?
        && !actual.clusters.iter().any(|cluster| cluster.id == id)
    {
        actual.clusters.extend(world.emr.of(&launch.place.region).cluster(&id).await?);
    }
    actual.clusters.retain(|cluster| cluster.phase != Phase::Ended && cluster.tags.get(MARK_TAG) == Some(mark));
    actual.clusters.sort_by_key(|cluster| cluster.created_at);
    actual.account = Some(account);
    Ok(actual)
}

impl Actual {
    /// Adds what a diff needs, and removal does not.
    pub async fn observe_details(&mut self, world: &World, spec: &ClusterSpec, copies: &[HdfsCopy]) -> Result<()> {
        let client = world.emr.of(&spec.region);
        if spec.own_groups.is_some() {
            self.vpc = client.vpc(spec.fixed.subnet.as_deref()).await?;
        }
        for cluster in self.clusters.iter_mut().filter(|cluster| cluster.region == spec.region && cluster.is_alive()) {
            let has_every_copy = |steps: &[Step]| copies.iter().all(|copy| copy.latest_step(steps).is_some());
            let (groups, steps) =
                tokio::try_join!(client.instance_groups(&cluster.id), client.steps(&cluster.id, has_every_copy))?;
            let nodes = |role| groups.iter().find(|group| group.role == role).map(|group| group.nodes.clone());
            (cluster.fixed.primary, cluster.fixed.core) = (nodes(Role::Primary), nodes(Role::Core));

            let can_idle = cluster.fixed.release.as_deref().and_then(Release::of_label).is_some_and(has_idle_timeout);
            let idle_timeout = if can_idle { client.idle_timeout(&cluster.id).await? } else { None };
            let launch = match cluster.launch_token().filter(|token| !token.contains('/')) {
                Some(token) => world.storage.read(&Launch::location(&world.stack, token)).await?,
                None => None,
            };
            cluster.details = Details { groups, idle_timeout, steps, launch };
        }
        Ok(())
    }
}

/// The id of the cluster that a launch created, if it created one.
pub async fn cluster_of(world: &World, launch: &Launch) -> Result<Option<String>> {
    match &launch.answer {
        Some(Answer::Cluster(id)) => return Ok(Some(id.clone())),
        Some(Answer::Refused(_)) => return Ok(None),
        None => {}
    }
    let client = world.emr.of(&launch.place.region);
    let recent = ClusterFilter::CreatedAfter(launch.requested_at - CLOCK_SKEW);
    look_for(&*world.clock, launch.requested_at, || async {
        let namesakes = client.clusters_named(recent, &[&launch.place.cluster_name]).await?;
        Ok(namesakes
            .into_iter()
            .find(|cluster| cluster.launch_token() == Some(&launch.token))
            .map(|cluster| cluster.id))
    })
    .await
}

async fn read_places(world: &World) -> Result<BTreeSet<Place>> {
    let folder = &world.stack.folder(Folder::Places);
    let files = world.storage.list(folder).await?.into_keys().filter(|file| file.starts_with(Place::FILE_PREFIX));
    let places = try_join_all(files.map(|file| async move { world.storage.read(&folder.join(file)).await })).await?;
    Ok(places.into_iter().flatten().collect())
}

async fn read_newest_launch(world: &World) -> Result<Option<Launch>> {
    let folder = world.stack.folder(Folder::Launches);
    match world.storage.list(&folder).await?.into_keys().rfind(|file| file.ends_with(".json")) {
        Some(newest) => world.storage.read(&folder.join(newest)).await,
        None => Ok(None),
    }
}
