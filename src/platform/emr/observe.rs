//! Finds what carries the stack's mark, in every place that the stack has used.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use jiff::SignedDuration;

use super::api::{ClusterFilter, GroupFilter};
use super::catalogue::Catalogue;
use super::client::look_for;
use super::nodes::Nodes;
use super::plan::cluster_to_keep;
use super::preflight::read_catalogue;
use super::records::{Answer, Launch, Place};
use super::roles::OwnRoles;
use super::script::HdfsCopy;
use super::script_versions;
use super::spec::{ClusterSpec, MARK_TAG, has_idle_timeout};
use super::state::{Cluster, Details, Phase, Role, SecurityGroup, Step};
use super::stranded::Neighbours;
use crate::model::blueprint::Release;
use crate::model::diagnostic::Unchecked;
use crate::model::inputs::Scripts;
use crate::model::stack::Folder;
use crate::platform::World;
use crate::store::{Lease, Records};
use crate::util::unread::Unread;

/// Allows for this machine's clock being ahead of EMR's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);

#[derive(Debug, Default)]
pub struct Actual {
    /// The stack's clusters that have not ended, those that are ending included.
    pub clusters: Vec<Cluster>,
    /// A read failed, so there may be more.
    pub is_partial: bool,
    pub neighbours: Neighbours,
    /// The stack's own cluster, if the blueprint now names it as an existing one. It is not among `clusters`.
    pub spared: Option<String>,
    pub groups: Vec<SecurityGroup>,
    pub roles: OwnRoles,
    /// The places that the store has noted.
    pub places: BTreeSet<Place>,
    /// Those of them that belong to another account than the caller's.
    pub out_of_reach: Vec<Place>,
    pub(super) newest_launch: Option<Launch>,
    /// The caller's account. It is unknown offline.
    pub account: Option<String>,
    /// Where the stack's own security groups belong.
    pub vpc: Option<String>,
    /// Read only for a launch in the stack's own groups.
    pub is_subnet_private: Option<Result<bool, String>>,
    pub catalogue: Catalogue,
    pub existing_cluster: Option<super::existing::ExistingCluster>,
    /// What AWS did not add to the catalogue.
    pub unchecked: Vec<Unchecked>,
}

pub async fn observe(
    world: &World,
    records: &Records<'_>,
    spec: Option<&ClusterSpec>,
    all_unread: &mut Unread,
) -> Actual {
    let mut unread = Unread::default();
    let actual = read(world, records, spec, &mut unread).await;
    let is_partial = !unread.0.is_empty();
    all_unread.0.extend(unread.0);
    Actual { is_partial, ..actual }
}

async fn read(world: &World, records: &Records<'_>, spec: Option<&ClusterSpec>, unread: &mut Unread) -> Actual {
    let (places, newest_launch) = futures::join!(read_places(records), read_newest_launch(records));
    let mut actual =
        Actual { places: unread.note(places), newest_launch: unread.note(newest_launch), ..Actual::default() };
    let Some(any_client) = actual.any_region(spec).map(|region| world.emr.of(region)) else { return actual };
    let Some(account) = unread.note(any_client.account().await.cloned().map(Some)) else { return actual };
    let (within_reach, out_of_reach): (Vec<_>, _) =
        actual.places.iter().cloned().partition(|place| place.account == account);
    actual.out_of_reach = out_of_reach;

    let mut names: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let noted = within_reach.iter().map(|place| (&place.region, &place.cluster_name));
    let label = world.stack.label();
    let wanted = spec.into_iter().flat_map(|spec| [(&spec.region, &spec.name), (&spec.region, &label)]);
    for (region, name) in noted.chain(wanted) {
        names.entry(region).or_default().push(name);
    }
    let mark = &world.stack.mark();
    let mut clusters = Vec::new();
    for (region, names) in &names {
        let client = world.emr.of(region);
        let (named, groups) = futures::join!(
            client.clusters_named(ClusterFilter::NotEnded, names),
            client.security_groups(GroupFilter::Marked(mark))
        );
        let (named, rest) = unread.note(named.with_context(|| format!("cannot list the clusters in {region}")));
        clusters.extend(named);
        actual.neighbours.listed.extend(rest.into_iter().map(|listed| ((*region).to_owned(), listed)));
        actual
            .groups
            .extend(unread.note(groups.with_context(|| format!("cannot list the security groups in {region}"))));
    }
    if let Some(launch) = actual.newest_launch.as_ref().filter(|launch| launch.place.account == account) {
        clusters.extend(unread.note(unlisted_cluster(world, launch, &clusters).await));
    }
    clusters.retain(|cluster| cluster.phase != Phase::Ended && cluster.tags.contains_key(MARK_TAG));
    clusters.sort_by_key(|cluster| cluster.created_at);
    (actual.clusters, actual.neighbours.namesakes) =
        clusters.into_iter().partition(|cluster| cluster.tags[MARK_TAG] == *mark);

    let may_own_roles =
        spec.is_some_and(|spec| spec.own_roles.is_some()) || within_reach.iter().any(|place| place.has_roles);
    // A cluster that went unseen could not be ended without its service role, and nothing in IAM would say so.
    if may_own_roles && unread.0.is_empty() {
        actual.roles =
            unread.note(OwnRoles::read(&any_client, &world.stack).await.context("cannot read the stack's roles"));
    }
    Actual { account: Some(account), ..actual }
}

/// A listing may lag behind the latest launch.
async fn unlisted_cluster(world: &World, launch: &Launch, listed: &[Cluster]) -> Result<Option<Cluster>> {
    if listed.iter().any(|cluster| cluster.launch_token() == Some(&launch.token)) {
        return Ok(None);
    }
    match cluster_of(world, launch).await?.filter(|id| listed.iter().all(|cluster| cluster.id != *id)) {
        Some(id) => Ok(world.emr.of(&launch.place.region).cluster(&id).await?),
        None => Ok(None),
    }
}

impl Actual {
    /// A region from which to reach what belongs to the whole account.
    pub fn any_region<'a>(&'a self, spec: Option<&'a ClusterSpec>) -> Option<&'a str> {
        spec.map(|spec| &spec.region).or(self.places.first().map(|place| &place.region)).map(String::as_str)
    }

    /// Adds what a diff needs, and removal does not.
    pub async fn observe_details(
        &mut self,
        world: &World,
        spec: &ClusterSpec,
        copies: &[HdfsCopy],
        scripts: &Scripts,
    ) -> Result<()> {
        let client = world.emr.of(&spec.region);
        let (catalogue, details) = futures::join!(
            read_catalogue(&client, Vec::from_iter(spec.instance_types()), &spec.release),
            self.observe_clusters(world, spec, copies, scripts)
        );
        (self.catalogue, self.unchecked) = catalogue;
        details?;
        if spec.own_groups.is_some() {
            self.vpc = match self.vpc_of_kept_cluster(spec) {
                Some(vpc) => Some(vpc),
                None => client.vpc(spec.fixed.subnets.first().map(String::as_str)).await?,
            };
        }
        Ok(())
    }

    /// A cluster's security groups are in its VPC.
    fn vpc_of_kept_cluster(&self, spec: &ClusterSpec) -> Option<String> {
        let ids = cluster_to_keep(spec, self)?.fixed.groups.as_ref()?;
        Some(self.groups.iter().find(|group| group.id == ids.primary)?.vpc.clone())
    }

    /// Adds what only a launch needs. Returns whether there was any such thing.
    pub async fn observe_for_launch(&mut self, world: &World, spec: &ClusterSpec) -> bool {
        let Some((subnet, vpc)) = spec.fixed.subnets.first().zip(self.vpc.as_ref()) else { return false };
        let is_private = world.emr.of(&spec.region).is_private(subnet, vpc).await;
        self.is_subnet_private = Some(is_private.map_err(|error| error.to_string()));
        true
    }

    async fn observe_clusters(
        &mut self,
        world: &World,
        spec: &ClusterSpec,
        copies: &[HdfsCopy],
        scripts: &Scripts,
    ) -> Result<()> {
        let client = world.emr.of(&spec.region);
        for cluster in self.clusters.iter_mut().filter(|cluster| cluster.region == spec.region && cluster.is_alive()) {
            let has_every_copy = |steps: &[Step]| copies.iter().all(|copy| copy.latest_step(steps).is_some());
            let (groups, steps) =
                futures::try_join!(client.instance_groups(cluster), client.steps(&cluster.id, has_every_copy))?;
            let nodes = |role| groups.iter().find(|group| group.role == role).map(|group| group.nodes.clone());
            (cluster.fixed.primary, cluster.fixed.core) = (
                nodes(Role::Primary).map(|nodes| in_wanted_order(nodes, spec.fixed.primary.as_ref())),
                nodes(Role::Core).map(|nodes| in_wanted_order(nodes, spec.fixed.core.as_ref())),
            );

            let can_idle = cluster.fixed.release.as_deref().and_then(Release::of_label).is_some_and(has_idle_timeout);
            let idle_timeout = if can_idle { client.idle_timeout(&cluster.id).await? } else { None };
            let launch: Option<Launch> = match cluster.launch_token().filter(|token| !token.contains('/')) {
                Some(token) if self.newest_launch.as_ref().is_some_and(|newest| newest.token == token) => {
                    self.newest_launch.clone()
                }
                Some(token) => world.storage.read(&Launch::location(&world.stack, token)).await?,
                None => None,
            };
            if launch.is_none() {
                cluster.fixed.bootstrap = client.bootstrap_actions(&cluster.id).await?;
            }
            let edited_scripts =
                launch.iter().flat_map(|launch| script_versions::edited(spec, &launch.scripts, scripts)).collect();
            let rewritten_script = script_versions::rewritten(&world.storage, scripts, cluster).await?;
            let observed_at = match cluster.fixed.max_runtime {
                Some(_) => Some(Lease::checked_time(world).await?),
                None => None,
            };
            cluster.details =
                Details { groups, idle_timeout, steps, launch, edited_scripts, rewritten_script, observed_at };
        }
        Ok(())
    }
}

/// A fleet without priorities reports its types in any order.
fn in_wanted_order(reported: Nodes, wanted: Option<&Nodes>) -> Nodes {
    let has_same_types = |wanted: &&Nodes| BTreeSet::from_iter(wanted.types()) == BTreeSet::from_iter(reported.types());
    match wanted.filter(|_| !reported.is_prioritized()).filter(has_same_types).cloned() {
        Some(Nodes { instance_type, fallback_types, .. }) => Nodes { instance_type, fallback_types, ..reported },
        None => reported,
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
    let mut launched = client.launched.lock().await;
    if !launched.contains_key(&launch.token) {
        let recent = ClusterFilter::CreatedAfter(launch.requested_at - CLOCK_SKEW);
        let found = look_for(&*world.clock, launch.requested_at, || async {
            let (namesakes, _) = client.clusters_named(recent, &[&launch.place.cluster_name]).await?;
            Ok(namesakes.into_iter().find(|cluster| cluster.launch_token() == Some(&launch.token)))
        });
        launched.extend(found.await?.map(|cluster| (launch.token.clone(), cluster.id)));
    }
    Ok(launched.get(&launch.token).cloned())
}

async fn read_places(records: &Records<'_>) -> Result<BTreeSet<Place>> {
    let (folder, listing) = (&records.stack.folder(Folder::Places), records.list(Folder::Places).await?);
    let files = listing.keys().filter(|file| file.starts_with(Place::FILE_PREFIX));
    let places = try_join_all(files.map(|file| async move { records.read(&folder.join(file)).await })).await?;
    Ok(places.into_iter().flatten().collect())
}

async fn read_newest_launch(records: &Records<'_>) -> Result<Option<Launch>> {
    match records.list(Folder::Launches).await?.keys().rfind(|file| Folder::Launches.owns(file)) {
        Some(newest) => records.read(&records.stack.folder(Folder::Launches).join(newest)).await,
        None => Ok(None),
    }
}
