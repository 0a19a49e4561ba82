//! A cluster that is not the stack's. gpuplan adds and cancels its own steps there, and does nothing else to it.

use anyhow::{Context, Result};

use super::attempt::Steps;
use super::capacity;
use super::observe::Actual;
use super::operation::{Batch, Operation};
use super::plan::{copy_change, note_that_hdfs_is_unseen};
use super::preflight::read_catalogue;
use super::script::{self, HdfsCopy};
use super::state::{Activity, Cluster, InstanceGroup, Role, Step};
use super::yarn::Layout;
use crate::blueprint::{ExistingEmr, Pool};
use crate::desired::Desired;
use crate::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::observe::Inputs;
use crate::plan::{Plan, Runs};
use crate::text::counted;
use crate::world::World;

const KEY: &str = "emr.cluster_id";

#[derive(Debug)]
pub struct ExistingCluster {
    pub cluster: Cluster,
    pub layout: Layout,
}

impl ExistingCluster {
    /// As far as run keys need it.
    pub async fn read(world: &World, table: &ExistingEmr) -> Result<Self> {
        describe(world, table).await.map(|cluster| Self { layout: layout(&cluster), cluster })
    }

    /// Every set of nodes that it has now.
    pub fn pools(&self) -> impl Iterator<Item = Pool> {
        let groups = self.cluster.details.groups.iter();
        groups.filter(|group| group.activity != Activity::Ended && group.requested.total() > 0).map(pool)
    }
}

pub async fn describe(world: &World, ExistingEmr { cluster_id, region, .. }: &ExistingEmr) -> Result<Cluster> {
    let client = world.emr.of(region);
    let found = client.cluster(cluster_id).await?;
    let mut cluster = found.with_context(|| format!("{KEY}: this account has no cluster {cluster_id} in {region}"))?;
    cluster.details.groups = client.instance_groups(&cluster).await?;
    Ok(cluster)
}

fn pool(group: &InstanceGroup) -> Pool {
    let types = group.nodes.types().map(|name| (name.clone(), KeyPath::from(KEY))).collect();
    Pool { name: group.role.name().to_owned(), key: KEY.into(), count: group.requested.total(), types }
}

pub fn layout(cluster: &Cluster) -> Layout {
    let with_role = |role| {
        let groups = cluster.details.groups.iter();
        groups
            .filter(move |group| group.role == role && group.activity != Activity::Ended && group.requested.total() > 0)
    };
    let mut workers: Vec<&InstanceGroup> = with_role(Role::Core).chain(with_role(Role::Task)).collect();
    if workers.is_empty() {
        workers.extend(with_role(Role::Primary));
    }
    let mut configurations = cluster.configurations.clone();
    for (classification, properties) in
        with_role(Role::Primary).chain(workers.first().copied()).flat_map(|group| group.overrides.clone())
    {
        configurations.entry(classification).or_default().extend(properties);
    }
    Layout {
        release: cluster.fixed.release.clone().unwrap_or_default(),
        primary: with_role(Role::Primary).flat_map(|group| pool(group).types).collect(),
        pools: workers.into_iter().map(pool).collect(),
        configurations,
        is_shared: true,
        measured: None,
    }
}

impl Actual {
    /// A cluster that the stack once created may now be the one that `cluster_id` names. That stays, with all that it needs,
    /// until `destroy --stack`.
    pub fn spare(&mut self, table: &ExistingEmr) {
        if self.clusters.iter().any(|cluster| cluster.id == table.cluster_id) {
            self.clusters.retain(|cluster| cluster.id != table.cluster_id);
            (self.groups, self.roles) = Default::default();
            self.spared = Some(table.cluster_id.clone());
        }
    }

    pub async fn observe_existing(&mut self, world: &World, table: &ExistingEmr, copies: &[HdfsCopy]) -> Result<()> {
        let (client, mut cluster) = (world.emr.of(&table.region), describe(world, table).await?);
        let mut layout = layout(&cluster);
        let types = layout.primary.iter().chain(layout.pools.iter().flat_map(|pool| &pool.types));
        let has_every_copy = |steps: &[Step]| copies.iter().all(|copy| copy.latest_step(steps).is_some());
        let (steps, (catalogue, mut unchecked), measured) = tokio::join!(
            client.steps(&table.cluster_id, has_every_copy),
            read_catalogue(&client, types.map(|(name, _)| name.as_str()).collect(), &layout.release),
            async {
                world.yarn.nodes(table.resource_manager_url.as_ref().context("set emr.resource_manager_url")?).await
            },
        );
        match measured.and_then(capacity::running_nodes) {
            Ok(nodes) => layout.measured = Some(nodes),
            Err(cause) => unchecked
                .push(Unchecked { code: "free-capacity", reason: format!("whether there is room now: {cause:#}") }),
        }
        cluster.details.steps = steps?;
        (self.catalogue, self.unchecked, self.existing_cluster) =
            (catalogue, unchecked, Some(ExistingCluster { cluster, layout }));
        Ok(())
    }
}

pub fn plan(plan: &mut Plan, table: &ExistingEmr, desired: &Desired, inputs: &Inputs, actual: &Actual, runs: &Runs) {
    if runs.new.is_empty() {
        return;
    }
    let cluster = actual.existing_cluster.as_ref().map(|existing_cluster| &existing_cluster.cluster);
    plan.unchecked.extend(actual.unchecked.iter().cloned());
    plan.diagnostics.extend(cluster.and_then(objection).map(|problem| problem.at(KEY)));
    let ahead = cluster.map_or(0, |cluster| cluster.details.steps.iter().filter(|step| step.state.is_active()).count());
    if cluster.is_some_and(|cluster| ahead >= cluster.step_concurrency as usize) {
        runs.new.iter().for_each(|new| {
            plan.advise(&new.at, Some(format!("it would wait for {} ahead of it", counted(ahead, "step"))))
        });
    }

    let mut copies = script::hdfs_copies(desired, inputs);
    let steps = Steps { desired, inputs, copies: &copies, region: &table.region, shares_cluster: true };
    let (job_steps, step_suffix) = (Vec::from_iter(runs.new.iter().map(|new| steps.script(new))), steps.name_suffix());
    note_that_hdfs_is_unseen(plan, &copies);
    copies.retain(|copy| cluster.is_none_or(|cluster| !copy.is_on(cluster)));
    plan.changes.extend(copies.iter().map(|copy| copy_change(copy, cluster)));

    let steps = copies.iter().map(|copy| script::copy(copy, &desired.stack)).chain(job_steps).collect();
    let batch = Batch { steps, attempts: runs.new.clone(), step_suffix };
    let submit =
        Operation::Submit { cluster: table.cluster_id.clone(), batch, releases: Vec::new(), lets_it_end: false };
    plan.operations.push(submit.within(&table.region));
}

fn objection(cluster: &Cluster) -> Option<Diagnostic> {
    let has_spark = cluster.fixed.applications.iter().any(|name| name.eq_ignore_ascii_case("spark"));
    let message = match (cluster.is_alive(), has_spark) {
        (false, _) => format!("cluster {} has ended: {}", cluster.id, cluster.reason),
        (_, false) => format!("cluster {} has no Spark, through which every job on EMR runs", cluster.id),
        _ => return None,
    };
    Some(Diagnostic::error(Code::MissingCluster, message, "name another, or describe one for gpuplan to create"))
}
