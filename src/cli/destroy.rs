use anyhow::{Context, Result};
use futures::future::join_all;

use super::appraise::has_compute;
use super::consent::Consent;
use super::input::{Checked, Input, refuse};
use super::leaving::Leaving;
use super::plan::{Planned, show};
use super::saved::Reviewed;
use super::stranded::Leftovers;
use super::{Exit, take_over};
use crate::apply::{Progress, Unlockable, execute};
use crate::diagnostic::{Code, Diagnostic};
use crate::interrupts::unless_interrupted;
use crate::observe::{Actual, Compute};
use crate::plan::{Mode, Operation, Plan, Report};
use crate::stack::{Folder, Stack};
use crate::store::Location;
use crate::stranded::stack_labelled;
use crate::target::emr;
use crate::terminal::complain;
use crate::world::World;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    consent: Consent,
    /// Also delete the stack's uploads, models, logs and run records from the store
    #[arg(long)]
    purge: bool,
    /// Destroy this stack instead, such as one that the blueprint named before
    #[arg(long, value_name = "STORE/NAME[.ENV]", value_parser = stack_at)]
    stack: Option<Stack>,
}

fn stack_at(root: &str) -> Result<Stack, &'static str> {
    let stack = root.trim_end_matches('/').rsplit_once('/').and_then(|(store, label)| {
        stack_labelled(label, store.parse().ok().filter(|store: &Location| store.bucket().is_some())?)
    });
    stack.ok_or("write it like s3://BUCKET/gpuplan/NAME, or s3://BUCKET/gpuplan/NAME.ENVIRONMENT")
}

pub async fn run(args: &Args) -> Result<Exit> {
    let mut checked = args.input.read_identity().map_err(|report| refuse(&report))?;
    if let Some(stack) = &args.stack {
        (checked.desired.stack, checked.is_stack_given) = (stack.clone(), true);
    }
    carry_out(&checked, &checked.world(), &Progress::on_stderr(), &args.input, &args.consent, args.purge, None).await
}

pub async fn carry_out(
    checked: &Checked,
    world: &World,
    progress: &Progress,
    input: &Input,
    consent: &Consent,
    purge: bool,
    reviewed: Option<&Reviewed>,
) -> Result<Exit> {
    let leaving = Leaving { input, checked, world, is_apply: false };
    if let Err(exit) = leaving.check_place(reviewed).await {
        return Ok(exit);
    }
    let destroy = async {
        let planned = plan(checked, world, purge).await;
        if let Some(reviewed) = reviewed {
            reviewed.check(checked, world, &planned, false).await?;
        }
        let Planned { plan, report, .. } = planned;
        show(&report)?;
        consent.take_over.permit(&report.diagnostics)?;
        if !report.changes.is_empty() {
            consent.ask("Destroy these?").await?;
        }
        let errors = execute(world, &plan.operations, false, progress).await.errors;
        Ok(if report.is_incomplete() { Exit::Error } else { Exit::Done }.unless(&errors))
    };
    let result = async {
        let store = &world.stack.store;
        let exists = world.storage.volume(store).exists().await.with_context(|| format!("cannot reach {store}"));
        if exists.context(Unlockable)? {
            return consent.locked(world, "destroy", progress, destroy).await;
        }
        // Compute must be removable even after its store has gone, and with it the lock.
        unless_interrupted(world, destroy).await?.unwrap_or(Ok(Exit::Interrupted))
    };
    let result = result.await;
    let is_unlockable = result.as_ref().is_err_and(anyhow::Error::is::<Unlockable>);
    let mut exit = result.unwrap_or_else(|error| Exit::report(&error));
    if is_unlockable && reviewed.is_none() {
        match unless_interrupted(world, end_clusters(checked, world, progress, consent)).await? {
            Some(ended) => exit = exit.unless(ended.err().as_slice()),
            None => exit = Exit::Interrupted,
        }
    }
    if exit != Exit::Done {
        complain(format_args!("\nThe stack is not destroyed yet. To finish: {}", leaving.destroy_command()));
    }
    leaving.report(exit).await;
    Ok(exit)
}

/// A store that is out of order must not keep a cluster billing. All else waits for the lock.
async fn end_clusters(checked: &Checked, world: &World, progress: &Progress, consent: &Consent) -> Result<()> {
    let Planned { plan, mut report, .. } = plan(checked, world, false).await;
    report.changes.retain(|change| change.address == emr::CLUSTER_ADDRESS);
    if report.changes.is_empty() {
        return Ok(());
    }
    complain("\nWithout the lock, only clusters can be ended.\n");
    show(&report)?;
    consent.take_over.permit(&report.diagnostics)?;
    consent.ask("Destroy these?").await?;
    let assigned = &emr::Assigned::default();
    let ends = plan.operations.iter().filter_map(|operation| match operation {
        Operation::Emr { region, operation: end @ emr::Operation::Terminate { .. } } => {
            Some(async move { emr::Actor::new(world, region, assigned, progress, true).perform(end, true).await })
        }
        _ => None,
    });
    join_all(ends).await.into_iter().collect()
}

pub async fn plan(checked: &Checked, world: &World, purge: bool) -> Planned {
    let plan = async {
        if let Some(objection) = emr::check_account(world, &checked.desired).await? {
            return Ok(Plan { diagnostics: vec![objection], ..Plan::default() });
        }
        let compute = checked.compute(true);
        let compute = Compute { borrowed: compute.borrowed.filter(|_| !checked.is_stack_given), ..compute };
        let actual = Actual::observe_compute(world, compute).await;
        let mut sizes = Vec::new();
        for folder in Folder::ALL.into_iter().filter(|_| purge) {
            let files = world.storage.list(&world.stack.folder(folder)).await?;
            sizes.extend(files.iter().filter(|(path, _)| folder.owns(path)).map(|(_, file)| file.size));
        }
        let mut plan = Plan::to_destroy(&actual, checked.desired.cluster(), &sizes);
        if !checked.is_stack_given {
            let leftovers = Leftovers::find(checked, world, &actual.emr.neighbours, has_compute(&actual)).await;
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
    let mut report = Report::new(Mode::Live, world.stack.environment.clone(), Vec::new());
    report.name = Some(world.stack.name.clone());
    report.costs_nothing();
    Planned::new(checked, report, plan.await)
}
