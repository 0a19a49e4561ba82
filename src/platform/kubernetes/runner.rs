//! An attempt that was sent to a namespace.

use anyhow::{Context, Result};
use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::json;

use super::advice::Advisor;
use super::api::Kind;
use super::apply::stop;
use super::logs::Logs;
use super::probe::{note_stopping, probe};
use crate::model::compute::{ComputeKind, ComputeState, LiveCompute};
use crate::model::failure::{Cause, Failure};
use crate::model::run::{AttemptRef, Claim, KubernetesPlacement, Probe};
use crate::platform::dispatch::World;
use crate::platform::traits::{LiveLog, LogSink, Runner};

#[async_trait(?Send)]
impl Runner for KubernetesPlacement {
    /// Kubernetes tells from 1.28 on. EKS names its users by their ARNs.
    async fn caller(&self, world: &World) -> Result<Option<String>> {
        let kind = Kind::SelfSubjectReview;
        let review = json!({ "apiVersion": kind.api_version(), "kind": kind.to_string(), "metadata": {} });
        match world.kubernetes.of(&self.place).await?.create(kind.everywhere(), &review).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => Ok(None),
            reply => {
                let reply = reply.context("cannot tell which user the kubeconfig is for")?;
                Ok(reply["status"]["userInfo"]["username"].as_str().map(str::to_owned))
            }
        }
    }

    async fn probe(&self, world: &World, claim: &Claim) -> Result<Probe> {
        probe(world, claim, self).await
    }

    fn forgets_attempts(&self) -> bool {
        true
    }

    async fn stop(&self, world: &World, claim: &Claim, _: bool) -> Result<bool> {
        // Paid compute ends even if this fails.
        let _ = note_stopping(world, claim, self).await;
        stop(world, &claim.attempt, self).await.map(|()| false)
    }

    fn live_log<'a>(
        &'a self,
        world: &'a World,
        attempt: &'a AttemptRef,
        sink: LogSink<'a>,
    ) -> Option<Box<dyn LiveLog + 'a>> {
        Some(Box::new(Logs::new(world, attempt, self, sink)))
    }

    fn own_compute(&self, created_at: Option<Timestamp>) -> Option<LiveCompute> {
        Some(LiveCompute {
            access: Default::default(),
            kind: ComputeKind::Job,
            id: self.name.clone(),
            place: self.place.to_string(),
            state: ComputeState::Unconfirmed,
            created_at,
            deadline: None,
            ends_with_its_jobs: true,
            hourly_usd: self.hourly_usd,
        })
    }

    async fn diagnose(&self, _: &World, failure: &Failure<'_>) -> Option<Cause> {
        failure.diagnose(&Advisor)
    }
}
