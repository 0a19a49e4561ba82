//! Which of the stack's Jobs still hold resources, and whom the cluster takes the caller for.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use super::api::Kind;
use super::client::decode;
use super::observe::Actual;
use super::records::{KubernetesPlacement, Place};
use super::state::BatchJob;
use crate::activity::{ComputeKind, ComputeState, LiveCompute};
use crate::world::World;

impl Actual {
    /// Without their prices, which only their claims have.
    pub fn live(&self) -> Vec<LiveCompute> {
        let mut live = Vec::new();
        for site in self.here.iter().chain(&self.elsewhere) {
            let jobs = site.objects.iter().filter(|found| found.is_attempts_job());
            let jobs = jobs.filter_map(|found| decode::<BatchJob>(found.body.clone()).ok());
            live.extend(jobs.filter(|job| !job.is_finished()).map(|job| LiveCompute {
                kind: ComputeKind::Job,
                place: site.place.to_string(),
                state: match (job.metadata.deletion_timestamp, job.spec.suspend) {
                    (Some(_), _) => ComputeState::Ending,
                    (None, true) => ComputeState::Starting,
                    (None, false) => ComputeState::Running,
                },
                created_at: job.metadata.creation_timestamp,
                deadline: job.deadline(),
                ends_with_its_jobs: true,
                hourly_usd: None,
                id: job.metadata.name,
            }));
        }
        live
    }
}

impl KubernetesPlacement {
    pub fn unconfirmed(&self, created_at: Option<Timestamp>) -> LiveCompute {
        LiveCompute {
            kind: ComputeKind::Job,
            id: self.name.clone(),
            place: self.place.to_string(),
            state: ComputeState::Unconfirmed,
            created_at,
            deadline: None,
            ends_with_its_jobs: true,
            hourly_usd: self.hourly_usd,
        }
    }
}

/// `None` on a cluster that does not tell, as before Kubernetes 1.28.
pub async fn user(world: &World, place: &Place) -> Result<Option<String>> {
    let kind = Kind::SelfSubjectReview;
    let review = json!({ "apiVersion": kind.api_version(), "kind": kind.to_string(), "metadata": {} });
    match world.kubernetes.of(place).await?.create(kind.everywhere(), &review).await {
        Err(error) if error.is_not_found() || error.is_forbidden() => Ok(None),
        reply => {
            let reply = reply.context("cannot tell which user the kubeconfig is for")?;
            Ok(reply["status"]["userInfo"]["username"].as_str().map(str::to_owned))
        }
    }
}
