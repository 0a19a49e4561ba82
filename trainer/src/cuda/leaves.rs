//! The passes over a finished tree's leaves.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::Queue;
use super::derivatives::Rows;
use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::partition::{Order, Span};
use crate::boost::{DigitWeights, NodeId, WeightedValues};
use crate::error::Result;
use crate::fixed::Scale;

/// Leaves whose weights by digit come back in one copy.
const LEAVES_PER_LAUNCH: usize = 1024;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LeafJob {
    span: Span,
    value: f32,
    start: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AddLeaves {
    jobs: Address,
    margins: Address,
    job_count: u64,
}

impl Kernel for AddLeaves {
    const NAME: &str = "add_leaves";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GatherResiduals {
    jobs: Address,
    margins: Address,
    labels: Address,
    derivatives: Address,
    residuals: Address,
    job_count: u64,
}

impl Kernel for GatherResiduals {
    const NAME: &str = "gather_residuals";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DigitJob {
    span: Span,
    prefixes: [u32; 2],
    start: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WeighDigits {
    jobs: Address,
    residuals: Address,
    weights: Address,
    factor: f64,
    job_count: u32,
    shift: u32,
}

impl Kernel for WeighDigits {
    const NAME: &str = "weigh_digits";
}

pub(super) fn add(queue: &mut Queue<'_>, rows: &Rows<'_>, order: &Order<'_>, leaves: &[(NodeId, f32)]) -> Result<()> {
    let (jobs, tiles) = send(queue, order, leaves)?;
    let margins = rows.examples.margins_of(rows.output);
    // SAFETY: each row is in one leaf, and has a margin.
    unsafe { queue.launcher.launch(tiles, AddLeaves { jobs, margins, job_count: leaves.len() as u64 }) }
}

/// A row's label less its margin, and its hessian.
pub(super) type Residual = [f32; 2];

/// Some leaves' residuals.
pub(super) struct Residuals<'a, 'gpu> {
    queue: &'a mut Queue<'gpu>,
    residuals: &'a Buffer<'gpu, Residual>,
    order: &'a Order<'gpu>,
    leaves: Vec<NodeId>,
}

impl WeightedValues for Residuals<'_, '_> {
    fn weigh_digits(&mut self, prefixes: &[[u32; 2]], shift: u32, scale: Scale) -> Result<Vec<DigitWeights>> {
        let Self { queue, residuals, order, leaves } = self;
        let mut all: Vec<DigitWeights> = vec![[[0; 2]; _]; leaves.len()];
        let batches = leaves.chunks(LEAVES_PER_LAUNCH).zip(prefixes.chunks(LEAVES_PER_LAUNCH));
        for ((leaves, prefixes), answers) in batches.zip(all.chunks_mut(LEAVES_PER_LAUNCH)) {
            let (spans, tiles) = order.spans(leaves.iter().copied(), queue.tuning.stream_tile());
            let job = |((span, &prefixes), &leaf): ((Span, &[u32; 2]), &NodeId)| DigitJob {
                span,
                prefixes,
                start: order.places[leaf].start as u64,
            };
            let jobs: Vec<DigitJob> = spans.into_iter().zip(prefixes).zip(leaves).map(job).collect();
            let [jobs, weights] = queue.staging.send([cast_slice(&jobs), cast_slice(&*answers)])?;
            let (residuals, job_count) = (residuals.start(), leaves.len() as u32);
            let arguments = WeighDigits { jobs, residuals, weights, factor: scale.factor, job_count, shift };
            // SAFETY: the residuals were gathered for these leaves, and zeroed `weights` were just sent for each.
            unsafe {
                queue.launcher.launch(tiles, arguments)?;
                queue.staging.receive_into(weights, answers)?;
            }
        }
        Ok(all)
    }
}

pub(super) fn residuals<'a, 'gpu>(
    queue: &'a mut Queue<'gpu>,
    rows: &Rows<'gpu>,
    residuals: &'a Buffer<'gpu, Residual>,
    order: &'a Order<'gpu>,
    leaves: &[NodeId],
) -> Result<Residuals<'a, 'gpu>> {
    let (jobs, tiles) = send(queue, order, &leaves.iter().map(|&leaf| (leaf, 0.0)).collect::<Vec<_>>())?;
    let arguments = GatherResiduals {
        jobs,
        margins: rows.examples.margins_of(rows.output),
        labels: rows.examples.labels.start(),
        derivatives: rows.tree_derivatives(),
        residuals: residuals.range(0, rows.examples.count),
        job_count: leaves.len() as u64,
    };
    // SAFETY: each array has an entry for each row.
    unsafe { queue.launcher.launch(tiles, arguments) }?;
    Ok(Residuals { queue, residuals, order, leaves: leaves.to_vec() })
}

/// Returns the jobs' address, and how many tiles they make.
fn send(queue: &mut Queue<'_>, order: &Order<'_>, leaves: &[(NodeId, f32)]) -> Result<(Address, usize)> {
    let (spans, tiles) = order.spans(leaves.iter().map(|&(leaf, _)| leaf), queue.tuning.stream_tile());
    let job = |(span, &(leaf, value)): (Span, &(NodeId, f32))| LeafJob {
        span,
        value,
        start: order.places[leaf].start as u32,
    };
    let [jobs] = queue.staging.send([cast_slice(&spans.into_iter().zip(leaves).map(job).collect::<Vec<_>>())])?;
    Ok((jobs, tiles))
}
