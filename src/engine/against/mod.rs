//! `plan --against`: what an edit of the blueprint would change, without credentials, network or data.

mod compare;
mod earlier;
mod git;
mod inputs;

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value as Json;

use self::compare::{Side, compare};
use self::earlier::{Earlier, Found, path_of, texts};
use super::input::{Checked, Input};
use super::plan::{Planned, Purpose, plan_from};
use super::report::{Against, Mode, PlanReport};
use crate::engine::observe::Actual;
use crate::model::artifact::Fingerprint;
use crate::model::cost::Cost;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::model::inputs::Inputs;
use crate::model::location::Route;
use crate::platform::Plan;

pub async fn plan(input: &Input, new: &Checked, source: &str) -> PlanReport {
    match Earlier::read(source, input) {
        Ok(earlier) => compared(new, &earlier, source).await,
        Err(error) => Err(error),
    }
    .unwrap_or_else(|error| {
        let help = "name a blueprint's file or a commit; in a shallow clone, fetch the commit first";
        let mut report = checked_only(new, source);
        report.add(Diagnostic::error(Code::Unreadable, format!("--against: {error:#}"), help));
        report
    })
}

fn checked_only(new: &Checked, source: &str) -> PlanReport {
    let against = Against { source: source.to_owned(), is_new: false, cost: Cost::default() };
    let mut report = new.report(Mode::Offline);
    report.against = Some(against);
    report
}

async fn compared(new: &Checked, earlier: &Earlier, source: &str) -> Result<PlanReport> {
    let (old, warning) = same_stack(new, &earlier.found, source);
    let inputs = match old {
        Some(old) => inputs::compare(old, new, earlier).await?,
        None => {
            let artifacts = new.desired.artifacts.keys().map(|name| (name.clone(), Fingerprint::Unknown)).collect();
            inputs::Compared { new: Inputs { artifacts, ..Inputs::default() }, ..Default::default() }
        }
    };
    let Planned { plan, mut report, .. } = plan_from(new, None, async { Ok(inputs.new) }, &[], Purpose::Review).await;
    let old_plan =
        old.map(|old| Plan::to_apply(&old.desired, &old.target, &inputs.old, &Actual::default(), &BTreeSet::new()));
    let old_side = old.zip(old_plan.as_ref()).map(|(old, plan)| Side {
        target: &old.target,
        settings: old.loaded.settings(),
        changes: &plan.changes,
    });
    let new_side = Side { target: &new.target, settings: settings_with_edits(new, earlier), changes: &plan.changes };
    report.changes = compare(old_side.as_ref(), &new_side, &inputs.edited);

    // They would name uploads and attempts that only a live plan knows.
    report.commands.clear();
    if report.changes.is_empty() {
        report.fit.clear();
    }
    report.diagnostics.extend(warning);
    if !new.desired.artifacts.is_empty() {
        let reason = "whether inputs that are remote, or not tracked by Git, have changed".to_owned();
        report.unchecked.push(Unchecked { code: "untracked-input", reason });
    }
    let cost = old.map_or_else(Cost::nothing, |old| old.estimate().cost);
    report.against = Some(Against { source: source.to_owned(), is_new: old.is_none(), cost });
    if let Found::Sound(old) = &earlier.found {
        report.mask(&old.desired.secrets);
    }
    report.mask(&new.desired.secrets);
    Ok(report)
}

/// The earlier blueprint if it is of the same stack, or else what a reviewer should know about it.
fn same_stack<'a>(new: &Checked, found: &'a Found, source: &str) -> (Option<&'a Checked>, Option<Diagnostic>) {
    let identity = |side: &Checked| (side.desired.stack.name.clone(), side.loaded.blueprint.store.clone());
    let warning = match found {
        Found::Sound(old) if identity(old) == identity(new) || old.desired.stack.mark() == new.desired.stack.mark() => {
            return (Some(old), None);
        }
        Found::Absent => return (None, None),
        Found::Sound(old) => {
            let message =
                format!("another name or store makes another stack, and `{}` stays as it is", identity(old).0);
            let key = if identity(old).0 == identity(new).0 { "store" } else { "name" };
            Diagnostic::warning(Code::OtherStack, message, "destroy it with the earlier blueprint first").at(key)
        }
        Found::Broken(mistake) => {
            let message = format!("the blueprint of {source} has a mistake, so everything is shown as new: {mistake}");
            Diagnostic::warning(Code::Unreadable, message, "a live plan shows what would really change")
        }
    };
    (None, Some(new.loaded.locate(warning)))
}

/// A setting that names an edited file, such as a pod's template, has changed although it reads the same.
fn settings_with_edits(new: &Checked, earlier: &Earlier) -> Vec<(KeyPath, Json)> {
    let is_edited = |text: &str| {
        path_of(text, &new.loaded.folder).filter(|path| !path.is_dir()).is_some_and(|path| {
            let route = Route::on_disk(&path);
            earlier.edits.iter().any(|edit| route.reaches(&edit.path) == Some("".as_ref()))
        })
    };
    let mut settings = new.loaded.settings();
    for (key, value) in &mut settings {
        if !key.is_within(&"artifacts".into()) && texts(value).into_iter().any(is_edited) {
            *value = format!("{} (edited)", value.as_str().map_or_else(|| value.to_string(), str::to_owned)).into();
        }
    }
    settings
}
