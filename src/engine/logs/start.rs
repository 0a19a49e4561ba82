//! Waits for a job that an apply under way has yet to start.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::POLL_FAILURE_TIMEOUT;
use crate::engine::Entry;
use crate::model::run::{History, JobHistory, Status};
use crate::model::stack::Folder;
use crate::platform::World;
use crate::store::Lease;
use crate::util::retry::Backoff;

/// Who is applying. Ask before reading the history: once the lock is free, that has all that its holder started.
pub async fn applier(world: &World) -> Result<Option<String>> {
    Ok(Lease::in_force(world).await?.filter(|lease| lease.command == "apply").map(|lease| lease.holder))
}

/// A claim comes before its Job or its step, and until then the platform says that there never was one, if it answers.
pub fn may_be_on_its_way(run: &Entry) -> bool {
    !run.is_recorded && matches!(run.status, Status::Interrupted | Status::Unknown)
}

/// The job's current attempt, or `None` if the apply ends without one.
pub async fn await_start(world: &World, job: &str) -> Result<Option<Entry>> {
    let backoff = Backoff::between(Duration::from_millis(200), Duration::from_secs(5));
    let mut answered_at = Instant::now();
    loop {
        backoff.pause().await;
        let look = async {
            let (applier, run) = (applier(world).await?, current_attempt(world, job).await?);
            anyhow::Ok((applier.is_none() || has_started(world, run.as_ref()).await?, run))
        };
        match look.await {
            Ok((true, run)) => return Ok(run),
            Ok((false, _)) => answered_at = Instant::now(),
            Err(error) if answered_at.elapsed() > POLL_FAILURE_TIMEOUT => return Err(error),
            Err(_) => {}
        }
    }
}

/// Its log shows that even to someone who may not read the platform.
async fn has_started(world: &World, run: Option<&Entry>) -> Result<bool> {
    let Some(run) = run else { return Ok(false) };
    Ok(!may_be_on_its_way(run) || world.storage.stat(&run.at.log(&world.stack)).await?.is_some())
}

async fn current_attempt(world: &World, job: &str) -> Result<Option<Entry>> {
    // The wait can take hours, and this spares it reading every other job's records.
    if world.storage.list(&world.stack.folder(Folder::Runs).join(job)).await?.is_empty() {
        return Ok(None);
    }
    let history = History::recorded(&world.storage, &world.stack).await?;
    Ok(Entry::read_all(world, history.0.get(job).and_then(JobHistory::current)).await?.pop())
}
