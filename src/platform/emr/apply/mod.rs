//! Carries out EMR's operations.

mod cluster;
mod groups;
mod nodes;
mod roles;
mod start;

use super::failure::is_early_launch;
use std::sync::Arc;

use anyhow::Result;

use super::api::ClusterRequest;
use super::arrival::trial_start;
use super::client::Client;
use super::operation::{AssignedIds, Operation};
use super::probe::{Found, find_step};
use super::records::Billing;
use super::state::StepState;
use super::usage::{Repricing, reprice};
use crate::model::run::{Claim, EmrPlacement, Outcome};
use crate::platform::World;
use crate::store::record_outcome;
use crate::util::aws_error::FailureKind;
use crate::util::progress::Progress;

pub struct Applier<'a> {
    world: &'a World,
    client: Arc<Client>,
    region: &'a str,
    assigned: &'a AssignedIds,
    progress: &'a Progress,
    /// Whether to wait for what nothing else in this apply depends on.
    is_watching: bool,
}

impl<'a> Applier<'a> {
    pub fn new(
        world: &'a World,
        region: &'a str,
        assigned: &'a AssignedIds,
        progress: &'a Progress,
        is_watching: bool,
    ) -> Self {
        Self { world, client: world.emr.of(region), region, assigned, progress, is_watching }
    }

    /// It must hold nothing back, and the next apply does it again.
    async fn reprice(&self, cluster: &str, billing: &Billing, repricing: Repricing) {
        if let Err(error) = reprice(self.world, cluster, billing, repricing).await {
            self.progress.note(&format!("warning: the price of {cluster} may be out of date in the store: {error:#}"));
        }
    }

    pub async fn perform(&self, operation: &Operation, all_jobs_succeeded: bool) -> Result<()> {
        self.stage_scripts(operation).await?;
        let requests = || operation.requests(self.assigned);
        match operation {
            Operation::Note(place) => self.world.storage.write(&place.location(&self.world.stack), place).await,
            Operation::Bridge { cluster, batch } => self.add_steps(cluster, batch).await,
            Operation::Terminate { cluster, .. } => self.terminate(cluster, &requests()).await,
            Operation::DeleteGroups(groups) => self.delete_groups(|id| groups.iter().any(|group| group.id == id)).await,
            Operation::PrepareGroups(groups) => self.prepare_groups(groups).await,
            Operation::DeleteRoles(requests) => self.delete_roles(requests).await,
            Operation::PrepareRoles(requests) => self.prepare_roles(requests).await,
            Operation::Update { cluster, requests, billing } => {
                self.reprice(cluster, billing, Repricing::OnlyUp).await;
                self.update(cluster, requests).await
            }
            Operation::Reprice { cluster, billing } => {
                self.reprice(cluster, billing, Repricing::Any).await;
                Ok(())
            }
            Operation::Launch { spec, bootstrap, batch, billing } => {
                self.launch(spec, bootstrap, batch, billing.clone()).await
            }
            Operation::Submit { cluster, batch, releases, lets_it_end } => {
                self.add_steps(cluster, batch).await?;
                self.release(cluster, releases).await?;
                if *lets_it_end { self.amend(cluster, &ClusterRequest::KeepAlive(false)).await } else { Ok(()) }
            }
            Operation::Await { cluster, copies } => self.await_ready(self.assigned.cluster_or(cluster), copies).await,
            Operation::Teardown { cluster, only_on_success: true, .. } if !all_jobs_succeeded => {
                self.report_stay(self.assigned.cluster_or(cluster)).await
            }
            Operation::Teardown { cluster, with_groups, with_roles, .. } => {
                let id = self.assigned.cluster_or(cluster);
                self.let_steps_finish(id).await;
                self.terminate(id, &requests()).await?;
                // Roles that are made again would be too new again.
                if *with_roles && !all_jobs_succeeded && is_early_launch(&self.describe(id).await?.reason) {
                    return Ok(());
                }
                let (groups, roles) = futures::join!(
                    async { if *with_groups { self.delete_groups(|_| true).await } else { Ok(()) } },
                    async { if *with_roles { self.delete_all_roles().await } else { Ok(()) } },
                );
                groups.and(roles)
            }
        }
    }
}

/// Has EMR cancel an attempt's step, and returns whether it was asked to.
///
/// A running script cleans up after itself once it finds its cancel marker, so it is left alone until `is_overdue`.
pub async fn cancel_step(world: &World, claim: &Claim, placement: &EmrPlacement, is_overdue: bool) -> Result<bool> {
    // Other trials have the same step. One whose turn comes from now on sees its cancel marker first.
    if placement.shared_step.is_some() {
        if trial_start(world, &claim.attempt).await?.is_none() {
            record_outcome(&world.storage, &world.stack, &claim.attempt, Outcome::cancelled()).await?;
        }
        return Ok(true);
    }
    let Found::Step(cluster, step) = find_step(world, claim, placement).await? else { return Ok(false) };
    if !cluster.is_alive() || !(step.state == StepState::Pending || is_overdue) {
        return Ok(false);
    }
    match world.emr.of(&placement.region).send(&ClusterRequest::CancelStep(step.id).to(&cluster.id)).await {
        Err(error) if error.fault != FailureKind::Refused => Err(error.into()),
        // If it was refused, the script still finds its cancel marker.
        _ => Ok(true),
    }
}
