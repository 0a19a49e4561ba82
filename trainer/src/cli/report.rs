//! The summary that `train` prints.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Format;
use super::folds::Folds;
use crate::cpu::Simd;
use crate::error::{Result, quoted};
use crate::metric::{Charts, Metric};
use crate::model::Model;
use crate::objective::Objective;
use crate::progress::{self, counted};
use crate::tune::Tuned;

const FEATURES_SHOWN: usize = 10;

pub(super) struct Report<'a> {
    pub path: &'a Path,
    pub model: &'a Model,
    pub objective: Objective,
    pub device: &'a str,
    pub workers: usize,
    /// The most that any worker sent, on average.
    pub bytes_sent_per_round: u64,
    pub rows: usize,
    pub unlabelled_rows: u64,
    /// The rounds that a checkpoint supplied.
    pub rounds_resumed: usize,
    pub rounds_run: usize,
    pub metrics: Vec<(Metric, f64)>,
    pub metrics_on: &'a str,
    pub folds: Option<Folds>,
    pub tuned: Option<Tuned>,
    pub seconds: Seconds,
    pub charts: Charts,
    pub simd: Simd,
}

#[derive(Serialize)]
pub(super) struct Seconds {
    pub load: f64,
    /// For the GPU to start, once the data is loaded.
    pub wait: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tune: Option<f64>,
    pub bin: f64,
    pub train: f64,
}

impl Report<'_> {
    pub fn render(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Text => self.text(),
            Format::Json => self.json()?.to_string(),
        })
    }

    fn rounds_kept(&self) -> usize {
        self.model.forest.rounds()
    }

    fn json(&self) -> Result<Value> {
        let metrics: Vec<Metric> = self.metrics.iter().map(|(metric, _)| *metric).collect();
        let folds = self.folds.as_ref().map(|folds| {
            let each: Map<_, _> =
                folds.scores.iter().map(|(metric, values)| (metric.to_string(), json!(values))).collect();
            json!({ "spread": metric_object(&folds.spreads()), "metrics": each })
        });
        let importance = self.model.importance().into_iter().map(|(name, share)| (name.to_owned(), json!(share)));
        let Self { ref charts, model, objective, simd, .. } = *self;
        let (contributions, charts) =
            rayon::join(|| charts.contributions(model, simd), || charts.measure(&model.forest, objective, &metrics));
        Ok(json!({
            "device": self.device,
            "metrics": metric_object(&self.metrics),
            "metrics_on": self.metrics_on,
            "folds": folds,
            "tuned": self.tuned.as_ref().map(tuned_object),
            "seconds": self.seconds,
            "model": self.path.to_string_lossy(),
            "rows": self.rows,
            "unlabelled_rows": self.unlabelled_rows,
            "rounds": self.rounds_kept(),
            "rounds_run": self.rounds_run,
            "rounds_resumed": self.rounds_resumed,
            "workers": self.workers,
            "bytes_sent_per_round": self.bytes_sent_per_round,
            "classes": self.model.schema.classes,
            "importance": importance.collect::<Map<_, _>>(),
            "contributions": contributions,
            "charts": charts?,
            "notes": progress::notes(),
        }))
    }

    fn text(&self) -> String {
        let Seconds { load, wait, tune, bin, train } = self.seconds;
        let (load, tune) = (load + wait, tune.map(|tune| format!("tune {tune:.2} s, ")).unwrap_or_default());
        let (rounds, rows, device) = (counted(self.rounds_kept(), "round"), counted(self.rows, "row"), self.device);
        let mut lines = vec![
            format!("Model: {}", self.path.display()),
            format!(
                "Trained {rounds} on {rows} with the device {device} \
                 (load {load:.2} s, {tune}bin {bin:.2} s, train {train:.2} s)"
            ),
        ];
        if self.workers > 1 {
            let mebibytes = self.bytes_sent_per_round as f64 / f64::from(1 << 20);
            lines.push(format!("{} workers each sent up to {mebibytes:.2} MiB a round", self.workers));
        }
        if self.rounds_kept() < self.rounds_run {
            lines.push(format!("Early stopping kept the best of {} rounds", self.rounds_run));
        }
        if let (Objective::Logistic, Some([_, positive])) = (self.objective, self.model.schema.classes.as_deref()) {
            lines.push(format!("A prediction is the probability of {}", quoted(positive)));
        }
        lines.extend(self.tuned.iter().flat_map(tuned_lines));
        lines.push(match (self.metrics_on, &self.folds) {
            (_, Some(folds)) => format!("\nMetrics over {} folds, mean ± standard deviation:", folds.scores[0].1.len()),
            ("eval", _) => "\nMetrics on the evaluation data:".to_owned(),
            ("holdout", _) => "\nMetrics on the held-out rows:".to_owned(),
            _ => "\nMetrics on the training data (pass --eval, --holdout or --folds for a fair estimate):".to_owned(),
        });
        let mut spreads = self.folds.iter().flat_map(Folds::spreads).map(|(_, spread)| format!(" ± {spread:.5}"));
        lines.extend(metric_lines(&self.metrics).into_iter().map(|line| line + &spreads.next().unwrap_or_default()));

        let used = self.model.importance().into_iter().filter(|(_, share)| *share > 0.0).take(FEATURES_SHOWN);
        let shares = aligned(used.map(|(name, share)| (name.to_owned(), format!("{:5.1}%", share * 100.0))).collect());
        lines.push(match shares.is_empty() {
            true => "\nNo split was found: the model predicts a constant.".to_owned(),
            false => "\nFeatures by share of the gain:".to_owned(),
        });
        lines.extend(shares);
        lines.join("\n")
    }
}

fn tuned_object(Tuned { params, rounds, trials, rows, folds }: &Tuned) -> Value {
    let number = |value: f64| if value == f64::from(value as u32) { json!(value as u32) } else { json!(value) };
    let params: Map<_, _> = params.iter().map(|(name, value)| (name.clone(), number(*value))).collect();
    json!({ "params": params, "rounds": rounds, "trials": trials, "rows": rows, "folds": folds })
}

fn tuned_lines(Tuned { params, rounds, trials, .. }: &Tuned) -> Vec<String> {
    let keys = Vec::from_iter(params.iter().map(|(name, value)| format!("{name} = {value}")));
    let flags = params.iter().map(|(name, value)| format!("--param {name}={value}"));
    let flags = Vec::from_iter(rounds.map(|rounds| format!("--rounds {rounds}")).into_iter().chain(flags));
    let lines = [
        Some(format!("\nTuned in {}. For the same model, replace --tune with:", counted(*trials, "trial"))),
        Some(format!("  {}", flags.join(" "))),
        Some("or, in a blueprint, `tune` with:".to_owned()),
        rounds.map(|rounds| format!("  rounds = {rounds}")),
        Some(format!("  params = {{ {} }}", keys.join(", "))),
    ];
    lines.into_iter().flatten().filter(|_| !flags.is_empty()).collect()
}

pub(super) fn metric_object(metrics: &[(Metric, f64)]) -> Value {
    metrics.iter().map(|(metric, value)| (metric.to_string(), json!(value))).collect::<Map<_, _>>().into()
}

pub(super) fn metric_lines(metrics: &[(Metric, f64)]) -> Vec<String> {
    aligned(metrics.iter().map(|(metric, value)| (metric.to_string(), format!("{value:.5}"))).collect())
}

fn aligned(rows: Vec<(String, String)>) -> Vec<String> {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("  {name:width$}  {value}")).collect()
}
