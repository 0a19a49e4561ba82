//! The losses that can be trained: their derivatives, and how margins become predictions.

use rayon::prelude::*;

use crate::fixed::Derivatives;
use crate::math::{exp, ln, sigmoid};

/// Keeps a leaf's weight finite when its rows are predicted with certainty.
const LEAST_HESSIAN: f32 = 1e-16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Objective {
    Logistic,
    SquaredError,
    AbsoluteError,
    Poisson,
    Softprob,
}

impl Objective {
    pub const ALL: [Self; 5] = [Self::Logistic, Self::SquaredError, Self::AbsoluteError, Self::Poisson, Self::Softprob];

    pub fn name(self) -> &'static str {
        match self {
            Self::Logistic => "binary:logistic",
            Self::SquaredError => "reg:squarederror",
            Self::AbsoluteError => "reg:absoluteerror",
            Self::Poisson => "count:poisson",
            Self::Softprob => "multi:softprob",
        }
    }

    pub fn classifies(self) -> bool {
        matches!(self, Self::Logistic | Self::Softprob)
    }

    pub fn link(self) -> Link {
        match self {
            Self::Logistic => Link::Logit,
            Self::SquaredError | Self::AbsoluteError => Link::Identity,
            Self::Poisson => Link::Log,
            Self::Softprob => Link::Softmax,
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
}

impl Loss {
    #[inline(always)]
    pub fn weight(self, label: f32, weight: f32) -> f32 {
        if label == 1.0 { weight * self.scale_pos_weight } else { weight }
    }

    /// The derivatives for one output of one row, from that output's prediction.
    #[inline(always)]
    pub fn derivatives(self, prediction: f32, label: f32, weight: f32, output: usize) -> Derivatives {
        let variance = prediction * (1.0 - prediction);
        let (gradient, hessian) = match self.objective {
            Objective::Logistic => (prediction - label, variance.max(LEAST_HESSIAN)),
            Objective::SquaredError => (prediction - label, 1.0),
            Objective::AbsoluteError => (f32::from(prediction > label) - f32::from(prediction < label), 1.0),
            Objective::Poisson => (prediction - label, prediction * exp(self.max_delta_step)),
            Objective::Softprob => {
                (prediction - f32::from(label == output as f32), (2.0 * variance).max(LEAST_HESSIAN))
            }
        };
        let weight = self.weight(label, weight);
        Derivatives { gradient: gradient * weight, hessian: hessian * weight }
    }
}
