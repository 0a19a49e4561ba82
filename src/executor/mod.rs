//! Carries a plan out: each operation as soon as those that it waits for have succeeded.

mod attempts;
mod lock;
mod outdated;
mod progress;
mod stopwatch;

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

pub use self::attempts::{claim_all, close, log_tail, stop};
pub use self::lock::{Lease, Lock, LockHeld, LockLost, Unlockable};
pub use self::outdated::{Outdated, Scope};
pub use self::progress::{Progress, Task};
use crate::artifact::{Transfers, abort_unfinished};
use crate::plan::Operation;
use crate::platform::{emr, kubernetes, local};
use crate::run::{AttemptRef, Current, Outcome, Status, verify};
use crate::stack::Folder;
use crate::world::World;

#[derive(Debug, Default)]
pub struct Summary {
    pub outcomes: Vec<(AttemptRef, Outcome)>,
    /// The operations that failed. Those that were left out because of them add nothing here.
    pub errors: Vec<anyhow::Error>,
}

pub async fn execute(world: &World, operations: &[Operation], detach: bool, progress: &Progress) -> Summary {
    let executor = Executor {
        world,
        progress,
        detach,
        transfers: Transfers::new(&world.storage, &world.stack),
        assigned: emr::Assigned::default(),
        outcomes: RefCell::default(),
    };
    let stopwatch = stopwatch::Stopwatch::new(world);
    let mut waiting: Vec<&Operation> =
        operations.iter().filter(|operation| !(detach && operation.needs_watching(operations))).collect();
    // What is running or has failed. Either holds back whatever waits for it.
    let mut unfinished: Vec<&Operation> = Vec::new();
    let mut running = FuturesUnordered::new();
    let mut errors = Vec::new();
    loop {
        let is_ready =
            |operation: &&Operation| !waiting.iter().chain(&unfinished).any(|other| operation.waits_for(other));
        let (ready, rest): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(is_ready);
        waiting = rest;
        for operation in ready {
            unfinished.push(operation);
            let work = stopwatch.time(operation, executor.perform(operation));
            running.push(async move { (operation, work.await) });
        }
        match running.next().await {
            Some((done, Ok(()))) => unfinished.retain(|operation| !std::ptr::eq(*operation, done)),
            Some((_, Err(error))) => errors.push(error),
            None => break,
        }
    }
    stopwatch.save().await;
    if let Err(error) = abort_unfinished(&world.storage, &world.stack).await {
        progress.note(&format!("warning: parts of an earlier upload may be left: {error:#}"));
    }
    Summary { outcomes: executor.outcomes.take(), errors }
}

/// For an apply that has lost the lock. Its last request may have arrived after the lock's next holder had written it
/// off, and the next command must find what that created. This needs no lock: a note only says where to look.
pub async fn make_findable(world: &World, operations: &[Operation], progress: &Progress) -> Result<()> {
    for operation in operations {
        match operation {
            Operation::Kubernetes(note @ kubernetes::Operation::Note(place, _)) => {
                let noted = Box::pin(kubernetes::perform(world, note, progress)).await;
                noted.with_context(|| format!("{place} may hold what only a destroy with this blueprint finds"))?;
            }
            // Only the newest launch is looked for beyond EMR's listing, and this one may no longer be that.
            Operation::Emr { region, operation: emr::Operation::Launch { .. } } => {
                if let Some(lag) = world.emr.lag_of_open_launch(region) {
                    progress.note("A cluster may have been created just now: waiting until EMR lists it.");
                    tokio::time::sleep(lag).await;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

struct Executor<'a> {
    world: &'a World,
    progress: &'a Progress,
    detach: bool,
    transfers: Transfers<'a>,
    assigned: emr::Assigned,
    outcomes: RefCell<Vec<(AttemptRef, Outcome)>>,
}

impl Executor<'_> {
    async fn perform(&self, operation: &Operation) -> Result<()> {
        let Self { world, progress, .. } = self;
        let World { storage, stack, .. } = world;
        match operation {
            Operation::Record(attempt, outcome) => {
                attempts::close(world, attempt, outcome, progress).await.with_context(|| attempt.address())
            }
            Operation::Verify(attempt, verified) => storage.write(&attempt.verified(stack), verified).await,
            Operation::Reject(attempt, failure) => verify::reject(world, attempt, failure).await,
            Operation::Choose { job, current } => storage.write(&Current::location(stack, job), current).await,
            Operation::Stop { claim, is_run_again } => {
                let status = stop(world, claim, progress).await.with_context(|| claim.attempt.address())?;
                let job = &claim.attempt.job;
                ensure!(
                    !is_run_again || status != Status::Succeeded,
                    Outdated(format!("`{job}` succeeded in the meantime"))
                );
                Ok(())
            }
            Operation::Upload { address, upload } => {
                let task = progress.start(address, "uploading");
                let bar = task.count_bytes(upload.missing().map(|(_, file)| file.size).sum());
                self.transfers.upload(upload, &bar).await.with_context(|| address.clone())?;
                task.finish("uploaded");
                Ok(())
            }
            Operation::Emr { region, operation } => {
                let actor = emr::Applier::new(world, region, &self.assigned, progress, !self.detach);
                Box::pin(actor.perform(operation, !self.has_failure(|_| true))).await
            }
            Operation::Kubernetes(operation) => Box::pin(kubernetes::perform(world, operation, progress)).await,
            Operation::StartLocal { attempts, folder, max_runtime } => {
                local::start(world, attempts, folder, *max_runtime).await
            }
            Operation::Follow(attempt) => {
                let outcome = attempts::follow(world, attempt, progress).await.with_context(|| attempt.address())?;
                self.outcomes.borrow_mut().push((attempt.clone(), outcome));
                Ok(())
            }
            Operation::Publish { attempt, .. } if self.has_failure(|followed| followed == attempt) => Ok(()),
            Operation::Publish { attempt, result, format, to, taken_over } => {
                let task = progress.start(&attempt.address(), "publishing");
                let (source, subject) = (attempt.result(stack, *result, *format), attempt.to_string());
                self.transfers
                    .publish(&source, result.is_folder(), to, &subject, taken_over)
                    .await
                    .with_context(|| attempt.address())?;
                task.finish(format!("published to {to}"));
                Ok(())
            }
            Operation::Purge => {
                let task = progress.start("store", "purging");
                abort_unfinished(storage, stack).await?;
                for folder in Folder::ALL {
                    storage.delete_within(&stack.folder(folder), &|path| folder.owns(path)).await?;
                }
                task.finish(format!("purged {}", stack.root()));
                Ok(())
            }
        }
    }

    fn has_failure(&self, among: impl Fn(&AttemptRef) -> bool) -> bool {
        self.outcomes.borrow().iter().any(|(attempt, outcome)| among(attempt) && outcome.status != Status::Succeeded)
    }
}
