//! What has become of a job's result: whether it passes its gate, and whether it is the one at `publish`.

use anyhow::Result;
use serde::Serialize;

use super::Checked;
use crate::model::blueprint::Condition;
use crate::model::location::Location;
use crate::model::run::{Attempt, Gate, Incumbent, Published, Status, Verdict};
use crate::platform::World;
use crate::store::artifact::RemoteState;

/// Its JSON form is public.
#[derive(Default, Serialize)]
pub struct Publication {
    pub publish: Option<Location>,
    /// Whether it is this attempt's result that is there. That is unknown if the read fails.
    pub published: Option<bool>,
    /// The attempt whose result is there, as `JOB/ATTEMPT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published_run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Verdict>,
    /// The result that is there or, if that is this one, the one that it replaced.
    #[serde(skip)]
    pub rival: Option<Incumbent>,
    #[serde(skip)]
    is_out_of_date: bool,
}

impl Publication {
    /// Unless it `compares`, the rival is read only for a gate's sake.
    pub async fn read(checked: &Checked, world: &World, attempt: &Attempt, compares: bool) -> Result<Self> {
        let Some(job) = checked.desired.jobs.get(&attempt.at.job) else { return Ok(Self::default()) };
        let (require, mut attempt) = (&job.definition.require, attempt.clone());
        let (mut found, mut published) = (Self { publish: job.publish.clone(), ..Self::default() }, Published::Nothing);
        found.is_out_of_date = attempt.out_of_date.is_some();
        if let Some(to) = &job.publish {
            let needs_rival = compares || require.values().any(Condition::is_relative);
            let is_folder = job.definition.work.result().is_folder();
            published = found.look(world, &attempt, to, is_folder, needs_rival).await.unwrap_or(Published::Unknown);
        }
        if attempt.status != Status::Succeeded {
            found.published = found.publish.as_ref().map(|_| false);
        } else if !require.is_empty() {
            attempt.complete(world).await?;
            let metrics = attempt.outcome.as_ref().map(|outcome| outcome.measured()).unwrap_or_default();
            let verdict = Gate::new(require, &published).judge(&attempt.at, &metrics);
            found.gate = Some(verdict.noting_data(attempt.claim.as_ref(), &published));
        }
        Ok(found)
    }

    async fn look(
        &mut self,
        world: &World,
        attempt: &Attempt,
        to: &Location,
        is_folder: bool,
        needs_rival: bool,
    ) -> Result<Published> {
        let mut place = RemoteState::observe(&world.storage, &world.stack, to, is_folder).await?;
        let is_own = place.is_intact_copy_of(&attempt.at.to_string());
        self.published = Some(is_own);
        let mut published = Published::Nothing;
        if needs_rival {
            place.recognize_results(&world.storage, &world.stack, to).await?;
            published = Published::read(world, to, &place).await?;
            self.rival = match is_own {
                true => Incumbent::read(world, place.replaced()).await?,
                false => published.incumbent().cloned(),
            };
        }
        self.published_run = published.incumbent().map(|it| it.at.to_string()).or(place.subject().map(str::to_owned));
        Ok(published)
    }

    pub fn has_failed_gate(&self) -> bool {
        self.gate.as_ref().is_some_and(|verdict| !verdict.passed)
    }

    /// For people, about a job that has succeeded.
    pub fn describe(&self) -> Option<String> {
        let to = self.publish.as_ref()?;
        Some(match (self.published, &self.published_run) {
            (Some(true), _) => to.to_string(),
            (Some(false), Some(other)) if self.has_failed_gate() => format!("no: {to} is still the result of {other}"),
            (Some(false), None) if self.has_failed_gate() => "no: it did not pass its gate".to_owned(),
            (Some(false), _) if self.is_out_of_date => "no".to_owned(),
            (Some(false), _) => format!("not yet: the next apply copies it to {to}"),
            (None, _) => format!("unknown: {to} cannot be read"),
        })
    }
}
