//! Keeps one principal from ending another's run, or a stack from replacing another's files, by accident. It is a guard
//! against mistakes, and no access control.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::report::PlanReport;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::run::{Claim, History};
use crate::platform::principal::other_starter;
use crate::platform::{Operation, Plan, World};

/// Fails if any of `diagnostics` is one of [`objections`], unless that `is_allowed`.
pub fn permit(is_allowed: bool, diagnostics: &[Diagnostic]) -> Result<()> {
    let objections = diagnostics.iter().filter(|diagnostic| diagnostic.code == Code::OtherPrincipal);
    let runs: String = objections.map(|objection| format!("\n  {}", objection.message)).collect();
    ensure!(
        is_allowed || runs.is_empty(),
        "this would end someone else's run, so nothing was changed{runs}\nTo end it anyway, add --take-over."
    );
    Ok(())
}

/// If the files at `publish` that the stack did not write may be replaced, they no longer stop the plan. Its changes name
/// them.
pub fn files(report: &mut PlanReport, is_allowed: bool) {
    report.diagnostics.retain(|diagnostic| !is_allowed || diagnostic.code != Code::ForeignFiles);
}

/// A warning for each of `claims` that is not the caller's.
pub async fn objections(world: &World, claims: impl IntoIterator<Item = &Claim>) -> Vec<Diagnostic> {
    let (mut objections, mut searches) = (Vec::new(), BTreeSet::new());
    for claim in claims {
        let Some(starter) = other_starter(world, claim).await else { continue };
        let attempt = &claim.attempt;
        // One of a search's trials speaks for the rest.
        if claim.trial.is_some() && !searches.insert((&attempt.job, starter.clone())) {
            continue;
        }
        let message = format!("attempt {} of `{}` was started by {starter}", attempt.id.number, attempt.job);
        objections.push(Diagnostic::warning(Code::OtherPrincipal, message, "anyone else needs --take-over to end it"));
    }
    objections
}

/// Of the runs that the plan stops. A plan may be applied by their starter, so it only warns.
pub async fn warn(plan: &mut Plan, world: &World) {
    let stopped = plan.operations().filter_map(|operation| match operation {
        Operation::Stop { claim, .. } => Some(&**claim),
        _ => None,
    });
    let objections = objections(world, stopped).await;
    plan.diagnostics.extend(objections);
}

/// A destroy that cannot tell which runs are live still removes their compute, so every run without an outcome counts.
pub async fn warn_of_unseen_runs(plan: &mut Plan, world: &World) {
    let history = History::recorded(&world.storage, &world.stack).await.unwrap_or_default();
    plan.diagnostics.extend(objections(world, history.open_claims()).await);
}
