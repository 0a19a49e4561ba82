//! Waits for a cluster to start, and ends it. Every wait has a limit.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Applier;
use crate::platform::attempts::Outdated;
use crate::platform::emr::api::{ClusterRequest, Request};
use crate::platform::emr::client::backoff;
use crate::platform::emr::deadline;
use crate::platform::emr::keepalive::is_keepalive;
use crate::platform::emr::plan::ADDRESS;
use crate::platform::emr::script::Script;
use crate::platform::emr::state::{Cluster, Phase, Step, StepState};
use crate::store::log_tail;
use crate::util::aws_error::{ApiError, FailureKind};
use crate::util::progress::Task;

pub(super) const WAIT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const STEP_EXIT_GRACE: Duration = Duration::from_secs(60);
const COPY_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// Polls until `check` gives a value.
pub(super) async fn until<T, F>(limit: Duration, what: &str, mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let backoff = backoff();
    loop {
        match check().await {
            Ok(Some(value)) => return Ok(value),
            // A poll that got no answer says nothing about what is being waited for.
            Err(error) if error.downcast_ref::<ApiError>().is_none_or(|api| api.fault == FailureKind::Refused) => {
                return Err(error);
            }
            _ => {}
        }
        ensure!(backoff.elapsed() < limit, "gave up waiting for {what} after {} minutes", limit.as_secs() / 60);
        backoff.pause().await;
    }
}

impl Applier<'_> {
    pub(super) async fn describe(&self, id: &str) -> Result<Cluster> {
        self.client.cluster(id).await?.with_context(|| format!("EMR does not know cluster {id}"))
    }

    /// A short-lived cluster may finish its steps between the plan and a request to it.
    pub(super) async fn explain_refusal(&self, id: &str, error: ApiError) -> anyhow::Error {
        match self.describe(id).await {
            Ok(cluster) if !cluster.is_alive() => {
                anyhow!(Outdated(format!("cluster {id} ended in the meantime ({})", cluster.reason)))
            }
            _ => error.into(),
        }
    }

    pub(super) async fn amend(&self, id: &str, request: &ClusterRequest) -> Result<()> {
        match self.client.send(&request.clone().to(id)).await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.explain_refusal(id, error).await),
        }
    }

    pub(super) async fn await_start(&self, id: &str, task: &Task) -> Result<()> {
        until(WAIT_TIMEOUT, "the cluster to start", || async {
            let cluster = self.describe(id).await?;
            ensure!(cluster.is_alive(), "cluster {id} ended: {}", cluster.reason);
            if cluster.phase == Phase::Starting {
                task.update(format!("{id} is starting"));
            }
            Ok((cluster.phase == Phase::Ready).then_some(()))
        })
        .await
    }

    pub(super) async fn await_ready(&self, id: &str, copies: &[Script]) -> Result<()> {
        tokio::select! {
            biased;
            ready = self.await_start_and_copies(id, copies) => ready,
            never = deadline::enforce(self.world, self.region, id, self.progress) => match never {},
        }
    }

    async fn await_start_and_copies(&self, id: &str, copies: &[Script]) -> Result<()> {
        let task = self.progress.start(ADDRESS, "waiting");
        self.await_start(id, &task).await?;
        for copy in copies {
            task.update("copying into HDFS");
            let named =
                |steps: &[Step]| steps.iter().find(|step| step.name == copy.name).map(|step| step.state.clone());
            let ended = until(COPY_TIMEOUT, "a copy into HDFS", || async {
                Ok(named(&self.client.steps(id, |steps| named(steps).is_some()).await?)
                    .filter(|state| !state.is_active()))
            });
            if ended.await? != StepState::Completed {
                let tail = log_tail(&self.world.storage, &copy.failure_log(&self.world.stack)).await;
                bail!("a copy into HDFS did not complete{tail}");
            }
        }
        task.finish(format!("{id} is ready"));
        Ok(())
    }

    /// A script records its outcome, then exits. Ending the cluster in between would show its step as cancelled.
    pub(super) async fn let_steps_finish(&self, id: &str) {
        let is_working = |step: &Step| step.state.is_active() && !is_keepalive(step);
        let finished = until(STEP_EXIT_GRACE, "the steps to finish", || async {
            Ok((!self.client.steps(id, |_| true).await?.iter().any(is_working)).then_some(()))
        });
        // The cluster is to end in any case.
        let _ = finished.await;
    }

    pub(super) async fn terminate(&self, id: &str, requests: &[Request]) -> Result<()> {
        let task = self.progress.start(ADDRESS, format!("ending {id}"));
        let phase =
            || async { anyhow::Ok(self.client.cluster(id).await?.map_or(Phase::Ended, |cluster| cluster.phase)) };
        for request in requests {
            if let Err(error) = self.client.send(request).await {
                ensure!(phase().await? >= Phase::Ending, error);
            }
        }
        until(WAIT_TIMEOUT, "the cluster to end", || async { Ok((phase().await? == Phase::Ended).then_some(())) })
            .await?;
        task.finish(format!("{id} has ended"));
        Ok(())
    }

    pub(super) async fn report_stay(&self, id: &str) -> Result<()> {
        let cluster = self.describe(id).await?;
        if let Some(deadline) = cluster.earliest_deadline().filter(|_| cluster.is_alive()) {
            self.progress
                .note(&format!("{ADDRESS}: {id} stays until about {deadline:.0}; `gpuplan destroy` ends it now"));
        }
        Ok(())
    }
}
