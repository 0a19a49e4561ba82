//! Plans under the lock, asks, executes, and plans again if events overtake it.

use super::relaunch::Spent;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use futures::{FutureExt, StreamExt};
use indexmap::IndexSet;

use super::exit_summary::ExitSummary;
use super::growth::AsOf;
use super::locked::{locked_with_check, unless_interrupted};
use super::outputs::Outputs;
use super::plan::{Planned, Purpose};
use super::plan_fingerprint::Masking;
use super::planner::STORE_ADDRESS;
use super::saved_plan::Reviewed;
use super::store_limits::Admission;
use super::{Engine, Event, Exit, failure, notify, plan, spend, take_over, tracking};
use crate::engine::executor::{Scope, Summary, execute};
use crate::model::artifact::FileSets;
use crate::model::change::Change;
use crate::model::failure::Cause;
use crate::model::job::trainer::in_blueprint_words;
use crate::model::run::{AttemptRef, History, Status, Unmet};
use crate::model::saved_plan::Stale;

use crate::platform::{Outdated, Step};
use crate::store::{LockLost, log_tail};
use crate::util::aws_error::is_expired;
use crate::util::interrupts::Interrupt;

/// How often an apply plans, if events keep overtaking it.
const MAX_PLANS: u32 = 4;

#[derive(Clone, Copy, Default)]
pub struct ApplyOptions<'a> {
    pub rerun: &'a [String],
    pub detach: bool,
    /// Only finish what an earlier apply started.
    pub collect: bool,
    pub reviewed: Option<&'a Reviewed>,
    /// The server that `[tracking]` names.
    pub tracker: Option<&'a dyn tracking::Server>,
}

impl Engine<'_> {
    pub async fn apply(&self, options: ApplyOptions<'_>) -> Result<Exit> {
        Apply { engine: self, options, admission: RefCell::default(), has_expired: Cell::default() }.run().await
    }
}

struct Apply<'a> {
    engine: &'a Engine<'a>,
    options: ApplyOptions<'a>,
    /// Of the plan that is being carried out.
    admission: RefCell<Option<Admission>>,
    /// A step has failed because the credentials did.
    has_expired: Cell<bool>,
}

/// A plan's steps, from when they start until all of them have succeeded.
type Unfinished = Cell<Option<Rc<[Step]>>>;

impl Apply<'_> {
    async fn run(&self) -> Result<Exit> {
        let Engine { world, frontend, lock_timeout, .. } = *self.engine;
        let exit_summary = ExitSummary { engine: self.engine, is_apply: true };
        if let Err(exit) = exit_summary.check_place(self.options.reviewed).await {
            return Ok(exit);
        }
        let mut interrupts = world.interrupts.listen()?;
        let unfinished = Unfinished::default();
        let result = async {
            let Some(approved) = unless_interrupted(world, self.create_store()).await? else {
                return Ok(Exit::Interrupted);
            };
            let work = self.plan_and_act(approved?, &unfinished);
            locked_with_check(world, frontend, "apply", lock_timeout, work, async || self.confirm_admission().await)
                .await
        };
        let (result, unfinished) = (result.await, unfinished.take());
        let is_ousted = result.as_ref().is_err_and(anyhow::Error::is::<LockLost>);
        let has_expired = self.has_expired.get() || result.as_ref().is_err_and(is_expired);
        let mut exit = result.unwrap_or_else(|error| frontend.fail(&error));
        if let Some(steps) = unfinished.as_ref().filter(|_| is_ousted) {
            // Its last request may have arrived after the lock's next holder had written it off.
            let make_findable = async {
                for operation in steps.iter().filter_map(|step| step.operation.platform()) {
                    operation.make_findable(world, frontend.progress()).await?;
                }
                anyhow::Ok(())
            };
            match unless_interrupted(world, make_findable).await? {
                Some(done) => exit = frontend.fail_on(done.err().as_slice(), exit),
                None => exit = Exit::Interrupted,
            }
        }
        // A terminal that closes is no wish to end a job.
        let has_hung_up = interrupts.next().now_or_never().flatten() == Some(Interrupt::HangUp);
        if exit == Exit::Interrupted && unfinished.is_some() && !is_ousted && !has_hung_up {
            exit_summary.stop_local_jobs().await;
        }
        if has_expired && unfinished.is_some() {
            exit_summary.report_expiry();
        }
        exit_summary.report(exit).await;
        Ok(exit)
    }

    async fn confirm_admission(&self) -> Result<()> {
        let Some(admission) = self.admission.borrow().clone() else { return Ok(()) };
        Box::pin(admission.confirm(self.engine)).await
    }

    /// A plan that takes the place of another is made for the same `files` of the growing inputs.
    async fn plan_afresh(&self, rerun: &[String], spent: &Spent, files: Option<&FileSets>) -> Planned {
        let Engine { checked, world, .. } = *self.engine;
        let masking = self.options.reviewed.map_or(Masking::On, Reviewed::masking);
        // Compute that is lost while it is followed gets its retries, whichever apply follows it.
        let purpose = if self.options.collect && spent.time.is_none() {
            Purpose::Collect
        } else {
            Purpose::Apply(spent, masking)
        };
        let mut planned = match files {
            Some(files) => Box::pin(plan::plan_as_of(checked, Some(world), AsOf::Files(files), rerun, purpose)).await,
            None => Box::pin(plan::plan(checked, Some(world), rerun, purpose)).await,
        };
        // A saved plan names the files that it takes over, and is stale if there are others.
        take_over::files(&mut planned.report, self.engine.take_over || self.options.reviewed.is_some());
        planned
    }

    /// Fails if there is a saved plan, and this one is not the same.
    async fn plan(&self, has_created_store: bool) -> Result<Planned> {
        let planned = self.plan_afresh(self.options.rerun, &Spent::default(), None).await;
        if let Some(reviewed) = self.options.reviewed {
            reviewed.check(self.engine, &planned, has_created_store).await?;
        }
        Ok(planned)
    }

    /// The lock lives in the store, so a missing store is planned, approved and created before the lock is taken.
    /// Returns the rest of what was approved.
    async fn create_store(&self) -> Result<Option<Vec<Change>>> {
        let Engine { world, frontend, .. } = *self.engine;
        let store = &world.stack.store;
        if world.store.exists().await? {
            return Ok(None);
        }
        let mut report = self.plan(false).await?.report;
        frontend.show_plan(&report)?;
        frontend.confirm("Apply this plan?").await?;
        let task = frontend.progress().start(STORE_ADDRESS, "creating");
        world.storage.create(store).await?;
        task.finish("created");
        report.changes.retain(|change| change.address != STORE_ADDRESS);
        Ok(Some(report.changes))
    }

    async fn plan_and_act(&self, approved: Option<Vec<Change>>, unfinished: &Unfinished) -> Result<Exit> {
        let Engine { checked, world, frontend, .. } = *self.engine;
        let planned = self.plan(approved.is_some()).await?;
        if planned.report.error_count() > 0 || approved.as_ref() != Some(&planned.report.changes) {
            frontend.show_plan(&planned.report)?;
            take_over::permit(self.engine.take_over, &planned.report.diagnostics)?;
            if !planned.report.changes.is_empty() {
                frontend.confirm("Apply this plan?").await?;
            }
        }
        checked.record_origin(world).await?;
        let input_names = planned.plan.input_names.clone();
        let (left_out, summary) = self.act(planned, unfinished).await?;
        self.admission.take();
        self.has_expired.set(summary.errors.iter().any(is_expired));
        if summary.errors.is_empty() {
            unfinished.set(None);
            let has_searches = checked.desired.jobs.values().any(|job| job.search.is_some());
            let is_settled = summary.refusals.is_empty() && !(self.options.detach && has_searches);
            let outputs = Outputs::after_apply(checked, world, is_settled).await?;
            frontend.emit(Event::Outputs(&outputs))?;
            if !left_out.is_empty() {
                let mut waiting = Vec::from_iter(left_out.iter().flat_map(|step| step.operation.attempts()));
                waiting.sort_by_key(|attempt| &attempt.at.job);
                waiting.dedup_by_key(|attempt| &attempt.at.job);
                for attempt in waiting {
                    let needs = Vec::from_iter(attempt.needs.iter().map(|need| need.at.address())).join(" and ");
                    let needs = if needs.is_empty() { "its turn" } else { &needs };
                    frontend.message(&format!("{} waits for {needs}: a later apply starts it.", attempt.at.address()));
                }
                let follow = ExitSummary { engine: self.engine, is_apply: true }.follow_command();
                frontend.message(&format!("\nDetached. To follow the rest: {follow}"));
            }
        }
        let exit = self.explain(summary, &input_names).await;
        Box::pin(spend::update_records(world, frontend.progress())).await;
        if let Some((server, table)) = self.options.tracker.zip(checked.loaded.blueprint.tracking.as_ref()) {
            tracking::catch_up(world, server, table, frontend.progress()).await;
        }
        Ok(exit)
    }

    /// Carries out a plan that was agreed to, and its successor if it goes out of date or loses its compute. Also
    /// returns the steps of the last one that `--detach` left out.
    async fn act(&self, mut planned: Planned, unfinished: &Unfinished) -> Result<(Vec<Step>, Summary)> {
        let Engine { checked, world, frontend, .. } = *self.engine;
        let (mut approved, mut rerun) = (Scope::of(&planned.plan, &planned.inputs), self.options.rerun.to_vec());
        let (mut plans, mut spent, started_at) = (1, Spent::default(), world.clock.now());
        let (most_usd, files) = (planned.report.cost.max_usd, planned.growth.files.clone());
        loop {
            if let Some(admission) = planned.admission.take() {
                self.admission.replace(Some(admission.clone()));
                Box::pin(admission.admit(self.engine)).await?;
            }
            // Also when no job starts: going back to earlier files brings their results back.
            planned.growth.record(world).await?;
            if planned.plan.attempts().next().is_some() {
                notify::note_start(self.engine).await;
            }
            let left_out = if self.options.detach { planned.plan.detach() } else { Vec::new() };
            let steps: Rc<[Step]> = planned.plan.steps.into();
            unfinished.set(Some(steps.clone()));
            let summary = execute(world, &steps, self.options.detach, frontend.progress()).await;
            let notes =
                summary.outcomes.iter().flat_map(|(at, outcome)| outcome.notes().map(|note| (at.address(), note)));
            for (address, note) in IndexSet::<_>::from_iter(notes) {
                let note = self.reword(note, &planned.plan.input_names);
                frontend.progress().note(&format!("note: {address}: {note}"));
            }
            if let Some((more, reason)) = spent.after(&summary, checked, started_at, world.clock.now()) {
                frontend.progress().note(&format!("Planning again: {reason}"));
                self.drop_reruns_under_way(&mut rerun, &steps).await?;
                (planned, spent) = (self.plan_afresh(&rerun, &more, Some(&files)).await, more);
                let scope = Scope::of(&planned.plan, &planned.inputs);
                let is_within_cost =
                    most_usd.is_none_or(|most| planned.report.cost.max_usd.is_some_and(|now| now <= most));
                if frontend.show_plan(&planned.report).is_err() || !approved.covers_relaunch(&scope) || !is_within_cost
                {
                    frontend
                        .progress()
                        .note("That goes beyond the plan that was agreed to, and is left to the next apply.");
                    return Ok((left_out, summary));
                }
                approved = scope;
                continue;
            }
            let reasons = summary.errors.iter().map(|error| error.downcast_ref().map(|Outdated(why)| why.as_str()));
            let reason = reasons.collect::<Option<Vec<_>>>().unwrap_or_default().join("; ");
            if reason.is_empty() || !summary.outcomes.is_empty() || plans == MAX_PLANS {
                return Ok((left_out, summary));
            }
            plans += 1;
            frontend.progress().note(&format!("Planning again: {reason}."));
            self.drop_reruns_under_way(&mut rerun, &steps).await?;
            planned = self.plan_afresh(&rerun, &spent, Some(&files)).await;
            // Whatever stops it now, it is no longer true that nothing was changed.
            let outdated = |_| Outdated(reason.clone());
            frontend.show_plan(&planned.report).map_err(outdated)?;
            take_over::permit(self.engine.take_over, &planned.report.diagnostics).map_err(outdated)?;

            let scope = Scope::of(&planned.plan, &planned.inputs);
            if self.options.reviewed.is_some() {
                // Another attempt has another command than the one that was reviewed.
                ensure!(approved.covers(&scope) && scope.attempts.is_subset(&approved.attempts), Stale(vec![reason]));
            } else if !approved.covers(&scope) {
                frontend.confirm("Apply this plan?").await.map_err(outdated)?;
                approved = scope;
            }
        }
    }

    /// What the trainer said, with a job's keys for its flags and the user's files for their uploads.
    fn reword(&self, text: &str, input_names: &[(String, String)]) -> String {
        let text = input_names.iter().fold(text.to_owned(), |text, (uri, name)| text.replace(uri, name));
        self.engine.world.secrets.mask_prose(&in_blueprint_words(&text))
    }

    /// `--rerun` asks for one more run, however often the apply plans.
    async fn drop_reruns_under_way(&self, rerun: &mut Vec<String>, steps: &[Step]) -> Result<()> {
        if !rerun.is_empty() {
            let history = History::read(self.engine.world).await?;
            let is_new =
                |at: &AttemptRef| steps.iter().flat_map(|step| step.operation.attempts()).any(|new| new.at == *at);
            for attempt in history.attempts().filter(|attempt| is_new(&attempt.at)) {
                if attempt.status.is_live() || attempt.status == Status::Succeeded {
                    rerun.retain(|name| name.split('[').next() != Some(&attempt.at.job));
                }
            }
        }
        Ok(())
    }

    async fn explain(
        &self,
        Summary { mut outcomes, refusals, mut errors }: Summary,
        input_names: &[(String, String)],
    ) -> Exit {
        let Engine { checked, world, frontend, .. } = *self.engine;
        outcomes.retain(|(_, outcome)| outcome.status != Status::Succeeded);
        // A skipped job is only the echo of another's failure.
        if !refusals.is_empty() || outcomes.iter().any(|(_, outcome)| outcome.status != Status::Skipped) {
            outcomes.retain(|(_, outcome)| outcome.status != Status::Skipped);
        }
        // One of a search's trials speaks for those that ended alike.
        let mut seen = IndexSet::new();
        outcomes.retain(|(attempt, outcome)| seen.insert((attempt.job.clone(), outcome.status.to_string())));
        // The end of a cluster is the end of all its jobs, and is explained once.
        let mut causes = Vec::new();
        let mut if_new = |cause: Option<Cause>| {
            let cause = cause.filter(|cause| !causes.contains(cause));
            causes.extend(cause.clone());
            cause.map(|cause| format!("\n{cause}"))
        };
        for (attempt, outcome) in &outcomes {
            let code = outcome.exit_code.map(|code| format!(" with exit status {code}")).unwrap_or_default();
            let reason = outcome.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let tail = log_tail(&world.storage, &attempt.log(&world.stack)).await;
            let is_trainers =
                checked.desired.jobs.get(&attempt.job).is_some_and(|job| job.definition.work.runs_trainer());
            let tail = if is_trainers { self.reword(&tail, input_names) } else { tail };
            let ending = attempt.id.describe(outcome.status);
            let cause = if_new(failure::of_attempt(world, attempt, outcome).await).unwrap_or_default();
            frontend.fail(&anyhow!("{}: {ending}{code}{reason}{tail}{cause}", attempt.address()));
        }
        for (job, unmet) in &refusals {
            let rest =
                if let Unmet::Gate(_) = unmet { ". Its result is kept, and is neither published nor used" } else { "" };
            frontend.fail(&anyhow!("{}{rest}", unmet.describe(job)));
        }
        for error in &mut errors {
            if let Some(cause) = if_new(world.diagnose(&format!("{error:#}")).await) {
                *error = anyhow!("{error:#}{cause}");
            }
        }
        let exit = if !refusals.is_empty()
            || outcomes.iter().any(|(_, outcome)| matches!(outcome.status, Status::Failed | Status::TimedOut))
        {
            Exit::JobFailed
        } else if outcomes.is_empty() {
            Exit::Done
        } else {
            Exit::Error
        };
        frontend.fail_on(&errors, exit)
    }
}
