//! A search's trials share one step, which runs each one's own script.

use super::schedule::size;
use super::script::{COMMON, Script, Settings, step_name};
use super::yarn::Layout;
use crate::model::blueprint::Duration;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::location::Location;
use crate::model::run::AttemptRef;
use crate::model::stack::{Folder, Stack};
use crate::platform::plan::{NewAttempt, PendingSearch, Plan};
use crate::platform::traits::PlanContext;
use crate::util::digest::Digest;
use crate::util::text::counted;

/// By the first of its trials.
pub fn shared_step_name(first: &AttemptRef, suffix: Option<&str>) -> String {
    step_name(first, Some(&format!(" and later trials{}", suffix.unwrap_or_default())))
}

/// Where the step says how it ended, as an attempt does in its records.
pub fn records_of(step_name: &str, stack: &Stack) -> Location {
    stack.folder(Folder::Scripts).join(Digest::of(step_name).half())
}

/// How many of each search's trials the nodes hold at once.
pub fn fit_trials(plan: &mut Plan, PlanContext { desired, runs, compute, .. }: &PlanContext<'_>, layout: &Layout) {
    let yarn = layout.yarn(&compute.emr.catalogue);
    for trials in runs.by_job().filter(|attempts| attempts[0].trial.is_some()) {
        let Some(largest) = trials.iter().max_by_key(|new| size(&new.fit)) else { continue };
        let (job, resources, fit) = (&largest.at.job, &largest.job(desired).resources, &largest.fit);
        let wanted = plan.parallel(job).min(trials.len());
        let fits = |count: &usize| yarn.holds_together(&vec![(resources, fit); *count]);
        let parallel = plan.limit_trials(job, Vec::from_iter(1..=wanted).partition_point(fits));
        let room = fit.room.zip(fit.executors).map_or(0, |(room, each)| room / each.max(1)) as usize;
        if parallel < wanted.min(room) && !yarn.primary_holds(std::iter::repeat_n(resources, parallel + 1)) {
            let message = format!(
                "the primary node has memory for {} at once, and the other nodes for {room}",
                counted(parallel, "trial")
            );
            let help = "each trial has a driver there: give it a type with more memory, or use fewer nodes";
            plan.diagnostics.push(Diagnostic::warning(Code::UnusedGpus, message, help).at("emr.primary.instance_type"));
        }
    }
}

/// `parts` are the scripts of `trials`. None starts after `limit`.
pub fn script(
    name: String,
    trials: &[NewAttempt],
    parts: Vec<Script>,
    search: &PendingSearch,
    limit: Option<Duration>,
    stack: &Stack,
) -> Script {
    let each = trials.iter().zip(&parts).flat_map(|(trial, part)| [trial.at.id.to_string(), part.location.to_string()]);
    let settings = Settings::default()
        .value("RECORDS", records_of(&name, stack))
        .value("JOB_RECORDS", stack.folder(Folder::Runs).join(&trials[0].at.job))
        .value("PARALLEL", search.parallel)
        .value("MOST_SECONDS", limit.map_or(0, Duration::seconds))
        .list("AMONG", &search.among)
        .list("TRIALS", each);
    Script { parts, ..Script::new(name, "trials.sh", settings, &[COMMON, include_str!("scripts/trials.sh")], stack) }
}
