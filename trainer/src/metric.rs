//! Measures of a model's predictions. Early stopping depends on them, so they too are sums of integers.

use rayon::prelude::*;

use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{self, Scale};
use crate::math::{ln, ln_factorial};
use crate::objective::Objective;
use crate::peers::Peers;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    Auc,
    AucPr,
    LogLoss,
    Error,
    Rmse,
    Mae,
    PoissonLogLoss,
    MultiLogLoss,
    MultiError,
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auc => "auc",
            Self::AucPr => "aucpr",
            Self::LogLoss => "logloss",
            Self::Error => "error",
            Self::Rmse => "rmse",
            Self::Mae => "mae",
            Self::PoissonLogLoss => "poisson-nloglik",
            Self::MultiLogLoss => "mlogloss",
            Self::MultiError => "merror",
        }
    }

    pub fn available(objective: Objective) -> &'static [Self] {
        match objective {
            Objective::Logistic => &[Self::Auc, Self::AucPr, Self::LogLoss, Self::Error, Self::Rmse, Self::Mae],
            Objective::SquaredError | Objective::AbsoluteError => &[Self::Rmse, Self::Mae],
            Objective::Poisson => &[Self::PoissonLogLoss, Self::Rmse, Self::Mae],
            Objective::Softprob => &[Self::MultiLogLoss, Self::MultiError, Self::Auc, Self::AucPr],
        }
    }

    /// The last is XGBoost's default, and so the one that early stopping watches.
    pub fn defaults(objective: Objective) -> &'static [Self] {
        match objective {
            Objective::Logistic => &[Self::Auc, Self::LogLoss],
            Objective::SquaredError => &[Self::Mae, Self::Rmse],
            Objective::AbsoluteError => &[Self::Rmse, Self::Mae],
            Objective::Poisson => &[Self::Rmse, Self::PoissonLogLoss],
            Objective::Softprob => &[Self::MultiError, Self::MultiLogLoss],
        }
    }

    /// Whether it judges the order of the predictions. Such a metric needs two classes, and more of it is better.
    pub fn ranks(self) -> bool {
        matches!(self, Self::Auc | Self::AucPr)
    }

    /// `predictions` has a column for each output.
    pub fn measure(self, predictions: &[Vec<f32>], targets: &Targets, peers: &dyn Peers) -> Result<f64> {
        let surprise = |probability: f64| -ln(probability.max(1e-16));
        let label = |row: usize| f64::from(targets.labels[row]);
        let predicted = |row: usize| f64::from(predictions[0][row]);
        let mean = |loss: &(dyn Fn(usize) -> f64 + Sync)| {
            let weight = |row| f64::from(targets.weight(row));
            Ok(fixed::sum(peers, targets.rows(), |row| loss(row) * weight(row))?
                / fixed::sum(peers, targets.rows(), weight)?)
        };
        match self {
            Self::Auc | Self::AucPr => self.area(predictions, targets, peers),
            Self::LogLoss => {
                mean(&|row| label(row) * surprise(predicted(row)) + (1.0 - label(row)) * surprise(1.0 - predicted(row)))
            }
            Self::Error => mean(&|row| if predicted(row) > 0.5 { 1.0 - label(row) } else { label(row) }),
            Self::Rmse => mean(&|row| (predicted(row) - label(row)) * (predicted(row) - label(row))).map(f64::sqrt),
            Self::Mae => mean(&|row| (predicted(row) - label(row)).abs()),
            Self::PoissonLogLoss => {
                mean(&|row| ln_factorial(label(row)) + predicted(row) + label(row) * surprise(predicted(row)))
            }
            Self::MultiLogLoss => mean(&|row| surprise(predictions[label(row) as usize][row].into())),
            Self::MultiError => mean(&|row| f64::from(likeliest(predictions, row) != label(row) as usize)),
        }
    }

    /// With several classes: each against the rest, weighted by its size.
    fn area(self, predictions: &[Vec<f32>], targets: &Targets, peers: &dyn Peers) -> Result<f64> {
        let gather = |values: &[f32]| -> Result<Vec<f32>> {
            let all = peers.concatenate(values.iter().map(|value| value.to_bits().into()).collect())?;
            Ok(all.into_iter().map(|bits| f32::from_bits(bits as u32)).collect())
        };
        let all =
            Targets { labels: gather(&targets.labels)?, weights: targets.weights.as_deref().map(gather).transpose()? };
        let (mut weighted_area, mut total) = (0.0, 0.0);
        for (class, scores) in predictions.iter().enumerate() {
            let truth = |label: f32| if predictions.len() == 1 { label } else { f32::from(label == class as f32) };
            let (area, positives) = self.binary_area(&gather(scores)?, &all, truth);
            if positives > 0.0 {
                weighted_area += area * positives;
                total += positives;
            }
        }
        Ok(weighted_area / total)
    }

    /// The area under the curve, and the weight of the positives.
    fn binary_area(self, scores: &[f32], targets: &Targets, truth: impl Fn(f32) -> f32) -> (f64, f64) {
        let heaviest = (0..scores.len()).map(|row| targets.weight(row)).fold(0.0, f32::max);
        let scale = Scale::new(heaviest.into(), scores.len() as u64);
        // Scores are probabilities, so their bits sort as they do.
        let mut ranked: Vec<u64> =
            scores.iter().zip(0..).map(|(score, row)| u64::from(!score.to_bits()) << 32 | row).collect();
        ranked.par_sort_unstable();

        let (mut area, mut positives, mut negatives) = (0.0, 0, 0);
        for tied in ranked.chunk_by(|a, b| a >> 32 == b >> 32) {
            let (true_before, false_before) = (scale.restore(positives), scale.restore(negatives));
            for row in tied.iter().map(|&entry| entry as u32 as usize) {
                let (weight, truth) = (f64::from(targets.weight(row)), f64::from(truth(targets.labels[row])));
                positives += scale.quantise(weight * truth);
                negatives += scale.quantise(weight * (1.0 - truth));
            }
            let (true_gain, false_gain) =
                (scale.restore(positives) - true_before, scale.restore(negatives) - false_before);
            if self == Self::Auc {
                area += false_gain * (true_before + true_gain / 2.0);
            } else if true_gain > 0.0 {
                // Within a tie both counts grow in step, so precision is t / (slope t + intercept): integrate that.
                let slope = 1.0 + false_gain / true_gain;
                let before = true_before + false_before;
                let intercept = before - slope * true_before;
                let bend =
                    if before > 0.0 { intercept / slope * ln(1.0 + (true_gain + false_gain) / before) } else { 0.0 };
                area += (true_gain - bend) / slope;
            }
        }
        let (positives, negatives) = (scale.restore(positives), scale.restore(negatives));
        (area / if self == Self::Auc { positives * negatives } else { positives }, positives)
    }
}

/// The first class with the greatest probability.
pub(crate) fn likeliest(predictions: &[Vec<f32>], row: usize) -> usize {
    (1..predictions.len())
        .fold(0, |best, class| if predictions[class][row] > predictions[best][row] { class } else { best })
}
