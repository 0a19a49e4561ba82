//! What is stored about an attempt: a claim before it starts, and an outcome once it has ended.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::placement::Placement;
use super::{AttemptId, AttemptRef, Before, KeyInputs, Metrics, Need, benchmarks};
use crate::model::blueprint::{Duration, JobResult, Trial};
use crate::model::change::Values;
use crate::model::location::Location;
use crate::model::masking::Masker;
use crate::model::record::Record;
use crate::model::stack::{CURRENT_FILE, Folder, Stack};
use crate::util::digest::Digest;

pub const MAX_RUNTIME_PASSED: &str = "max_runtime has passed";
const APPLY_AGAIN: &str = ": apply again";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    Interrupted,
    Skipped,
    Unknown,
}

impl Status {
    /// The statuses that can be recorded. Should an attempt have several, the first of these counts.
    pub const FINAL: [Self; 6] =
        [Self::Succeeded, Self::Failed, Self::TimedOut, Self::Cancelled, Self::Skipped, Self::Interrupted];

    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Written before anything is started, so that no run is ever without a trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    #[serde(flatten)]
    pub attempt: AttemptRef,
    pub key: Digest,
    #[serde(rename = "ingredients")]
    pub key_inputs: KeyInputs,
    /// Of the key inputs that are stored masked. `None` if they are all stored as they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masked: Option<Values>,
    /// The job's [`settings`](crate::model::desired::Job::settings). Only a claim of 0.1.0 lacks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<Before>,
    /// The folders in `uploads/` that it reads. A claim of 0.1.0 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploads: Option<BTreeSet<String>>,
    /// Of the jobs that had yet to succeed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// What a search's trials have in common, however often it is widened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Digest>,
    /// Of the repository that held the blueprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<Commit>,
    pub timeout: Option<Duration>,
    pub retries: u32,
    pub placement: Placement,
    /// Of its compute's price, where other jobs run beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// Where the job saves its progress. The next attempt with this key goes on from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<Location>,
    pub claimed_at: Timestamp,
    pub claimed_by: String,
    /// Who may end it without `--take-over`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
}

/// Its JSON form is public.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub commit: String,
    /// A tracked file differed from the commit, or the blueprint or an upload was not tracked.
    pub dirty: bool,
}

impl fmt::Display for Commit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.12}{}", self.commit, if self.dirty { ", with uncommitted changes" } else { "" })
    }
}

impl Claim {
    /// Such as `jobs.fit` or `jobs.fit[depth=4]`.
    pub fn address(&self) -> String {
        format!("jobs.{}", Trial::name(self.trial.as_ref(), &self.attempt.job))
    }

    /// Its principal or, where the platform named none, the user and the machine.
    pub fn starter(&self) -> &str {
        self.principal.as_ref().unwrap_or(&self.claimed_by)
    }

    pub fn kind(&self) -> Option<&str> {
        self.key_inputs.0.get("kind")?.as_str()
    }

    /// What its job was run for.
    pub fn result(&self) -> JobResult {
        JobResult::of_kind(self.kind())[0]
    }

    /// The extension of the result's file, unless it is the usual one.
    pub fn result_format(&self) -> Option<&str> {
        self.key_inputs.0.get("format")?.as_str()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub tries: Option<u32>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// What the trainer or the runner printed, such as the metrics.
    pub report: Option<Json>,
    /// The `==> Benchmark:` lines of a Spark job's log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<String>,
}

impl Outcome {
    /// An outcome that was inferred, rather than seen by the job's runner.
    pub fn because(status: Status, reason: impl Into<String>) -> Self {
        let reason = Some(reason.into());
        Self {
            status,
            reason,
            exit_code: None,
            tries: None,
            started_at: None,
            finished_at: None,
            report: None,
            benchmarks: Vec::new(),
        }
    }

    pub fn cancelled() -> Self {
        Self::because(Status::Cancelled, "it was asked to stop")
    }

    /// A success that does not count.
    pub fn rejected(self, reason: &str) -> Self {
        let reason = Some(format!("{reason}, so its result does not count{APPLY_AGAIN}"));
        Self { status: Status::Failed, reason, exit_code: None, report: None, benchmarks: Vec::new(), ..self }
    }

    /// Whether the job itself failed or took too long, and not what it ran on or what it was given.
    pub fn is_own_failure(&self) -> bool {
        let reason = self.reason.as_deref().unwrap_or_default();
        matches!(self.status, Status::Failed | Status::TimedOut)
            && self.tries.is_some_and(|tries| tries > 0)
            && self.started_at.is_some()
            && !reason.starts_with(MAX_RUNTIME_PASSED)
            && !reason.ends_with(APPLY_AGAIN)
    }

    pub fn measured(&self) -> Metrics {
        Metrics { metrics: self.metrics(), metrics_on: self.metrics_on().map(str::to_owned) }
    }

    /// Whose the trainer's metrics are, such as `train` or `eval`.
    pub fn metrics_on(&self) -> Option<&str> {
        self.report.as_ref()?["metrics_on"].as_str()
    }

    /// Takes the line that the trainer printed. Its notes quote URIs and values, so they are masked as its log is.
    pub fn set_report(&mut self, report: Option<Json>, masker: &Masker) {
        self.report = report;
        let notes = self.report.iter_mut().filter_map(|report| report.get_mut("notes")?.as_array_mut()).flatten();
        notes.for_each(|note| *note = masker.mask(note.as_str().unwrap_or_default()).into());
    }

    /// Which worker failed and how, if the runner's report says so.
    pub fn failure_in(report: &Json) -> Option<String> {
        report["failure"].as_str().map(str::to_owned)
    }

    /// What the trainer or the runner had to say.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.report.iter().filter_map(|report| report["notes"].as_array()).flatten().filter_map(Json::as_str)
    }

    pub fn metrics(&self) -> Map<String, Json> {
        let reported = self.report.as_ref().and_then(|report| report["metrics"].as_object().cloned());
        reported.unwrap_or_else(|| benchmarks::metrics(&self.benchmarks))
    }
}

/// A metric's name for people. One on the training rows flatters a model, and is spelled as XGBoost spells it.
pub fn metric_label(name: &str, metrics_on: Option<&str>) -> String {
    if metrics_on == Some("train") { format!("train-{name}") } else { name.to_owned() }
}

/// Says that a blueprint went back to an earlier attempt's key. It lapses with the next attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Current {
    pub attempt: AttemptId,
    pub newest: u32,
}

impl Current {
    pub fn location(stack: &Stack, job: &str) -> Location {
        stack.folder(Folder::Runs).join(job).join(CURRENT_FILE)
    }
}

impl Record for Claim {
    const FORMAT_VERSION: u32 = 1;
}

impl Record for Outcome {
    const FORMAT_VERSION: u32 = 1;
}

impl Record for Current {
    const FORMAT_VERSION: u32 = 1;
}
