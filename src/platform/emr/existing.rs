//! A cluster that is not the stack's. gpuplan adds and cancels its own steps there, and does nothing else to it.

use crate::model::blueprint::Release;
use crate::platform::PendingJobs;
use std::path::Path;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::account::{check_account, place};
use super::attempt::Steps;
use super::cost::gpus_of;
use super::environment::describe_environment;
use super::observe::Actual;
use super::operation::Operation;
use super::plan::{copy_change, note_that_hdfs_is_unseen};
use super::preflight::read_catalogue;
use super::schedule::Schedule;
use super::script::HdfsCopy;
use super::ssh_sources::{as_fact, read_ssh_sources};
use super::state::{Activity, Cluster, InstanceGroup, Role, Step};
use super::target::{instance_types, is_guess, tagged};
use super::trainer::{NodePlatform, find_trainer};
use super::trials::fit_trials;
use super::yarn::Layout;
use super::{capacity, script};
use crate::model::blueprint::properties::Given;
use crate::model::blueprint::{ExistingEmr, JobDefinition, Loaded, Pool, TargetKind};
use crate::model::cost::{Bound, Estimate};
use crate::model::desired::{Desired, Job};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::model::inputs::{FoundTrainer, Inputs};
use crate::model::policy::{Facts, Unknown};
use crate::model::run::{History, KeyInputs, Placement};
use crate::model::saved_plan;
use crate::model::sizing::Sizing;
use crate::platform::World;
use crate::platform::dispatch::Compute;
use crate::platform::plan::Plan;
use crate::platform::traits::{Part, PlanContext, Platform, SshSources};
use crate::util::text::counted;

pub const KEY: &str = "emr.cluster_id";

#[derive(Debug)]
pub struct ExistingCluster {
    pub cluster: Cluster,
    pub layout: Layout,
}

impl ExistingCluster {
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
    let (name, count, weights) = (group.role.name().to_owned(), group.requested.total(), group.nodes.weights.clone());
    Pool { name, key: KEY.into(), count, on_demand_count: group.requested.on_demand, types, weights }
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
        may_have_own_driver: true,
        task_nodes_due: None,
    }
}

impl Actual {
    /// A cluster that the stack once created may now be the one that `cluster_id` names. That stays, with all that it needs,
    /// until `destroy --stack`.
    pub fn spare(&mut self, id: &str) {
        if self.clusters.extract_if(.., |cluster| cluster.id == id).count() > 0 {
            (self.groups, self.roles) = Default::default();
            self.spared = Some(id.to_owned());
        }
    }

    pub fn objections_to_purge(&self, destroy_stack: &str) -> impl Iterator<Item = Diagnostic> {
        let unreached = self.out_of_reach.first().map(|place| {
            let message = format!("the store is the only record that this stack has used account {}", place.account);
            Diagnostic::error(
                Code::OtherAccount,
                message,
                "destroy it with that account's credentials, and purge from there",
            )
        });
        let spared = self.spared.as_ref().map(|id| {
            let message = format!("the store is the only record that cluster {id} is this stack's to end");
            Diagnostic::error(Code::OtherStack, message, format!("to end it and purge: {destroy_stack} --purge"))
                .at(KEY)
        });
        unreached.into_iter().chain(spared)
    }

    async fn observe_existing(&mut self, world: &World, table: &ExistingEmr, copies: &[HdfsCopy]) -> Result<()> {
        let (client, mut cluster) = (world.emr.of(&table.region), describe(world, table).await?);
        let mut layout = layout(&cluster);
        let types = layout.primary.iter().chain(layout.pools.iter().flat_map(|pool| &pool.types));
        let has_every_copy = |steps: &[Step]| copies.iter().all(|copy| copy.latest_step(steps).is_some());
        let (steps, (catalogue, mut unchecked), measured) = futures::join!(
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

#[async_trait(?Send)]
impl Platform for ExistingEmr {
    fn region(&self) -> Option<&String> {
        Some(&self.region)
    }

    fn existing_cluster(&self) -> Option<&str> {
        Some(&self.cluster_id)
    }

    fn is_guess(&self, part: Part, loaded: &Loaded) -> bool {
        is_guess(part, loaded)
    }

    fn fit(&self, job: &Job, Compute { emr, .. }: &Compute) -> Sizing {
        let Some(existing) = &emr.existing_cluster else {
            let reason = format!("that {} fits {}: a live plan checks this", job.resources.key, self.cluster_id);
            return Sizing { unchecked: vec![Unchecked { code: "fit", reason }], ..Sizing::as_given(&job.resources) };
        };
        existing.layout.fit(job, &emr.catalogue)
    }

    fn describe_runtime(&self, job: &JobDefinition, compute: &Compute, key_inputs: &mut KeyInputs) {
        let release = compute.emr.existing_cluster.as_ref().map_or("not read", |existing| &existing.layout.release);
        key_inputs.add("runtime", job.work.runs_users_code().then_some(release));
    }

    fn describe_environment(
        &self,
        job: &JobDefinition,
        inputs: &Inputs,
        compute: &Compute,
        key_inputs: &mut KeyInputs,
    ) {
        if let Some(ExistingCluster { cluster, layout }) = &compute.emr.existing_cluster {
            describe_environment(job, &cluster.fixed, &layout.configurations, inputs, key_inputs);
        }
    }

    fn unpinned(&self, job: &JobDefinition) -> Vec<String> {
        Vec::from_iter(job.work.runs_users_code().then(|| "what is installed on the existing cluster".to_owned()))
    }

    fn keeps(&self, placement: &Placement, compute: &Compute) -> bool {
        let Placement::Emr(placement) = placement else { return false };
        compute.emr.existing_cluster.as_ref().is_some_and(|existing| placement.is_on(&existing.cluster))
    }

    fn plan(&self, plan: &mut Plan, context: &PlanContext<'_>) {
        plan_steps(plan, self, context);
    }

    fn estimate(&self, _: &Desired, jobs: &PendingJobs, _: &History, _: &Compute) -> Estimate {
        let basis = format!("{} is an existing cluster, and costs this stack nothing", self.cluster_id);
        Estimate::nothing((!jobs.is_empty()).then_some(basis))
    }

    fn facts<'a>(&self, desired: &Desired, estimate: &'a Estimate, live: Option<(&Compute, SshSources)>) -> Facts<'a> {
        let (compute, ssh_sources) = live.unzip();
        let found = compute.and_then(|Compute { emr, .. }| Some((emr.existing_cluster.as_ref()?, &emr.catalogue)));
        let found = || found.ok_or(Unknown::NeedsLivePlan);
        let help = "have its owner tag it, or name another";
        Facts {
            gpus: found().and_then(|(existing, catalogue)| {
                let gpus: Bound = existing.pools().map(|pool| gpus_of(&pool, catalogue)).sum();
                Ok(Given::new(gpus? + estimate.gpus.clone()?, KEY))
            }),
            instance_types: found().map(|(existing, _)| existing.pools().flat_map(instance_types).collect()),
            regions: Ok(vec![Given::new(self.region.clone(), "emr.region")]),
            tagged: found().map(|(existing, _)| tagged(KEY, &existing.cluster.tags, help)),
            ssh_sources: as_fact(ssh_sources, KEY.into()),
            ..Facts::new(Given::new(TargetKind::BorrowedEmr, KEY), self.teardown(), desired, estimate)
        }
    }

    async fn check_account(&self, world: &World) -> Result<Option<Diagnostic>> {
        let allowed = self.allowed_accounts.as_ref().map(|ids| Vec::from_iter(ids.iter().map(|id| id.0.clone())));
        check_account(world, &self.region, allowed.as_deref()).await
    }

    async fn place(&self, world: &World) -> Result<saved_plan::Facts> {
        place(world, &self.region).await
    }

    async fn find_trainer(&self, world: Option<&World>, named: Option<&Path>) -> Result<Option<FoundTrainer>> {
        let Some(world) = world else { return Ok(None) };
        let Some(nodes) = NodePlatform::of_existing(world, self).await? else { return Ok(None) };
        Ok(Some(find_trainer(&nodes, named).await))
    }

    async fn observe_runtime(&self, world: &World, compute: &mut Compute) -> Result<()> {
        let cluster = describe(world, self).await?;
        compute.emr.existing_cluster = Some(ExistingCluster { layout: layout(&cluster), cluster });
        Ok(())
    }

    async fn observe_details(
        &self,
        world: &World,
        desired: &Desired,
        inputs: &Inputs,
        compute: &mut Compute,
    ) -> Result<()> {
        compute.emr.observe_existing(world, self, &script::hdfs_copies(desired, inputs)).await
    }

    async fn ssh_sources(&self, world: &World, compute: &Compute) -> SshSources {
        read_ssh_sources(world, &self.region, &compute.emr.existing_cluster.as_ref()?.cluster.fixed).await
    }
}

fn plan_steps(plan: &mut Plan, table: &ExistingEmr, context: &PlanContext<'_>) {
    let (PlanContext { desired, inputs, runs, .. }, actual) = (*context, &context.compute.emr);
    if runs.new.is_empty() {
        return;
    }
    let cluster = actual.existing_cluster.as_ref().map(|existing_cluster| &existing_cluster.cluster);
    plan.unchecked.extend(actual.unchecked.iter().cloned());
    plan.diagnostics.extend(cluster.and_then(objection).map(|problem| problem.at(KEY)));
    let ahead = cluster.map_or(0, |cluster| cluster.details.steps.iter().filter(|step| step.state.is_active()).count());
    if cluster.is_some_and(|cluster| ahead >= cluster.step_concurrency as usize) {
        runs.new
            .iter()
            .for_each(|new| plan.advise(&new.at, &format!("it would wait for {} ahead of it", counted(ahead, "step"))));
    }

    let release = cluster.and_then(|cluster| Release::of_label(cluster.fixed.release.as_ref()?));
    let mut copies = script::hdfs_copies(desired, inputs);
    let schedule = &match &actual.existing_cluster {
        Some(ExistingCluster { cluster, layout }) => {
            fit_trials(plan, context, layout);
            Schedule::new(cluster.step_concurrency, plan, context, layout)
        }
        None => Schedule::serial(true, plan, context),
    };
    let steps = Steps {
        schedule,
        desired,
        inputs,
        copies: &copies,
        region: &table.region,
        shares_cluster: true,
        release,
        task_nodes_due: None,
    };
    let mut batch = steps.batch(runs);
    note_that_hdfs_is_unseen(plan, &copies);
    copies.retain(|copy| cluster.is_none_or(|cluster| !copy.is_on(cluster)));
    plan.changes.extend(copies.iter().map(|copy| copy_change(copy, cluster)));

    batch.steps.splice(..0, copies.iter().map(|copy| script::copy(copy, &desired.stack)));
    let submit =
        Operation::Submit { cluster: table.cluster_id.clone(), batch, releases: Vec::new(), lets_it_end: false };
    plan.add(submit.within(&table.region));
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
