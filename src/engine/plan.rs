//! Plans an apply: reads what exists, asks the planner, and adds the live checks, the cost and the policies' verdicts.

use std::collections::BTreeSet;

use anyhow::Result;

use super::evaluate::Evidence;
use super::{Checked, plan_fingerprint, take_over};
use crate::diagnostic::{Code, Diagnostic, suggest};
use crate::observe::{Actual, Inputs};
use crate::plan::saved::Facts;
use crate::plan::{Mode, Operation, Plan, PlanReport};
use crate::platform::{emr, kubernetes};
use crate::world::World;

/// A plan, and the report that stands for it. If the report has errors, the plan must not be carried out.
pub struct Planned {
    pub plan: Plan,
    pub report: PlanReport,
    /// The digests of the inputs that were read.
    pub inputs: Facts,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Someone with other permissions may apply it.
    Review,
    Apply,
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
        let attempts = plan.operations.iter().flat_map(Operation::attempts);
        report.commands = attempts.map(|attempt| (attempt.at.address(), attempt.command.clone())).collect();
        report.mask(&checked.desired.secrets);
        Self { plan, report, inputs: Facts::new() }
    }
}

/// Without a world, the plan is offline.
pub async fn plan(checked: &Checked, world: Option<&World>, rerun: &[String], purpose: Purpose) -> Planned {
    let inputs = Inputs::fingerprint(&checked.desired, world, checked.input.trainer.as_deref());
    plan_from(checked, world, inputs, rerun, purpose).await
}

/// `inputs` are read only once the account is known to be the right one.
pub async fn plan_from(
    checked: &Checked,
    world: Option<&World>,
    inputs: impl Future<Output = Result<Inputs>>,
    rerun: &[String],
    purpose: Purpose,
) -> Planned {
    let desired = &checked.desired;
    let mut report = checked.report(if world.is_some() { Mode::Live } else { Mode::Offline });
    let unknown_jobs = rerun.iter().filter(|job| !desired.jobs.contains_key(*job)).map(|job| {
        let help = suggest(job, desired.jobs.keys().map(String::as_str), "this blueprint has no jobs");
        Diagnostic::error(Code::UnknownReference, format!("--rerun: there is no job `{job}`"), help)
    });
    let unknown_jobs: Vec<_> = unknown_jobs.collect();
    let mut digests = Facts::new();
    let plan = async {
        if !unknown_jobs.is_empty() {
            return Ok(Plan { diagnostics: unknown_jobs, ..Plan::default() });
        }
        if let Some(world) = world
            && let Some(objection) = emr::check_account(world, desired).await?
        {
            return Ok(Plan { diagnostics: vec![objection], ..Plan::default() });
        }
        let inputs = inputs.await?;
        digests = plan_fingerprint::inputs(desired, &inputs);
        let actual = match world {
            Some(world) => Actual::observe(world, desired, &inputs).await?,
            None => Actual::default(),
        };
        let mut plan = Plan::to_apply(desired, &inputs, &actual, &BTreeSet::from_iter(rerun.iter().cloned()));
        if let Some(world) = world {
            crate::tables::check_remote(&mut plan, desired, &inputs, &world.storage).await;
        }
        let jobs = plan.pending_jobs();
        let (evidence, ()) = tokio::join!(Evidence::read(checked, world, &jobs, &actual), async {
            if let Some((world, spec)) = world.zip(desired.cluster()) {
                emr::preflight(&mut plan, world, spec, &actual.emr).await;
            }
        });
        if let Some((world, spec)) = world.zip(desired.namespace()) {
            kubernetes::preflight(&mut plan, world, spec, desired, &actual.kubernetes, purpose == Purpose::Apply)
                .await?;
        }
        if let Some(world) = world {
            plan.diagnostics.extend(evidence.check_shared_places(world, &plan).await?);
            take_over::warn(&mut plan, world).await;
        }
        checked.evaluate(&mut plan, world.map(|_| &actual), evidence, &mut report);
        Ok(plan)
    };
    let plan = plan.await;
    if plan.is_err() {
        checked.add_offline_fit(&mut report);
        checked.report_policy_mistakes(true, &mut report);
        report.cost = crate::cost::of_blueprint(desired);
    }
    Planned { inputs: digests, ..Planned::new(checked, report, plan) }
}
