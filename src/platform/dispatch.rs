//! The one list of the platforms.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::plan::{CommonSteps, Plan, StepId};
use super::spend::RecordedRun;
use super::stranded::Search;
use super::traits::{Perform, Platform, Runner};
use super::{emr, kubernetes, local};
use crate::model::blueprint::{ExistingEmr, Loaded};
use crate::model::change::{Action, Field};
use crate::model::compute::{LiveCompute, Stranded};
use crate::model::cost::Estimate;
use crate::model::desired::Desired;
use crate::model::diagnostic::Diagnostic;
use crate::model::failure::Cause;
use crate::model::run::{History, Placement, Salt};
use crate::model::spend::Rental;
use crate::store::artifact::UploadUse;
use crate::store::{Records, Store};
use crate::util::interrupts::Interrupts;
use crate::util::progress::Progress;
use crate::util::unread::Unread;

/// Everything outside the process that one stack touches. The planner never sees it.
pub struct World {
    pub store: Store,
    pub interrupts: Arc<dyn Interrupts>,
    /// For the jobs that need one. It is drawn once, so that all of a command's plans name their attempts alike.
    pub new_salt: Salt,
    pub emr: emr::Regions,
    pub preview: Previewer,
    pub yarn: Arc<dyn emr::ResourceManager>,
    pub kubernetes: kubernetes::Clusters,
}

impl Deref for World {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl World {
    /// The cause of an error that is about compute, and about no one attempt.
    pub async fn diagnose(&self, error: &str) -> Option<Cause> {
        emr::diagnose_error(self, error).await
    }
}

/// Shows a request to AWS as the SDK would send it.
pub type Previewer = emr::Previewer;

/// The ids that platforms assign during an apply: all that a plan does not know.
#[derive(Default)]
pub struct Assigned {
    pub(super) emr: emr::AssignedIds,
}

pub enum Target {
    Local(local::Machine),
    Emr(Box<emr::OwnCluster>),
    /// An EMR cluster that is not the stack's.
    Existing(ExistingEmr),
    Kubernetes(Box<kubernetes::Spec>),
}

impl Deref for Target {
    type Target = dyn Platform;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Local(machine) => machine,
            Self::Emr(cluster) => &**cluster,
            Self::Existing(table) => table,
            Self::Kubernetes(spec) => &**spec,
        }
    }
}

impl Target {
    /// Makes every check that needs no network, and adds its findings to `loaded`.
    pub fn resolve(loaded: &mut Loaded) -> (Desired, Self) {
        let (blueprint, findings) = (&loaded.blueprint, &mut Vec::new());
        let capabilities = emr::capabilities(blueprint).or_else(|| kubernetes::capabilities(blueprint));
        let desired =
            Desired::resolve(loaded, capabilities.unwrap_or_else(|| local::capabilities(blueprint)), findings);
        findings
            .extend([emr::check(loaded), kubernetes::check(loaded, &desired), local::check(loaded, &desired)].concat());
        let target = if let Some(table) = blueprint.own_cluster() {
            Self::Emr(Box::new(emr::OwnCluster::new(table, loaded, &desired, findings)))
        } else if let Some(table) = blueprint.existing_cluster() {
            Self::Existing(table.clone())
        } else if let Some(table) = &blueprint.kubernetes {
            Self::Kubernetes(Box::new(kubernetes::Spec::new(table, loaded, &desired.s3, findings)))
        } else {
            Self::Local(local::Machine { spark_master: desired.capabilities.spark.master.clone() })
        };
        loaded.report(std::mem::take(findings));
        (desired, target)
    }

    /// What the edited `fields` would do to a resource of `old`, unless they simply update it.
    pub fn explain_edit(&self, old: &Self, address: &str, fields: &mut [Field]) -> Option<(Action, String)> {
        emr::explain_edit(old.cluster()?, self.cluster()?, address, fields)
    }

    fn cluster(&self) -> Option<&emr::ClusterSpec> {
        if let Self::Emr(own) = self { Some(&own.spec) } else { None }
    }

    fn namespace(&self) -> Option<&kubernetes::Spec> {
        if let Self::Kubernetes(spec) = self { Some(spec) } else { None }
    }
}

/// What a stack has on each platform. It may have left something on one that is not its target any more.
#[derive(Debug, Default)]
pub struct Compute {
    pub(super) emr: emr::Actual,
    pub(super) kubernetes: kubernetes::Actual,
}

impl Compute {
    /// Looks at `target`, and at the places that the store has noted. With `is_leaving`, the stack is being destroyed.
    pub async fn observe(
        world: &World,
        records: &Records<'_>,
        target: Option<&Target>,
        is_leaving: bool,
        unread: &mut Unread,
    ) -> Self {
        let mut on_kubernetes = Unread::default();
        let (emr, kubernetes) = futures::join!(
            emr::observe(world, records, target.and_then(Target::cluster), unread),
            kubernetes::observe(world, records, target.and_then(Target::namespace), is_leaving, &mut on_kubernetes),
        );
        unread.0.extend(on_kubernetes.0);
        Self { emr, kubernetes }
    }

    /// Keeps from removal the cluster that the blueprint names as an existing one.
    pub fn spare(&mut self, cluster: &str) {
        self.emr.spare(cluster);
    }

    /// For when the store cannot be read: keeps from removal what alone may know an attempt's outcome.
    pub fn spare_outcomes(&mut self) {
        self.kubernetes.spare_finished_jobs();
    }

    pub fn is_empty(&self) -> bool {
        self.emr.clusters.is_empty() && self.kubernetes.live().is_empty()
    }

    /// What an attempt has to itself comes without a price, which only its record has.
    pub async fn live(&self, world: &World, unread: &mut Unread) -> Vec<LiveCompute> {
        [self.emr.live(world, unread).await, self.kubernetes.live()].concat()
    }

    /// What may be running, going by the store alone, and is no one attempt's.
    pub async fn recall(world: &World) -> Result<Vec<LiveCompute>> {
        emr::last_requested(world).await.map(Vec::from_iter)
    }

    /// The other places that the stack has used, each with why it cannot be reached from here.
    pub fn out_of_reach(&self) -> Vec<String> {
        self.emr.unreached().chain(self.kubernetes.unreached()).collect()
    }

    pub async fn find_stranded(
        &self,
        search: &Search<'_>,
        target: Option<&Target>,
        found: &mut Vec<Stranded>,
        unread: &mut Unread,
    ) {
        let existing = if let Some(Target::Existing(table)) = target { Some(table) } else { None };
        found.extend(emr::find_stranded(search, &self.emr.neighbours, existing, unread).await);
        if let Some(spec) = target.and_then(Target::namespace) {
            let jobs = kubernetes::find_stranded(search, spec, unread).await;
            found.extend(unread.note(jobs));
        }
    }

    /// Plans the removal of what is not at the target.
    pub fn plan_move(&self, plan: &mut Plan, target: &Target, history: &History, reason: &str) {
        if target.cluster().is_none() {
            emr::plan_removal(plan, &self.emr, None, reason);
        }
        kubernetes::plan_removal(plan, &self.kubernetes, history, false, reason);
    }

    pub fn plan_removal(&self, plan: &mut Plan, target: &Target, history: &History, reason: &str) {
        emr::plan_removal(plan, &self.emr, target.cluster(), reason);
        kubernetes::plan_removal(plan, &self.kubernetes, history, true, reason);
    }

    /// A purge takes the way to what this command cannot remove. `destroy_stack` is the command that names the stack.
    pub fn objections_to_purge(&self, destroy_stack: &str) -> Vec<Diagnostic> {
        let on_kubernetes = kubernetes::objection_to_purge(&self.kubernetes);
        on_kubernetes.into_iter().chain(self.emr.objections_to_purge(destroy_stack)).collect()
    }
}

#[derive(Clone, Debug)]
pub enum PlatformOperation {
    Local(local::Start),
    Emr(emr::Regional),
    Kubernetes(kubernetes::Operation),
}

impl Deref for PlatformOperation {
    type Target = dyn Perform;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Local(operation) => operation,
            Self::Emr(operation) => operation,
            Self::Kubernetes(operation) => operation,
        }
    }
}

impl Plan {
    /// Writes the edges of the platforms' steps. Returns the steps after which the compute is as planned.
    pub fn order_platforms(&mut self, common: &CommonSteps) -> Vec<StepId> {
        [emr::order(self, common), kubernetes::order(self, common), local::order(self, common)].concat()
    }

    /// A cluster's record keeps its price, from which a later plan tells what a run cost.
    pub fn note_price(&mut self, estimate: &Estimate) {
        emr::note_price(self, estimate);
    }

    pub fn launches_cluster(&self) -> bool {
        emr::launches_cluster(self)
    }
}

impl Placement {
    pub fn runner(&self) -> &dyn Runner {
        match self {
            Self::Local(placement) => placement,
            Self::Emr(placement) => placement,
            Self::Kubernetes(placement) => placement,
        }
    }

    /// Gives what an hour at any of `placements` cost, as the last plan before a time priced it.
    pub async fn prices(
        records: &Records<'_>,
        placements: Vec<&Self>,
    ) -> impl Fn(&Self, Timestamp) -> Option<f64> + use<> {
        let on_emr = placements.into_iter().filter_map(|any| if let Self::Emr(own) = any { Some(own) } else { None });
        // A price only informs, so a launch record that cannot be read leaves it unknown.
        let launches = emr::Launches::behind(records, on_emr.collect()).await.unwrap_or_default();
        move |placement, time| match placement {
            Self::Local(_) => Some(0.0),
            Self::Emr(placement) => launches.hourly_usd(placement, time),
            Self::Kubernetes(placement) => placement.hourly_usd,
        }
    }
}

/// The compute that a stack has paid for. Tells each run which of it was its own.
pub(super) async fn rentals(
    records: &Records<'_>,
    runs: &mut [RecordedRun],
    live: Option<&World>,
) -> Result<Vec<Rental>> {
    Ok([emr::rentals(records, runs, live).await?, kubernetes::rentals(records, runs, live).await].concat())
}

/// The uploads that clusters have yet to read, and that no attempt's record names.
pub async fn uploads_in_use(world: &World, records: &Records<'_>, target: &Target) -> Result<Vec<UploadUse>> {
    let existing = if let Target::Existing(table) = target { Some(table) } else { None };
    emr::uploads_in_use(world, records, target.cluster(), existing).await
}

/// Writes down the ends of compute that no attempt's outcome gives.
pub async fn record_ends(world: &World, records: &Records<'_>, progress: &Progress) -> Result<()> {
    emr::record_ends(world, records, progress).await?;
    kubernetes::record_ends(world, records).await
}

/// Whether a platform has failed to answer, as opposed to having refused.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(kubernetes::Error::is_transient) || crate::util::aws_error::is_transient(error)
}
