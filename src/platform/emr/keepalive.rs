//! A short-lived cluster ends after its last step. These steps do nothing but put that off.

use super::script::{Script, Settings};
use super::state::Step;
use crate::model::location::Location;
use crate::model::stack::{Folder, Stack};
use crate::util::digest::Digest;

const AFTER_FAILURE: &str = "gpuplan hold ";
const BRIDGE: &str = "gpuplan bridge ";
const BRIDGE_SECONDS: u32 = 30 * 60;

pub fn is_keepalive(step: &Step) -> bool {
    step.name.starts_with(AFTER_FAILURE) || step.name.starts_with(BRIDGE)
}

pub fn is_after_failure(step: &Step) -> bool {
    step.name.starts_with(AFTER_FAILURE)
}

/// A hold ends once this file exists. CancelSteps alone would not do, since EMR does not promise that it works.
pub fn release_marker(step_name: &str, stack: &Stack) -> Location {
    stack.folder(Folder::Scripts).join(Digest::of(step_name).half()).join("released")
}

/// The holds for one set of pending attempts.
pub struct Keepalives<'a> {
    successes: Vec<Location>,
    /// Keeps a new hold from finding the release marker of an earlier one.
    newest_step: &'a str,
    stack: &'a Stack,
}

impl<'a> Keepalives<'a> {
    /// `records` are the folders in which their steps say how they ended.
    pub fn new(records: &[Location], newest_first: &'a [Step], stack: &'a Stack) -> Self {
        let mut successes: Vec<Location> = records.iter().map(|folder| folder.join("succeeded.json")).collect();
        successes.sort();
        Self { successes, newest_step: newest_first.first().map_or("launch", |step| &step.id), stack }
    }

    /// For `teardown = "on-success"`: the last step, which stays if any of the attempts did not succeed.
    pub fn after_failure(&self) -> Script {
        self.script(AFTER_FAILURE, 0)
    }

    /// Whether `step` is an [`after_failure`](Self::after_failure) for these same attempts.
    pub fn includes(&self, step: &Step) -> bool {
        step.name.starts_with(&self.name_prefix(AFTER_FAILURE))
    }

    /// Spans the time from stopping one job to adding the next. It expires, so that a failed or killed apply does not
    /// leave the cluster idle for long.
    pub fn bridge(&self) -> Script {
        self.script(BRIDGE, BRIDGE_SECONDS)
    }

    fn name_prefix(&self, kind: &str) -> String {
        format!("{kind}{}", Digest::of_json(&self.successes).short())
    }

    fn script(&self, kind: &str, most_seconds: u32) -> Script {
        let name = format!("{} after {}", self.name_prefix(kind), self.newest_step);
        let settings = Settings::default()
            .list("NEEDS", &self.successes)
            .value("RELEASE", release_marker(&name, self.stack))
            .value("MOST_SECONDS", most_seconds);
        Script::new(name, "hold.sh", settings, &[super::script::COMMON, include_str!("scripts/hold.sh")], self.stack)
    }
}
