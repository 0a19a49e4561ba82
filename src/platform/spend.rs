//! What a stack has spent, by its records.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::World;
use super::dispatch::rentals;
use crate::model::cost::GpuSummary;
use crate::model::run::{Attempt, Claim, History, Outcome};
use crate::model::spend::{RunSpan, StackSpending};
use crate::store::{CONCURRENCY, Records};

/// An attempt's records, and the span that its platform completes from them.
pub struct RecordedRun {
    pub claim: Claim,
    pub outcome: Option<Outcome>,
    pub span: RunSpan,
}

impl StackSpending {
    /// With `live`, a platform may be asked whether compute has ended, if the records leave that open.
    pub async fn read(records: &Records<'_>, live: Option<&World>) -> Result<Self> {
        let history = History::of(records).await?;
        let reads = stream::iter(history.attempts()).map(|attempt| RecordedRun::read(records, attempt.clone()));
        let runs: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
        let mut runs = Vec::from_iter(runs.into_iter().flatten());
        let rentals = rentals(records, &mut runs, live).await?;
        let mut spending = Self { rentals, runs: runs.into_iter().map(|run| run.span).collect(), reservation: None };
        let kept = Self::location(records.stack);
        if records.entry(&kept).is_some() {
            spending.merge(records.read(&kept).await?.unwrap_or_default());
        }
        Ok(spending)
    }
}

impl RecordedRun {
    async fn read(records: &Records<'_>, mut attempt: Attempt) -> Result<Option<Self>> {
        attempt.complete_from(records).await?;
        let gpus = GpuSummary::of(&attempt.usage(records).await, None);
        let Attempt { claim: Some(claim), outcome, .. } = attempt else { return Ok(None) };
        let mut span =
            RunSpan { idle_share: gpus.map(|gpus| gpus.all.idle_share), ..RunSpan::of(&claim, outcome.as_ref()) };
        // It had ended by the time that its outcome was written.
        span.end = span.end.or_else(|| records.written_at(&claim.attempt.outcome(records.stack, span.status?)));
        Ok(Some(Self { claim, outcome, span }))
    }
}
