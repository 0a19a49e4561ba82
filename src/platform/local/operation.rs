//! This machine's part of a plan.

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;

use super::sizing::LocalRequest;
use super::start;
use crate::model::blueprint::Duration;
use crate::model::run::AttemptRef;
use crate::platform::dispatch::{Assigned, PlatformOperation, Previewer};
use crate::platform::plan::{CommonSteps, NewAttempt, Plan, StepId};
use crate::platform::traits::{Effect, Execution, Perform};

/// One step starts every supervisor. Each waits for the attempts that it needs.
#[derive(Clone, Debug)]
pub struct Start {
    pub attempts: Vec<NewAttempt>,
    /// What each queues for, and the trial that must end first.
    pub turns: Vec<(LocalRequest, Option<AttemptRef>)>,
    pub folder: PathBuf,
    pub max_runtime: Option<Duration>,
}

pub fn order(plan: &mut Plan, common: &CommonSteps) -> Vec<StepId> {
    let starts = plan.find(|operation| matches!(operation.platform(), Some(PlatformOperation::Local(_))));
    plan.order(&starts, &[&common.before_start()]);
    starts
}

#[async_trait(?Send)]
impl Perform for Start {
    fn attempts(&self) -> &[NewAttempt] {
        &self.attempts
    }

    async fn effects(&self, _: &Assigned, _: Previewer) -> Result<Vec<Effect>> {
        let effect = |new: &NewAttempt| Effect::Command { address: new.address(), command: new.command.clone() };
        Ok(self.attempts.iter().map(effect).collect())
    }

    async fn perform(&self, execution: &Execution<'_>) -> Result<()> {
        start(execution.world, self).await
    }
}
