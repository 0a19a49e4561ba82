use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use serde::Serialize;

use super::leaving::Leaving;
use super::selection::{Selected, Selection};
use super::take_over::{self, TakeOver};
use super::{Exit, Format};
use crate::activity::{Activity, ComputeState};
use crate::apply::{Progress, close, stop};
use crate::interrupts::unless_interrupted;
use crate::run::{AttemptId, Claim, Entry, Placement, Status, record_outcome};
use crate::target::kubernetes;
use crate::terminal::{complain, print, print_json, printable};
use crate::world::World;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    take_over: TakeOver,
    /// How to print what was stopped
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Nothing is asked, but a script that gives this to every command must not leave a job running.
    #[arg(long, short, hide = true)]
    yes: bool,
}

/// Its JSON form is public.
#[derive(Serialize)]
struct Report {
    format_version: u32,
    stopped: Vec<Stopped>,
}

#[derive(Serialize)]
struct Stopped {
    job: String,
    run: AttemptId,
    /// A job may finish before it is stopped.
    status: Status,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let selected = args.selection.read()?;
    carry_out(args, &selected, &selected.checked.world(), &Progress::on_stderr()).await
}

pub async fn carry_out(args: &Args, selected: &Selected, world: &World, progress: &Progress) -> Result<Exit> {
    let Selected { input, checked, .. } = selected;
    let leaving = Leaving { input, checked, world, is_apply: false };
    if let Err(exit) = leaving.check_place(None).await {
        return Ok(exit);
    }
    let result = unless_interrupted(world, cancel(args, selected, world, progress)).await?;
    let exit = result.unwrap_or(Ok(Exit::Interrupted)).unwrap_or_else(|error| Exit::report(&error));
    leaving.report_what_stays().await;
    Ok(exit)
}

async fn cancel(args: &Args, selected: &Selected, world: &World, progress: &Progress) -> Result<Exit> {
    let activity = Activity::read(world, selected.checked.compute(false)).await;
    if let Some(failure) = activity.unread.first().filter(|_| activity.runs.is_empty()) {
        return Err(anyhow!("{failure}"));
    }
    selected.check_job(activity.runs.iter().map(|run| &run.at.job))?;
    let chosen = || activity.runs.iter().filter(|run| selected.includes(&run.at.job));
    // A step that EMR does not list may still be waiting for its turn.
    let mut late = Vec::new();
    for run in chosen().filter(|run| !run.is_recorded && run.status == Status::Interrupted) {
        if let (Some(seen), Some(Placement::Emr(_))) = (&run.outcome, run.placement())
            && close(world, &run.at, seen, progress).await.is_err()
        {
            late.push(&run.at);
        }
    }
    let to_stop =
        chosen().filter(|run| run.may_be_live() || late.contains(&&run.at) || has_unfinished_job(run, &activity));
    let to_stop: Vec<(&Entry, &Claim)> = to_stop.filter_map(|run| Some((run, run.claim.as_ref()?))).collect();
    let live = to_stop.iter().filter(|(run, _)| run.may_be_live()).map(|(_, claim)| *claim);
    args.take_over.permit(&take_over::objections(world, live).await)?;

    let ends = to_stop.iter().map(|&(run, claim)| async move {
        let status = end(world, run, claim, progress).await.with_context(|| run.at.address())?;
        Ok(Stopped { job: run.at.job.clone(), run: run.at.id.clone(), status })
    });
    let (mut stopped, mut errors) = (Vec::new(), Vec::new());
    for result in join_all(ends).await {
        result.map(|done| stopped.push(done)).unwrap_or_else(|error| errors.push(error));
    }
    let is_latest = |run: &Entry| chosen().all(|other| other.at.job != run.at.job || other.at.id <= run.at.id);
    errors.extend(chosen().filter(|run| run.status == Status::Unknown && is_latest(run)).filter_map(|run| {
        Some(anyhow!("{}: cannot tell whether attempt {} runs: {}", run.at.address(), run.at.id.number, run.reason()?))
    }));
    match args.format {
        Format::Json => print_json(&Report { format_version: 1, stopped })?,
        Format::Text if to_stop.is_empty() && errors.is_empty() => complain("There is no run to stop."),
        Format::Text => {
            for Stopped { job, run, status } in stopped {
                print(format_args!("jobs.{}: {}\n", printable(&job), run.describe(status)))?;
            }
        }
    }
    Ok(Exit::Done.unless(&errors))
}

/// Past its `timeout` an attempt is over, but only a following apply would have taken its pods away.
fn has_unfinished_job(run: &Entry, activity: &Activity) -> bool {
    let Some(Placement::Kubernetes(placement)) = run.placement() else { return false };
    run.status != Status::Unknown
        && activity.compute.iter().any(|job| job.id == placement.name && job.state != ComputeState::Ending)
}

async fn end(world: &World, run: &Entry, claim: &Claim, progress: &Progress) -> Result<Status> {
    let (Some(outcome), Placement::Kubernetes(placement)) = (&run.outcome, &claim.placement) else {
        return stop(world, claim, progress).await;
    };
    let outcome = record_outcome(&world.storage, &world.stack, &run.at, outcome.clone()).await?;
    kubernetes::stop(world, &run.at, placement).await?;
    Ok(outcome.status)
}
