//! Times an apply's operations, for `report`. Nothing depends on this record, so it may fail to be written.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use crate::model::run::{Activity, AttemptRef, Span, Timeline};
use crate::platform::{Operation, World};
use crate::store::{CONCURRENCY, Store};

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Stopwatch<'a> {
    world: &'a World,
    started_at: Timestamp,
    spans: RefCell<Vec<Span>>,
    /// Only those that certainly have a claim: a folder without one would read as an attempt of unknown outcome.
    attempts: RefCell<BTreeSet<AttemptRef>>,
}

impl<'a> Stopwatch<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, started_at: world.clock.now(), spans: RefCell::default(), attempts: RefCell::default() }
    }

    pub async fn time(&self, operation: &Operation, work: impl Future<Output = Result<()>>) -> Result<()> {
        let started_at = self.world.clock.now();
        let result = work.await;
        let (finished_at, failed) = (self.world.clock.now(), result.is_err());
        let span = |(address, activity)| Span { started_at, finished_at, address, activity, failed };
        subject(operation).map(span).into_iter().for_each(|span| self.add(span));
        if !failed {
            let followed = if let Operation::Follow(attempt) = operation { Some(attempt) } else { None };
            let started = operation.attempts().iter().map(|attempt| &attempt.at);
            self.attempts.borrow_mut().extend(started.chain(followed).cloned());
        }
        result
    }

    /// A search's trials make one span, since each attempt gets all the spans.
    fn add(&self, new: Span) {
        let mut spans = self.spans.borrow_mut();
        let is_same = |span: &&mut Span| span.address == new.address && span.activity == new.activity;
        match spans.iter_mut().find(is_same).filter(|_| new.address.starts_with("jobs.")) {
            Some(span) => {
                (span.started_at, span.finished_at) = (span.started_at.min(new.started_at), new.finished_at);
                span.failed |= new.failed;
            }
            None => spans.push(new),
        }
    }

    pub async fn save(&self) {
        let Store { storage, stack, .. } = &self.world.store;
        let (timeline, attempts) = (Timeline { spans: self.spans.take() }, self.attempts.take());
        let files: Vec<_> =
            attempts.iter().map(|attempt| Timeline::location(stack, attempt, self.started_at)).collect();
        let writes = stream::iter(&files).map(|file| storage.write(file, &timeline)).buffer_unordered(CONCURRENCY);
        let _ = tokio::time::timeout(TIMEOUT, writes.count()).await;
    }
}

/// `None` for bookkeeping, and for what an attempt's own records cover.
fn subject(operation: &Operation) -> Option<(String, Activity)> {
    match operation {
        Operation::Upload { address, .. } => Some((address.clone(), Activity::Upload)),
        Operation::Platform(operation) => operation.subject(),
        Operation::Follow(attempt) => Some((attempt.address(), Activity::Follow)),
        Operation::Publish { attempt, .. } => Some((attempt.address(), Activity::Publish)),
        _ => None,
    }
}
