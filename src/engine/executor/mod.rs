//! Carries a plan out: each step as soon as those that it waits for have succeeded.

mod attempts;
mod judge;
mod outdated;
mod stopwatch;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

pub use self::attempts::{close, stop};
pub use self::outdated::Scope;
use crate::engine::spend::keep_for_limits;
use crate::model::record::Record;
use crate::model::run::{AttemptRef, Choice, Claim, Current, Leaderboard, Outcome, Salt, Status, Unmet};
use crate::model::stack::Folder;
use crate::platform::{Assigned, Execution, Operation, Outdated, Step, World};
use crate::store::artifact::{Transfers, abort_unfinished};
use crate::store::{Condition, Store, verify};
use crate::util::progress::Progress;

#[derive(Debug, Default)]
pub struct Summary {
    /// But for those of trials that failed by themselves, which hold nothing back.
    pub outcomes: Vec<(AttemptRef, Outcome)>,
    /// The jobs whose results are not good enough, or that have no best trial.
    pub refusals: Vec<(String, Unmet)>,
    /// The operations that failed. Those that were left out because of them add nothing here.
    pub errors: Vec<anyhow::Error>,
}

pub async fn execute(world: &World, steps: &[Step], detach: bool, progress: &Progress) -> Summary {
    let search = |step: &Step| match &step.operation {
        Operation::Judge(need, _) => Some((need.at.job.clone(), need.choice.clone()?)),
        _ => None,
    };
    let executor = Executor {
        searches: steps.iter().filter_map(search).collect(),
        world,
        progress,
        detach,
        transfers: Transfers::new(&world.storage, &world.stack),
        assigned: Assigned::default(),
        summary: RefCell::default(),
        trials: RefCell::default(),
        chosen: RefCell::default(),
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
    Summary { errors, ..executor.summary.take() }
}

/// For the holder of the lock.
pub async fn tidy_uploads(world: &World, progress: &Progress) {
    warn_of_parts(abort_unfinished(&world.storage, &world.stack).await.unwrap_or_else(|error| vec![error]), progress);
}

fn warn_of_parts(errors: Vec<anyhow::Error>, progress: &Progress) {
    for error in errors {
        progress.note(&format!("warning: parts of an earlier upload may be left: {error:#}"));
    }
}

struct Executor<'a> {
    world: &'a World,
    progress: &'a Progress,
    detach: bool,
    transfers: Transfers<'a>,
    assigned: Assigned,
    summary: RefCell<Summary>,
    /// The jobs whose attempts are trials.
    searches: BTreeMap<String, Choice>,
    /// Those that have been followed to their end.
    trials: RefCell<Vec<(Claim, Outcome)>>,
    /// The attempt that stands for each job that has been judged, if any does.
    chosen: RefCell<BTreeMap<String, Option<AttemptRef>>>,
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
            Operation::Collect(attempt, outcome) => {
                self.summary.borrow_mut().outcomes.push((attempt.clone(), outcome.clone()));
                Ok(())
            }
            Operation::Choose { job, current } => storage.write(&Current::location(stack, job), current).await,
            Operation::Rank(job, board) => storage.write(&Leaderboard::location(stack, job), board).await,
            Operation::Salt(job, salt) => {
                let is_new = storage.put(&Salt::location(stack, job), salt.encode(), Condition::IfAbsent).await?;
                ensure!(is_new, Outdated(format!("an earlier apply has begun to start `{job}`")));
                Ok(())
            }
            Operation::Judge(need, board) => self.judge(need, board.as_ref()).await.with_context(|| need.at.address()),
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
                // A job is skipped for a failure that counts by itself, or by a gate, which leaves nothing to look into.
                let all_jobs_succeeded = !self.has_failure(|_, outcome| outcome.status != Status::Skipped);
                let is_watching = !self.detach;
                operation
                    .perform(&Execution { world, progress, assigned: &self.assigned, is_watching, all_jobs_succeeded })
                    .await
            }
            Operation::Follow(attempt) => {
                let followed = attempts::follow(world, attempt, progress).await;
                let (claim, outcome) = followed.with_context(|| attempt.address())?;
                let choice = self.searches.get(&attempt.job);
                if !choice.is_some_and(|choice| choice.excuses(&attempt.id, &outcome)) {
                    self.summary.borrow_mut().outcomes.push((attempt.clone(), outcome.clone()));
                }
                self.trials.borrow_mut().extend(choice.map(|_| (claim, outcome)));
                Ok(())
            }
            Operation::Publish { attempt, .. } if self.has_failure(|followed, _| followed == attempt) => Ok(()),
            Operation::Publish { attempt, result, format, to, taken_over } => {
                let chosen = self.chosen.borrow().get(&attempt.job).cloned().unwrap_or_else(|| Some(attempt.clone()));
                let Some(attempt) = chosen else { return Ok(()) };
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
                warn_of_parts(abort_unfinished(storage, stack).await?, progress);
                Box::pin(keep_for_limits(world)).await?;
                for folder in Folder::ALL {
                    storage.delete_within(&stack.folder(folder), &|path| folder.owns(path)).await?;
                }
                task.finish(format!("purged {}", stack.root()));
                Ok(())
            }
        }
    }

    fn has_failure(&self, among: impl Fn(&AttemptRef, &Outcome) -> bool) -> bool {
        self.summary
            .borrow()
            .outcomes
            .iter()
            .any(|(attempt, outcome)| among(attempt, outcome) && outcome.status != Status::Succeeded)
    }
}
