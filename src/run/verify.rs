//! A success counts once it is known to have come from the inputs that it was planned with.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::id::VERIFIED_FILE;
use super::snapshot::{Access, After, Before, Objection, Snapshot, Watch};
use super::{AttemptRef, Claim, Outcome, Probe, Status, recorded_outcome};
use crate::artifact::{Content, RemoteState, digest_of_listing, is_marker};
use crate::aws_error::is_transient;
use crate::digest::Digest;
use crate::store::{Listing, Record, Storage};
use crate::world::World;

/// A command that follows a job sees it end within this time, unless its machine has slept.
const FOLLOWING_DELAY: SignedDuration = SignedDuration::from_secs(60);

/// What a success is held to from then on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verified {
    /// The run key that it stands for. That is its own, unless 0.1.0 ran it.
    pub key: Digest,
    pub output: OutputSize,
    pub watched: Vec<After>,
}

/// Names and versions would not survive a copy of the store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputSize {
    pub files: usize,
    pub bytes: u64,
}

impl Record for Verified {
    const FORMAT_VERSION: u32 = 1;
}

/// `None` for a URI in plain text that is too large, or that may not be listed: it can be for the nodes' role alone.
pub async fn list(storage: &Storage, watch: &Watch) -> Result<Option<Listing>> {
    match watch.files.list(storage, watch.limit()).await {
        Err(error) if watch.access == Access::ReadOrWrite && !is_transient(&error) => Ok(None),
        listing => listing.map(Some),
    }
}

pub async fn measure_output(world: &World, attempt: &AttemptRef) -> Result<OutputSize> {
    let mut files = world.storage.list(&attempt.output(&world.stack)).await?;
    files.retain(|path, _| !is_marker(path));
    Ok(OutputSize { files: files.len(), bytes: files.values().map(|entry| entry.size).sum() })
}

/// What the plan found at a pinned place, or is about to put there.
#[derive(Clone, Debug)]
pub enum Planned {
    Listing(Digest),
    Upload {
        content: Arc<Content>,
        other_files: Option<Digest>,
    },
    /// Files that may have been read at any time since, so that it is not enough for them to have been put back.
    UnwrittenSince(Timestamp),
}

pub fn is_written_after(files: &Listing, time: Timestamp) -> bool {
    files.values().any(|file| file.modified > Some(time))
}

/// The snapshots for a claim. Fails if an input is already not the one that was planned.
pub async fn snapshots(world: &World, watches: &[(Watch, Option<Planned>)]) -> Result<Vec<Before>> {
    let take = async |(watch, planned): &(Watch, Option<Planned>)| {
        let (now, location) = (list(&world.storage, watch).await?, &watch.files.location);
        let is_as_planned = match planned {
            None => true,
            Some(Planned::Listing(digest)) => now.as_ref().is_some_and(|now| digest_of_listing(now) == *digest),
            Some(Planned::UnwrittenSince(time)) => {
                now.as_ref().is_some_and(|now| !now.is_empty() && !is_written_after(now, *time))
            }
            // Read after the snapshot, so that a write between the two fails one check or the other.
            Some(Planned::Upload { content, other_files }) => {
                let remote_state =
                    RemoteState::observe(&world.storage, &world.stack, location, content.is_folder()).await?;
                content.files.iter().all(|(path, file)| remote_state.matching(path, file).is_some())
                    && watch.files.digest_of_others(&remote_state, content) == *other_files
            }
        };
        ensure!(is_as_planned, "{location} changed after the plan was made: apply again");
        Ok(Before { watch: watch.clone(), snapshot: now.as_ref().map(Snapshot::of) })
    };
    try_join_all(watches.iter().map(take)).await
}

/// For a runner that is about to start the job. Brings the claim's snapshots up to date, or says why it must not start.
pub async fn check_inputs(storage: &Storage, mut claim: Claim) -> Result<Result<Claim, Outcome>> {
    for before in &mut claim.watched {
        let Some(now) = list(storage, &before.watch).await? else { continue };
        if before.watch.access == Access::Pinned && !before.has_content(&now) {
            let reason = format!("{} changed after the plan was made: apply again", before.watch.files.location);
            return Ok(Err(Outcome::because(Status::Failed, reason)));
        }
        before.snapshot = Some(Snapshot::of(&now));
    }
    Ok(Ok(claim))
}

/// Only reads.
pub async fn verify(
    world: &World,
    claim: &Claim,
    outcome: &Outcome,
    is_late: bool,
) -> Result<Result<Verified, Objection>> {
    let compare = async |before: &Before| {
        let now = list(&world.storage, &before.watch).await?;
        anyhow::Ok(now.map_or(Ok(None), |now| before.compare(&now, outcome, is_late)))
    };
    let (compared, found) =
        tokio::try_join!(try_join_all(claim.watched.iter().map(compare)), measure_output(world, &claim.attempt))?;
    // A trainer that exited with 0 has written its file. Of other jobs, only what is there now is known.
    let is_trainer = claim.key_inputs.0.get("kind").is_some_and(|kind| kind != "spark");
    let output =
        OutputSize { files: found.files.max(usize::from(is_trainer && outcome.exit_code == Some(0))), ..found };
    let watched: Result<Vec<After>, Objection> = compared.into_iter().filter_map(Result::transpose).collect();
    Ok(watched.map(|watched| Verified { key: claim.key.clone(), output, watched }))
}

/// Verifies an attempt that has just been seen to end, records what came of that, and returns the outcome that stands.
pub async fn conclude(world: &World, claim: &Claim, outcome: Outcome) -> Result<Outcome> {
    let (World { storage, stack, .. }, at) = (world, &claim.attempt);
    // For an attempt of 0.1.0, it takes a plan to say which key it stands for.
    if outcome.status != Status::Succeeded
        || claim.settings.is_none()
        || storage.list(&at.records(stack)).await?.contains_key(VERIFIED_FILE)
    {
        return Ok(outcome);
    }
    let is_late = outcome.finished_at.is_some_and(|end| world.clock.now().duration_since(end) > FOLLOWING_DELAY);
    let verdict = match failed_need(world, claim).await? {
        Some(need) => Err(Objection::Changed(format!("it ran after `{}`, whose success does not count", need.job))),
        None => verify(world, claim, &outcome, is_late).await?,
    };
    match verdict {
        Ok(verified) => storage.write(&at.verified(stack), &verified).await.map(|()| outcome),
        Err(Objection::Changed(reason) | Objection::Unverifiable(reason)) => {
            let rejection = outcome.rejected(&reason);
            reject(world, at, &rejection).await.map(|()| rejection)
        }
    }
}

/// On EMR, a job starts as soon as those before it have ended, whether or not they have been verified.
async fn failed_need<'a>(world: &World, claim: &'a Claim) -> Result<Option<&'a AttemptRef>> {
    let World { storage, stack, .. } = world;
    for need in &claim.needs {
        let claim = storage.read(&need.claim(stack)).await?.with_context(|| format!("the record of {need} is gone"))?;
        let outcome = match recorded_outcome(storage, stack, need).await? {
            Some(outcome) => outcome,
            None if let Probe::Ended(outcome) = world.probe(&claim).await? => outcome,
            None => continue,
        };
        if Box::pin(conclude(world, &claim, outcome)).await?.status != Status::Succeeded {
            return Ok(Some(need));
        }
    }
    Ok(None)
}

/// Records a failure in place of a success. Killed in between, it leaves a success that is still to be verified.
pub async fn reject(World { storage, stack, .. }: &World, attempt: &AttemptRef, failure: &Outcome) -> Result<()> {
    storage.write(&attempt.outcome(stack, failure.status), failure).await?;
    storage.delete(&attempt.outcome(stack, Status::Succeeded), None).await
}
