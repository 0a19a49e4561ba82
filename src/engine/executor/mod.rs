//! Carries a plan out: each step as soon as those that it waits for have succeeded.

mod attempts;
mod outdated;
mod stopwatch;

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

pub use self::attempts::{close, stop};
pub use self::outdated::Scope;
use crate::model::run::{AttemptRef, Current, Outcome, Status};
use crate::model::stack::Folder;
use crate::platform::{Assigned, Execution, Operation, Outdated, Step, World};
use crate::store::artifact::{Transfers, abort_unfinished};
use crate::store::{Store, verify};
use crate::util::progress::Progress;

#[derive(Debug, Default)]
pub struct Summary {
    pub outcomes: Vec<(AttemptRef, Outcome)>,
    /// The operations that failed. Those that were left out because of them add nothing here.
    pub errors: Vec<anyhow::Error>,
}

pub async fn execute(world: &World, steps: &[Step], detach: bool, progress: &Progress) -> Summary {
    let executor = Executor {
        world,
        progress,
        detach,
        transfers: Transfers::new(&world.storage, &world.stack),
        assigned: Assigned::default(),
        outcomes: RefCell::default(),
    };
    let stopwatch = stopwatch::Stopwatch::new(world);
    let (mut waiting, mut succeeded) = (Vec::from_iter(steps), BTreeSet::new());
    let (mut running, mut errors) = (FuturesUnordered::new(), Vec::new());
    loop {
        for Step { id, operation, .. } in waiting.extract_if(.., |step| step.after.is_subset(&succeeded)) {
            let work = stopwatch.time(operation, executor.perform(operation));
            running.push(async move { work.await.map(|()| *id) });
        }
        match running.next().await {
            Some(Ok(id)) => drop(succeeded.insert(id)),
            Some(Err(error)) => errors.push(error),
            None => break,
        }
    }
    stopwatch.save().await;
    tidy_uploads(world, progress).await;
    Summary { outcomes: executor.outcomes.take(), errors }
}

/// For the holder of the lock.
pub async fn tidy_uploads(world: &World, progress: &Progress) {
    if let Err(error) = abort_unfinished(&world.storage, &world.stack).await {
        progress.note(&format!("warning: parts of an earlier upload may be left: {error:#}"));
    }
}

struct Executor<'a> {
    world: &'a World,
    progress: &'a Progress,
    detach: bool,
    transfers: Transfers<'a>,
    assigned: Assigned,
    outcomes: RefCell<Vec<(AttemptRef, Outcome)>>,
}

impl Executor<'_> {
    async fn perform(&self, operation: &Operation) -> Result<()> {
        let Self { world, progress, .. } = self;
        let Store { storage, stack, .. } = &world.store;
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
            Operation::Platform(operation) => {
                let (is_watching, all_jobs_succeeded) = (!self.detach, !self.has_failure(|_| true));
                operation
                    .perform(&Execution { world, progress, assigned: &self.assigned, is_watching, all_jobs_succeeded })
                    .await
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
