use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{FutureExt, StreamExt};

use super::appraise::PolicyArgs;
use super::consent::Consent;
use super::input::{Checked, Input, refuse};
use super::leaving::Leaving;
use super::plan::{Planned, Purpose};
use super::saved::Reviewed;
use super::{Exit, destroy, output, plan};
use crate::apply::{Outdated, Progress, Scope, Summary, Taken, execute, log_tail, make_findable};
use crate::failure::{self, Cause};
use crate::interrupts::{Interrupt, unless_interrupted};
use crate::job::trainer::in_blueprint_words;
use crate::plan::saved::{Kind, Stale};
use crate::plan::{Change, Mode, Operation};
use crate::run::{AttemptRef, History, Status};
use crate::target::kubernetes;
use crate::terminal::{complain, print};
use crate::world::World;

/// How often an apply plans, if events keep overtaking it.
const MOST_PLANS: u32 = 4;

#[derive(clap::Args)]
#[command(mut_arg("blueprint", |file| file.value_name("BLUEPRINT|PLAN").help("The blueprint, or a plan that plan --out saved")))]
#[command(mut_arg("take_over", |flag| flag.help("Also end the runs that someone else started, and replace the files at `publish` that the stack did not write")))]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    policies: PolicyArgs,
    #[command(flatten)]
    consent: Consent,
    /// Start the jobs, and return without following them
    #[arg(long)]
    detach: bool,
    /// Run a job again although it has a result, and with it the jobs that depend on it
    #[arg(long, value_name = "JOB")]
    rerun: Vec<String>,
    /// Where a saved plan's blueprint is, if not where the plan says
    #[arg(long = "blueprint", value_name = "FILE")]
    moved_blueprint: Option<PathBuf>,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let reviewed = Reviewed::open(&args.input, args.moved_blueprint.as_deref())?;
    let (input, rerun, checked) = match &reviewed {
        Some(reviewed) => {
            ensure!(args.rerun.is_empty(), "a saved plan cannot be added to: plan again, with --rerun and --out");
            (&reviewed.input, &reviewed.plan.rerun, reviewed.read(&args.policies)?)
        }
        None => {
            ensure!(
                args.moved_blueprint.is_none(),
                "--blueprint goes with a saved plan: gpuplan apply PLAN --blueprint FILE"
            );
            (&args.input, &args.rerun, args.input.read(Mode::Live, &args.policies).map_err(|report| refuse(&report))?)
        }
    };
    let (reviewed, consent) = (reviewed.as_ref(), args.consent.given_if(reviewed.is_some()));
    let (checked, world, progress) = (&checked, &checked.world(), &Progress::on_stderr());
    if reviewed.is_some_and(|reviewed| reviewed.plan.kind == Kind::DestroyPlan) {
        return destroy::carry_out(checked, world, progress, input, &consent, false, reviewed).await;
    }
    Apply { input, consent, rerun, detach: args.detach, reviewed, checked, world, progress }.carry_out().await
}

pub struct Apply<'a> {
    pub input: &'a Input,
    pub consent: Consent,
    pub rerun: &'a [String],
    pub detach: bool,
    pub reviewed: Option<&'a Reviewed>,
    pub checked: &'a Checked,
    pub world: &'a World,
    pub progress: &'a Progress,
}

/// A plan's operations, from when they start until all of them have succeeded.
type Unfinished = Cell<Option<Rc<[Operation]>>>;

impl Apply<'_> {
    pub async fn carry_out(&self) -> Result<Exit> {
        let leaving = Leaving { input: self.input, checked: self.checked, world: self.world, is_apply: true };
        if let Err(exit) = leaving.check_place(self.reviewed).await {
            return Ok(exit);
        }
        let mut interrupts = self.world.interrupts.listen()?;
        let unfinished = Unfinished::default();
        let result = async {
            let Some(approved) = unless_interrupted(self.world, self.create_store()).await? else {
                return Ok(Exit::Interrupted);
            };
            self.consent.locked(self.world, "apply", self.progress, self.plan_and_act(approved?, &unfinished)).await
        };
        let (result, unfinished) = (result.await, unfinished.take());
        let is_ousted = result.as_ref().is_err_and(anyhow::Error::is::<Taken>);
        let mut exit = result.unwrap_or_else(|error| Exit::report(&error));
        if let Some(operations) = unfinished.as_ref().filter(|_| is_ousted) {
            match unless_interrupted(self.world, make_findable(self.world, operations, self.progress)).await? {
                Some(done) => exit = exit.unless(done.err().as_slice()),
                None => exit = Exit::Interrupted,
            }
        }
        // A terminal that closes is no wish to end a job.
        let has_hung_up = interrupts.next().now_or_never().flatten() == Some(Interrupt::HangUp);
        if exit == Exit::Interrupted && unfinished.is_some() && !is_ousted && !has_hung_up {
            leaving.stop_local_jobs(self.progress).await;
        }
        leaving.report(exit).await;
        Ok(exit)
    }

    async fn plan_afresh(&self, rerun: &[String]) -> Planned {
        let mut planned = Box::pin(plan::plan(self.checked, Some(self.world), rerun, Purpose::Apply)).await;
        // A saved plan names the files that it takes over, and is stale if there are others.
        super::take_over::files(&mut planned.report, self.consent.take_over.take_over || self.reviewed.is_some());
        planned
    }

    /// Fails if there is a saved plan, and this one is not the same.
    async fn plan(&self, has_created_store: bool) -> Result<Planned> {
        let planned = self.plan_afresh(self.rerun).await;
        if let Some(reviewed) = self.reviewed {
            reviewed.check(self.checked, self.world, &planned, has_created_store).await?;
        }
        Ok(planned)
    }

    /// The lock lives in the store, so a missing store is planned, approved and created before the lock is taken.
    /// Returns the rest of what was approved.
    async fn create_store(&self) -> Result<Option<Vec<Change>>> {
        let store = &self.world.stack.store;
        if self.world.storage.volume(store).exists().await.with_context(|| format!("cannot reach {store}"))? {
            return Ok(None);
        }
        let mut report = self.plan(false).await?.report;
        plan::show(&report)?;
        self.consent.ask("Apply this plan?").await?;
        let task = self.progress.start(crate::plan::STORE_ADDRESS, "creating");
        self.world.storage.create(store).await?;
        task.finish("created");
        report.changes.retain(|change| change.address != crate::plan::STORE_ADDRESS);
        Ok(Some(report.changes))
    }

    async fn plan_and_act(&self, approved: Option<Vec<Change>>, unfinished: &Unfinished) -> Result<Exit> {
        let planned = self.plan(approved.is_some()).await?;
        if planned.report.error_count() > 0 || approved.as_ref() != Some(&planned.report.changes) {
            plan::show(&planned.report)?;
            self.consent.take_over.permit(&planned.report.diagnostics)?;
            if !planned.report.changes.is_empty() {
                self.consent.ask("Apply this plan?").await?;
            }
        }
        self.checked.record_origin(self.world).await?;
        let input_names = planned.plan.input_names.clone();
        let (ref operations, summary) = self.act(planned, unfinished).await?;
        if summary.errors.is_empty() {
            unfinished.set(None);
            let results = output::Results::after_apply(self.checked, self.world).await?;
            print(format_args!("{}{results}", if results.is_empty() { "" } else { "\n" }))?;
            if self.detach && operations.iter().any(|operation| operation.needs_watching(operations)) {
                for operation in operations.iter().filter(|operation| operation.needs_watching(operations)) {
                    if let Operation::Kubernetes(kubernetes::Operation::Start { attempt, .. }) = operation {
                        let needs: Vec<String> = attempt.needs.iter().map(AttemptRef::address).collect();
                        complain(format_args!(
                            "{} waits for {}: a later apply starts it.",
                            attempt.at.address(),
                            needs.join(" and ")
                        ));
                    }
                }
                complain(format_args!("\nDetached. To follow the rest: {}", self.input.command("apply")));
            }
        }
        Ok(self.explain(summary, &input_names).await)
    }

    /// Carries out a plan that was agreed to, and its successor if it goes out of date. Returns the last one's operations.
    async fn act(&self, mut planned: Planned, unfinished: &Unfinished) -> Result<(Rc<[Operation]>, Summary)> {
        let (mut approved, mut rerun) = (Scope::of(&planned.plan, &planned.inputs), self.rerun.to_vec());
        let mut plans = 1;
        loop {
            let operations: Rc<[Operation]> = planned.plan.operations.into();
            unfinished.set(Some(operations.clone()));
            let summary = execute(self.world, &operations, self.detach, self.progress).await;
            for (attempt, note) in
                summary.outcomes.iter().flat_map(|(at, outcome)| outcome.notes().map(move |note| (at, note)))
            {
                let note = self.reword(note, &planned.plan.input_names);
                self.progress.note(&format!("note: {}: {note}", attempt.address()));
            }
            let reasons = summary.errors.iter().map(|error| error.downcast_ref().map(|Outdated(why)| why.as_str()));
            let reason = reasons.collect::<Option<Vec<_>>>().unwrap_or_default().join("; ");
            if reason.is_empty() || !summary.outcomes.is_empty() || plans == MOST_PLANS {
                return Ok((operations, summary));
            }
            plans += 1;
            self.progress.note(&format!("Planning again: {reason}."));
            self.drop_reruns_under_way(&mut rerun, &operations).await?;
            planned = self.plan_afresh(&rerun).await;
            // Whatever stops it now, it is no longer true that nothing was changed.
            let outdated = |_| Outdated(reason.clone());
            plan::show(&planned.report).map_err(outdated)?;
            self.consent.take_over.permit(&planned.report.diagnostics).map_err(outdated)?;

            let scope = Scope::of(&planned.plan, &planned.inputs);
            if self.reviewed.is_some() {
                // Another attempt has another command than the one that was reviewed.
                ensure!(approved.covers(&scope) && scope.attempts.is_subset(&approved.attempts), Stale(vec![reason]));
            } else if !approved.covers(&scope) {
                self.consent.ask("Apply this plan?").await.map_err(outdated)?;
                approved = scope;
            }
        }
    }

    /// What the trainer said, with a job's keys for its flags and the user's files for their uploads.
    fn reword(&self, text: &str, input_names: &[(String, String)]) -> String {
        let text = input_names.iter().fold(text.to_owned(), |text, (uri, name)| text.replace(uri, name));
        self.world.secrets.mask_prose(&in_blueprint_words(&text))
    }

    /// `--rerun` asks for one more run, however often the apply plans.
    async fn drop_reruns_under_way(&self, rerun: &mut Vec<String>, operations: &[Operation]) -> Result<()> {
        if !rerun.is_empty() {
            let history = History::read(self.world).await?;
            let is_new = |at: &AttemptRef| operations.iter().flat_map(Operation::attempts).any(|new| new.at == *at);
            for attempt in history.attempts().filter(|attempt| is_new(&attempt.at)) {
                if attempt.status.is_live() || attempt.status == Status::Succeeded {
                    rerun.retain(|job| *job != attempt.at.job);
                }
            }
        }
        Ok(())
    }

    async fn explain(&self, Summary { mut outcomes, mut errors }: Summary, input_names: &[(String, String)]) -> Exit {
        outcomes.retain(|(_, outcome)| outcome.status != Status::Succeeded);
        // A skipped job is only the echo of another's failure.
        if outcomes.iter().any(|(_, outcome)| outcome.status != Status::Skipped) {
            outcomes.retain(|(_, outcome)| outcome.status != Status::Skipped);
        }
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
            let tail = log_tail(&self.world.storage, &attempt.log(&self.world.stack)).await;
            let is_trainers =
                self.checked.desired.jobs.get(&attempt.job).is_some_and(|job| job.definition.work.spark().is_none());
            let tail = if is_trainers { self.reword(&tail, input_names) } else { tail };
            let ending = attempt.id.describe(outcome.status);
            let cause = if_new(failure::of_attempt(self.world, attempt, outcome).await).unwrap_or_default();
            Exit::report(&anyhow!("{}: {ending}{code}{reason}{tail}{cause}", attempt.address()));
        }
        for error in &mut errors {
            if let Some(cause) = if_new(failure::of_error(self.world, error).await) {
                *error = anyhow!("{error:#}{cause}");
            }
        }
        let exit = if outcomes.iter().any(|(_, outcome)| matches!(outcome.status, Status::Failed | Status::TimedOut)) {
            Exit::JobFailed
        } else if outcomes.is_empty() {
            Exit::Done
        } else {
            Exit::Error
        };
        exit.unless(&errors)
    }
}
