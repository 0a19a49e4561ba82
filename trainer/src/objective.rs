//! The losses that can be trained: their derivatives, and how margins become predictions.

use rayon::prelude::*;

use crate::fixed::Derivatives;
use crate::math::{exp, ln, sigmoid};

/// Keeps a leaf's weight finite when its rows are predicted with certainty.
const MIN_HESSIAN: f32 = 1e-16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Objective {
    Logistic,
    /// The same loss, for labels that are shares and not classes.
    RegLogistic,
    SquaredError,
    AbsoluteError,
    Quantile,
    PseudoHuber,
    Poisson,
    Tweedie,
    Gamma,
    Softprob,
    /// The same loss. XGBoost then predicts only the class.
    Softmax,
    RankNdcg,
    RankPairwise,
}

impl Objective {
    /// Where the hessian falls exponentially with the margin, an unbounded Newton step diverges.
    pub fn default_max_delta_step(self) -> f64 {
        match self {
            Self::Poisson => 0.7,
            Self::Gamma => 3.0,
            _ => 0.0,
        }
    }

    pub const ALL: [(Self, &str); 13] = [
        (Self::Logistic, "binary:logistic"),
        (Self::Softprob, "multi:softprob"),
        (Self::Softmax, "multi:softmax"),
        (Self::SquaredError, "reg:squarederror"),
        (Self::AbsoluteError, "reg:absoluteerror"),
        (Self::Quantile, "reg:quantileerror"),
        (Self::PseudoHuber, "reg:pseudohubererror"),
        (Self::RegLogistic, "reg:logistic"),
        (Self::Poisson, "count:poisson"),
        (Self::Tweedie, "reg:tweedie"),
        (Self::Gamma, "reg:gamma"),
        (Self::RankNdcg, "rank:ndcg"),
        (Self::RankPairwise, "rank:pairwise"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        let name = if name == "reg:linear" { "reg:squarederror" } else { name };
        Self::ALL.into_iter().find(|(_, known)| *known == name).map(|(objective, _)| objective)
    }

    pub fn name(self) -> &'static str {
        Self::ALL.into_iter().find(|(known, _)| *known == self).expect("every objective is listed").1
    }

    pub fn classifies(self) -> bool {
        matches!(self, Self::Logistic | Self::Softprob | Self::Softmax)
    }

    /// Whether a row's derivatives depend on the other rows of its group.
    pub fn ranks(self) -> bool {
        matches!(self, Self::RankNdcg | Self::RankPairwise)
    }

    pub fn link(self) -> Link {
        match self {
            Self::Logistic | Self::RegLogistic => Link::Logit,
            Self::SquaredError | Self::AbsoluteError | Self::Quantile | Self::PseudoHuber => Link::Identity,
            Self::RankNdcg | Self::RankPairwise => Link::Identity,
            Self::Poisson | Self::Tweedie | Self::Gamma => Link::Log,
            Self::Softprob | Self::Softmax => Link::Softmax,
        }
    }
}

/// How a row's margins, the sums of its leaves, relate to its prediction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Link {
    Identity,
    Logit,
    Log,
    Softmax,
}

impl Link {
    /// The margin that a model's `base_score` stands for. As in XGBoost, a softmax's scores are margins already.
    pub fn base_margin(self, score: f32) -> f32 {
        match self {
            Self::Identity | Self::Softmax => score,
            Self::Logit => -ln((1.0 / score - 1.0).into()) as f32,
            Self::Log => ln(score.into()) as f32,
        }
    }

    /// Turns margins into predictions. `margins` holds one output after another, each with `rows` values.
    #[inline(always)]
    pub fn predict(self, margins: &mut [f32], rows: usize) {
        match self {
            Self::Identity => {}
            Self::Logit => map(margins, sigmoid),
            Self::Log => map(margins, exp),
            Self::Softmax => softmax(margins, rows),
        }
    }

    /// The same for a column of margins for each output.
    pub fn predict_columns(self, mut margins: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
        const CHUNK_ROWS: usize = 4096;
        let mut columns: Vec<_> = margins.iter_mut().map(|column| column.chunks_mut(CHUNK_ROWS)).collect();
        let next_chunk = || columns.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
        let chunks: Vec<_> = std::iter::from_fn(next_chunk).take_while(|outputs| !outputs.is_empty()).collect();
        chunks.into_par_iter().for_each(|outputs| {
            let (rows, mut joined) = (outputs[0].len(), outputs.concat());
            self.predict(&mut joined, rows);
            outputs.into_iter().zip(joined.chunks(rows)).for_each(|(output, values)| output.copy_from_slice(values));
        });
        margins
    }
}

#[inline(always)]
fn map(margins: &mut [f32], function: impl Fn(f32) -> f32) {
    for margin in margins {
        *margin = function(*margin);
    }
}

#[inline(always)]
fn softmax(margins: &mut [f32], rows: usize) {
    let (mut largest, mut totals) = (vec![f32::MIN; rows], vec![0.0; rows]);
    for class in margins.chunks_exact(rows.max(1)) {
        largest.iter_mut().zip(class).for_each(|(largest, &margin)| *largest = margin.max(*largest));
    }
    for class in margins.chunks_exact_mut(rows.max(1)) {
        for ((margin, largest), total) in class.iter_mut().zip(&largest).zip(&mut totals) {
            *margin = exp(*margin - largest);
            *total += *margin;
        }
    }
    for class in margins.chunks_exact_mut(rows.max(1)) {
        class.iter_mut().zip(&totals).for_each(|(margin, total)| *margin /= total);
    }
}

/// An objective with the parameters that shape its derivatives.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Loss {
    pub objective: Objective,
    pub scale_pos_weight: f32,
    pub max_delta_step: f32,
    /// `quantile_alpha`, `huber_slope` or `tweedie_variance_power`.
    pub shape: f32,
    /// In ranking, a pair counts if one of its rows is among this many of the best.
    pub top_k: u32,
}

impl Loss {
    /// With XGBoost's defaults.
    pub fn new(objective: Objective) -> Self {
        let shape = match objective {
            Objective::Quantile => 0.5,
            Objective::Tweedie => 1.5,
            _ => 1.0,
        };
        let max_delta_step = objective.default_max_delta_step() as f32;
        Self { objective, scale_pos_weight: 1.0, max_delta_step, shape, top_k: 32 }
    }

    /// For a loss without curvature to size a step by: the quantile of its rows' residuals that a leaf steps to.
    pub fn leaf_quantile(self) -> Option<f32> {
        match self.objective {
            Objective::AbsoluteError => Some(0.5),
            Objective::Quantile => Some(self.shape),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn weight(self, label: f32, weight: f32) -> f32 {
        if label == 1.0 { weight * self.scale_pos_weight } else { weight }
    }

    /// The derivatives for one output of one row, from that output's margin and prediction.
    #[inline(always)]
    pub fn derivatives(self, [margin, prediction]: [f32; 2], label: f32, weight: f32, output: usize) -> Derivatives {
        let variance = prediction * (1.0 - prediction);
        let (gradient, hessian) = match self.objective {
            Objective::Logistic | Objective::RegLogistic => (prediction - label, variance.max(MIN_HESSIAN)),
            Objective::SquaredError => (prediction - label, 1.0),
            Objective::AbsoluteError => (f32::from(prediction > label) - f32::from(prediction < label), 1.0),
            Objective::Quantile => (f32::from(prediction >= label) - self.shape, 1.0),
            Objective::PseudoHuber => {
                // The curvature of a parabola above the loss. Its own is so small far out that Newton's steps diverge.
                let ratio = (prediction - label) / self.shape;
                let curvature = 1.0 / (1.0 + ratio * ratio).sqrt();
                ((prediction - label) * curvature, curvature)
            }
            Objective::Poisson => (prediction - label, prediction * exp(self.max_delta_step)),
            Objective::Tweedie => {
                let (below, above) = (self.shape - 1.0, 2.0 - self.shape);
                let (pull, push) = (label * exp(-below * margin), exp(above * margin));
                (push - pull, below * pull + above * push)
            }
            Objective::Gamma => (1.0 - label / prediction, label / prediction),
            Objective::Softprob | Objective::Softmax => {
                (prediction - f32::from(label == output as f32), (2.0 * variance).max(MIN_HESSIAN))
            }
            Objective::RankNdcg | Objective::RankPairwise => {
                unreachable!("a ranking's derivatives come from its queries")
            }
        };
        let weight = self.weight(label, weight);
        Derivatives { gradient: gradient * weight, hessian: hessian * weight }
    }
}
