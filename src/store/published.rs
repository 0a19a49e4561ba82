//! Which result is at a job's `publish`, and how good it is.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::artifact::RemoteState;
use super::{CONCURRENCY, Store, recorded_outcome};
use crate::model::location::Location;
use crate::model::run::{AttemptRef, Incumbent, Published};

impl Published {
    /// `place` is what is at `at`, with its results recognised.
    pub async fn read(store: &Store, at: &Location, place: &RemoteState) -> Result<Self> {
        if place.is_vacant() {
            return Ok(Self::Nothing);
        }
        let subjects = place.possible_subjects(&store.storage, &store.stack, at).await?;
        let reads = stream::iter(&subjects).map(|subject| Incumbent::read(store, Some(subject)));
        let found: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
        // Attempts with the same files may have been measured on other rows.
        let mut found = found.into_iter().flatten();
        let agreed = found.next().filter(|first| found.all(|other| other.metrics == first.metrics));
        Ok(agreed.map_or(Self::Unknown, |incumbent| Self::Result(incumbent.into())))
    }
}

impl Incumbent {
    /// `subject` is a receipt's.
    pub async fn read(Store { storage, stack, .. }: &Store, subject: Option<&str>) -> Result<Option<Self>> {
        let Some(at) = subject.and_then(AttemptRef::parse) else { return Ok(None) };
        let claim = at.claim(stack);
        let (claim, outcome) = futures::try_join!(storage.read(&claim), recorded_outcome(storage, stack, &at))?;
        Ok(outcome.map(|outcome| Self { at, claim, metrics: outcome.measured() }))
    }
}
