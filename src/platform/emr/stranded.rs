//! Finds the clusters that a blueprint started for a stack which it no longer names.

use anyhow::{Context, Result};
use futures::{StreamExt, stream};

use super::api::ListedCluster;
use super::cost::{SHUTDOWN_MINUTES, gpus_of};
use super::existing::{ExistingCluster, layout};
use super::gc::owner_of;
use super::preflight::read_catalogue;
use super::state::Cluster;
use super::usage::price_of;
use crate::model::blueprint::ExistingEmr;
use crate::model::compute::{Relation, Stranded};
use crate::model::cost::Bound;
use crate::platform::World;
use crate::platform::stranded::{Search, stack_labelled};
use crate::store::CONCURRENCY;
use crate::util::unread::Unread;

/// The other clusters in the stack's regions that have not ended.
#[derive(Debug, Default)]
pub struct Neighbours {
    /// Other stacks' clusters that have the name of this one's.
    pub(super) namesakes: Vec<Cluster>,
    /// The rest, each with its region.
    pub(super) listed: Vec<(String, ListedCluster)>,
}

pub async fn find_stranded(
    search: &Search<'_>,
    neighbours: &Neighbours,
    existing_cluster: Option<&ExistingEmr>,
    unread: &mut Unread,
) -> Vec<Stranded> {
    let world = search.world;
    let verdicts = stream::iter(&neighbours.listed).map(|(_, listed)| is_worth_describing(search, &listed.name));
    let verdicts: Vec<Result<bool>> = verdicts.buffered(CONCURRENCY).collect().await;
    let chosen = neighbours
        .listed
        .iter()
        .zip(verdicts)
        .filter_map(|((region, listed), verdict)| unread.note(verdict).then_some((region, &listed.id)));
    let mut wanted = Vec::from_iter(chosen);
    wanted.extend(existing_cluster.map(|table| (&table.region, &table.cluster_id)));

    let mut clusters = neighbours.namesakes.clone();
    for (region, id) in wanted {
        if clusters.iter().all(|known| known.id != *id) {
            clusters.extend(
                unread.note(world.emr.of(region).cluster(id).await.with_context(|| format!("cannot read {id}"))),
            );
        }
    }
    let mut found = Vec::new();
    for cluster in clusters.into_iter().filter(Cluster::is_alive) {
        let Some(stack) = owner_of(&cluster.tags).and_then(|owner| owner.stack()) else { continue };
        let is_existing = existing_cluster.is_some_and(|table| table.cluster_id == cluster.id);
        let relation = search.relation(&stack, unread).await.filter(|&relation| match relation {
            Relation::Former => is_existing || stack.mark() != world.stack.mark(),
            // Whoever names a cluster knows of it.
            Relation::Unknown | Relation::Namesake => !is_existing,
        });
        let Some(relation) = relation else { continue };
        let compute = cluster.as_compute(price_of(world, &stack, &cluster).await);
        let (max_runtime, hours_left) = (cluster.fixed.max_runtime, hours_left(world, &cluster));
        let launch_token = cluster.launch_token().map(ToOwned::to_owned);
        let gpus = match relation {
            // Policies count those of the cluster that the jobs run on anyway.
            Relation::Former if is_existing => Some(0.0),
            Relation::Former => gpus(world, cluster).await,
            _ => None,
        };
        let old = search.found(stack, relation, compute);
        let key = if old.stack.mark() == world.stack.mark() { super::existing::KEY } else { old.key };
        found.push(Stranded { key, launch_token, gpus, max_runtime, hours_left, ..old });
    }
    found
}

/// EMR describes one cluster a second for the whole account. By default a cluster is named after its stack, which the
/// store is quicker to tell about.
async fn is_worth_describing(search: &Search<'_>, name: &str) -> Result<bool> {
    let own = &search.world.stack;
    match stack_labelled(name, own.store.clone()).filter(|stack| !search.is_sibling(stack)) {
        Some(stack) if stack.name != own.name => search.may_have_made(&stack).await,
        stack => Ok(stack.is_some()),
    }
}

fn hours_left(world: &World, cluster: &Cluster) -> Option<f64> {
    let left = cluster.latest_deadline().filter(|_| !cluster.protected)?.duration_since(world.clock.now());
    Some((left.as_secs_f64() / 60.0 + f64::from(SHUTDOWN_MINUTES)).ceil() / 60.0).filter(|&hours| hours > 0.0)
}

pub(super) async fn gpus(world: &World, mut cluster: Cluster) -> Option<f64> {
    let client = world.emr.of(&cluster.region);
    cluster.details.groups = client.instance_groups(&cluster).await.ok()?;
    let running = ExistingCluster { layout: layout(&cluster), cluster };
    let pools = Vec::from_iter(running.pools());
    let types = pools.iter().flat_map(|pool| &pool.types).map(|(name, _)| name.as_str());
    let (catalogue, _) = read_catalogue(&client, types.collect(), &running.layout.release).await;
    pools.iter().map(|pool| gpus_of(pool, &catalogue)).sum::<Bound>().ok()
}
