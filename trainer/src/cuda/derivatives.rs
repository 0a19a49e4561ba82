//! What the GPU holds for each row besides its bins, and the derivatives that it computes from that.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::partition::Order;
use super::{Gpu, Queue};
use crate::data::Targets;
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
struct StartTree {
    derivatives: Address,
    fixed: Address,
    order: Address,
    rows: u64,
    gradient_factor: f64,
    hessian_factor: f64,
}

impl Kernel for StartTree {
    const NAME: &str = "start_tree";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SumSquares {
    derivatives: Address,
    fixed: Address,
    total: Address,
    rows: u64,
    factor: f64,
}

impl Kernel for SumSquares {
    const NAME: &str = "sum_squares";
}

pub(super) struct Rows<'a> {
    pub count: usize,
    /// The number, in the whole table, of this worker's first row.
    first_row: u64,
    pub outputs: usize,
    pub labels: Buffer<'a, f32>,
    weights: Option<Buffer<'a, f32>>,
    /// One output after another, here and in `derivatives`.
    pub margins: Buffer<'a, f32>,
    pub derivatives: Buffer<'a, Derivatives>,
    /// The growing tree's output, and its derivatives in fixed point.
    pub output: usize,
    pub fixed: Buffer<'a, Sums>,
}

impl<'a> Rows<'a> {
    pub fn new(
        gpu: &'a Gpu,
        queue: &mut Queue<'_>,
        targets: &Targets,
        base_margins: &[f32],
        first_row: u64,
    ) -> Result<Self> {
        let (count, outputs) = (targets.rows(), base_margins.len());
        let margins = Buffer::new(gpu, count * outputs)?;
        for (output, &margin) in base_margins.iter().enumerate() {
            margins.fill(output * count, count, margin)?;
        }
        let mut upload = |values: &[f32]| {
            Buffer::new(gpu, count).and_then(|buffer| queue.staging.write(&buffer, 0, values).map(|()| buffer))
        };
        Ok(Self {
            count,
            first_row,
            outputs,
            labels: upload(&targets.labels)?,
            weights: targets.weights.as_deref().map(upload).transpose()?,
            margins,
            derivatives: Buffer::new(gpu, count * outputs)?,
            output: 0,
            fixed: Buffer::new(gpu, count)?,
        })
    }

    pub fn compute_derivatives(&self, queue: &mut Queue<'_>, loss: Loss, sample: RowSample) -> Result<Vec<Magnitudes>> {
        let [magnitudes] = queue.staging.send([cast_slice(&vec![Magnitudes::default(); self.outputs])])?;
        let (sample_key, sample_threshold) = sample.key_and_threshold();
        let arguments = ComputeDerivatives {
            margins: self.margins.start(),
            labels: self.labels.start(),
            weights: self.weights.as_ref().map_or(0, Buffer::start),
            derivatives: self.derivatives.start(),
            magnitudes,
            rows: self.count as u64,
            first_row: self.first_row,
            sample_key,
            sample_threshold,
            outputs: self.outputs as u32,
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
            queue.launcher.launch(queue.tuning.stream_blocks(self.count), arguments)?;
            queue.staging.receive(magnitudes, self.outputs)
        }
    }

    pub fn start_tree(
        &mut self,
        queue: &mut Queue<'_>,
        order: &mut Order<'_>,
        output: usize,
        scales: Scales,
    ) -> Result<()> {
        self.output = output;
        let arguments = StartTree {
            derivatives: self.derivatives.at(output * self.count),
            fixed: self.fixed.start(),
            order: order.restart(),
            rows: self.count as u64,
            gradient_factor: scales.gradient.factor,
            hessian_factor: scales.hessian.factor,
        };
        // SAFETY: each of the three arrays has an entry for each row.
        unsafe { queue.launcher.launch(queue.tuning.stream_blocks(self.count), arguments) }
    }

    pub fn sum_squares(&self, queue: &mut Queue<'_>, squares: Scale) -> Result<Sums> {
        let [total] = queue.staging.send([cast_slice(&[Sums::default()])])?;
        let arguments = SumSquares {
            derivatives: self.derivatives.at(self.output * self.count),
            fixed: self.fixed.start(),
            total,
            rows: self.count as u64,
            factor: squares.factor,
        };
        // SAFETY: both arrays have an entry for each row, and `total` was just sent.
        unsafe {
            queue.launcher.launch(queue.tuning.stream_blocks(self.count), arguments)?;
            Ok(queue.staging.receive(total, 1)?[0])
        }
    }
}
