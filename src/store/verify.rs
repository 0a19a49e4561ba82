//! A success counts once it is known to have come from the inputs that it was planned with.

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::Storage;
use super::artifact::RemoteState;
use super::stack_store::Store;
use crate::model::artifact::{FileSet, Listing, digest_of_listing, is_marker};
use crate::model::run::{
    Access, After, AttemptRef, Before, Claim, Objection, Outcome, OutputSize, Planned, Sizes, Snapshot, Status,
    Verified, Watch, is_written_after, written_until,
};
use crate::util::aws_error::is_transient;

/// `None` for a URI in plain text that is too large, or that may not be listed: it can be for the nodes' role alone.
pub async fn list(storage: &Storage, watch: &Watch) -> Result<Option<Listing>> {
    Ok(list_with_added(storage, watch).await?.map(|(watched, _)| watched))
}

/// Also gives the files that a growing input has gained since the plan.
async fn list_with_added(storage: &Storage, watch: &Watch) -> Result<Option<(Listing, Listing)>> {
    let listing = match watch.files.list(storage, watch.limit()).await {
        Err(error) if watch.access == Access::ReadOrWrite && !is_transient(&error) => return Ok(None),
        listing => listing?,
    };
    let planned: Option<FileSet> = match &watch.grows {
        Some(growing) => storage.read(&growing.file_set).await?,
        None => None,
    };
    let is_watched = |path: &str| planned.as_ref().is_none_or(|planned| is_marker(path) || planned.has(path));
    Ok(Some(listing.into_iter().partition(|(path, _)| is_watched(path))))
}

pub async fn measure_output(store: &Store, attempt: &AttemptRef) -> Result<OutputSize> {
    Ok(without_markers(store.storage.list(&attempt.output(&store.stack)).await?))
}

fn without_markers(mut files: Listing) -> OutputSize {
    files.retain(|path, _| !is_marker(path));
    OutputSize { files: files.len(), bytes: size_of_all(&files) }
}

fn size_of_all(files: &Listing) -> u64 {
    files.values().map(|entry| entry.size).sum()
}

/// What the attempt has left in its output folder, at the least. Some of that may have been deleted since.
fn output_left(claim: &Claim, outcome: &Outcome, sizes: &Sizes, now: Listing) -> OutputSize {
    let lost = sizes.of_output().unwrap_or(0).saturating_sub(size_of_all(&now));
    // A job whose result is one file has written it if it exited with 0.
    let has_written = lost > 0 || (!claim.result().is_folder() && outcome.exit_code == Some(0));
    let found = without_markers(now);
    OutputSize { files: found.files.max(has_written.into()), bytes: found.bytes + lost }
}

pub async fn sizes(store: &Store, claim: &Claim) -> Result<Sizes> {
    if !claim.result().is_folder() {
        return Ok(Sizes::default());
    }
    Ok(store.storage.read(&claim.attempt.sizes(&store.stack)).await?.unwrap_or_default())
}

/// Whether a place has less `now` than the `size` that a node found there.
pub async fn has_shrunk(storage: &Storage, watch: &Watch, size: Option<u64>, now: &Listing) -> Result<bool> {
    // The job may reach a bucket of that name on another server.
    Ok(size > Some(size_of_all(now)) && storage.bucket_exists(&watch.files.location).await?)
}

/// The snapshots for a claim. Fails if an input is already not the one that was planned.
pub async fn snapshots(store: &Store, watches: &[(Watch, Option<Planned>)]) -> Result<Vec<Before>> {
    let take = async |(watch, planned): &(Watch, Option<Planned>)| {
        let (now, location) = (list(&store.storage, watch).await?, &watch.files.location);
        let is_as_planned = match planned {
            None => true,
            Some(Planned::Listing(digest)) => now.as_ref().is_some_and(|now| digest_of_listing(now) == *digest),
            Some(Planned::UnwrittenSince(time)) => {
                now.as_ref().is_some_and(|now| !now.is_empty() && !is_written_after(now, *time))
            }
            // Read after the snapshot, so that a write between the two fails one check or the other.
            Some(Planned::Upload { content, other_files }) => {
                let remote_state =
                    RemoteState::observe(&store.storage, &store.stack, location, content.is_folder()).await?;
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
    store: &Store,
    claim: &Claim,
    outcome: &Outcome,
    is_late: bool,
) -> Result<Result<Verified, Objection>> {
    let sizes = sizes(store, claim).await?;
    let compare = async |before: &Before| {
        let Some((now, added)) = list_with_added(&store.storage, &before.watch).await? else {
            return Ok((Ok(None), None));
        };
        let has_grown = !written_until(&added, outcome.finished_at.filter(|_| is_late)).is_empty();
        let grown = before.watch.grows.as_ref().filter(|_| has_grown).map(|growing| growing.artifact.clone());
        let mut left = before.compare(&now, outcome, is_late);
        if is_late && has_shrunk(&store.storage, &before.watch, sizes.at(claim, &before.watch), &now).await? {
            left = left.map(|left| left.map(After::with_unknown_content));
        }
        anyhow::Ok((left, grown))
    };
    let folder = claim.attempt.output(&store.stack);
    let (compared, found) =
        futures::try_join!(try_join_all(claim.watched.iter().map(compare)), store.storage.list(&folder))?;
    let output = output_left(claim, outcome, &sizes, found);
    let (compared, grown): (Vec<_>, Vec<_>) = compared.into_iter().unzip();
    let grown = grown.into_iter().flatten().collect();
    let watched: Result<Vec<After>, Objection> = compared.into_iter().filter_map(Result::transpose).collect();
    Ok(watched.map(|watched| Verified { key: claim.key.clone(), output, watched, grown }))
}

/// Records a failure in place of a success. Killed in between, it leaves a success that is still to be verified.
pub async fn reject(Store { storage, stack, .. }: &Store, attempt: &AttemptRef, failure: &Outcome) -> Result<()> {
    storage.write(&attempt.outcome(stack, failure.status), failure).await?;
    storage.delete(&attempt.outcome(stack, Status::Succeeded), None).await
}
