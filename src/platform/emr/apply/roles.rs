//! Creates and deletes the stack's roles. Any of it can be run again.

use crate::platform::emr::failure::names_a_role;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Applier;
use crate::platform::emr::api::Request;
use crate::platform::emr::client::backoff;
use crate::platform::emr::roles::{ADDRESS, IamRequest, OwnRoles};
use crate::util::aws_error::{ApiError, FailureKind};

/// IAM has no call that says when a change has spread, and a cluster that starts before it has ends with an error.
const PROPAGATION: Duration = Duration::from_secs(10);
const MAX_LAG_WITHIN_IAM: Duration = Duration::from_secs(30);
const MAX_LAG_IN_EMR: Duration = Duration::from_secs(120);

/// Whether EMR refused a launch only because it does not see a new role or instance profile yet.
pub fn is_role_lag(error: &ApiError, waited: Duration) -> bool {
    let is_known_refusal = matches!(&*error.code, "ValidationException" | "AccessDeniedException");
    error.fault == FailureKind::Refused && is_known_refusal && names_a_role(&error.message) && waited < MAX_LAG_IN_EMR
}

pub fn explain_refused_role(error: ApiError) -> anyhow::Error {
    match error.message.contains("iam:PassRole") {
        true => anyhow::anyhow!(
            "{error}\nhelp: have iam:PassRole granted for both roles. AmazonEMRFullAccessPolicy_v2 grants it only for \
             service_role = \"EMR_DefaultRole_V2\" and the default instance profile"
        ),
        false => error.into(),
    }
}

impl Applier<'_> {
    pub(super) async fn prepare_roles(&self, requests: &[IamRequest]) -> Result<()> {
        let task = self.progress.start(ADDRESS, "preparing");
        for request in requests {
            self.send_to_iam(request).await.context(ADDRESS)?;
        }
        task.update("waiting for IAM to spread the change");
        tokio::time::sleep(PROPAGATION).await;
        task.finish("the roles are ready");
        Ok(())
    }

    pub(super) async fn delete_roles(&self, requests: &[IamRequest]) -> Result<()> {
        let task = self.progress.start(ADDRESS, "deleting");
        for request in requests {
            self.send_to_iam(request).await.context(ADDRESS)?;
        }
        task.finish("deleted the roles");
        Ok(())
    }

    pub(super) async fn delete_all_roles(&self) -> Result<()> {
        self.delete_roles(&OwnRoles::read(&self.client, &self.world.stack).await?.deletion_requests()).await
    }

    async fn send_to_iam(&self, request: &IamRequest) -> Result<()> {
        let backoff = backoff();
        loop {
            let Err(error) = self.client.send(&Request::Iam(request.clone())).await else { return Ok(()) };
            match error.code.as_str() {
                "NoSuchEntity" if request.is_removal() => return Ok(()),
                "NoSuchEntity" | "DeleteConflict" | "ConcurrentModification"
                    if backoff.elapsed() < MAX_LAG_WITHIN_IAM => {}
                // A request whose reply was lost is sent again, and then collides with itself.
                "EntityAlreadyExists" | "LimitExceeded" => {
                    let own = OwnRoles::read(&self.client, &self.world.stack).await?;
                    return if own.reflects(request) { Ok(()) } else { Err(error.into()) };
                }
                _ => return Err(error.into()),
            }
            backoff.pause().await;
        }
    }
}
