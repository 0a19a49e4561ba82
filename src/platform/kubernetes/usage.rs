//! Which of the stack's Jobs still hold resources.

use super::client::decode;
use super::observe::Actual;
use super::state::BatchJob;
use crate::model::compute::{ComputeKind, ComputeState, LiveCompute};

impl Actual {
    pub fn unreached(&self) -> impl Iterator<Item = String> {
        self.out_of_reach.iter().map(|(place, why)| format!("{place}: {why}"))
    }

    /// Without their prices, which only their claims have.
    pub fn live(&self) -> Vec<LiveCompute> {
        let mut live = Vec::new();
        for site in self.here.iter().chain(&self.elsewhere) {
            let jobs = site.objects.iter().filter(|found| found.is_attempts_job());
            let jobs = jobs.filter_map(|found| decode::<BatchJob>(found.body.clone()).ok());
            live.extend(jobs.filter(|job| !job.is_finished()).map(|job| LiveCompute {
                access: Default::default(),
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
