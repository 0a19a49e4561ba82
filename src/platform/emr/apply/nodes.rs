//! Changes a running cluster in place, and waits for its nodes to follow.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use super::Applier;
use super::cluster::{WAIT_TIMEOUT, until};
use crate::platform::emr::api::ClusterRequest;
use crate::platform::emr::client::look_for;
use crate::platform::emr::diff::flatten;
use crate::platform::emr::nodes::{Capacity, NodeSet};
use crate::platform::emr::plan::ADDRESS;
use crate::platform::emr::spec::Configurations;
use crate::platform::emr::state::{Activity, InstanceGroup};
use crate::util::aws_error::FailureKind;
use crate::util::progress::Task;

const MAX_SENDS: u32 = 3;
/// Spot nodes may never come, and the rest of the cluster bills in the meantime.
const SPOT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// A fleet has no version to watch, so one that stays steady for this long is taken to have finished.
const FLEET_REACTION: Duration = Duration::from_secs(20);

impl Applier<'_> {
    pub(super) async fn update(&self, id: &str, requests: &[ClusterRequest]) -> Result<()> {
        let task = self.progress.start(ADDRESS, "updating");
        let mut resized = Vec::new();
        for request in requests {
            // EMR holds a reconfiguration back until resizes are over, and new nodes may need the quota of old ones.
            if request.restarts_services() || request.adds_nodes() {
                self.await_sizes(id, &std::mem::take(&mut resized), &task).await?;
            }
            match request {
                ClusterRequest::Resize(counts) => {
                    self.await_start(id, &task).await?;
                    self.amend(id, request).await?;
                    resized.extend(counts.iter().cloned());
                }
                ClusterRequest::ResizeFleet { fleet, target } => {
                    self.await_start(id, &task).await?;
                    self.amend(id, request).await?;
                    resized.push((fleet.clone(), *target));
                }
                ClusterRequest::Reconfigure { groups, overrides } => {
                    self.reconfigure(id, request, groups, overrides, &task).await?;
                }
                ClusterRequest::ReconfigureFleet { fleet, overrides, .. } => {
                    self.reconfigure(id, request, std::slice::from_ref(fleet), overrides, &task).await?;
                }
                ClusterRequest::AddGroups(sets) => resized.extend(self.add(id, request, sets, &task).await?),
                ClusterRequest::AddFleet(set) => {
                    resized.extend(self.add(id, request, std::slice::from_ref(set), &task).await?);
                }
                _ => self.amend(id, request).await?,
            }
        }
        if self.is_watching {
            self.await_sizes(id, &resized, &task).await?;
        }
        task.finish(format!("updated {id}"));
        Ok(())
    }

    /// Returns each new group's id and size. The call has no idempotency token, so a lost reply is looked into first.
    async fn add(
        &self,
        id: &str,
        request: &ClusterRequest,
        sets: &[NodeSet],
        task: &Task,
    ) -> Result<Vec<(String, Capacity)>> {
        self.await_start(id, task).await?;
        let cluster = self.describe(id).await?;
        let earlier = self.client.instance_groups(&cluster).await?;
        let find_added = || async {
            let mut groups = self.client.instance_groups(&cluster).await?;
            groups.retain(|group| {
                earlier.iter().all(|known| known.id != group.id)
                    && sets.iter().any(|set| set.name_on_emr() == group.nodes.name)
            });
            let sizes: Vec<_> = groups.into_iter().map(|group| (group.id, group.requested)).collect();
            Ok((sizes.len() >= sets.len()).then_some(sizes))
        };
        let mut sends = 0;
        loop {
            sends += 1;
            let failure = match self.client.send(&request.clone().to(id)).await {
                Err(error) if error.fault != FailureKind::Uncertain => {
                    return Err(self.explain_refusal(id, error).await);
                }
                reply => reply.err(),
            };
            match (look_for(&*self.world.clock, self.world.clock.now(), find_added).await?, failure) {
                (Some(added), _) => return Ok(added),
                (None, None) => bail!("EMR accepted new task nodes for {id}, but does not list them"),
                (None, Some(error)) if sends == MAX_SENDS => return Err(error.into()),
                (None, Some(_)) => task.update("EMR's reply was lost: asking for the task nodes again"),
            }
        }
    }

    async fn await_sizes(&self, id: &str, sizes: &[(String, Capacity)], task: &Task) -> Result<()> {
        if sizes.is_empty() {
            return Ok(());
        }
        task.update("resizing");
        let started = Instant::now();
        let wanted = |group: &InstanceGroup| sizes.iter().find(|(id, _)| *id == group.id).map(|(_, size)| *size);
        let is_resized = |group: &InstanceGroup| wanted(group).is_none_or(|size| group.has_reached(size));
        let lacks_spot = |group: &InstanceGroup| wanted(group).is_some_and(|size| group.lacks_spot(size));
        let is_settled =
            |group: &InstanceGroup| is_resized(group) || (lacks_spot(group) && started.elapsed() > SPOT_TIMEOUT);
        let groups = self.await_groups(id, "the resize, which EMR goes on with", is_settled).await?;
        for group in groups.iter().filter(|group| lacks_spot(group)) {
            let (running, requested) = (group.running.spot, group.requested.spot);
            self.progress
                .note(&format!("{ADDRESS}: {} has {running} of {requested} spot nodes; EMR keeps trying", group.id));
        }
        Ok(())
    }

    async fn reconfigure(
        &self,
        id: &str,
        request: &ClusterRequest,
        changed: &[String],
        overrides: &Configurations,
        task: &Task,
    ) -> Result<()> {
        self.await_start(id, task).await?;
        let is_steady = |group: &InstanceGroup| !changed.contains(&group.id) || group.activity == Activity::Steady;
        let before = self.await_groups(id, "the nodes to settle", is_steady).await?;
        self.amend(id, request).await?;
        task.update("reconfiguring");

        let (sent_at, has_begun) = (Instant::now(), Cell::new(false));
        let is_newer = |group: &InstanceGroup| {
            before.iter().any(|earlier| earlier.id == group.id && group.applied_version > earlier.applied_version)
        };
        let is_applied = |group: &InstanceGroup| match group.applied_version {
            _ if !changed.contains(&group.id) => true,
            Some(_) => is_newer(group),
            None => flatten(&group.overrides) == flatten(overrides),
        };
        let is_over = |groups: &[InstanceGroup]| {
            let is_at_it =
                |group: &InstanceGroup| changed.contains(&group.id) && group.activity == Activity::Reconfiguring;
            has_begun.set(has_begun.get() || groups.iter().any(is_at_it));
            let is_fleet = groups.iter().any(|group| group.applied_version.is_none());
            let is_evidently_over =
                if is_fleet { sent_at.elapsed() > FLEET_REACTION } else { groups.iter().all(is_applied) };
            groups.iter().all(is_steady) && (has_begun.get() || is_evidently_over)
        };
        let after = until(WAIT_TIMEOUT, "the reconfiguration", || async {
            let groups = self.groups_unless_stuck(id, is_steady).await?;
            Ok(is_over(&groups).then_some(groups))
        });
        ensure!(after.await?.iter().all(is_applied), "EMR could not apply the configuration, and rolled it back");
        Ok(())
    }

    async fn await_groups(
        &self,
        id: &str,
        what: &str,
        is_done: impl Fn(&InstanceGroup) -> bool,
    ) -> Result<Vec<InstanceGroup>> {
        until(WAIT_TIMEOUT, what, || async {
            let groups = self.groups_unless_stuck(id, &is_done).await?;
            Ok(groups.iter().all(&is_done).then_some(groups))
        })
        .await
    }

    /// A stuck group matters only if it is being waited for.
    async fn groups_unless_stuck(
        &self,
        id: &str,
        is_done: impl Fn(&InstanceGroup) -> bool,
    ) -> Result<Vec<InstanceGroup>> {
        let cluster = self.describe(id).await?;
        ensure!(cluster.is_alive(), "cluster {id} ended: {}", cluster.reason);
        let groups = self.client.instance_groups(&cluster).await?;
        for group in groups.iter().filter(|group| !is_done(group)) {
            match &group.activity {
                Activity::Stuck(reason) => bail!("the {} nodes of {id} are stuck: {reason}", group.role.name()),
                Activity::Ended => bail!("EMR has ended the {} group {} of {id}", group.role.name(), group.id),
                _ => {}
            }
        }
        Ok(groups)
    }
}
