//! Stops a stack's running attempts. It needs no lock.

use anyhow::{Context, Result, anyhow, bail};
use futures::future::join_all;
use serde::Serialize;

use super::exit_summary::ExitSummary;
use super::locked::unless_interrupted;
use super::{Engine, Entry, Event, Exit, take_over};
use crate::engine::activity::Activity;
use crate::engine::executor::{close, stop};
use crate::model::compute::ComputeState;
use crate::model::run::{AttemptId, Claim, Status};
use crate::platform::World;
use crate::store::record_outcome;
use crate::util::progress::Progress;

/// Its JSON form is public.
#[derive(Serialize)]
pub struct Stopped {
    pub job: String,
    pub run: AttemptId,
    /// A job may finish before it is stopped.
    pub status: Status,
}

impl Engine<'_> {
    /// Without a `job`, all of them. `trial` is the address of one of that job's.
    pub async fn cancel(&self, job: Option<&str>, trial: Option<&str>) -> Result<Exit> {
        let exit_summary = ExitSummary { engine: self, is_apply: false };
        if let Err(exit) = exit_summary.check_place(None).await {
            return Ok(exit);
        }
        let result = unless_interrupted(self.world, self.stop_runs(job, trial)).await?;
        let exit = result.unwrap_or(Ok(Exit::Interrupted)).unwrap_or_else(|error| self.frontend.fail(&error));
        exit_summary.report_what_stays().await;
        Ok(exit)
    }

    async fn stop_runs(&self, job: Option<&str>, trial: Option<&str>) -> Result<Exit> {
        let (Self { checked, world, frontend, .. }, progress) = (self, self.frontend.progress());
        let activity = Activity::read(world, checked.located_target()).await;
        if let Some(failure) = activity.unread.first().filter(|_| activity.runs.is_empty()) {
            return Err(anyhow!("{failure}"));
        }
        checked.check_job(job, activity.runs.iter().map(|run| &run.at.job))?;
        let is_named =
            |run: &Entry| trial.is_none_or(|trial| run.claim.as_ref().is_some_and(|it| it.address() == trial));
        let chosen = || activity.runs.iter().filter(|run| job.is_none_or(|job| job == run.at.job) && is_named(run));
        if let Some(trial) = trial.filter(|_| chosen().next().is_none()) {
            bail!("{trial} is not running: `gpuplan runs` lists the trials");
        }

        let mut late = Vec::new();
        for run in chosen().filter(|run| !run.is_recorded && run.status == Status::Interrupted) {
            if let Some(seen) = &run.outcome
                && run.placement().is_some_and(|placement| placement.runner().may_arrive_late())
                && close(world, &run.at, seen, progress).await.is_err()
            {
                late.push(&run.at);
            }
        }
        let to_stop =
            chosen().filter(|run| run.may_be_live() || late.contains(&&run.at) || has_unfinished_job(run, &activity));
        let to_stop: Vec<(&Entry, &Claim)> = to_stop.filter_map(|run| Some((run, run.claim.as_ref()?))).collect();
        let live = to_stop.iter().filter(|(run, _)| run.may_be_live()).map(|(_, claim)| *claim);
        take_over::permit(self.take_over, &take_over::objections(world, live).await)?;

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
            Some(anyhow!(
                "{}: cannot tell whether attempt {} runs: {}",
                run.at.address(),
                run.at.id.number,
                run.reason()?
            ))
        }));
        frontend.emit(Event::Cancelled { stopped: &stopped, has_errors: !errors.is_empty() })?;
        Ok(frontend.fail_on(&errors, Exit::Done))
    }
}

/// Past its `timeout` an attempt is over, but only a following apply would have taken its pods away.
fn has_unfinished_job(run: &Entry, activity: &Activity) -> bool {
    let Some(own) = run.own_compute() else { return false };
    run.status != Status::Unknown
        && activity.compute.iter().any(|job| job.id == own.id && job.state != ComputeState::Ending)
}

async fn end(world: &World, run: &Entry, claim: &Claim, progress: &Progress) -> Result<Status> {
    let Some(outcome) = run.outcome.as_ref().filter(|_| run.own_compute().is_some()) else {
        return stop(world, claim, progress).await;
    };
    let outcome = record_outcome(&world.storage, &world.stack, &run.at, outcome.clone()).await?;
    claim.placement.runner().stop(world, claim, true).await?;
    Ok(outcome.status)
}
