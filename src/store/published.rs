//! Which result is at a job's `publish`, and how good it is.

use anyhow::Result;

use super::artifact::RemoteState;
use super::{Store, recorded_outcome};
use crate::model::run::{AttemptRef, Incumbent, Published};

impl Published {
    pub async fn read(store: &Store, place: &RemoteState) -> Result<Self> {
        if place.is_vacant() {
            return Ok(Self::Nothing);
        }
        let incumbent = Incumbent::read(store, place.subject()).await?;
        Ok(incumbent.map_or(Self::Unknown, |incumbent| Self::Result(incumbent.into())))
    }
}

impl Incumbent {
    /// `subject` is a receipt's.
    pub async fn read(Store { storage, stack, .. }: &Store, subject: Option<&str>) -> Result<Option<Self>> {
        let Some(at) = subject.and_then(AttemptRef::parse) else { return Ok(None) };
        let claim = at.claim(stack);
        let (claim, outcome) = tokio::try_join!(storage.read(&claim), recorded_outcome(storage, stack, &at))?;
        Ok(outcome.map(|outcome| Self { at, claim, metrics: outcome.measured() }))
    }
}
