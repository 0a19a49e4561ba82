//! Notices a cluster being grown for jobs that are quicker than the growing.

use jiff::SignedDuration;

use super::plan::ADDRESS;
use crate::model::change::{Action, Change, Field};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::run::{History, Status};
use crate::platform::plan::Runs;

/// AWS publishes no figure. This is meant to be less than EC2's start, the bootstrap and EMR's own installs ever take.
const UNTIL_NODES_JOIN: SignedDuration = SignedDuration::from_mins(4);

pub fn late_nodes(changes: &[Change], history: &History, runs: &Runs) -> Option<Diagnostic> {
    let update = changes.iter().find(|change| change.address == ADDRESS && change.action == Action::Update)?;
    let is_growth =
        |field: &&Field| field.path.ends_with(".count") && field.after.as_u64() > field.before.as_u64().or(Some(0));
    let grown = update.fields.iter().filter(|field| !field.path.starts_with("configurations.")).find(is_growth)?;

    let last_time = |job: &str| {
        let outcome =
            history.0.get(job)?.current()?.outcome.as_ref().filter(|outcome| outcome.status == Status::Succeeded)?;
        Some(outcome.finished_at?.duration_since(outcome.started_at?))
    };
    let jobs: Vec<&str> = runs.pending().map(|attempt| attempt.job.as_str()).collect();
    let total = jobs
        .iter()
        .map(|job| last_time(job))
        .sum::<Option<SignedDuration>>()
        .filter(|total| !jobs.is_empty() && *total < UNTIL_NODES_JOIN)?;
    let message =
        format!("`{}` took {total:#} last time, and would be over before new nodes arrive", jobs.join("` and `"));
    let help = "unless the work has grown, leave the cluster as it is: the jobs wait for the new nodes";
    Some(Diagnostic::warning(Code::LateNodes, message, help).at(format!("emr.{}", grown.path).as_str()))
}
