//! A train job's charts, from what the trainer reported. An earlier release reported less, so all of it is optional.

use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Deserialize;

use super::wording::{grouped, lasting, measure};
use crate::cli::html::chart::{Axis, Chart, Series};
use crate::cli::html::shares;
use crate::util::text::{counted, printable};

const FEATURES_SHOWN: usize = 12;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Training {
    device: Option<String>,
    workers: Option<usize>,
    rows: Option<u64>,
    rounds: Option<u64>,
    rounds_run: Option<u64>,
    rounds_resumed: u64,
    metrics_on: Option<String>,
    seconds: IndexMap<String, f64>,
    classes: Option<Vec<String>>,
    importance: IndexMap<String, Option<f64>>,
    contributions: Option<Contributions>,
    folds: Option<Folds>,
    tuned: Option<Tuned>,
    charts: Charts,
}

#[derive(Deserialize)]
struct Tuned {
    params: IndexMap<String, f64>,
    trials: usize,
}

#[derive(Deserialize)]
struct Contributions {
    rows: u64,
    mean_absolute: IndexMap<String, Option<f64>>,
}

#[derive(Deserialize)]
struct Folds {
    spread: IndexMap<String, Option<f64>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Charts {
    rounds: Vec<f64>,
    train: Option<Sample>,
    eval: Option<Sample>,
    roc: Vec<Roc>,
    residuals: Option<Residuals>,
}

#[derive(Deserialize)]
struct Sample {
    rows: u64,
    metrics: IndexMap<String, Vec<Option<f64>>>,
}

#[derive(Deserialize)]
struct Roc {
    class: usize,
    points: Vec<[f64; 2]>,
}

#[derive(Deserialize)]
struct Residuals {
    from: f64,
    to: f64,
    counts: Vec<f64>,
}

impl Training {
    /// Whose the job's metrics are.
    pub fn metrics_note(&self) -> Option<String> {
        self.metrics_on.as_deref().map(|data| match data {
            "eval" => "Measured on the evaluation data.".to_owned(),
            "holdout" => "Measured on the held-out rows.".to_owned(),
            "folds" => {
                let spreads = self.folds.iter().flat_map(|folds| &folds.spread);
                let spreads =
                    spreads.filter_map(|(name, spread)| Some(format!("{} {}", printable(name), measure((*spread)?))));
                format!("The mean over the folds. Standard deviation: {}.", spreads.collect::<Vec<_>>().join(", "))
            }
            _ => "Measured on the training data, which flatters a model: set eval for a fair estimate.".to_owned(),
        })
    }

    pub fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        let workers = self.workers.map(|workers| format!(", {}", counted(workers, "worker"))).unwrap_or_default();
        let rounds = self.rounds.map(|kept| {
            let stopped = self.rounds_run.filter(|&run| run > kept).map(|run| format!(", the best of {run}"));
            let resumed = (self.rounds_resumed > 0).then(|| format!(", {} from a checkpoint", self.rounds_resumed));
            format!("{kept}{}{}", stopped.unwrap_or_default(), resumed.unwrap_or_default())
        });
        let stages: Vec<_> = self.seconds.iter().map(|(stage, &took)| format!("{stage} {}", lasting(took))).collect();
        let tuned = self.tuned.as_ref().map(|Tuned { params, trials }| {
            let each = Vec::from_iter(params.iter().map(|(name, value)| format!("{} = {value}", printable(name))));
            format!("params = {{ {} }}, from {}", each.join(", "), counted(*trials, "trial"))
        });
        let facts = [
            ("Device", self.device.as_ref().map(|device| format!("{device}{workers}"))),
            ("Rows", self.rows.map(grouped)),
            ("Rounds", rounds),
            ("Tuned", tuned),
            ("Stages", (!stages.is_empty()).then(|| stages.join(", "))),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    pub fn figures(&self) -> Markup {
        let Charts { train, eval, residuals, .. } = &self.charts;
        let judged =
            eval.as_ref().map(|sample| (sample, "evaluation")).or(train.as_ref().map(|sample| (sample, "training")));
        let rows = judged.map(|(sample, data)| format!("{} {data} rows", grouped(sample.rows))).unwrap_or_default();
        html! {
            @for metric in train.iter().flat_map(|sample| sample.metrics.keys()) { (self.learning_curve(metric)) }
            @if !self.charts.roc.is_empty() { (self.roc(&rows)) }
            @if let Some(residuals) = residuals { (residuals.histogram(&rows)) }
            @if !self.importance.is_empty() { (self.importance()) }
            @if let Some(contributions) = &self.contributions { (contributions.figure()) }
        }
    }

    fn learning_curve(&self, metric: &str) -> Markup {
        let Charts { rounds, train, eval, .. } = &self.charts;
        let samples = [("training", "s1 dashed", train), ("evaluation", "s0", eval)];
        let series = samples.into_iter().filter_map(|(data, class, sample)| {
            let Sample { rows, metrics } = sample.as_ref()?;
            let points = rounds.iter().zip(metrics.get(metric)?).filter_map(|(&round, &value)| Some([round, value?]));
            let name = format!("{} {data} rows", grouped(*rows));
            Some(Series { name, class: class.to_owned(), points: points.collect() })
        });
        let series: Vec<Series> = series.collect();
        let better =
            if ["auc", "ndcg", "map"].iter().any(|start| metric.starts_with(start)) { "Higher" } else { "Lower" };
        let is_sampled = train.as_ref().is_some_and(|sample| Some(sample.rows) < self.rows);
        let chart = Chart {
            title: &format!("Learning curve: {}", printable(metric)),
            note: &format!("{better} is better.{}", if is_sampled { " The rows are a sample." } else { "" }),
            x: Axis::counting("round", rounds.last().copied().unwrap_or_default()),
            y: Axis::around("", series.iter().flat_map(|series| &series.points).map(|[_, value]| *value)),
        };
        chart.lines(&series)
    }

    fn roc(&self, rows: &str) -> Markup {
        let curves = self.charts.roc.iter().enumerate().map(|(index, Roc { class, points })| {
            let name = self.classes.as_ref().and_then(|names| names.get(*class));
            let name = name.map_or_else(|| format!("label {class}"), |name| printable(name));
            Series { name, class: format!("s{index}"), points: points.clone() }
        });
        let chance = Series { name: "chance".to_owned(), class: "dashed".to_owned(), points: vec![[0.0; 2], [1.0; 2]] };
        let each = if self.charts.roc.len() > 1 { ", each class against the rest" } else { "" };
        let chart = Chart {
            title: "ROC",
            note: &format!("On {rows}{each}."),
            x: Axis::around("false positive rate", [0.0, 1.0]),
            y: Axis::around("true positive rate", [0.0, 1.0]),
        };
        chart.lines(&curves.chain([chance]).collect::<Vec<_>>())
    }

    fn importance(&self) -> Markup {
        bars("Feature importance", "Each feature's share of the gain of all splits.", &self.importance, percent)
    }
}

impl Contributions {
    fn figure(&self) -> Markup {
        let note = format!("How far each feature moves a row's margin on average, over {} rows.", grouped(self.rows));
        bars("SHAP values", &note, &self.mean_absolute, measure)
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A bar for each of the first features.
fn bars(title: &str, note: &str, values: &IndexMap<String, Option<f64>>, spell: fn(f64) -> String) -> Markup {
    let values = values.iter().filter_map(|(name, value)| Some((name.as_str(), value.filter(|&value| value > 0.0)?)));
    let values: Vec<(&str, f64)> = values.collect();
    let (shown, rest) = values.split_at(values.len().min(FEATURES_SHOWN));
    html! {
        figure {
            figcaption { h3 { (title) } p { (note) } }
            (shares(shown, spell))
            @if shown.is_empty() { p { "No split was found: the model predicts a constant." } }
            @if !rest.is_empty() {
                p.note { (counted(rest.len(), "more feature")) ": " (spell(rest.iter().map(|(_, value)| value).sum())) }
            }
        }
    }
}

impl Residuals {
    fn histogram(&self, rows: &str) -> Markup {
        let chart = Chart {
            title: "Residuals",
            note: &format!("On {rows}, less the outermost 1%."),
            x: Axis::around("label minus prediction", [self.from, self.to]),
            y: Axis::counting("rows", self.counts.iter().copied().fold(0.0, f64::max)),
        };
        chart.bars(self.from, self.to, &self.counts)
    }
}
