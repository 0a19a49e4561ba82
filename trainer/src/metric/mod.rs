//! Measures of a model's predictions. Early stopping depends on them, so they too are sums of integers.

mod charts;
mod curve;

pub(crate) use charts::Charts;
pub(crate) use curve::{Curve, weight_scale};

use std::fmt;

use rayon::prelude::*;

use crate::cpu::Simd;
use crate::data::Targets;
use crate::error::Result;
use crate::fixed;
use crate::math::{exp, ln, ln_factorial};
use crate::objective::{Loss, Objective};
use crate::peers::Peers;
use crate::ranking::Queries;

const CHUNK_ROWS: usize = 1 << 12;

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

    /// Whether it is an area under a curve, which needs two classes.
    pub fn is_area(self) -> bool {
        matches!(self, Self::Auc | Self::AucPr)
    }

    /// Whether it goes by the order of the predictions or by a threshold, and so moves in jumps.
    pub fn is_discrete(self) -> bool {
        self.is_maximised() || matches!(self, Self::Error | Self::MultiError)
    }

    pub fn is_maximised(self) -> bool {
        matches!(self, Self::Auc | Self::AucPr | Self::Ndcg(_) | Self::Map(_))
    }

    /// `predictions` has a column for each output.
    pub fn measure(self, predictions: &[Vec<f32>], targets: &Targets, peers: &dyn Peers) -> Result<f64> {
        let rows = Rows { predicted: &predictions[0], targets, peers };
        let for_each_row = |pick: &(dyn Fn(usize) -> f32 + Sync)| -> Vec<f32> {
            (0..targets.rows()).into_par_iter().with_min_len(CHUNK_ROWS).map(pick).collect()
        };
        let limit = |top_k: Option<u32>| top_k.map_or(usize::MAX, |top_k| top_k as usize);
        match self {
            Self::Auc | Self::AucPr => curve::area(self, predictions, targets, peers),
            Self::LogLoss => rows.mean(
                #[inline(always)]
                |label, predicted| label * surprise(predicted) + (1.0 - label) * surprise(1.0 - predicted),
            ),
            Self::Error => rows.mean(|label, predicted| if predicted > 0.5 { 1.0 - label } else { label }),
            Self::Rmse => rows.mean(|label, predicted| (predicted - label) * (predicted - label)).map(f64::sqrt),
            Self::Mae => rows.mean(|label, predicted| (predicted - label).abs()),
            Self::PoissonLogLoss => {
                rows.mean(|label, predicted| ln_factorial(label) + predicted + label * surprise(predicted))
            }
            Self::Quantile(share) => {
                rows.mean(|label, predicted| (label - predicted) * (f64::from(share) - f64::from(label < predicted)))
            }
            Self::PseudoHuber(slope) => rows.mean(|label, predicted| {
                let (slope, residual) = (f64::from(slope), label - predicted);
                slope * ((slope * slope + residual * residual).sqrt() - slope)
            }),
            Self::TweedieLogLoss(power) => rows.mean(|label, predicted| {
                let integral = |exponent: f32| f64::from(exp(exponent * ln(predicted) as f32) / exponent);
                integral(2.0 - power) - label * integral(1.0 - power)
            }),
            Self::GammaLogLoss => rows.mean(|label, predicted| label / predicted + ln(predicted)),
            Self::GammaDeviance => {
                rows.mean(|label, predicted| 2.0 * (label / predicted - ln(label / predicted) - 1.0))
            }
            Self::Ndcg(top_k) => Queries::new(targets, peers)?.ndcg(&predictions[0], limit(top_k), peers),
            Self::Map(top_k) => {
                Queries::new(targets, peers)?.mean_average_precision(&predictions[0], limit(top_k), peers)
            }
            Self::MultiLogLoss => {
                let predicted = &for_each_row(&|row| predictions[targets.labels[row] as usize][row]);
                Rows { predicted, ..rows }.mean(|_, probability| surprise(probability))
            }
            Self::MultiError => {
                let predicted = &for_each_row(&|row| likeliest(predictions, row) as f32);
                Rows { predicted, ..rows }.mean(|label, class| f64::from(class != label))
            }
        }
    }
}

#[inline(always)]
fn surprise(probability: f64) -> f64 {
    -ln(probability.max(1e-16))
}

/// This worker's rows, with one prediction for each.
struct Rows<'a> {
    predicted: &'a [f32],
    targets: &'a Targets,
    peers: &'a dyn Peers,
}

impl Rows<'_> {
    /// The weighted mean of `loss(label, predicted)`. The loop vectorises, since early stopping runs it every round.
    fn mean(self, loss: impl Fn(f64, f64) -> f64 + Sync) -> Result<f64> {
        let (Self { predicted, targets, peers }, simd) = (self, Simd::choose()?);
        // Kept, since a sum reads its terms twice.
        let mut terms = vec![0.0; targets.rows()];
        let inputs = targets.labels.par_chunks(CHUNK_ROWS).zip(predicted.par_chunks(CHUNK_ROWS));
        terms.par_chunks_mut(CHUNK_ROWS).zip(inputs).for_each(|(terms, (labels, predicted))| {
            simd.run(
                #[inline(always)]
                || {
                    for (term, (&label, &predicted)) in terms.iter_mut().zip(labels.iter().zip(predicted)) {
                        *term = loss(label.into(), predicted.into());
                    }
                },
            )
        });
        let weight = |row| f64::from(targets.weight(row));
        Ok(fixed::sum(peers, terms.len(), |row| terms[row] * weight(row))? / fixed::sum(peers, terms.len(), weight)?)
    }
}

/// The first class with the greatest probability.
pub(crate) fn likeliest(predictions: &[Vec<f32>], row: usize) -> usize {
    (1..predictions.len())
        .fold(0, |best, class| if predictions[class][row] > predictions[best][row] { class } else { best })
}
