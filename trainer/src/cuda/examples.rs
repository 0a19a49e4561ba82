//! Rows' labels, weights and margins on the GPU, be they for training or for evaluation.

use super::driver::{Address, Buffer};
use super::{Gpu, Queue};
use crate::data::Targets;
use crate::error::Result;

pub(super) struct Examples<'a> {
    /// The host's copy.
    pub targets: &'a Targets,
    pub count: usize,
    pub outputs: usize,
    pub labels: Buffer<'a, f32>,
    weights: Option<Buffer<'a, f32>>,
    /// One output after another.
    margins: Buffer<'a, f32>,
}

impl<'a> Examples<'a> {
    pub fn new(gpu: &'a Gpu, queue: &mut Queue<'_>, targets: &'a Targets, base_margins: &[f32]) -> Result<Self> {
        let (count, outputs) = (targets.rows(), base_margins.len());
        let mut upload = |values: &[f32]| {
            Buffer::new(gpu, count).and_then(|buffer| queue.staging.write(&buffer, 0, values).map(|()| buffer))
        };
        let (labels, weights) = (upload(&targets.labels)?, targets.weights.as_deref().map(upload).transpose()?);
        let examples = Self { targets, count, outputs, labels, weights, margins: Buffer::new(gpu, count * outputs)? };
        examples.reset_margins(base_margins).map(|()| examples)
    }

    /// The sizes of the three buffers, for each row.
    pub fn row_bytes(is_weighted: bool, outputs: usize) -> [usize; 3] {
        [1, is_weighted.into(), outputs].map(|values| values * size_of::<f32>())
    }

    /// Null if all are one.
    pub fn weights(&self) -> Address {
        self.weights.as_ref().map_or(0, Buffer::start)
    }

    pub fn margins_of(&self, output: usize) -> Address {
        self.margins.range(output * self.count, self.count)
    }

    pub fn reset_margins(&self, base_margins: &[f32]) -> Result<()> {
        let fill = |(output, &margin)| self.margins.fill(output * self.count, self.count, margin);
        base_margins.iter().enumerate().try_for_each(fill)
    }

    pub fn read_margins(&self, queue: &mut Queue<'_>) -> Result<Vec<Vec<f32>>> {
        // SAFETY: `margins_of` checks the bounds.
        (0..self.outputs).map(|output| unsafe { queue.staging.receive(self.margins_of(output), self.count) }).collect()
    }

    pub fn write_margins(&self, margins: &[Vec<f32>]) -> Result<()> {
        margins.iter().enumerate().try_for_each(|(output, column)| self.margins.write(output * self.count, column))
    }
}
