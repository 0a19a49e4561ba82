//! Measures of a model's predictions. Early stopping depends on them, so they too are sums of integers.

mod charts;
mod curve;

pub(crate) use charts::Charts;

use rayon::prelude::*;

use crate::data::Targets;
use crate::error::Result;
use crate::fixed;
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
        // A label is nearly always 0 or 1, which spares one of the logarithms.
        let share_of_surprise =
            |share: f64, probability| if share == 0.0 { 0.0 } else { share * surprise(probability) };
        match self {
            Self::Auc | Self::AucPr => curve::area(self, predictions, targets, peers),
            Self::LogLoss => mean(targets, peers, |row| {
                share_of_surprise(label(row), predicted(row))
                    + share_of_surprise(1.0 - label(row), 1.0 - predicted(row))
            }),
            Self::Error => mean(targets, peers, |row| if predicted(row) > 0.5 { 1.0 - label(row) } else { label(row) }),
            Self::Rmse => {
                mean(targets, peers, |row| (predicted(row) - label(row)) * (predicted(row) - label(row))).map(f64::sqrt)
            }
            Self::Mae => mean(targets, peers, |row| (predicted(row) - label(row)).abs()),
            Self::PoissonLogLoss => mean(targets, peers, |row| {
                ln_factorial(label(row)) + predicted(row) + label(row) * surprise(predicted(row))
            }),
            Self::MultiLogLoss => mean(targets, peers, |row| surprise(predictions[label(row) as usize][row].into())),
            Self::MultiError => {
                mean(targets, peers, |row| f64::from(likeliest(predictions, row) != label(row) as usize))
            }
        }
    }
}

fn mean(targets: &Targets, peers: &dyn Peers, loss: impl Fn(usize) -> f64 + Sync) -> Result<f64> {
    let (rows, weight) = (targets.rows(), |row| f64::from(targets.weight(row)));
    // Kept, since a sum reads its terms twice.
    let terms: Vec<f64> = (0..rows).into_par_iter().with_min_len(1 << 12).map(|row| loss(row) * weight(row)).collect();
    Ok(fixed::sum(peers, rows, |row| terms[row])? / fixed::sum(peers, rows, weight)?)
}

/// The first class with the greatest probability.
pub(crate) fn likeliest(predictions: &[Vec<f32>], row: usize) -> usize {
    (1..predictions.len())
        .fold(0, |best, class| if predictions[class][row] > predictions[best][row] { class } else { best })
}
