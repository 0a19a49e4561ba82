//! Which of the stack's Jobs still hold resources.

use super::client::decode;
use super::names::{ROLE_LABEL, Role};
use super::observe::{Actual, Found};
use super::state::BatchJob;
use crate::model::compute::{Access, ComputeKind, ComputeState, LiveCompute};
use crate::model::job::shell_quote;
use crate::model::run::Place;

impl Actual {
    pub fn unreached(&self) -> impl Iterator<Item = String> {
        self.out_of_reach.iter().map(|(place, why)| format!("{place}: {why}"))
    }

    /// Without their prices, which only their claims have.
    pub fn live(&self) -> Vec<LiveCompute> {
        let mut live = Vec::new();
        for site in self.here.iter().chain(&self.elsewhere) {
            let jobs = site.objects.iter().filter(|found| found.is_attempts_job());
            let jobs = jobs.filter_map(|found| Some((decode::<BatchJob>(found.body.clone()).ok()?, found)));
            live.extend(jobs.filter(|(job, _)| !job.is_finished()).map(|(job, found)| LiveCompute {
                access: access(&site.place, found),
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

fn access(place: &Place, job: &Found) -> Access {
    let context = place.context.iter().map(|name| format!(" --context {}", shell_quote(name))).collect::<String>();
    let (kubectl, name) = (format!("kubectl{context} --namespace {}", place.namespace), &job.metadata.name);
    let is_spark = job.body["spec"]["template"]["metadata"]["labels"][ROLE_LABEL] == Role::Driver.name();
    Access {
        console: None,
        shell: Some(format!("{kubectl} exec -it job/{name} -- bash")),
        spark_ui: is_spark.then(|| format!("{kubectl} port-forward job/{name} 4040")),
    }
}
