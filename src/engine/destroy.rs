//! Removes a stack's compute, and on request what it has stored.

use anyhow::{Context, Result};
use futures::future::join_all;

use super::evaluate::has_compute;
use super::exit_summary::ExitSummary;
use super::locked::{locked, unless_interrupted};
use super::plan::Planned;
use super::saved_plan::Reviewed;
use super::{Checked, Engine, Exit, StrandedCompute, take_over};
use crate::diagnostic::{Code, Diagnostic};
use crate::executor::{Unlockable, execute};
use crate::observe::{Actual, Compute};
use crate::plan::{Mode, Operation, Plan, PlanReport};
use crate::platform::emr;
use crate::stack::Folder;
use crate::world::World;

impl Engine<'_> {
    pub async fn destroy(&self, purge: bool, reviewed: Option<&Reviewed>) -> Result<Exit> {
        let Self { checked, world, frontend, lock_timeout, .. } = *self;
        let exit_summary = ExitSummary { engine: self, is_apply: false };
        if let Err(exit) = exit_summary.check_place(reviewed).await {
            return Ok(exit);
        }
        let destroy = async {
            let planned = plan(checked, world, purge).await;
            if let Some(reviewed) = reviewed {
                reviewed.check(self, &planned, false).await?;
            }
            let Planned { plan, report, .. } = planned;
            frontend.show_plan(&report)?;
            take_over::permit(self.take_over, &report.diagnostics)?;
            if !report.changes.is_empty() {
                frontend.confirm("Destroy these?").await?;
            }
            let errors = execute(world, &plan.operations, false, frontend.progress()).await.errors;
            Ok(frontend.fail_on(&errors, if report.is_incomplete() { Exit::Error } else { Exit::Done }))
        };
        let result = async {
            let store = &world.stack.store;
            let exists = world.storage.bucket_exists(store).await.with_context(|| format!("cannot reach {store}"));
            if exists.context(Unlockable)? {
                return locked(world, frontend, "destroy", lock_timeout, destroy).await;
            }
            // Compute must be removable even after its store has gone, and with it the lock.
            unless_interrupted(world, destroy).await?.unwrap_or(Ok(Exit::Interrupted))
        };
        let result = result.await;
        let is_unlockable = result.as_ref().is_err_and(anyhow::Error::is::<Unlockable>);
        let mut exit = result.unwrap_or_else(|error| frontend.fail(&error));
        if is_unlockable && reviewed.is_none() {
            match unless_interrupted(world, self.end_clusters()).await? {
                Some(ended) => exit = frontend.fail_on(ended.err().as_slice(), exit),
                None => exit = Exit::Interrupted,
            }
        }
        if exit != Exit::Done {
            frontend
                .message(&format!("\nThe stack is not destroyed yet. To finish: {}", exit_summary.destroy_command()));
        }
        exit_summary.report(exit).await;
        Ok(exit)
    }

    /// A store that is out of order must not keep a cluster billing. All else waits for the lock.
    async fn end_clusters(&self) -> Result<()> {
        let Self { checked, world, frontend, .. } = *self;
        let Planned { plan, mut report, .. } = plan(checked, world, false).await;
        report.changes.retain(|change| change.address == emr::CLUSTER_ADDRESS);
        if report.changes.is_empty() {
            return Ok(());
        }
        frontend.message("\nWithout the lock, only clusters can be ended.\n");
        frontend.show_plan(&report)?;
        take_over::permit(self.take_over, &report.diagnostics)?;
        frontend.confirm("Destroy these?").await?;
        let assigned = &emr::Assigned::default();
        let ends = plan.operations.iter().filter_map(|operation| match operation {
            Operation::Emr { region, operation: end @ emr::Operation::Terminate { .. } } => Some(async move {
                emr::Applier::new(world, region, assigned, frontend.progress(), true).perform(end, true).await
            }),
            _ => None,
        });
        join_all(ends).await.into_iter().collect()
    }
}

pub async fn plan(checked: &Checked, world: &World, purge: bool) -> Planned {
    let plan = async {
        if let Some(objection) = emr::check_account(world, &checked.desired).await? {
            return Ok(Plan { diagnostics: vec![objection], ..Plan::default() });
        }
        let compute = checked.compute(true);
        let compute =
            Compute { existing_cluster: compute.existing_cluster.filter(|_| !checked.is_stack_given), ..compute };
        let actual = Actual::observe_compute(world, compute).await;
        let mut sizes = Vec::new();
        for folder in Folder::ALL.into_iter().filter(|_| purge) {
            let files = world.storage.list(&world.stack.folder(folder)).await?;
            sizes.extend(files.iter().filter(|(path, _)| folder.owns(path)).map(|(_, file)| file.size));
        }
        let mut plan = Plan::to_destroy(&actual, checked.desired.cluster(), &sizes);
        if !checked.is_stack_given {
            let leftovers = StrandedCompute::find(checked, world, &actual.emr.neighbours, has_compute(&actual)).await;
            plan.diagnostics.extend(leftovers.warnings());
            plan.unchecked.extend(leftovers.unchecked);
        }
        if let Some(id) = actual.emr.spared.as_ref().filter(|_| purge) {
            let message = format!("the store is the only record that cluster {id} is this stack's to end");
            let help = format!("to end it and purge: {} --purge", checked.command_to_destroy(&world.stack));
            plan.diagnostics.push(Diagnostic::error(Code::OtherStack, message, help).at("emr.cluster_id"));
        }
        take_over::warn(&mut plan, world).await;
        if actual.history.0.is_empty() && !actual.unread.0.is_empty() {
            take_over::warn_of_unseen_runs(&mut plan, world).await;
        }
        Ok(plan)
    };
    let mut report = PlanReport::new(Mode::Live, world.stack.environment.clone(), Vec::new());
    report.name = Some(world.stack.name.clone());
    report.costs_nothing();
    Planned::new(checked, report, plan.await)
}
