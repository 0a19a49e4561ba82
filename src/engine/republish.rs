//! Puts an earlier attempt's result back at its job's `publish`. Nothing runs, and no gate is asked.

use anyhow::{Context, Result, ensure};

use super::executor::execute;
use super::locked::locked;
use super::{Engine, Exit};
use crate::model::run::{History, Status, Verified};
use crate::platform::{Operation, Plan};
use crate::store::artifact::{RemoteState, file_names, in_a_sentence};
use crate::store::verify::measure_output;

impl Engine<'_> {
    pub async fn republish(&self, job: &str, number: u32) -> Result<Exit> {
        self.checked.refuse_other_accounts(self.world, self.frontend).await?;
        locked(self.world, self.frontend, "publish", self.lock_timeout, self.replace(job, number)).await
    }

    async fn replace(&self, name: &str, number: u32) -> Result<Exit> {
        let Self { checked, world, frontend, .. } = *self;
        checked.check_job(Some(name), [])?;
        let job = &checked.desired.jobs[name];
        let to = job.publish.clone().with_context(|| format!("`{name}` has no `publish`: add it to the job"))?;
        let history = History::recorded(&world.storage, &world.stack).await?;
        let found = history.attempts().find(|attempt| attempt.at.job == name && attempt.at.id.number == number);
        let mut attempt =
            found.with_context(|| format!("`{name}` has no attempt {number}: see `gpuplan runs`"))?.clone();
        ensure!(attempt.status == Status::Succeeded, "{}, so it has no result", attempt.at.id.describe(attempt.status));
        attempt.complete(world).await?;
        let (result, format) = (job.definition.work.result(), job.definition.result_format());
        let is_alike =
            attempt.claim.as_ref().is_some_and(|claim| claim.result() == result && claim.result_format() == format);
        ensure!(is_alike, "the result of attempt {number} is of another kind or format than {to} is to hold");
        let verified: Option<Verified> = world.storage.read(&attempt.at.verified(&world.stack)).await?;
        let now = measure_output(world, &attempt.at).await?;
        let is_whole = verified.is_none_or(|then| now.files >= then.output.files && now.bytes >= then.output.bytes);
        ensure!(is_whole, "some or all of the result of attempt {number} was deleted");

        let mut place = RemoteState::observe(&world.storage, &world.stack, &to, result.is_folder()).await?;
        place.recognize_results(&world.storage, &world.stack, &to).await?;
        ensure!(place.store_file.is_none(), "{to} holds a part of the store: give each a place of its own");
        let taken_over = place.foreign_data();
        let names = in_a_sentence(&file_names(&to, taken_over.keys()));
        ensure!(
            self.take_over || names.is_empty(),
            "this stack did not write {names} at {to}: to replace that, add --take-over"
        );
        let replaced = place.subject().map(|subject| format!(", in place of that of {subject}")).unwrap_or_default();
        frontend.confirm(&format!("Copy the result of {} to {to}{replaced}?", attempt.at)).await?;

        let mut plan = Plan::default();
        plan.add(Operation::Publish { attempt: attempt.at, result, format, to, taken_over });
        let errors = execute(world, &plan.steps, false, frontend.progress()).await.errors;
        if errors.is_empty() {
            frontend.message("The next apply publishes the blueprint's own result again, if that passes its gate.");
        }
        Ok(frontend.fail_on(&errors, Exit::Done))
    }
}
