//! Removes a stack's compute, and on request what it has stored.

use anyhow::{Context, Result};
use futures::future::join_all;

use super::exit_summary::ExitSummary;
use super::locked::{locked, unless_interrupted};
use super::plan::Planned;
use super::report::{Mode, PlanReport};
use super::saved_plan::Reviewed;
use super::{Checked, Engine, Exit, StrandedCompute, spend, take_over};
use crate::engine::executor::execute;
use crate::engine::observe::Actual;
use crate::model::stack::Folder;
use crate::platform::{Assigned, Execution, Operation, Plan, World};
use crate::store::Unlockable;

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
            let errors = execute(world, &plan.steps, false, frontend.progress()).await.errors;
            let exit = frontend.fail_on(&errors, if report.is_incomplete() { Exit::Error } else { Exit::Done });
            if !purge {
                Box::pin(spend::update_records(world, frontend.progress())).await;
            }
            Ok(exit)
        };
        let result = async {
            if world.store.exists().await.context(Unlockable)? {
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
        let ends = Vec::from_iter(
            plan.operations().filter_map(Operation::platform).filter(|own| own.ended_cluster().is_some()),
        );
        let addresses = Vec::from_iter(ends.iter().filter_map(|end| end.subject()).map(|(address, _)| address));
        report.changes.retain(|change| addresses.contains(&change.address));
        if report.changes.is_empty() {
            return Ok(());
        }
        frontend.message("\nWithout the lock, only clusters can be ended.\n");
        frontend.show_plan(&report)?;
        take_over::permit(self.take_over, &report.diagnostics)?;
        frontend.confirm("Destroy these?").await?;
        let (progress, assigned) = (frontend.progress(), &Assigned::default());
        let execution = Execution { world, progress, assigned, is_watching: true, all_jobs_succeeded: true };
        join_all(ends.iter().map(|end| end.perform(&execution))).await.into_iter().collect()
    }
}

pub async fn plan(checked: &Checked, world: &World, purge: bool) -> Planned {
    let plan = async {
        if let Some(objection) = checked.target.check_account(world).await? {
            return Ok(Plan { diagnostics: vec![objection], ..Plan::default() });
        }
        let mut actual = Actual::observe_compute(world, checked.located_target(), true).await;
        checked.target.existing_cluster().filter(|_| !checked.is_stack_given).inspect(|id| actual.compute.spare(id));
        let mut sizes = Vec::new();
        for folder in Folder::ALL.into_iter().filter(|_| purge) {
            let files = world.storage.list(&world.stack.folder(folder)).await?;
            sizes.extend(files.iter().filter(|(path, _)| folder.owns(path)).map(|(_, file)| file.size));
        }
        let mut plan = Plan::to_destroy(&actual, &checked.target, &sizes);
        if !checked.is_stack_given {
            let leftovers = StrandedCompute::find(checked, world, &actual.compute, !actual.compute.is_empty()).await;
            plan.diagnostics.extend(leftovers.warnings());
            plan.unchecked.extend(leftovers.unchecked);
        }
        if !sizes.is_empty() {
            plan.diagnostics.extend(actual.compute.objections_to_purge(&checked.command_to_destroy(&world.stack)));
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
