//! The whole story of an attempt: what was asked for, what came of it, and what it cost.
//!
//! A plan stops at a platform that cannot be asked. People still want what the store knows, so an entry only notes it.

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use crate::model::compute::LiveCompute;
use crate::model::cost::{GpuSummary, Usage, rounded};
use crate::model::run::{Attempt, AttemptRef, Claim, Outcome, Placement, Probe, Status};
use crate::platform::World;
use crate::store::{CONCURRENCY, Records, recorded_outcome};

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: AttemptRef,
    pub status: Status,
    pub is_recorded: bool,
    pub claim: Option<Claim>,
    pub outcome: Option<Outcome>,
    /// Why it is pending.
    pub waiting: Option<String>,
    /// Why its platform could not be asked. It may well be running.
    pub unread: Option<String>,
    /// Of its share of a cluster or of its GPUs, as the last plan before its end priced them.
    pub hourly_usd: Option<f64>,
    usage: Vec<Usage>,
}

impl Entry {
    /// For attempts of [`History::recorded`](super::History::recorded), and in their order.
    pub async fn read_all(world: &World, attempts: impl IntoIterator<Item = &Attempt>) -> Result<Vec<Self>> {
        Self::read_from(world, &world.records(), attempts).await
    }

    pub async fn read_from(
        world: &World,
        records: &Records<'_>,
        attempts: impl IntoIterator<Item = &Attempt>,
    ) -> Result<Vec<Self>> {
        let mut entries = Self::recall_all(records, attempts).await?;
        join_all(entries.iter_mut().map(|entry| entry.ask_platform(world))).await;
        Ok(entries)
    }

    /// From the store alone, to which an attempt without an outcome is unknown.
    pub async fn recall_all(records: &Records<'_>, attempts: impl IntoIterator<Item = &Attempt>) -> Result<Vec<Self>> {
        let reads = stream::iter(attempts).map(|attempt| Self::recall(records, attempt)).buffered(CONCURRENCY);
        let mut entries: Vec<Self> = reads.try_collect().await?;
        let price = Placement::prices(records, entries.iter().filter_map(Self::placement).collect()).await;
        for entry in &mut entries {
            let end = entry.outcome.as_ref().and_then(|outcome| outcome.finished_at).unwrap_or(Timestamp::MAX);
            let share = entry.claim.as_ref().and_then(|claim| claim.share).unwrap_or(1.0);
            entry.hourly_usd =
                entry.placement().and_then(|placement| price(placement, end)).map(|usd| rounded(usd * share));
        }
        Ok(entries)
    }

    async fn recall(records: &Records<'_>, attempt: &Attempt) -> Result<Self> {
        let mut attempt = attempt.clone();
        attempt.complete_from(records).await?;
        let usage = attempt.usage(records).await;
        let Attempt { at, status, is_recorded, claim, outcome, .. } = attempt;
        Ok(Self { at, status, is_recorded, claim, outcome, waiting: None, unread: None, hourly_usd: None, usage })
    }

    pub async fn ask_platform(&mut self, world: &World) {
        let Some(claim) = self.claim.as_ref().filter(|_| !self.is_recorded) else { return };
        let probe = claim.placement.runner().probe(world, claim).await;
        (self.waiting, self.unread, self.outcome) = (None, None, None);
        match probe {
            Ok(Probe::Pending(why) | Probe::Queued(why) | Probe::Overdue { why, .. }) => {
                (self.status, self.waiting) = (Status::Pending, Some(why))
            }
            Ok(Probe::Running) => self.status = Status::Running,
            Ok(Probe::Ended(outcome)) => self.conclude(outcome),
            Ok(Probe::Unknown(reason)) => self.conclude(Outcome::because(Status::Unknown, reason)),
            Err(error) => (self.status, self.unread) = (Status::Unknown, Some(format!("{error:#}"))),
        }
        // It may have ended, and said how, since the listing was made.
        if !self.status.is_live()
            && let Err(error) = self.ask_store(world).await
        {
            self.unread.get_or_insert(format!("{error:#}"));
        }
    }

    pub async fn ask_store(&mut self, world: &World) -> Result<()> {
        if let Some(outcome) = recorded_outcome(&world.storage, &world.stack, &self.at).await? {
            self.conclude(outcome);
            (self.is_recorded, self.waiting, self.unread) = (true, None, None);
        }
        Ok(())
    }

    fn conclude(&mut self, outcome: Outcome) {
        (self.status, self.outcome) = (outcome.status, Some(outcome));
    }

    /// It is live, or nothing has said that it is not.
    pub fn may_be_live(&self) -> bool {
        !self.is_recorded && self.outcome.is_none()
    }

    pub fn placement(&self) -> Option<&Placement> {
        self.claim.as_ref().map(|claim| &claim.placement)
    }

    pub fn own_compute(&self) -> Option<LiveCompute> {
        self.placement()?.runner().own_compute(self.submitted_at())
    }

    pub fn submitted_at(&self) -> Option<Timestamp> {
        self.claim.as_ref().map(|claim| claim.claimed_at)
    }

    pub fn device(&self) -> Option<&str> {
        self.outcome.as_ref()?.report.as_ref()?["device"].as_str()
    }

    /// Why it waits, or why it ended as it did.
    pub fn reason(&self) -> Option<&str> {
        self.waiting.as_deref().or(self.outcome.as_ref().and_then(|outcome| outcome.reason.as_deref()))
    }

    /// From its first try's start to its last one's end.
    pub fn duration(&self) -> Option<SignedDuration> {
        let outcome = self.outcome.as_ref()?;
        Some(outcome.finished_at?.duration_since(outcome.started_at?).max(SignedDuration::ZERO))
    }

    pub fn gpu_usage(&self) -> Option<GpuSummary> {
        GpuSummary::of(&self.usage, self.cost_usd())
    }

    /// Its own time, without its cluster's start or idle time.
    pub fn cost_usd(&self) -> Option<f64> {
        Some(rounded(self.hourly_usd? * self.duration()?.as_secs_f64() / 3600.0))
    }
}
