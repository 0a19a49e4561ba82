//! The training rows' derivatives.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::driver::{Address, Buffer};
use super::examples::Examples;
use super::launch::Kernel;
use super::{Gpu, Queue};
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales, Sums};
use crate::objective::{Loss, Objective};
use crate::precision::Magnitudes;
use crate::random::RowSample;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ComputeDerivatives {
    margins: Address,
    labels: Address,
    weights: Address,
    derivatives: Address,
    magnitudes: Address,
    rows: u64,
    first_row: u64,
    sample_key: u64,
    sample_threshold: u64,
    outputs: u32,
    objective: u32,
    scale_pos_weight: f32,
    max_delta_step: f32,
    shape: f32,
    padding: u32,
}

impl Kernel for ComputeDerivatives {
    const NAME: &str = "compute_derivatives";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SumSquares {
    derivatives: Address,
    total: Address,
    rows: u64,
    square_factor: f64,
    hessian_factor: f64,
}

impl Kernel for SumSquares {
    const NAME: &str = "sum_squares";
}

pub(super) struct Rows<'a> {
    pub examples: Examples<'a>,
    /// The number, in the whole table, of this worker's first row.
    first_row: u64,
    /// One output after another.
    pub derivatives: Buffer<'a, Derivatives>,
    /// The growing tree's output, and what turns its gradients and its hessians into fixed point.
    pub output: usize,
    pub factors: [f64; 2],
}

impl<'a> Rows<'a> {
    pub fn new(gpu: &'a Gpu, examples: Examples<'a>, first_row: u64) -> Result<Self> {
        let derivatives = Buffer::new(gpu, examples.count * examples.outputs)?;
        Ok(Self { examples, first_row, derivatives, output: 0, factors: [1.0; 2] })
    }

    pub fn compute_derivatives(&self, queue: &mut Queue<'_>, loss: Loss, sample: RowSample) -> Result<Vec<Magnitudes>> {
        let Examples { count, outputs, .. } = self.examples;
        let [magnitudes] = queue.staging.send([cast_slice(&vec![Magnitudes::default(); outputs])])?;
        let (sample_key, sample_threshold) = sample.key_and_threshold();
        let arguments = ComputeDerivatives {
            margins: self.examples.margins_of(0),
            labels: self.examples.labels.start(),
            weights: self.examples.weights(),
            derivatives: self.derivatives.start(),
            magnitudes,
            rows: count as u64,
            first_row: self.first_row,
            sample_key,
            sample_threshold,
            outputs: outputs as u32,
            objective: match loss.objective {
                Objective::Logistic | Objective::RegLogistic => 0,
                Objective::SquaredError => 1,
                Objective::AbsoluteError => 2,
                Objective::Poisson => 3,
                Objective::Softprob | Objective::Softmax => 4,
                Objective::Quantile => 5,
                Objective::PseudoHuber => 6,
                Objective::Tweedie => 7,
                Objective::Gamma => 8,
                Objective::RankNdcg | Objective::RankPairwise => unreachable!("a ranking's derivatives are set"),
            },
            scale_pos_weight: loss.scale_pos_weight,
            max_delta_step: loss.max_delta_step,
            shape: loss.shape,
            padding: 0,
        };
        // SAFETY: the buffers were sized by these rows and outputs, and `magnitudes` was just sent.
        unsafe {
            queue.launcher.launch(queue.tuning.stream_blocks(count), arguments)?;
            queue.staging.receive(magnitudes, outputs)
        }
    }

    pub fn start_tree(&mut self, output: usize, scales: Scales) {
        (self.output, self.factors) = (output, [scales.gradient.factor, scales.hessian.factor]);
    }

    pub fn tree_derivatives(&self) -> Address {
        self.derivatives.at(self.output * self.examples.count)
    }

    pub fn sum_squares(&self, queue: &mut Queue<'_>, squares: Scale) -> Result<Sums> {
        let [total] = queue.staging.send([cast_slice(&[Sums::default()])])?;
        let arguments = SumSquares {
            derivatives: self.tree_derivatives(),
            total,
            rows: self.examples.count as u64,
            square_factor: squares.factor,
            hessian_factor: self.factors[1],
        };
        // SAFETY: each row has derivatives, and `total` was just sent.
        unsafe {
            queue.launcher.launch(queue.tuning.stream_blocks(self.examples.count), arguments)?;
            Ok(queue.staging.receive(total, 1)?[0])
        }
    }
}
