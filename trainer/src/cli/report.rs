//! The summary that `train` prints.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Format;
use crate::error::{Result, quoted};
use crate::metric::{Charts, Metric};
use crate::model::Model;
use crate::objective::Link;
use crate::progress::counted;

const FEATURES_SHOWN: usize = 10;

pub(super) struct Report<'a> {
    pub path: &'a Path,
    pub model: &'a Model,
    pub device: &'a str,
    pub workers: usize,
    /// The most that any worker sent, on average.
    pub bytes_sent_per_round: u64,
    pub rows: usize,
    /// The rounds that a checkpoint supplied.
    pub rounds_resumed: usize,
    pub rounds_run: usize,
    pub metrics: &'a [(Metric, f64)],
    /// Whether the metrics are the evaluation data's rather than the training data's.
    pub evaluated: bool,
    pub seconds: Seconds,
    pub charts: Charts,
}

#[derive(Serialize)]
pub(super) struct Seconds {
    pub load: f64,
    /// For the GPU to start, once the data is loaded.
    pub wait: f64,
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
        let object = |entries: Vec<(&str, f64)>| -> Map<_, _> {
            entries.into_iter().map(|(name, value)| (name.to_owned(), json!(value))).collect()
        };
        let metrics: Vec<Metric> = self.metrics.iter().map(|(metric, _)| *metric).collect();
        Ok(json!({
            "device": self.device,
            "metrics": object(self.metrics.iter().map(|(metric, value)| (metric.name(), *value)).collect()),
            "metrics_on": if self.evaluated { "eval" } else { "train" },
            "seconds": self.seconds,
            "model": self.path.to_string_lossy(),
            "rows": self.rows,
            "rounds": self.rounds_kept(),
            "rounds_run": self.rounds_run,
            "rounds_resumed": self.rounds_resumed,
            "workers": self.workers,
            "bytes_sent_per_round": self.bytes_sent_per_round,
            "classes": self.model.schema.classes,
            "importance": object(self.model.importance()),
            "charts": self.charts.measure(&self.model.forest, &metrics)?,
        }))
    }

    fn text(&self) -> String {
        let Seconds { load, wait, bin, train } = self.seconds;
        let load = load + wait;
        let (rounds, rows, device) = (counted(self.rounds_kept(), "round"), counted(self.rows, "row"), self.device);
        let mut lines = vec![
            format!("Model: {}", self.path.display()),
            format!(
                "Trained {rounds} on {rows} with the device {device} (load {load:.2} s, bin {bin:.2} s, train {train:.2} s)"
            ),
        ];
        if self.workers > 1 {
            let mebibytes = self.bytes_sent_per_round as f64 / f64::from(1 << 20);
            lines.push(format!("{} workers each sent up to {mebibytes:.2} MiB a round", self.workers));
        }
        if self.rounds_kept() < self.rounds_run {
            lines.push(format!("Early stopping kept the best of {} rounds", self.rounds_run));
        }
        if let (Link::Logit, Some([_, positive])) = (self.model.forest.link, self.model.schema.classes.as_deref()) {
            lines.push(format!("A prediction is the probability of {}", quoted(positive)));
        }
        lines.push(match self.evaluated {
            true => "\nMetrics on the evaluation data:".to_owned(),
            false => "\nMetrics on the training data (pass --eval for a fair estimate):".to_owned(),
        });
        lines.extend(aligned(
            self.metrics.iter().map(|(metric, value)| (metric.name(), format!("{value:.5}"))).collect(),
        ));

        let used = self.model.importance().into_iter().filter(|(_, share)| *share > 0.0).take(FEATURES_SHOWN);
        let shares = aligned(used.map(|(name, share)| (name, format!("{:5.1}%", share * 100.0))).collect());
        lines.push(match shares.is_empty() {
            true => "\nNo split was found: the model predicts a constant.".to_owned(),
            false => "\nFeatures by share of the gain:".to_owned(),
        });
        lines.extend(shares);
        lines.join("\n")
    }
}

fn aligned(rows: Vec<(&str, String)>) -> Vec<String> {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("  {name:width$}  {value}")).collect()
}
