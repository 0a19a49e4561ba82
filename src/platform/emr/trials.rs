//! A search's trials share one step, which runs each one's own script.

use super::script::{COMMON, Script, Settings, step_name};
use crate::model::location::Location;
use crate::model::run::AttemptRef;
use crate::model::stack::{Folder, Stack};
use crate::platform::plan::NewAttempt;
use crate::util::digest::Digest;

/// By the first of its trials.
pub fn shared_step_name(first: &AttemptRef, suffix: Option<&str>) -> String {
    step_name(first, Some(&format!(" and later trials{}", suffix.unwrap_or_default())))
}

/// Where the step says how it ended, as an attempt does in its records.
pub fn records_of(step_name: &str, stack: &Stack) -> Location {
    stack.folder(Folder::Scripts).join(Digest::of(step_name).half())
}

/// `parts` are the scripts of `trials`.
pub fn script(name: String, trials: &[NewAttempt], parts: Vec<Script>, parallel: usize, stack: &Stack) -> Script {
    let each = trials.iter().zip(&parts).flat_map(|(trial, part)| [trial.at.id.to_string(), part.location.to_string()]);
    let settings = Settings::default()
        .value("RECORDS", records_of(&name, stack))
        .value("JOB_RECORDS", stack.folder(Folder::Runs).join(&trials[0].at.job))
        .value("PARALLEL", parallel)
        .list("TRIALS", each);
    Script { parts, ..Script::new(name, "trials.sh", settings, &[COMMON, include_str!("scripts/trials.sh")], stack) }
}
