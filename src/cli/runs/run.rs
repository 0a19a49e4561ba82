use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use crate::engine::Entry;
use crate::model::blueprint::Trial;
use crate::model::change::Values;
use crate::model::cost::{GpuSummary, at_most};
use crate::model::location::Location;
use crate::model::run::{AttemptId, Claim, Commit, History, Outcome, Placement, Status, metric_label};
use crate::model::secrets::{Fingerprints, Secrets};
use crate::model::stack::Stack;
use crate::util::digest::LABEL;
use crate::util::text::layout::{UNKNOWN, length, moment, wrap, wrap_items};

const DIGEST_DIGITS: usize = 8;
/// Of more than these, only the JSON lists each.
const GPUS_SHOWN: usize = 8;

/// An attempt, with its secrets masked. Its JSON form is public.
#[derive(Serialize)]
pub struct Run {
    pub job: String,
    pub run: AttemptId,
    pub attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    pub status: Status,
    pub reason: Option<String>,
    exit_code: Option<i32>,
    tries: Option<u32>,
    place: Option<String>,
    started_by: Option<String>,
    git: Option<Commit>,
    pub submitted_at: Option<Timestamp>,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    pub seconds: Option<f64>,
    pub device: Option<String>,
    hourly_usd: Option<f64>,
    pub cost_usd: Option<f64>,
    pub gpu_usage: Option<GpuSummary>,
    pub parameters: Values,
    #[serde(skip)]
    pub fingerprints: Fingerprints,
    pub metrics: Map<String, Json>,
    pub metrics_on: Option<String>,
    output: Location,
    log: Location,
}

impl Run {
    pub fn of(entry: &Entry, stack: &Stack, secrets: &Secrets) -> Self {
        let Entry { at, status, claim, outcome, hourly_usd, .. } = entry;
        let outcome = outcome.as_ref();
        Self {
            job: at.job.clone(),
            run: at.id.clone(),
            attempt: at.id.number,
            trial: claim.as_ref().and_then(|claim| claim.trial.clone()),
            git: claim.as_ref().and_then(|claim| claim.git.clone()),
            status: *status,
            reason: entry.reason().map(|reason| secrets.mask_prose(reason)),
            exit_code: outcome.and_then(|outcome| outcome.exit_code),
            tries: outcome.and_then(|outcome| outcome.tries),
            place: entry.placement().map(Placement::describe),
            started_by: claim.as_ref().map(|claim| claim.starter().to_owned()),
            submitted_at: entry.submitted_at(),
            started_at: outcome.and_then(|outcome| outcome.started_at),
            finished_at: outcome.and_then(|outcome| outcome.finished_at),
            seconds: entry.duration().map(|time| time.as_secs_f64()),
            device: entry.device().map(str::to_owned),
            hourly_usd: *hourly_usd,
            cost_usd: entry.cost_usd(),
            gpu_usage: entry.gpu_usage(),
            parameters: secrets.parameters(claim.as_ref()),
            fingerprints: claim.as_ref().map(Claim::fingerprints).unwrap_or_default(),
            metrics: outcome.map(Outcome::metrics).unwrap_or_default(),
            metrics_on: outcome.and_then(Outcome::metrics_on).map(str::to_owned),
            output: at.output(stack),
            log: at.log(stack),
        }
    }

    /// A run key knows a search by an id of its own. This puts the trial that the run was given in its place.
    pub fn naming_best_trials(mut self, history: &History) -> Self {
        for (path, value) in &mut self.parameters {
            let board = path.strip_prefix("jobs.").and_then(|job| history.0.get(job)?.leaderboard.as_ref());
            if let Some(best) = board.and_then(|board| board.winners.get(&value.as_str()?.parse().ok()?)) {
                *value = json!(best);
            }
        }
        self
    }

    /// What it can be sorted and filtered by, and what CSV has of it.
    pub fn columns(&self) -> IndexMap<String, Json> {
        let own = [
            ("job", json!(self.job)),
            ("attempt", json!(self.attempt)),
            ("status", json!(self.status)),
            ("submitted_at", json!(self.submitted_at)),
            ("seconds", json!(self.seconds)),
            ("cost_usd", json!(self.cost_usd)),
            ("device", json!(self.device)),
            ("started_by", json!(self.started_by)),
            ("commit", json!(self.git.as_ref().map(|git| &git.commit))),
            ("dirty", json!(self.git.as_ref().map(|git| git.dirty))),
            ("reason", json!(self.reason)),
            ("output", json!(self.output)),
        ];
        let trial =
            self.trial.iter().flat_map(|trial| &trial.0).map(|(name, value)| (format!("trial.{name}"), value.clone()));
        let label = |name| format!("metrics.{}", metric_label(name, self.metrics_on.as_deref()));
        let metrics = self.metrics.iter().map(|(name, value)| (label(name), value.clone()));
        let own = own.into_iter().map(|(name, value)| (name.to_owned(), value));
        own.chain(trial).chain(metrics).chain(self.parameters.clone()).collect()
    }

    /// As `--compare` takes it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.job, self.attempt)
    }

    /// What a table says of any run, under [`Self::HEADINGS`].
    pub fn cells(&self) -> [String; 5] {
        let submitted = self.submitted_at.map(|time| time.strftime("%Y-%m-%d %H:%M").to_string());
        [Some(self.status.to_string()), submitted, self.time(), self.cost_usd.map(at_most), self.device.clone()]
            .map(|cell| cell.unwrap_or_else(|| UNKNOWN.to_owned()))
    }

    pub const HEADINGS: [&str; 5] = ["status", "submitted (UTC)", "time", "cost", "device"];

    fn time(&self) -> Option<String> {
        self.seconds.map(SignedDuration::from_secs_f64).map(length)
    }

    pub fn metric_items(&self) -> Vec<String> {
        let label = |name: &str| metric_label(name, self.metrics_on.as_deref());
        self.metrics.iter().map(|(name, value)| format!("{}={}", label(name), spell_metric(value))).collect()
    }

    pub fn status_text(&self, now: Timestamp) -> String {
        let after = self.time().map(|time| format!(" after {time}")).unwrap_or_default();
        let mut text = wrap("", &format!("jobs.{}: {}{after}", self.job, self.run.describe(self.status)));
        let submitted = self
            .submitted_at
            .zip(self.started_by.as_ref())
            .map(|(time, starter)| format!("{} ({} ago) by {starter}", moment(time), length(now.duration_since(time))));
        let rows = [
            ("reason", self.reason.clone().filter(|_| self.status != Status::Succeeded)),
            ("on", self.place.clone().filter(|_| self.status.is_live())),
            ("trial", self.trial.as_ref().map(ToString::to_string)),
            ("submitted", submitted),
            ("commit", self.git.as_ref().map(ToString::to_string)),
            ("usage", self.gpu_usage.as_ref().map(ToString::to_string)),
        ];
        text.extend(rows.into_iter().filter_map(|(label, value)| Some(wrap(&format!("    {label:11}"), &value?))));
        for gpu in self
            .gpu_usage
            .iter()
            .filter(|usage| (2..=GPUS_SHOWN).contains(&usage.gpus.len()))
            .flat_map(|usage| &usage.gpus)
        {
            text += &wrap(&" ".repeat(15), &format!("{}: {}", gpu.label(), gpu.figures));
        }
        text.extend((!self.metrics.is_empty()).then(|| wrap_items("    metrics    ", self.metric_items(), "  ")));
        text
    }
}

pub fn spell_metric(value: &Json) -> String {
    value.as_f64().map_or_else(|| spell(value), |number| format!("{number:.5}"))
}

/// A parameter's value, with a digest cut short.
pub fn spell(value: &Json) -> String {
    match value {
        Json::Null => "(unset)".to_owned(),
        Json::String(text) if text.starts_with(LABEL) => text.chars().take(LABEL.len() + DIGEST_DIGITS).collect(),
        Json::String(text) if !text.is_empty() && !text.contains(' ') => text.clone(),
        other => other.to_string(),
    }
}
