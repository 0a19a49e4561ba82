//! The figures behind a run's charts: learning curves, and ROC curves or residuals.
//!
//! They are measured on a sample, by the leader alone and once the model is saved, so they can neither slow a round
//! nor change a tree.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::{Metric, curve};
use crate::cpu::Simd;
use crate::data::{Dataset, Sampling, Targets};
use crate::error::Result;
use crate::model::{Explainer, Forest, Model, add_trees};
use crate::objective::Objective;
use crate::peers::{Alone, Peers};

const SAMPLE_ROWS: usize = 10_000;
/// A wide table gives fewer rows.
const SAMPLE_CELLS: usize = 4 << 20;
const CURVE_POINTS: usize = 40;
const ROC_CLASSES: usize = 6;
const RESIDUAL_BINS: usize = 40;
/// A large model's SHAP values are computed for fewer rows, so that rows times nodes stay about this many.
const EXPLAINED_STEPS: usize = 1 << 23;
const EXPLAINED_ROWS: RangeInclusive<usize> = 64..=1000;

/// The leader's samples. The other workers' are empty.
pub(crate) struct Charts {
    training: Dataset,
    evaluation: Option<Dataset>,
}

impl Charts {
    /// A regression counts as one class.
    pub fn sample(
        training: &Dataset,
        evaluation: Option<&Dataset>,
        classes: usize,
        objective: Objective,
        peers: &dyn Peers,
    ) -> Result<Self> {
        let rows = SAMPLE_ROWS.min(SAMPLE_CELLS / training.features.len().max(1));
        let sampling = Sampling { rows, classes, by_query: objective.ranks() };
        Ok(Self {
            training: sampling.take(training, peers)?,
            evaluation: evaluation.map(|data| sampling.take(data, peers)).transpose()?,
        })
    }

    pub fn measure(&self, forest: &Forest, objective: Objective, metrics: &[Metric]) -> Result<Value> {
        let rounds = charted_rounds(forest.rounds());
        let mut charts = json!({ "rounds": rounds });
        let mut judged = (&self.training, Vec::new());
        for (name, data) in [("train", Some(&self.training)), ("eval", self.evaluation.as_ref())] {
            let Some(data) = data else { continue };
            let (curves, predictions) = replay(forest, data, &rounds, metrics)?;
            charts[name] = json!({ "rows": data.targets.rows(), "metrics": curves });
            judged = (data, predictions);
        }
        let (Dataset { targets, .. }, predictions) = judged;
        if objective.classifies() {
            charts["roc"] = roc(&predictions, targets);
        } else if !objective.ranks() {
            charts["residuals"] = residuals(&predictions.concat(), targets);
        }
        Ok(charts)
    }

    /// Each feature's mean absolute SHAP value, summed over the classes, on some of the rows that the metrics are of.
    pub fn contributions(&self, model: &Model, simd: Simd) -> Value {
        let data = self.evaluation.as_ref().unwrap_or(&self.training);
        let nodes: usize = model.forest.trees.iter().map(|(_, tree)| tree.nodes.len()).sum();
        let cells = (model.schema.features.len() + 1) * model.forest.base_scores.len();
        let wanted = (EXPLAINED_STEPS / nodes.max(cells)).clamp(*EXPLAINED_ROWS.start(), *EXPLAINED_ROWS.end());
        let step = data.targets.rows().div_ceil(wanted).max(1);
        let Dataset { features, targets } =
            data.select(&Vec::from_iter((0..data.targets.rows()).map(|row| row % step == 0)));

        let weights: Vec<f64> = (0..targets.rows()).map(|row| targets.weight(row).into()).collect();
        let mut means: Vec<(&str, f64)> =
            model.schema.features.iter().map(|feature| (&feature.name[..], 0.0)).collect();
        let values = Explainer::new(&model.forest, features.len(), simd).explain(&features);
        for (row, weight) in values.chunks(cells).zip(&weights) {
            let each = row.chunks(features.len() + 1).flat_map(|output| output[..features.len()].iter().enumerate());
            each.for_each(|(feature, value)| means[feature].1 += f64::from(value.abs()) * weight);
        }
        means.sort_by(|a, b| b.1.total_cmp(&a.1));
        let total: f64 = weights.iter().sum();
        let means: Map<_, _> =
            means.into_iter().map(|(name, sum)| (name.to_owned(), json!(brief(sum / total)))).collect();
        json!({ "rows": targets.rows(), "mean_absolute": means })
    }
}

/// The first round and the last, and others evenly between them.
fn charted_rounds(rounds: usize) -> Vec<usize> {
    let mut charted: Vec<usize> = (0..=CURVE_POINTS).map(|point| (point * rounds / CURVE_POINTS).max(1)).collect();
    charted.dedup();
    charted
}

/// Each metric after each of `rounds`, and the last predictions.
fn replay(forest: &Forest, data: &Dataset, rounds: &[usize], metrics: &[Metric]) -> Result<(Value, Vec<Vec<f32>>)> {
    let mut margins = forest.base_margins(data.targets.rows());
    let (mut curves, mut predictions) = (vec![Vec::new(); metrics.len()], Vec::new());
    for (round, trees) in (1..).zip(forest.trees.chunks(margins.len())) {
        add_trees(trees, &data.features, &mut margins);
        if rounds.contains(&round) {
            predictions = forest.link.predict_columns(margins.clone());
            for (metric, curve) in metrics.iter().zip(&mut curves) {
                curve.push(brief(metric.measure(&predictions, &data.targets, &Alone)?));
            }
        }
    }
    let named = metrics.iter().zip(curves).map(|(metric, curve)| (metric.to_string(), json!(curve)));
    Ok((named.collect::<Map<_, _>>().into(), predictions))
}

/// With several classes: each of the commonest against the rest.
fn roc(predictions: &[Vec<f32>], targets: &Targets) -> Value {
    let is_binary = predictions.len() == 1;
    let mut outputs: Vec<usize> = (0..predictions.len()).collect();
    let rows_of = |class: usize| targets.labels.iter().filter(|&&label| label == class as f32).count();
    outputs.sort_by_cached_key(|&class| std::cmp::Reverse(rows_of(class)));
    outputs.truncate(ROC_CLASSES);
    outputs.sort_unstable();
    let of_output = |output: usize| {
        let truth = |label: f32| if is_binary { label } else { f32::from(label == output as f32) };
        let points = curve::roc(&predictions[output], targets, truth, CURVE_POINTS)?;
        let points: Vec<_> = points.into_iter().map(|rates| rates.map(|rate| (rate * 1e3).round() / 1e3)).collect();
        Some(json!({ "class": if is_binary { 1 } else { output }, "points": points }))
    };
    outputs.into_iter().filter_map(of_output).collect()
}

/// How many rows have a label that is so far above its prediction. The outermost half per cent at each end are left
/// out, or one wild row would squeeze the rest into one bin.
fn residuals(predictions: &[f32], targets: &Targets) -> Value {
    let each =
        targets.labels.iter().zip(predictions).map(|(&label, &predicted)| f64::from(label) - f64::from(predicted));
    let mut residuals: Vec<f64> = each.filter(|residual| residual.is_finite()).collect();
    residuals.sort_by(f64::total_cmp);
    let tail = residuals.len() / 200;
    let kept = &residuals[tail..residuals.len() - tail];
    let Some((&from, &to)) = kept.first().zip(kept.last()) else { return Value::Null };
    let mut counts = [0_u32; RESIDUAL_BINS];
    for residual in kept {
        // If all are equal this is NaN, which becomes 0.
        counts[(((residual - from) / (to - from) * RESIDUAL_BINS as f64) as usize).min(RESIDUAL_BINS - 1)] += 1;
    }
    json!({ "from": brief(from), "to": brief(to), "counts": counts.as_slice() })
}

/// Five significant digits, since the report is one line of a log.
fn brief(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}
