//! An attempt that was sent to EMR as a step.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::apply::cancel_step;
use super::arrival::abandon;
use super::deadline::enforce_deadline;
use super::failure::diagnose_attempt;
use super::preflight::with_timeout;
use super::pricing::cluster_cost;
use super::probe::probe;
use crate::model::failure::{Cause, Failure};
use crate::model::run::{AttemptRef, Claim, ClusterRef, EmrPlacement, Probe};
use crate::platform::dispatch::World;
use crate::platform::traits::Runner;
use crate::util::progress::Progress;

#[async_trait(?Send)]
impl Runner for EmrPlacement {
    async fn caller(&self, world: &World) -> Result<Option<String>> {
        let client = world.emr.of(&self.region);
        Ok(Some(client.caller().await.context("cannot tell whose credentials these are")?.arn.clone()))
    }

    async fn probe(&self, world: &World, claim: &Claim) -> Result<Probe> {
        probe(world, claim, self).await
    }

    /// A step records its own outcome, so EMR's scarce calls are spent only on noticing a cluster that has died.
    fn probe_interval(&self) -> Duration {
        Duration::from_secs(15)
    }

    async fn guard(&self, world: &World, progress: &Progress) -> Infallible {
        enforce_deadline(world, self, progress).await
    }

    async fn stop(&self, world: &World, claim: &Claim, is_overdue: bool) -> Result<bool> {
        cancel_step(world, claim, self, is_overdue).await
    }

    /// A step that EMR does not list may still be waiting for its turn.
    fn may_arrive_late(&self) -> bool {
        true
    }

    async fn abandon(&self, world: &World, attempt: &AttemptRef) -> Result<()> {
        abandon(world, attempt).await
    }

    async fn launch_cost(&self, world: &World) -> Option<(String, f64)> {
        let ClusterRef::Launch(token) = &self.cluster else { return None };
        Some((token.clone(), with_timeout(cluster_cost(world, token)).await.ok()??))
    }

    async fn diagnose(&self, world: &World, failure: &Failure<'_>) -> Option<Cause> {
        diagnose_attempt(world, self, failure).await
    }
}
