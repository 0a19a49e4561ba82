//! Plans an apply: reads what exists, asks the planner, and adds the live checks, the cost and the policies' verdicts.

use super::relaunch::Spent;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::OptionFuture;

use super::evaluate::Evidence;
use super::growth::{AsOf, GrowingInput, Growth, growing};
use super::plan_fingerprint::Masking;
use super::report::{Mode, PlanReport};
use super::store_limits::Admission;
use super::{Checked, plan_fingerprint, take_over};
use crate::engine::observe::Actual;
use crate::model::blueprint::Trial;
use crate::model::change::Action;
use crate::model::desired::cannot_grow;
use crate::model::diagnostic::{Code, Diagnostic, suggest};
use crate::model::inputs::Inputs;
use crate::model::saved_plan::Facts;
use crate::platform::{Operation, Plan, Preflighted, World};
use crate::util::retry::Backoff;

/// How long `--collect` waits to learn the outcome of an attempt whose compute is going away.
const ENDING_TIMEOUT: Duration = Duration::from_secs(30);

/// A plan, and the report that stands for it. If the report has errors, the plan must not be carried out.
pub struct Planned {
    pub plan: Plan,
    pub report: PlanReport,
    /// The digests of the inputs that were read.
    pub inputs: Facts,
    pub growth: Growth,
    pub admission: Option<Admission>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Someone with other permissions may apply it.
    Review,
    /// A saved plan that is not masked has its attempts' names in it, so those cannot be salted.
    Apply(&'a Spent, Masking),
    /// To finish what an earlier apply started.
    Collect,
}

impl Planned {
    /// `report` has what was found before planning.
    pub fn new(checked: &Checked, mut report: PlanReport, plan: Result<Plan>) -> Self {
        let mut plan = plan.unwrap_or_else(|error| {
            let help = "nothing is assumed about what could not be read: fix this, and try again";
            Plan {
                diagnostics: vec![Diagnostic::error(Code::ReadFailed, format!("{error:#}"), help)],
                ..Plan::default()
            }
        });
        for mut diagnostic in plan.diagnostics.drain(..) {
            if report.mode == Mode::Live {
                diagnostic.escalate_for_live_plan();
            }
            report.add(checked.loaded.locate(diagnostic));
        }
        report.unchecked.append(&mut plan.unchecked);
        report.fit = std::mem::take(&mut plan.fits);
        report.changes.clone_from(&plan.changes);
        report.searches = plan.searches.values().cloned().collect();
        // A search's first trial stands for the rest.
        let mut attempts = Vec::from_iter(plan.attempts());
        attempts.dedup_by_key(|attempt| &attempt.at.job);
        report.commands = attempts.iter().map(|attempt| (attempt.address(), attempt.command.clone())).collect();
        report.mask(&checked.desired.secrets);
        Self { plan, report, inputs: Facts::new(), growth: Growth::default(), admission: None }
    }

    fn restarts_a_job(&self) -> bool {
        self.plan.operations().any(|operation| matches!(operation, Operation::Stop { is_run_again: true, .. }))
    }

    fn stops_a_job(&self) -> bool {
        self.plan.operations().any(|operation| matches!(operation, Operation::Stop { .. }))
    }
}

/// Without a world, the plan is offline.
pub async fn plan(checked: &Checked, world: Option<&World>, rerun: &[String], purpose: Purpose<'_>) -> Planned {
    let as_of = async |time| Box::pin(plan_as_of(checked, world, time, rerun, purpose)).await;
    if matches!(purpose, Purpose::Collect) {
        let backoff = Backoff::between(Duration::from_secs(1), Duration::from_secs(5));
        loop {
            // Attempts are read before compute, so one may seem to be running on compute that has ended after it.
            let planned = as_of(AsOf::LastApply).await;
            if !planned.restarts_a_job() || backoff.elapsed() > ENDING_TIMEOUT {
                return planned;
            }
            backoff.pause().await;
        }
    }
    let planned = as_of(AsOf::Now).await;
    if !planned.stops_a_job() || growing(&checked.desired).next().is_none() {
        return planned;
    }
    // Growth alone is no reason to throw a running job's work away.
    let earlier = as_of(AsOf::LastApply).await;
    let follows_a_job = earlier.plan.changes.iter().any(|change| change.action == Action::Attach);
    if earlier.report.is_incomplete() || (follows_a_job && !earlier.stops_a_job()) { earlier } else { planned }
}

pub(super) async fn plan_as_of(
    checked: &Checked,
    world: Option<&World>,
    time: AsOf<'_>,
    rerun: &[String],
    purpose: Purpose<'_>,
) -> Planned {
    let (Checked { desired, target, input, .. }, mut growth) = (checked, Growth::default());
    let inputs = async {
        let mut inputs = Inputs::fingerprint(desired, target, world, input.trainer.as_deref()).await?;
        let is_one_file = |name: &&String| inputs.listings.get(*name).is_some_and(|files| files.contains_key(""));
        let mistakes = Vec::from_iter(growing(desired).filter(is_one_file).map(|name| cannot_grow(name)));
        inputs.diagnostics.extend(mistakes);
        growth = Growth::rewind(&mut inputs, desired, world.map(|world| &world.store), time).await?;
        let obstacles = growth.changed.iter().filter(|_| matches!(purpose, Purpose::Collect));
        let help = "leave out --collect to run the jobs on the files that it has now";
        inputs.diagnostics.extend(obstacles.map(|change| Diagnostic::error(Code::CannotCollect, change, help)));
        Ok(inputs)
    };
    let mut planned = plan_from(checked, world, inputs, rerun, purpose).await;
    planned.report.is_collecting = matches!(purpose, Purpose::Collect);
    Planned { growth, ..planned }
}

/// `inputs` are read only once the account is known to be the right one.
pub async fn plan_from(
    checked: &Checked,
    world: Option<&World>,
    inputs: impl Future<Output = Result<Inputs>>,
    rerun: &[String],
    purpose: Purpose<'_>,
) -> Planned {
    let Checked { desired, target, .. } = checked;
    let mut report = checked.report(if world.is_some() { Mode::Live } else { Mode::Offline });
    let failed = desired.jobs.iter().filter(|(_, job)| job.search.is_some()).map(|(name, _)| Trial::failed_of(name));
    let names = || desired.variants().map(|(name, job)| Trial::name(job.trial.as_ref(), name)).chain(failed.clone());
    let unknown_jobs =
        rerun.iter().filter(|job| !desired.jobs.contains_key(*job) && !names().any(|name| name == **job)).map(|job| {
            let known =
                if job.contains('[') { names().collect() } else { Vec::from_iter(desired.jobs.keys().cloned()) };
            let help = suggest(job, known.iter().map(String::as_str), "this blueprint has no jobs");
            Diagnostic::error(Code::UnknownReference, format!("--rerun: there is no job `{job}`"), help)
        });
    let unknown_jobs: Vec<_> = unknown_jobs.collect();
    let (mut digests, mut admission) = (Facts::new(), None);
    let plan = async {
        if !unknown_jobs.is_empty() {
            return Ok(Plan { diagnostics: unknown_jobs, ..Plan::default() });
        }
        if let Some(world) = world
            && let Some(objection) = checked.target.check_account(world).await?
        {
            return Ok(Plan { diagnostics: vec![objection], ..Plan::default() });
        }
        let inputs = inputs.await?;
        digests = plan_fingerprint::inputs(target, &inputs);
        let mut actual = match world {
            Some(world) => Actual::observe(world, desired, target, &inputs).await?,
            None => Actual::default(),
        };
        match purpose {
            Purpose::Review => {}
            Purpose::Apply(spent, _) => actual.spent = spent.clone(),
            Purpose::Collect => actual.is_collecting = true,
        }
        let is_salted = desired.secrets.are_any() && !matches!(purpose, Purpose::Apply(_, Masking::Off));
        actual.new_salt = world.filter(|_| is_salted).map(|world| world.new_salt.clone());
        let rerun = &BTreeSet::from_iter(rerun.iter().cloned());
        let mut plan = Plan::to_apply(desired, target, &inputs, &actual, rerun);
        if let Some(world) = world {
            if target.observe_for(world, &plan, &mut actual.compute).await {
                plan = Plan::to_apply(desired, target, &inputs, &actual, rerun);
            }
            super::tables::check_remote(&mut plan, desired, &inputs, &world.storage).await;
        }
        report.growing = GrowingInput::all(desired, &inputs, &plan);
        let jobs = plan.pending_jobs();
        let preflight = world
            .map(|world| target.preflight(world, &plan, desired, &actual.compute, !matches!(purpose, Purpose::Review)));
        let (evidence, preflighted) =
            futures::join!(Evidence::read(checked, world, &jobs, &actual), OptionFuture::from(preflight));
        let Preflighted { diagnostics, unchecked, room } = preflighted.transpose()?.unwrap_or_default();
        plan.diagnostics.extend(diagnostics);
        plan.unchecked.extend(unchecked);
        room.iter().for_each(|(attempt, now)| plan.advise(attempt, now));
        if let Some(world) = world {
            plan.diagnostics.extend(evidence.check_shared_places(world, &plan).await?);
            take_over::warn(&mut plan, world).await;
        }
        admission = checked.evaluate(&mut plan, world.map(|_| &actual), evidence, &mut report);
        Ok(plan)
    };
    let plan = plan.await;
    if plan.is_err() {
        checked.add_offline_fit(&mut report);
        checked.report_policy_mistakes(true, &mut report);
        report.cost = checked.estimate().cost;
    }
    Planned { inputs: digests, admission, ..Planned::new(checked, report, plan) }
}
