//! Measures of a model's predictions. Early stopping depends on them, so they too are sums of integers.

mod charts;
mod curve;

pub(crate) use charts::Charts;

use std::fmt;

use rayon::prelude::*;

use crate::data::Targets;
use crate::error::Result;
use crate::fixed;
use crate::math::{exp, ln, ln_factorial};
use crate::objective::{Loss, Objective};
use crate::peers::Peers;
use crate::ranking::Queries;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    Auc,
    AucPr,
    LogLoss,
    Error,
    Rmse,
    Mae,
    /// Each with its loss's shape.
    Quantile(f32),
    PseudoHuber(f32),
    TweedieLogLoss(f32),
    PoissonLogLoss,
    GammaLogLoss,
    GammaDeviance,
    MultiLogLoss,
    MultiError,
    /// Over a query's first so many rows, or all.
    Ndcg(Option<u32>),
    Map(Option<u32>),
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TweedieLogLoss(power) => write!(formatter, "{}@{power}", self.stem()),
            Self::Ndcg(Some(top_k)) | Self::Map(Some(top_k)) => write!(formatter, "{}@{top_k}", self.stem()),
            _ => formatter.write_str(self.stem()),
        }
    }
}

impl Metric {
    /// The name up to any `@`.
    pub fn stem(self) -> &'static str {
        match self {
            Self::Auc => "auc",
            Self::AucPr => "aucpr",
            Self::LogLoss => "logloss",
            Self::Error => "error",
            Self::Rmse => "rmse",
            Self::Mae => "mae",
            Self::Quantile(_) => "quantile",
            Self::PseudoHuber(_) => "mphe",
            Self::TweedieLogLoss(_) => "tweedie-nloglik",
            Self::PoissonLogLoss => "poisson-nloglik",
            Self::GammaLogLoss => "gamma-nloglik",
            Self::GammaDeviance => "gamma-deviance",
            Self::MultiLogLoss => "mlogloss",
            Self::MultiError => "merror",
            Self::Ndcg(_) => "ndcg",
            Self::Map(_) => "map",
        }
    }

    /// `None` unless `name` is a metric that suits `loss`.
    pub fn parse(name: &str, loss: Loss) -> Option<Self> {
        let (stem, argument) = name.split_once('@').map_or((name, None), |(stem, argument)| (stem, Some(argument)));
        let metric = Self::available(loss).into_iter().find(|metric| metric.stem() == stem)?;
        let Some(argument) = argument else { return Some(metric) };
        let top_k = argument.parse().ok().filter(|&top_k| top_k > 0);
        match metric {
            Self::TweedieLogLoss(_) => {
                argument.parse().ok().filter(|power| *power > 1.0 && *power < 2.0).map(Self::TweedieLogLoss)
            }
            Self::Ndcg(_) => top_k.map(Some).map(Self::Ndcg),
            Self::Map(_) => top_k.map(Some).map(Self::Map),
            _ => None,
        }
    }

    pub fn available(loss: Loss) -> Vec<Self> {
        let own = match loss.objective {
            Objective::Logistic | Objective::RegLogistic => vec![Self::Auc, Self::AucPr, Self::LogLoss, Self::Error],
            Objective::Softprob | Objective::Softmax => {
                return vec![Self::MultiLogLoss, Self::MultiError, Self::Auc, Self::AucPr];
            }
            Objective::RankNdcg | Objective::RankPairwise => return vec![Self::Ndcg(None), Self::Map(None)],
            Objective::Gamma => vec![Self::GammaLogLoss],
            _ => Vec::new(),
        };
        [own, Self::defaults(loss), vec![Self::Rmse, Self::Mae]].concat()
    }

    /// The last is XGBoost's default, and so the one that early stopping watches.
    pub fn defaults(loss: Loss) -> Vec<Self> {
        match loss.objective {
            Objective::Logistic => vec![Self::Auc, Self::LogLoss],
            Objective::RegLogistic => vec![Self::LogLoss, Self::Rmse],
            Objective::SquaredError => vec![Self::Mae, Self::Rmse],
            Objective::AbsoluteError => vec![Self::Rmse, Self::Mae],
            Objective::Quantile => vec![Self::Mae, Self::Quantile(loss.shape)],
            Objective::PseudoHuber => vec![Self::Mae, Self::PseudoHuber(loss.shape)],
            Objective::Poisson => vec![Self::Rmse, Self::PoissonLogLoss],
            Objective::Tweedie => vec![Self::Rmse, Self::TweedieLogLoss(loss.shape)],
            Objective::Gamma => vec![Self::Rmse, Self::GammaDeviance],
            Objective::Softprob | Objective::Softmax => vec![Self::MultiError, Self::MultiLogLoss],
            Objective::RankNdcg | Objective::RankPairwise => vec![Self::Ndcg(Some(loss.top_k))],
        }
    }

    pub fn needs_two_classes(self) -> bool {
        matches!(self, Self::Auc | Self::AucPr)
    }

    pub fn is_maximised(self) -> bool {
        matches!(self, Self::Auc | Self::AucPr | Self::Ndcg(_) | Self::Map(_))
    }

    /// `predictions` has a column for each output.
    pub fn measure(self, predictions: &[Vec<f32>], targets: &Targets, peers: &dyn Peers) -> Result<f64> {
        let surprise = |probability: f64| -ln(probability.max(1e-16));
        let label = |row: usize| f64::from(targets.labels[row]);
        let predicted = |row: usize| f64::from(predictions[0][row]);
        // A label is nearly always 0 or 1, which spares one of the logarithms.
        let share_of_surprise =
            |share: f64, probability| if share == 0.0 { 0.0 } else { share * surprise(probability) };
        let limit = |top_k: Option<u32>| top_k.map_or(usize::MAX, |top_k| top_k as usize);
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
            Self::Quantile(share) => mean(targets, peers, |row| {
                (label(row) - predicted(row)) * (f64::from(share) - f64::from(label(row) < predicted(row)))
            }),
            Self::PseudoHuber(slope) => mean(targets, peers, |row| {
                let (slope, residual) = (f64::from(slope), label(row) - predicted(row));
                slope * ((slope * slope + residual * residual).sqrt() - slope)
            }),
            Self::TweedieLogLoss(power) => mean(targets, peers, |row| {
                let integral = |exponent: f32| f64::from(exp(exponent * ln(predicted(row)) as f32) / exponent);
                integral(2.0 - power) - label(row) * integral(1.0 - power)
            }),
            Self::GammaLogLoss => mean(targets, peers, |row| label(row) / predicted(row) + ln(predicted(row))),
            Self::GammaDeviance => {
                mean(targets, peers, |row| 2.0 * (label(row) / predicted(row) - ln(label(row) / predicted(row)) - 1.0))
            }
            Self::Ndcg(top_k) => Queries::new(targets, peers)?.ndcg(&predictions[0], limit(top_k), peers),
            Self::Map(top_k) => {
                Queries::new(targets, peers)?.mean_average_precision(&predictions[0], limit(top_k), peers)
            }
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
