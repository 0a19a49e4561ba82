//! The start and the end of an attempt's records, on any platform.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;

use super::World;
use super::plan::NewAttempt;
use crate::model::record::Record;
use crate::model::run::{AttemptRef, Claim, Need, Objection, Outcome, Placement, Probe, Status, VERIFIED_FILE};
use crate::store::{CONCURRENCY, Condition, Store, recorded_outcome, verify};
use crate::util::machine::operator;

/// Nothing has gone wrong that a new plan would not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}, so this plan is out of date: run the command again")]
pub struct Outdated(pub String);

pub async fn claim_all(world: &World, attempts: &[NewAttempt], place: impl Fn(&NewAttempt) -> Placement) -> Result<()> {
    let Some(first) = attempts.first() else { return Ok(()) };
    let principal = super::principal::caller(world, &place(first)).await?;
    // All before any claim, so that an input that has changed leaves no attempt behind.
    let alike =
        Vec::from_iter(attempts.chunk_by(|one, other| one.at.job == other.at.job && one.watched().eq(other.watched())));
    let snapshots = stream::iter(&alike).map(|trials| verify::snapshots(world, &trials[0].watches));
    let snapshots: Vec<_> = snapshots.buffered(CONCURRENCY).try_collect().await?;
    let each = alike.iter().zip(&snapshots).flat_map(|(trials, watched)| trials.iter().map(move |new| (new, watched)));
    let claimed_at = world.clock.now();
    let claims = stream::iter(each).map(async |(attempt, watched)| {
        let (key_inputs, masked) = world.secrets.mask_key_inputs(&attempt.key_inputs);
        let claim = Claim {
            attempt: attempt.at.clone(),
            key: attempt.key.clone(),
            key_inputs,
            masked: Some(masked),
            settings: Some(attempt.settings.clone()),
            watched: watched.clone(),
            uploads: Some(attempt.uploads.clone()),
            trial: attempt.trial.clone(),
            search: attempt.search.clone(),
            git: world.git.clone(),
            needs: attempt.needs.clone(),
            timeout: attempt.timeout,
            retries: attempt.retries,
            placement: place(attempt),
            share: attempt.share,
            checkpoints: attempt.checkpoints.clone(),
            claimed_at,
            claimed_by: operator(),
            principal: principal.clone(),
        };
        let is_new = world.storage.put(&attempt.at.claim(&world.stack), claim.encode(), Condition::IfAbsent).await?;
        ensure!(is_new, "another apply has just claimed {}: apply again", attempt.at);
        Ok(())
    });
    claims.buffer_unordered(CONCURRENCY).try_collect().await
}

/// A command that follows a job sees it end within this time, unless its machine has slept.
const FOLLOWING_DELAY: SignedDuration = SignedDuration::from_secs(60);

/// Verifies an attempt that has just been seen to end, records what came of that, and returns the outcome that stands.
pub async fn conclude(world: &World, claim: &Claim, outcome: Outcome) -> Result<Outcome> {
    let (Store { storage, stack, .. }, at) = (&world.store, &claim.attempt);
    // For an attempt of 0.1.0, it takes a plan to say which key it stands for.
    if outcome.status != Status::Succeeded
        || claim.settings.is_none()
        || storage.list(&at.records(stack)).await?.contains_key(VERIFIED_FILE)
    {
        return Ok(outcome);
    }
    let is_late = outcome.finished_at.is_some_and(|end| world.clock.now().duration_since(end) > FOLLOWING_DELAY);
    let verdict = match failed_need(world, claim).await? {
        Some(need) => Err(Objection::Changed(format!("it ran after `{}`, whose success does not count", need.at.job))),
        None => verify::verify(world, claim, &outcome, is_late).await?,
    };
    match verdict {
        Ok(verified) => storage.write(&at.verified(stack), &verified).await.map(|()| outcome),
        Err(Objection::Changed(reason) | Objection::Unverifiable(reason)) => {
            let rejection = outcome.rejected(&reason);
            verify::reject(world, at, &rejection).await.map(|()| rejection)
        }
    }
}

/// On EMR, a job starts as soon as those before it have ended, whether or not they have been verified.
async fn failed_need<'a>(world: &World, claim: &'a Claim) -> Result<Option<&'a Need>> {
    for need in &claim.needs {
        let ends = stream::iter(need.attempts()).map(async |at| Box::pin(end_of(world, &at)).await);
        let ends: Vec<_> = ends.buffered(CONCURRENCY).try_collect().await?;
        if need.can_do_with(&ends).any(|will_do| will_do == Some(false)) {
            return Ok(Some(need));
        }
    }
    Ok(None)
}

async fn end_of(world: &World, attempt: &AttemptRef) -> Result<Option<Outcome>> {
    let Store { storage, stack, .. } = &world.store;
    let claim: Claim =
        storage.read(&attempt.claim(stack)).await?.with_context(|| format!("the record of {attempt} is gone"))?;
    let outcome = match recorded_outcome(storage, stack, attempt).await? {
        Some(outcome) => outcome,
        None if let Probe::Ended(outcome) = claim.placement.runner().probe(world, &claim).await? => outcome,
        None => return Ok(None),
    };
    conclude(world, &claim, outcome).await.map(Some)
}

/// The attempt that stands for each of `needs`, or else the outcome of the job that has them.
pub async fn settle_all<'a>(store: &Store, needs: &'a [Need]) -> Result<Result<Vec<(&'a Need, AttemptRef)>, Outcome>> {
    let mut chosen = Vec::new();
    for need in needs {
        match need.settle(store).await? {
            Ok(attempt) => chosen.push((need, attempt)),
            Err(unmet) => return Ok(Err(Outcome::because(Status::Skipped, unmet.describe(&need.at.job)))),
        }
    }
    Ok(Ok(chosen))
}
