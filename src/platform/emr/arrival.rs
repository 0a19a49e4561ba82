//! Settles whether an attempt's step has arrived, without trusting EMR's listings, which may lag for any time.
//!
//! A step writes `started`, and runs only if it then finds no `abandoned`. gpuplan writes `abandoned`, and replaces the
//! attempt only if it then finds no `started`. S3 is strongly consistent, so at least one sees the other's marker. This
//! needs no conditional write, which the AWS CLI on older nodes cannot send.

use anyhow::Result;
use bytes::Bytes;
use jiff::Timestamp;

use crate::model::run::AttemptRef;
use crate::platform::World;
use crate::store::{Condition, Records};

const STARTED: &str = "started";
const ABANDONED: &str = "abandoned";
const WAITING: &str = "waiting";
const WAITED: &str = "waited";

pub async fn has_arrived(world: &World, attempt: &AttemptRef) -> Result<bool> {
    Ok(world.storage.stat(&attempt.records(&world.stack).join(STARTED)).await?.is_some())
}

/// When a step that EMR has started began its job. `None` if it is still waiting for the jobs ahead of it.
pub async fn job_start(world: &World, attempt: &AttemptRef, step_start: Timestamp) -> Result<Option<Timestamp>> {
    let records = attempt.records(&world.stack);
    Ok(match world.storage.stat(&records.join(WAITING)).await? {
        Some(_) => world.storage.stat(&records.join(WAITED)).await?.map(|marker| marker.modified.unwrap_or(step_start)),
        None => Some(step_start),
    })
}

/// When a trial's turn came, within its search's step. `None` if it has not.
pub async fn trial_start(world: &World, attempt: &AttemptRef) -> Result<Option<Timestamp>> {
    let marker = world.storage.stat(&attempt.records(&world.stack).join(WAITED)).await?;
    Ok(marker.map(|marker| marker.modified.unwrap_or_else(|| world.clock.now())))
}

/// When a job began, by a listing alone. One that is queued on a standing cluster seems to have begun when it was sent.
pub fn start_by_markers(records: &Records<'_>, attempt: &AttemptRef, is_trial: bool) -> Option<Timestamp> {
    let written_at = |marker| records.written_at(&attempt.records(records.stack).join(marker));
    written_at(if is_trial || written_at(WAITING).is_some() { WAITED } else { STARTED })
}

/// For a step that EMR has accepted, and that may wait long for its turn.
pub async fn note_arrival(world: &World, attempt: &AttemptRef) -> Result<()> {
    mark(world, attempt, STARTED).await
}

/// If the attempt has not arrived by the time that this returns, it never runs.
pub async fn abandon(world: &World, attempt: &AttemptRef) -> Result<()> {
    mark(world, attempt, ABANDONED).await
}

async fn mark(world: &World, attempt: &AttemptRef, marker: &str) -> Result<()> {
    world.storage.put(&attempt.records(&world.stack).join(marker), Bytes::new(), Condition::Always).await.map(drop)
}
