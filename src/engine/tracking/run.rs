//! An attempt in MLflow's terms.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use crate::model::blueprint::{JobResult, Trial};
use crate::model::run::{Attempt, JobHistory, Metrics, Status, metric_label};
use crate::store::Store;
use crate::util::digest::Digest;

pub const ID_TAG: &str = "gpuplan.id";

// MLflow's limits.
const MAX_KEY_CHARS: usize = 250;
const MAX_VALUE_CHARS: usize = 6000;
const PARAMS_IN_A_BATCH: usize = 100;
const METRICS_IN_A_BATCH: usize = 1000;

pub struct Run {
    pub id: String,
    name: String,
    status: &'static str,
    started_at: Timestamp,
    finished_at: Timestamp,
    pub tags: Vec<(&'static str, Json)>,
    params: BTreeMap<String, String>,
    metrics: Vec<Json>,
}

impl Run {
    pub fn of_attempt(Store { stack, secrets, clock, .. }: &Store, attempt: &Attempt) -> Self {
        let (at, claim, outcome) = (&attempt.at, attempt.claim.as_ref(), attempt.outcome.as_ref());
        let (claimed_at, trial) = (claim.map(|claim| claim.claimed_at), claim.and_then(|claim| claim.trial.as_ref()));
        let started_at = outcome.and_then(|outcome| outcome.started_at).or(claimed_at).unwrap_or_else(|| clock.now());
        let (git, success) =
            (claim.and_then(|it| it.git.as_ref()), claim.filter(|_| attempt.status == Status::Succeeded));
        let result = success.map(|claim| (claim.result(), at.result(stack, claim.result(), claim.result_format())));
        let model = result.as_ref().filter(|(kind, _)| *kind == JobResult::Model);
        let tags = [
            ("gpuplan.stack", json!(stack.label())),
            ("gpuplan.job", json!(at.job)),
            ("gpuplan.attempt", json!(at.id)),
            ("gpuplan.status", json!(attempt.status)),
            ("gpuplan.reason", json!(outcome.and_then(|it| it.reason.as_ref()).map(|why| secrets.mask_prose(why)))),
            ("gpuplan.model_uri", json!(model.map(|(_, place)| place))),
            ("gpuplan.output_uri", json!(success.map(|_| at.output(stack)))),
            ("gpuplan.log_uri", json!(at.log(stack))),
            ("gpuplan.git.dirty", json!(git.map(|git| git.dirty))),
            ("mlflow.source.git.commit", json!(git.map(|git| &git.commit))),
            ("mlflow.user", json!(claim.map(|claim| claim.principal.as_ref().unwrap_or(&claim.claimed_by)))),
        ];
        let settings = secrets.parameters(claim).into_iter();
        let values =
            trial.iter().flat_map(|trial| &trial.0).map(|(name, value)| (format!("trial.{name}"), value.clone()));
        let mut run = Self {
            // Attempts' names start again after a purge.
            id: Digest::of_json(&(stack.mark(), at, claimed_at)).half().to_owned(),
            name: format!("{}/{}", Trial::name(trial, &at.job), at.id.number),
            status: match attempt.status {
                Status::Succeeded => "FINISHED",
                Status::Failed | Status::TimedOut => "FAILED",
                _ => "KILLED",
            },
            started_at,
            finished_at: outcome.and_then(|outcome| outcome.finished_at).unwrap_or(started_at),
            tags: tags.into_iter().filter(|(_, value)| !value.is_null()).collect(),
            params: settings.chain(values).map(|(path, value)| (key(&path), text(&value))).collect(),
            metrics: Vec::new(),
        };
        if let Some(outcome) = outcome {
            run.add_metrics(&outcome.measured(), &curves(outcome.report.as_ref().unwrap_or(&Json::Null)), 0);
        }
        run
    }

    /// The parent of a trial. It has the best one's metrics, at the step of the number of trials.
    pub fn of_search(store: &Store, trial: &Attempt, history: &JobHistory) -> Option<Self> {
        let id = Digest::of_json(&(store.stack.mark(), &trial.at.job, trial.claim.as_ref()?.search.as_ref()?));
        let mut run = Self::of_attempt(store, trial);
        run.tags.retain(|(name, _)| ["gpuplan.stack", "gpuplan.job", "mlflow.user"].contains(name));
        let (id, name) = (id.half().to_owned(), trial.at.job.clone());
        let mut run = Self { id, name, status: "FINISHED", params: BTreeMap::new(), metrics: Vec::new(), ..run };
        let board = history.leaderboard.as_ref().filter(|board| board.has(&trial.at.id) && board.is_finished());
        if let Some((board, best)) = board.and_then(|board| Some((board, board.best()?))) {
            run.tags.push(("gpuplan.best_trial", best.trial.to_string().into()));
            run.add_metrics(&best.metrics, &[], board.trials.len() as i64);
        }
        Some(run)
    }

    /// MLflow shows the value of the highest step, and of those the latest, so a result ends its curve.
    fn add_metrics(&mut self, measured: &Metrics, curves: &[Curve], first_step: i64) {
        let point = |name: &str, value: f64, step: i64, time: i64| json!({ "key": key(name), "value": value, "step": step, "timestamp": time });
        let (start, end) = (self.started_at.as_millisecond(), self.finished_at.as_millisecond());
        for (name, points) in curves {
            self.metrics.extend(points.iter().map(|&(step, value)| point(name, value, step, start)));
        }
        for (name, value) in &measured.metrics {
            let name = metric_label(name, measured.metrics_on.as_deref());
            let steps = curves.iter().filter(|(own, _)| *own == name).flat_map(|(_, points)| points);
            let step = steps.map(|(step, _)| *step).max().unwrap_or(first_step);
            self.metrics.extend(value.as_f64().map(|value| point(&name, value, step, end.max(start + 1))));
        }
    }

    pub fn creation(&self, experiment: &Json) -> Json {
        let (start, tags) = (self.started_at.as_millisecond(), [json!({ "key": ID_TAG, "value": self.id })]);
        json!({ "experiment_id": experiment, "run_name": format!("{:.MAX_KEY_CHARS$}", self.name), "start_time": start, "tags": tags })
    }

    pub fn batches(&self, run: &Json) -> Vec<Json> {
        let tags = Vec::from_iter(self.tags.iter().map(|(name, value)| json!({ "key": name, "value": text(value) })));
        let params = Vec::from_iter(self.params.iter().map(|(name, value)| json!({ "key": name, "value": value })));
        let params = params.chunks(PARAMS_IN_A_BATCH).map(|params| json!({ "run_id": run, "params": params }));
        let metrics =
            self.metrics.chunks(METRICS_IN_A_BATCH).map(|metrics| json!({ "run_id": run, "metrics": metrics }));
        [json!({ "run_id": run, "tags": tags })].into_iter().chain(params).chain(metrics).collect()
    }

    pub fn ending(&self, run: &Json) -> Json {
        json!({ "run_id": run, "status": self.status, "end_time": self.finished_at.as_millisecond() })
    }
}

/// A name, and its value at each step.
type Curve = (String, Vec<(i64, f64)>);

/// The trainer's, such as `eval-auc`, or those of a script's `metrics.jsonl`.
fn curves(report: &Json) -> Vec<Curve> {
    fn items(list: &Json) -> impl Iterator<Item = &Json> {
        list.as_array().into_iter().flatten()
    }
    let mut curves = Vec::new();
    for rows in ["train", "eval"] {
        for (name, values) in report["charts"][rows]["metrics"].as_object().into_iter().flatten() {
            let points = items(&report["charts"]["rounds"]).zip(items(values));
            let points = points.filter_map(|(round, value)| Some((round.as_f64()? as i64, value.as_f64()?)));
            curves.push((format!("{rows}-{name}"), points.collect()));
        }
    }
    for (name, points) in report["curves"]["series"].as_object().into_iter().flatten() {
        let points = Vec::from_iter(items(points).filter_map(|point| point[0].as_f64().zip(point[1].as_f64())));
        // A step is a whole number, and an epoch need not be.
        let is_whole = points.iter().all(|(step, _)| step.fract() == 0.0);
        let step = |(index, (step, value)): (i64, (f64, f64))| (if is_whole { step as i64 } else { index }, value);
        curves.push((name.clone(), (0..).zip(points).map(step).collect()));
    }
    curves
}

/// MLflow takes few signs in a name, and none that could be read as another path.
fn key(name: &str) -> String {
    let name = name.strip_prefix("params.").unwrap_or(name).replace('@', "_at_");
    let name = name.replace(|sign: char| !sign.is_alphanumeric() && !"_-. /".contains(sign), "_");
    let part = |part: &str| format!("{}{part}", if part.is_empty() || part.starts_with('.') { "_" } else { "" });
    format!("{:.MAX_KEY_CHARS$}", Vec::from_iter(name.split('/').map(part)).join("/"))
}

fn text(value: &Json) -> String {
    format!("{:.MAX_VALUE_CHARS$}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}
