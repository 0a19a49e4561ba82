//! What has arrived from the other workers, and what that means for this one.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use crate::error::{Error, Result};
use crate::peers::out_of_step;

pub(super) struct Inbox {
    /// By rank.
    pub senders: Vec<Sender>,
    /// The ranks whose connections are still read.
    pub open: BTreeSet<usize>,
    /// Why the run cannot go on, whatever else arrives.
    pub abort: Option<Error>,
    /// When this worker last showed progress, or `None` while it waits for another.
    pub busy_since: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Sender {
    pub messages: VecDeque<Vec<u8>>,
    pub failure: Option<Error>,
    pub has_left: bool,
}

impl Inbox {
    pub fn new(workers: usize) -> Self {
        let senders = (0..workers).map(|_| Sender::default()).collect();
        Self { senders, open: BTreeSet::new(), abort: None, busy_since: Some(Instant::now()) }
    }

    /// The first reason stands.
    pub fn abort_with(&mut self, reason: Error) {
        self.abort.get_or_insert(reason);
    }

    /// The next message of a worker, or why there will be none. `None` while one may still come.
    pub fn take(&mut self, from: usize) -> Option<Result<Vec<u8>>> {
        if let Some(message) = self.senders[from].messages.pop_front() {
            return Some(Ok(message));
        }
        let Sender { failure, has_left, .. } = &self.senders[from];
        failure.clone().or_else(|| self.verdict()).or_else(|| has_left.then(|| out_of_step(from))).map(Err)
    }

    /// The error that the run has ended with, if it has.
    ///
    /// A failure is not final until its worker leaves, because one of a lower rank may still displace it. It does come
    /// before an abort, which may be no more than its consequence.
    pub fn verdict(&self) -> Option<Error> {
        let failures = self.senders.iter().filter_map(|sender| sender.failure.as_ref());
        let is_over =
            self.abort.is_some() || self.senders.iter().any(|sender| sender.has_left && sender.failure.is_some());
        failures.min_by_key(|failure| failure.worker()).or(self.abort.as_ref()).filter(|_| is_over).cloned()
    }
}
