//! Claims, follows and stops attempts, on any target.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::{Outdated, Progress, Task};
use crate::machine::operator;
use crate::plan::NewAttempt;
use crate::platform::{emr, is_transient, kubernetes, local};
use crate::retry::Backoff;
use crate::run::{AttemptRef, Claim, Outcome, Placement, Probe, Status, record_outcome, recorded_outcome, verify};
use crate::store::{Condition, Location, Record, Storage};
use crate::text::printable;
use crate::world::World;

/// A failed poll is not a failed job, so polls may fail for this long on end.
const POLL_FAILURE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long a running job has to notice its cancel marker, before its platform is asked to end it.
const STOP_GRACE: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const TAIL_BYTES: u64 = 16 << 10;
const TAIL_LINES: usize = 40;

pub async fn claim_all(world: &World, attempts: &[NewAttempt], placement: &Placement) -> Result<()> {
    let principal = crate::principal::caller(world, placement).await?;
    // All before any claim, so that an input that has changed leaves no attempt behind.
    let watched = try_join_all(attempts.iter().map(|attempt| verify::snapshots(world, &attempt.watches))).await?;
    let claims = attempts.iter().zip(watched).map(|(attempt, watched)| async {
        let (key_inputs, masked) = world.secrets.mask_key_inputs(&attempt.key_inputs);
        let claim = Claim {
            attempt: attempt.at.clone(),
            key: attempt.key.clone(),
            key_inputs,
            masked: Some(masked),
            settings: Some(attempt.settings.clone()),
            watched,
            needs: attempt.needs.clone(),
            timeout: attempt.timeout,
            retries: attempt.retries,
            placement: placement.clone(),
            checkpoints: attempt.checkpoints.clone(),
            claimed_at: world.clock.now(),
            claimed_by: operator(),
            principal: principal.clone(),
        };
        let is_new = world.storage.put(&attempt.at.claim(&world.stack), claim.encode(), Condition::IfAbsent).await?;
        ensure!(is_new, "another apply has just claimed {}: apply again", attempt.at);
        Ok(())
    });
    try_join_all(claims).await.map(drop)
}

/// Writes down how the plan saw an attempt end. A late request may since have started one that seemed never to come.
pub async fn close(world: &World, attempt: &AttemptRef, seen: &Outcome, progress: &Progress) -> Result<()> {
    if seen.status == Status::Interrupted {
        let claim = claim_of(world, attempt).await?;
        let is_over = async || match look(world, &claim).await? {
            Probe::Pending(_) | Probe::Running | Probe::Ended(Outcome { status: Status::Succeeded, .. }) => {
                bail!(Outdated(format!("attempt {} has started after all", attempt.id.number)))
            }
            _ => Ok(()),
        };
        is_over().await?;
        if matches!(claim.placement, Placement::Emr(_)) {
            emr::abandon(world, attempt).await?;
            if let Err(error) = is_over().await {
                // Its step may or may not see the marker, so the next plan must not count on it.
                if error.is::<Outdated>() {
                    stop(world, &claim, progress).await?;
                }
                return Err(error);
            }
        }
    }
    record_outcome(&world.storage, &world.stack, attempt, seen.clone()).await.map(drop)
}

async fn claim_of(world: &World, attempt: &AttemptRef) -> Result<Claim> {
    world.storage.read(&attempt.claim(&world.stack)).await?.context("its attempt record is gone")
}

fn backoff(world: &World) -> Backoff {
    match world.stack.store.bucket() {
        Some(_) => Backoff::between(Duration::from_millis(500), Duration::from_secs(5)),
        None => Backoff::between(Duration::from_millis(20), Duration::from_millis(500)),
    }
}

pub async fn follow(world: &World, attempt: &AttemptRef, progress: &Progress) -> Result<Outcome> {
    let claim = claim_of(world, attempt).await?;
    let task = progress.start(&attempt.address(), "submitted");
    let outcome = match &claim.placement {
        // Elsewhere, whatever runs the job keeps its log.
        Placement::Kubernetes(placement) => {
            let logs = kubernetes::Logs::new(world, attempt, placement, Some(progress));
            let outcome = tokio::select! {
                biased;
                outcome = await_outcome(world, &claim, &task) => outcome?,
                never = logs.stream() => match never {},
            };
            if let Err(error) = logs.finish().await {
                progress.note(&format!("{}: its log may be incomplete: {error:#}", attempt.address()));
            }
            outcome
        }
        Placement::Emr(placement) => tokio::select! {
            biased;
            outcome = await_outcome(world, &claim, &task) => outcome?,
            never = emr::enforce_deadline(world, placement, progress) => match never {},
        },
        _ => await_outcome(world, &claim, &task).await?,
    };
    let outcome = record_outcome(&world.storage, &world.stack, attempt, outcome).await?;
    let outcome = verify::conclude(world, &claim, outcome).await?;
    task.finish(attempt.id.describe(outcome.status));
    Ok(outcome)
}

async fn await_outcome(world: &World, claim: &Claim, task: &Task) -> Result<Outcome> {
    let (backoff, mut last_answer) = (backoff(world), Instant::now());
    let mut was_just_live = false;
    loop {
        match look(world, claim).await {
            Ok(Probe::Ended(outcome)) => return Ok(outcome),
            // It was running a moment ago, so this is no forgotten success.
            Ok(Probe::Unknown(reason)) if was_just_live => return Ok(Outcome::because(Status::Interrupted, reason)),
            Ok(Probe::Unknown(reason)) => bail!("cannot follow attempt {}: {reason}", claim.attempt.id.number),
            Ok(live) => {
                (last_answer, was_just_live) = (Instant::now(), matches!(claim.placement, Placement::Kubernetes(_)));
                show(world, claim, &live, task).await;
                if let (Probe::Pending(why), Placement::Local(_)) = (&live, &claim.placement) {
                    local::await_change(&world.stack, &claim.attempt, why).await;
                }
            }
            Err(error) if last_answer.elapsed() > POLL_FAILURE_TIMEOUT => {
                return Err(error.context("lost sight of the job"));
            }
            Err(error) => {
                was_just_live = false;
                task.update(format!("still trying: {error:#}"));
            }
        }
        backoff.pause().await;
    }
}

async fn look(world: &World, claim: &Claim) -> Result<Probe> {
    match recorded_outcome(&world.storage, &world.stack, &claim.attempt).await? {
        Some(outcome) => Ok(Probe::Ended(outcome)),
        None => world.probe(claim).await,
    }
}

async fn show(world: &World, Claim { attempt, placement, .. }: &Claim, live: &Probe, task: &Task) {
    if let Probe::Pending(why) = live {
        return task.update(why);
    }
    task.update("running");
    if task.shows_detail()
        && !matches!(placement, Placement::Kubernetes(_))
        && let Ok(Some(tail)) = world.storage.tail(&attempt.log(&world.stack), 512).await
    {
        task.detail(String::from_utf8_lossy(&tail).lines().last().unwrap_or_default());
    }
}

/// Returns how the attempt ended.
pub async fn stop(world: &World, claim: &Claim, progress: &Progress) -> Result<Status> {
    let (World { storage, stack, .. }, attempt) = (world, &claim.attempt);
    let task = progress.start(&attempt.address(), format!("stopping attempt {}", attempt.id.number));
    storage.put(&attempt.cancel_marker(stack), Bytes::new(), Condition::Always).await?;
    let backoff = backoff(world);
    let mut is_cancel_sent = false;
    let mut press = async || {
        match (look(world, claim).await?, &claim.placement) {
            (over @ (Probe::Ended(_) | Probe::Unknown(_)), _) => return Ok(over),
            (_, Placement::Emr(placement)) if !is_cancel_sent => {
                is_cancel_sent = emr::cancel_step(world, claim, placement, backoff.elapsed() > STOP_GRACE).await?;
            }
            (_, Placement::Kubernetes(placement)) => kubernetes::stop(world, attempt, placement).await?,
            (_, Placement::Local(_)) => local::wake(stack, attempt)?,
            _ => {}
        }
        anyhow::Ok(Probe::Running)
    };
    let ended = loop {
        match press().await {
            Ok(Probe::Ended(outcome)) => break outcome,
            Ok(Probe::Unknown(reason)) => bail!("cannot stop attempt {}: {reason}", attempt.id.number),
            Ok(_) => ensure!(backoff.elapsed() < STOP_TIMEOUT, "attempt {} does not stop", attempt.id.number),
            Err(error) if is_transient(&error) && backoff.elapsed() < STOP_TIMEOUT => {
                task.update(format!("still trying: {error:#}"));
            }
            Err(error) => return Err(error),
        }
        backoff.pause().await;
    };
    // It may have got there first, and finished work is never thrown away.
    let outcome = if ended.status == Status::Succeeded {
        ended
    } else {
        Outcome::because(Status::Cancelled, "it was asked to stop")
    };
    let outcome = record_outcome(storage, stack, attempt, outcome).await?;
    task.finish(attempt.id.describe(outcome.status));
    Ok(outcome.status)
}

/// The end of a log, to follow a message on lines of its own. It is empty if there is no log.
pub async fn log_tail(storage: &Storage, log: &Location) -> String {
    let tail = match storage.tail(log, TAIL_BYTES).await {
        Ok(tail) => tail.unwrap_or_default(),
        Err(error) => return format!("\n{error:#}"),
    };
    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<&str> = text.lines().collect();
    let shown = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    let quoted: String = shown.iter().map(|line| format!("\n  | {}", printable(line))).collect();
    if quoted.is_empty() { quoted } else { format!("\nThe end of {log}:{quoted}") }
}
