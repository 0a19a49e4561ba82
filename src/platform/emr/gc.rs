//! `gc` on AWS: the clusters, security groups and roles of every stack.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::join_all;
use jiff::SignedDuration;

use super::api::{ClusterFilter, ClusterRequest, GroupFilter};
use super::apply::Applier;
use super::client::{Client, Regions};
use super::operation::{AssignedIds, Operation};
use super::roles::OwnRoles;
use super::spec::{ENVIRONMENT_TAG, MARK_TAG, NAME_TAG, STORE_TAG, Tags, without_arn};
use super::state::{Cluster, Phase, SecurityGroup};
use super::usage::{Launches, price_of};
use crate::platform::World;
use crate::platform::gc::{Findings, Leftover, Owner, Resource, Verdict};
use crate::util::progress::Progress;
use crate::util::unread::Unread;

/// Half of what EMR allows the whole account for DescribeCluster in a region, so that others' applies go on.
const BURST: usize = 5;
const DESCRIBE_INTERVAL: Duration = Duration::from_secs(2);
/// EMR's rate for TerminateJobFlows.
const TERMINATE_INTERVAL: Duration = Duration::from_secs(2);
const ROLE_PREFIX: &str = "gpuplan-";

enum Found {
    Cluster(Box<Cluster>),
    Groups {
        region: String,
        groups: Vec<SecurityGroup>,
        needed_by: Option<String>,
    },
    /// A cluster in any region could need them.
    Roles {
        home: String,
        regions_read: BTreeSet<String>,
        needed_by: Option<String>,
    },
}

pub struct GcSearch<'a> {
    pub regions: &'a Regions,
    /// Where the calls go that concern the whole account.
    pub home: &'a str,
}

/// The clusters that have not ended, whoever they belong to. One without a mark may still use what has one.
type Clusters = BTreeMap<String, Option<Vec<Cluster>>>;

impl GcSearch<'_> {
    /// Without `chosen` regions, of all that are enabled. Fails only if nothing at all can be read.
    pub async fn run(&self, chosen: &[String], findings: &mut Findings) -> Result<()> {
        let client = self.regions.of(self.home);
        client.account().await?;
        let mut unread = Unread::default();
        let mut names = BTreeSet::from_iter(chosen.iter().cloned());
        if names.is_empty() {
            let context =
                || format!("cannot list the regions, so only {} was read: name them with --region", self.home);
            names.extend(unread.note(client.read(|api| api.regions()).await.with_context(context)));
            names.insert(self.home.to_owned());
        }
        let reads = names.iter().map(|region| async move {
            let client = self.regions.of(region);
            (region, futures::join!(read_clusters(&client), client.security_groups(GroupFilter::AnyMark)))
        });
        let mut clusters = Clusters::new();
        for (region, (listed, groups)) in join_all(reads).await {
            let listed = unread.note(listed.map(Some).with_context(|| format!("cannot list the clusters in {region}")));
            let groups = unread.note(groups.with_context(|| format!("cannot list the security groups in {region}")));
            findings.looked_in.extend(listed.as_ref().map(|_| region.clone()));
            findings.resources.extend(listed.iter().flatten().filter_map(cluster_resource));
            findings.resources.extend(group_resources(region, groups, listed.as_deref()));
            clusters.insert(region.clone(), listed);
        }
        let roles = unread.note(read_roles(&client).await.context("cannot list the roles"));
        findings.resources.extend(roles.into_iter().map(|(owner, names)| self.role_resource(owner, names, &clusters)));
        findings.unread.extend(unread.messages());
        Ok(())
    }

    fn role_resource(&self, owner: Owner, names: Vec<String>, clusters: &Clusters) -> Resource {
        let uses_them = |cluster: &Cluster| {
            let roles = [&cluster.fixed.service_role, &cluster.fixed.instance_profile].into_iter().flatten();
            roles.cloned().map(without_arn).any(|role| names.contains(&role))
        };
        let needed_by = clusters.iter().find_map(|(region, listed)| need(region, listed.as_deref(), &owner, uses_them));
        let regions_read = clusters.keys().cloned().collect();
        let leftover = Box::new(Found::Roles { home: self.home.to_owned(), regions_read, needed_by });
        Resource { owner, kind: "roles".to_owned(), ids: names, place: "IAM".to_owned(), deadline: None, leftover }
    }
}

/// A listing has no tags, so each cluster has to be described.
async fn read_clusters(client: &Client) -> Result<Vec<Cluster>> {
    let listed = client.read_all(|api, page| api.clusters(ClusterFilter::NotEnded, page)).await?;
    let mut clusters = Vec::new();
    for (index, listed) in listed.iter().enumerate() {
        if index >= BURST {
            tokio::time::sleep(DESCRIBE_INTERVAL).await;
        }
        clusters.extend(client.cluster(&listed.id).await?.filter(|cluster| cluster.phase != Phase::Ended));
    }
    Ok(clusters)
}

async fn read_roles(client: &Client) -> Result<BTreeMap<Owner, Vec<String>>> {
    let mut roles: BTreeMap<Owner, Vec<String>> = BTreeMap::new();
    for name in client.read_all(|api, page| api.role_names(page)).await? {
        if name.starts_with(ROLE_PREFIX)
            && let Some(owner) = client.read(|api| api.role(&name)).await?.and_then(|role| owner_of(&role.tags))
        {
            roles.entry(owner).or_default().push(name);
        }
    }
    Ok(roles)
}

pub(super) fn owner_of(tags: &Tags) -> Option<Owner> {
    let [name, environment, store, mark] =
        [NAME_TAG, ENVIRONMENT_TAG, STORE_TAG, MARK_TAG].map(|key| tags.get(key).cloned());
    Some(Owner { name, environment, store, mark: mark? })
}

fn cluster_resource(cluster: &Cluster) -> Option<Resource> {
    Some(Resource {
        owner: owner_of(&cluster.tags)?,
        kind: "cluster".to_owned(),
        ids: vec![cluster.id.clone()],
        place: cluster.region.clone(),
        deadline: cluster.latest_deadline(),
        leftover: Box::new(Found::Cluster(Box::new(cluster.clone()))),
    })
}

fn group_resources(region: &str, groups: Vec<SecurityGroup>, clusters: Option<&[Cluster]>) -> Vec<Resource> {
    let mut by_owner: BTreeMap<Owner, Vec<SecurityGroup>> = BTreeMap::new();
    for group in groups {
        if let Some(owner) = owner_of(&group.tags) {
            by_owner.entry(owner).or_default().push(group);
        }
    }
    let resource = |(owner, groups): (Owner, Vec<SecurityGroup>)| {
        let ids: Vec<String> = groups.iter().map(|group| group.id.clone()).collect();
        let uses_them = |cluster: &Cluster| cluster.fixed.named_groups().into_iter().any(|(_, id)| ids.contains(id));
        let needed_by = need(region, clusters, &owner, uses_them);
        let leftover = Box::new(Found::Groups { region: region.to_owned(), groups, needed_by });
        Resource { owner, kind: "security_groups".to_owned(), ids, place: region.to_owned(), deadline: None, leftover }
    };
    by_owner.into_iter().map(resource).collect()
}

/// Why a region's clusters, which are `None` if they could not be read, keep something of `owner`'s.
fn need(region: &str, clusters: Option<&[Cluster]>, owner: &Owner, uses: impl Fn(&Cluster) -> bool) -> Option<String> {
    let Some(clusters) = clusters else { return Some(format!("a cluster in {region} may need them")) };
    let user = clusters.iter().find(|cluster| cluster.tags.get(MARK_TAG) == Some(&owner.mark) || uses(cluster))?;
    Some(format!("cluster {} needs them until it has ended", user.id))
}

#[async_trait(?Send)]
impl Leftover for Found {
    fn needs_lock(&self) -> bool {
        !matches!(self, Self::Cluster(_))
    }

    async fn verdict(&self, world: &World, grace: SignedDuration) -> Result<Verdict> {
        let needed_by = match self {
            Self::Cluster(cluster) => return Ok(cluster_verdict(world, cluster, grace)),
            Self::Groups { needed_by, .. } | Self::Roles { needed_by, .. } => needed_by,
        };
        if let Some(need) = needed_by {
            return Ok(Verdict::stays(need));
        }
        let Launches(launches) = Launches::read(&world.records(), |_| false).await?;
        let Some(last) = launches.first() else {
            return Ok(Verdict::stays("the store has no record of a cluster, so they have no deadline"));
        };
        let Some(deadline) = last.deadline() else { return Ok(Verdict::stays("their stack has no deadline")) };
        let named = last.fixed.get("security_groups").and_then(|ids| ids.as_array());
        if let Self::Groups { groups, .. } = self
            && named.into_iter().flatten().any(|id| groups.iter().any(|group| *id == group.id))
        {
            return Ok(Verdict::stays("the blueprint now names them as existing groups"));
        }
        if let Self::Roles { regions_read, .. } = self
            && let Some(unseen) = launches.iter().find(|launch| !regions_read.contains(&launch.place.region))
        {
            return Ok(Verdict::Stays(format!("their stack has used {}, which was not read", unseen.place.region)));
        }
        Ok(Verdict::by_deadline(world, "their last cluster's", deadline, grace))
    }

    async fn hourly_usd(&self, world: &World) -> Option<f64> {
        if let Self::Cluster(cluster) = self { price_of(world, &world.stack, cluster).await } else { None }
    }

    /// A cluster is not waited for, so its groups and roles are left to a later `gc`.
    async fn remove(&self, world: &World, progress: &Progress) -> Result<()> {
        let (region, operation) = match self {
            Self::Cluster(cluster) => {
                world.emr.of(&cluster.region).send(&ClusterRequest::Terminate.to(&cluster.id)).await?;
                progress.note(&format!("emr.cluster: {} is ending", cluster.id));
                tokio::time::sleep(TERMINATE_INTERVAL).await;
                return Ok(());
            }
            Self::Groups { region, groups, .. } => (region, Operation::DeleteGroups(groups.clone())),
            Self::Roles { home, .. } => {
                let roles = OwnRoles::read(&world.emr.of(home), &world.stack).await?;
                (home, Operation::DeleteRoles(roles.deletion_requests()))
            }
        };
        Applier::new(world, region, &AssignedIds::default(), progress, true).perform(&operation, true).await
    }
}

fn cluster_verdict(world: &World, cluster: &Cluster, grace: SignedDuration) -> Verdict {
    match cluster.latest_deadline().map(|deadline| Verdict::by_deadline(world, "its", deadline, grace)) {
        _ if !cluster.is_alive() => Verdict::stays("it is ending already"),
        None => Verdict::stays("it has no deadline"),
        Some(Verdict::Expired(why)) if cluster.protected => {
            Verdict::Stays(format!("{why}, but it is protected from termination"))
        }
        Some(verdict) => verdict,
    }
}
