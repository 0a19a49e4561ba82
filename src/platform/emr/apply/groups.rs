//! Creates and deletes the stack's security groups. Any of it can be run again.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;

use super::Applier;
use crate::platform::emr::api::{GroupFilter, Request};
use crate::platform::emr::client::{backoff, look_for};
use crate::platform::emr::groups::{ADDRESS, GroupPlan, deletion_requests, group_ids};
use crate::util::aws_error::ApiError;

/// EC2 takes a while to know a new group everywhere, and to release an ended node's network interfaces.
const MAX_LAG: Duration = Duration::from_secs(10 * 60);

impl Applier<'_> {
    pub(super) async fn prepare_groups(&self, groups: &[GroupPlan]) -> Result<()> {
        let ids = try_join_all(groups.iter().map(|group| async {
            match &group.existing {
                Some(id) => Ok(id.clone()),
                None => self.create_group(&group.create).await,
            }
        }));
        let ids = ids.await?;
        let all = self.assigned.groups.get_or_init(|| group_ids(&ids));
        let any_is_new = groups.iter().any(|group| group.existing.is_none());
        for (group, id) in groups.iter().zip(&ids) {
            let requests = group.rule_requests(id, all);
            for request in &requests {
                self.send_with_retries(request, |error| any_is_new && error.code == "InvalidGroup.NotFound").await?;
            }
            if group.existing.is_none() || !requests.is_empty() {
                self.progress
                    .start(ADDRESS, "preparing")
                    .finish(format!("{id} is ready as the {} group", group.role.name()));
            }
        }
        Ok(())
    }

    async fn create_group(&self, request: &Request) -> Result<String> {
        let error = match self.client.send(request).await {
            Err(error) if error.code == "InvalidGroup.Duplicate" => error,
            reply => return reply?.context("EC2 gave the group no id"),
        };
        // Names are unique, so a request whose reply was lost comes back as a duplicate of itself.
        let Request::CreateGroup { vpc, tags, .. } = request else { return Err(error.into()) };
        let mark = self.world.stack.mark();
        let found = look_for(&*self.world.clock, self.world.clock.now(), || async {
            let marked = self.client.security_groups(GroupFilter::Marked(&mark)).await?;
            Ok(marked
                .into_iter()
                .find(|group| group.vpc == *vpc && tags.iter().all(|(key, value)| group.tags.get(key) == Some(value))))
        });
        found.await?.map(|group| group.id).ok_or_else(|| error.into())
    }

    pub(super) async fn delete_groups(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let task = self.progress.start(ADDRESS, "deleting");
        // Read afresh, because EMR adds its rules while a cluster starts.
        let mut groups = self.client.security_groups(GroupFilter::Marked(&self.world.stack.mark())).await?;
        groups.retain(|group| is_chosen(&group.id));
        let ids: Vec<&str> = groups.iter().map(|group| group.id.as_str()).collect();
        for id in &ids {
            let admitting = self.client.security_groups(GroupFilter::Admitting(id)).await?;
            if let Some(other) = admitting.iter().find(|other| !ids.contains(&other.id.as_str())) {
                bail!(
                    "{id} cannot be deleted while {}, which is not gpuplan's, has a rule that names it: remove that rule",
                    other.id
                );
            }
        }
        for request in deletion_requests(&groups) {
            match self.send_with_retries(&request, |error| error.code == "DependencyViolation").await {
                Err(error) if error.code != "InvalidGroup.NotFound" => return Err(error.into()),
                _ => {}
            }
        }
        task.finish(format!("deleted {}", ids.join(" and ")));
        Ok(())
    }

    async fn send_with_retries(
        &self,
        request: &Request,
        is_transient: impl Fn(&ApiError) -> bool,
    ) -> Result<(), ApiError> {
        match backoff().retry(MAX_LAG, is_transient, || self.client.send(request)).await {
            Err(error) if !matches!(&*error.code, "InvalidPermission.Duplicate" | "InvalidPermission.NotFound") => {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}
