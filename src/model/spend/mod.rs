//! What the stacks of a store have rented, and what ran on it. `totals` adds that up.

#[cfg(test)]
pub mod tests;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use self::totals::{Charge, Totals};
use crate::model::compute::ComputeKind;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::{Claim, Outcome, Status};
use crate::model::stack::{Folder, RESERVATION_FILE, SPENT_FILE, Stack};

#[derive(Debug, Default)]
pub struct Spending {
    pub now: Timestamp,
    /// By label.
    pub stacks: BTreeMap<String, StackSpending>,
    /// Why other stacks are missing.
    pub unread: Vec<String>,
}

/// It is stored only when a purge deletes the records that it comes from.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StackSpending {
    pub rentals: Vec<Rental>,
    pub runs: Vec<RunSpan>,
    #[serde(skip)]
    pub reservation: Option<Reservation>,
}

/// Compute that is paid for by the hour: a cluster, or the GPUs of a Kubernetes Job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rental {
    /// No other rental in the store has it.
    pub key: String,
    pub kind: ComputeKind,
    pub id: String,
    pub place: String,
    pub principal: Option<String>,
    pub start: Timestamp,
    /// If it is not known, the latest that the other records allow. `None` if nothing says that it ends.
    pub end: Option<Timestamp>,
    pub is_end_known: bool,
    /// Oldest first. Each lasts until the next, and the first also covers the time before it.
    pub rates: Vec<Rate>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rate {
    pub since: Timestamp,
    pub hourly_usd: Option<f64>,
    pub gpus: Option<f64>,
}

/// When an attempt ran, and on what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpan {
    pub name: String,
    pub principal: String,
    pub submitted_at: Timestamp,
    /// `None` without a recorded outcome.
    pub status: Option<Status>,
    /// The key of its rental, which may be another stack's.
    pub rental: Option<String>,
    pub start: Option<Timestamp>,
    /// `None` means as long as its rental.
    pub end: Option<Timestamp>,
    /// Of its rental, while it runs.
    pub share: f64,
    /// Of its GPUs' samples.
    pub idle_share: Option<f64>,
}

/// The most that an apply is about to start. Other stacks count it until its compute is on record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservation {
    /// The token of that apply's lock. `None` once it is withdrawn.
    pub lease: Option<String>,
    pub made_at: Timestamp,
    pub kind: ComputeKind,
    pub gpus: Option<f64>,
    pub gpu_hours: Option<f64>,
    pub usd: Option<f64>,
}

impl Record for StackSpending {
    const FORMAT_VERSION: u32 = 1;
}

impl Record for Reservation {
    const FORMAT_VERSION: u32 = 1;
}

impl Reservation {
    pub fn location(stack: &Stack) -> Location {
        stack.folder(Folder::Places).join(RESERVATION_FILE)
    }
}

impl StackSpending {
    pub fn location(stack: &Stack) -> Location {
        stack.folder(Folder::Runs).join(SPENT_FILE)
    }

    /// Adds what was kept before a purge. One that was interrupted has left some of the same records behind.
    pub fn merge(&mut self, kept: Self) {
        let rentals = BTreeSet::from_iter(kept.rentals.iter().map(|rental| &rental.key));
        let runs = BTreeSet::from_iter(kept.runs.iter().map(|run| (&run.name, run.submitted_at)));
        self.rentals.retain(|rental| !rentals.contains(&rental.key));
        self.runs.retain(|run| !runs.contains(&(&run.name, run.submitted_at)));
        self.rentals.extend(kept.rentals);
        self.runs.extend(kept.runs);
    }

    pub fn running(&self, now: Timestamp) -> impl Iterator<Item = &Rental> {
        self.rentals.iter().filter(move |rental| rental.is_running(now))
    }
}

impl Rental {
    pub fn is_running(&self, now: Timestamp) -> bool {
        !self.is_end_known && self.end.is_none_or(|end| now < end)
    }

    pub fn rate_at(&self, time: Timestamp) -> Rate {
        self.rates.iter().rfind(|rate| rate.since <= time).or(self.rates.first()).copied().unwrap_or_default()
    }

    /// The stretches of its life between two times, in order. Each has one rate, and none spans any of `cuts`.
    pub fn stretches(
        &self,
        from: Timestamp,
        to: Timestamp,
        cuts: impl IntoIterator<Item = Timestamp>,
    ) -> Vec<(Timestamp, Timestamp)> {
        let (from, to) = (from.max(self.start), self.end.map_or(to, |end| end.min(to)));
        let times = self.rates.iter().map(|rate| rate.since).chain(cuts).chain([from, to]);
        let times = BTreeSet::from_iter(times.filter(|time| (from..=to).contains(time)));
        times.iter().copied().zip(times.iter().copied().skip(1)).collect()
    }

    /// Such as "cluster j-2AXXXXXXGAPLF".
    pub fn subject(&self) -> String {
        self.kind.subject(&self.id)
    }
}

impl RunSpan {
    /// Its platform has yet to say what it ran on.
    pub fn of(claim: &Claim, outcome: Option<&Outcome>) -> Self {
        Self {
            name: claim.attempt.to_string(),
            principal: claim.starter().to_owned(),
            submitted_at: claim.claimed_at,
            status: outcome.map(|outcome| outcome.status),
            rental: None,
            start: outcome.and_then(|outcome| outcome.started_at),
            end: outcome.and_then(|outcome| outcome.finished_at),
            share: claim.share.unwrap_or(1.0).clamp(0.0, 1.0),
            idle_share: None,
        }
    }
}

pub fn hours(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64() / 3600.0
}

/// Days and months are those of UTC, as on an AWS bill.
pub fn day_of(time: Timestamp) -> Date {
    time.to_zoned_datetime(TimeZone::UTC).date()
}

pub fn start_of(day: Date) -> Option<Timestamp> {
    day.to_zoned_datetime(TimeZone::UTC).ok().map(|midnight| midnight.timestamp())
}

/// Its start, and that of the next.
pub fn month_of(time: Timestamp) -> (Timestamp, Timestamp) {
    let day = day_of(time);
    let next = day.last_of_month().tomorrow().ok().and_then(start_of);
    (start_of(day.first_of_month()).unwrap_or(Timestamp::MIN), next.unwrap_or(Timestamp::MAX))
}
