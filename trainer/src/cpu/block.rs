//! A run of rows small enough to stay in cache. A row never leaves its block, so threads share nothing.

use std::ops::Range;

use crate::boost::NodeId;
use crate::data::Targets;
use crate::fixed::Derivatives;
use crate::objective::{Loss, Objective};
use crate::precision::Magnitudes;
use crate::random::RowSample;

/// Small enough for a row's place in its block to take two bytes.
pub(super) const BLOCK_ROWS: usize = 1 << 15;
/// Rows whose predictions stay in the first-level cache on their way to derivatives.
const TILE_ROWS: usize = 512;

pub(super) struct Block {
    /// Its place among the worker's rows.
    pub rows: Range<usize>,
    /// One output after another.
    margins: Vec<f32>,
    /// The block's rows, grouped by leaf and ascending within each.
    pub order: Vec<u16>,
    /// Each node's part of `order`.
    pub spans: Vec<Range<u16>>,
}

impl Block {
    pub fn new(rows: Range<usize>, base_margins: &[f32]) -> Self {
        Self {
            margins: base_margins.iter().flat_map(|&margin| std::iter::repeat_n(margin, rows.len())).collect(),
            order: vec![0; rows.len()],
            spans: Vec::new(),
            rows,
        }
    }

    pub fn margins(&self, output: usize) -> &[f32] {
        &self.margins[output * self.rows.len()..][..self.rows.len()]
    }

    /// Takes its own rows from each output's column.
    pub fn set_margins(&mut self, columns: &[Vec<f32>]) {
        self.margins = columns.iter().flat_map(|column| &column[self.rows.clone()]).copied().collect();
    }

    pub fn span(&self, node: NodeId) -> Range<usize> {
        self.spans[node].start.into()..self.spans[node].end.into()
    }

    pub fn rows_of(&self, node: NodeId) -> &[u16] {
        &self.order[self.span(node)]
    }

    pub fn start_tree(&mut self) {
        self.order.iter_mut().enumerate().for_each(|(index, row)| *row = index as u16);
        self.spans.clear();
        self.spans.push(0..self.rows.len() as u16);
    }

    /// Fills each of `outputs`, and returns its magnitudes. `first_row` is the worker's, in the whole table.
    #[inline(always)]
    pub fn compute_derivatives(
        &self,
        mut outputs: Vec<&mut [Derivatives]>,
        loss: Loss,
        targets: &Targets,
        sample: RowSample,
        first_row: u64,
    ) -> Vec<Magnitudes> {
        let mut magnitudes = vec![Magnitudes::default(); outputs.len()];
        let (mut predictions, mut weights) = (Vec::new(), Vec::new());
        for start in (0..self.rows.len()).step_by(TILE_ROWS) {
            let tile = start..self.rows.len().min(start + TILE_ROWS);
            let rows = self.rows.start + tile.start..self.rows.start + tile.end;
            predictions.clear();
            (0..outputs.len()).for_each(|output| predictions.extend_from_slice(&self.margins(output)[tile.clone()]));
            loss.objective.link().predict(&mut predictions, tile.len());
            weights.clear();
            match &targets.weights {
                Some(all) => weights.extend_from_slice(&all[rows.clone()]),
                None => weights.resize(tile.len(), 1.0),
            }
            if !sample.takes_all() {
                for (weight, row) in weights.iter_mut().zip(rows.clone()) {
                    *weight = if sample.takes(first_row.wrapping_add(row as u64)) { *weight } else { 0.0 };
                }
            }

            for (output, predictions) in predictions.chunks_exact(tile.len()).enumerate() {
                let (derivatives, labels) = (&mut outputs[output][tile.clone()], &targets.labels[rows.clone()]);
                let margins = &self.margins(output)[tile.clone()];
                let pass = Pass { loss, output, derivatives, margins, predictions, labels, weights: &weights };
                // A constant objective gives each its own loop, free of branches.
                match loss.objective {
                    Objective::Logistic | Objective::RegLogistic => pass.run(Objective::Logistic),
                    Objective::SquaredError => pass.run(Objective::SquaredError),
                    Objective::AbsoluteError => pass.run(Objective::AbsoluteError),
                    Objective::Quantile => pass.run(Objective::Quantile),
                    Objective::PseudoHuber => pass.run(Objective::PseudoHuber),
                    Objective::Poisson => pass.run(Objective::Poisson),
                    Objective::Tweedie => pass.run(Objective::Tweedie),
                    Objective::Gamma => pass.run(Objective::Gamma),
                    Objective::Softprob | Objective::Softmax => pass.run(Objective::Softprob),
                    ranking @ (Objective::RankNdcg | Objective::RankPairwise) => pass.run(ranking),
                }
                magnitudes[output] = magnitudes[output].merge(Magnitudes::of(&outputs[output][tile.clone()]));
            }
        }
        magnitudes
    }

    pub fn add_leaves(&mut self, output: usize, leaves: &[(NodeId, f32)]) {
        let margins = &mut self.margins[output * self.rows.len()..];
        for &(leaf, value) in leaves {
            let Range { start, end } = self.spans[leaf];
            self.order[start.into()..end.into()].iter().for_each(|&row| margins[usize::from(row)] += value);
        }
    }
}

struct Pass<'a> {
    loss: Loss,
    output: usize,
    derivatives: &'a mut [Derivatives],
    margins: &'a [f32],
    predictions: &'a [f32],
    labels: &'a [f32],
    weights: &'a [f32],
}

impl Pass<'_> {
    #[inline(always)]
    fn run(self, objective: Objective) {
        let loss = Loss { objective, ..self.loss };
        let inputs = self.margins.iter().zip(self.predictions).zip(self.labels).zip(self.weights);
        for (row, (((&margin, &prediction), &label), &weight)) in self.derivatives.iter_mut().zip(inputs) {
            *row = loss.derivatives([margin, prediction], label, weight, self.output);
        }
    }
}
