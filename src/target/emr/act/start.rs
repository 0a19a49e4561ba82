//! Starts work exactly once. These calls have no idempotency token: record the intent, and look before sending again.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};

use super::Actor;
use super::roles::is_role_lag;
use crate::apply::claim_all;
use crate::aws::Fault;
use crate::run::{self, Outcome, Status, record_outcome};
use crate::store::Condition;
use crate::target::emr::api::{ClusterRequest, Request};
use crate::target::emr::client::{look_for, pace};
use crate::target::emr::hold::release_marker;
use crate::target::emr::observe::cluster_of;
use crate::target::emr::operation::{Batch, Operation, Release};
use crate::target::emr::plan::ADDRESS;
use crate::target::emr::records::{Answer, ClusterRef, Launch, Place, Placement};
use crate::target::emr::script::Script;
use crate::target::emr::spec::ClusterSpec;
use crate::target::emr::state::Step;
use crate::terminal::counted;
use crate::world::World;

pub const MOST_SENDS: u32 = 3;
const PROMPT_SEND: SignedDuration = SignedDuration::from_secs(5);

impl Actor<'_> {
    pub(super) async fn stage_scripts(&self, operation: &Operation) -> Result<()> {
        let stage = |script: &Script| {
            let (location, text) = (script.location.clone(), script.text.clone());
            async move { self.world.storage.put(&location, text.into(), Condition::Always).await }
        };
        try_join_all(operation.scripts().map(stage)).await.map(drop)
    }

    pub(super) async fn launch(
        &self,
        spec: &ClusterSpec,
        bootstrap: &[Script],
        batch: &Batch,
        hourly_usd: Option<f64>,
    ) -> Result<()> {
        let World { storage, stack, clock, .. } = self.world;
        let task = self.progress.start(ADDRESS, "requesting");
        let account = self.client.account().await?.clone();
        let mut launch = Launch {
            token: format!("{}-{:08x}", clock.now().strftime("%Y%m%dT%H%M%S"), fastrand::u32(..)),
            place: Place { account, region: self.region.to_owned(), cluster_name: spec.name.clone(), has_roles: false },
            requested_at: clock.now(),
            fixed: spec.fixed_values(),
            configurations: spec.configurations.clone(),
            scripts: spec.scripts.clone(),
            hourly_usd,
            later_prices: Vec::new(),
            answer: None,
        };
        let location = Launch::location(stack, &launch.token);
        storage.write(&location, &launch).await?;
        let claimed_at = self.claim(batch, ClusterRef::Launch(launch.token.clone())).await?;

        let request = self.assigned.launch_request(spec, &launch.token, bootstrap, batch);
        let (mut sends, pace) = (0, pace());
        self.client.is_launching.store(true, Ordering::Relaxed);
        let id = loop {
            sends += 1;
            let error = match self.client.send(&request).await {
                Ok(id) => break id.context("EMR gave the cluster no id")?,
                Err(error) => error,
            };
            if spec.own_roles.is_some() && is_role_lag(&error, pace.elapsed()) {
                task.update("waiting for EMR to see the new roles");
                pace.pause().await;
                sends -= 1;
                launch.requested_at = clock.now();
                storage.write(&location, &launch).await?;
                continue;
            }
            if error.fault != Fault::Uncertain && sends == 1 {
                launch.answer = Some(Answer::Refused(error.to_string()));
                storage.write(&location, &launch).await?;
                return self.give_up(batch, error.into()).await;
            }
            task.update("EMR's reply was lost: looking for the cluster");
            launch.requested_at = clock.now();
            match cluster_of(self.world, &launch).await? {
                Some(id) => break id,
                None if sends == MOST_SENDS => return Err(error.into()),
                None => {
                    launch.requested_at = clock.now();
                    storage.write(&location, &launch).await?;
                }
            }
        };
        task.finish(format!("created {id} in {}", self.region));
        self.assigned.cluster.get_or_init(|| id.clone());
        launch.answer = Some(Answer::Cluster(id.clone()));
        storage.write(&location, &launch).await?;
        self.client.is_launching.store(false, Ordering::Relaxed);
        self.await_listing(&id, batch, claimed_at).await
    }

    pub(super) async fn add_steps(&self, cluster: &str, batch: &Batch) -> Result<()> {
        let Some(last) = batch.steps.last() else { return Ok(()) };
        let task = self.progress.start(ADDRESS, "adding steps");
        let earlier = self.client.steps(cluster, |_| true).await?;
        let claimed_at = self.claim(batch, ClusterRef::Id(cluster.to_owned())).await?;

        let request: Request = ClusterRequest::AddSteps(batch.steps.clone()).to(cluster);
        // Content that comes back is copied by a step of the same name, so only a new step counts.
        let find_added = || async {
            let newest = self.client.steps(cluster, |_| true).await?;
            let mut added =
                newest.into_iter().take_while(|step| earlier.first().is_none_or(|known| known.id != step.id));
            Ok(added.find(|step| step.name == last.name))
        };
        for sends in 1.. {
            let Err(error) = self.client.send(&request).await else { break };
            if error.fault != Fault::Uncertain && sends == 1 {
                return self.give_up(batch, self.explain_refusal(cluster, error).await).await;
            }
            task.update("EMR's reply was lost: looking for the steps");
            match look_for(&*self.world.clock, self.world.clock.now(), find_added).await? {
                Some(_) => break,
                None if sends == MOST_SENDS => return Err(error.into()),
                None => {}
            }
        }
        task.finish(format!("added {} to {cluster}", counted(batch.steps.len(), "step")));
        self.await_listing(cluster, batch, claimed_at).await
    }

    /// A step that is missing long after its claim counts as never sent, so one that was sent late must be seen first.
    async fn await_listing(&self, cluster: &str, batch: &Batch, claimed_at: Timestamp) -> Result<()> {
        let now = self.world.clock.now();
        let Some(last) = batch.steps.last().filter(|_| now > claimed_at + PROMPT_SEND) else { return Ok(()) };
        let is_listed = |steps: &[Step]| steps.iter().any(|step| step.name == last.name);
        // If the listing cannot be read, its lag is waited out.
        let find = || async {
            Ok(self.client.steps(cluster, is_listed).await.is_ok_and(|steps| is_listed(&steps)).then_some(()))
        };
        look_for(&*self.world.clock, now, find).await.map(drop)
    }

    pub(super) async fn release(&self, cluster: &str, holds: &[Release]) -> Result<()> {
        for Release { name, id } in holds {
            self.world.storage.put(&release_marker(name, &self.world.stack), Bytes::new(), Condition::Always).await?;
            if let Some(id) = id {
                // This only saves time: the marker ends the hold in any case.
                let _ = self.client.send(&ClusterRequest::CancelStep(id.clone()).to(cluster)).await;
            }
        }
        Ok(())
    }

    /// Returns a time that no claim precedes.
    async fn claim(&self, batch: &Batch, cluster: ClusterRef) -> Result<Timestamp> {
        let began_at = self.world.clock.now();
        let placement = Placement {
            account: self.client.account().await?.clone(),
            region: self.region.to_owned(),
            cluster,
            step_suffix: batch.step_suffix.clone(),
        };
        claim_all(self.world, &batch.attempts, &run::Placement::Emr(placement)).await?;
        Ok(began_at)
    }

    /// Closes the claims of a request that certainly had no effect.
    async fn give_up(&self, batch: &Batch, error: anyhow::Error) -> Result<()> {
        for attempt in &batch.attempts {
            let outcome = Outcome::because(Status::Interrupted, format!("{error:#}"));
            record_outcome(&self.world.storage, &self.world.stack, &attempt.at, outcome).await?;
        }
        Err(error)
    }
}
