//! The passes over a finished tree's leaves.

use bytemuck::{Pod, Zeroable, cast_slice};

use rayon::prelude::*;

use super::Queue;
use super::derivatives::Rows;
use super::driver::Address;
use super::launch::Kernel;
use super::partition::{Order, Span};
use super::tuning::{STREAM_THREADS, STREAM_TILE};
use crate::boost::NodeId;
use crate::error::Result;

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
    const THREADS: usize = STREAM_THREADS;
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
    const THREADS: usize = STREAM_THREADS;
}

pub(super) fn add(queue: &mut Queue<'_>, rows: &Rows<'_>, order: &Order<'_>, leaves: &[(NodeId, f32)]) -> Result<()> {
    let (jobs, tiles) = send(queue, order, leaves)?;
    let margins = rows.margins.at(rows.output * rows.count);
    // SAFETY: each row is in one leaf, and has a margin.
    unsafe { queue.launcher.launch(tiles, AddLeaves { jobs, margins, job_count: leaves.len() as u64 }) }
}

/// Overwrites the fixed-point derivatives, which a finished tree no longer needs.
pub(super) fn residuals(
    queue: &mut Queue<'_>,
    rows: &Rows<'_>,
    order: &Order<'_>,
    leaves: &[NodeId],
) -> Result<Vec<Vec<(f32, f32)>>> {
    let (jobs, tiles) = send(queue, order, &leaves.iter().map(|&leaf| (leaf, 0.0)).collect::<Vec<_>>())?;
    let arguments = GatherResiduals {
        jobs,
        margins: rows.margins.at(rows.output * rows.count),
        labels: rows.labels.start(),
        derivatives: rows.derivatives.at(rows.output * rows.count),
        residuals: rows.fixed.start(),
        job_count: leaves.len() as u64,
    };
    // SAFETY: each array has an entry for each row, and a residual is smaller than the sums whose place it takes.
    unsafe { queue.launcher.launch(tiles, arguments) }?;
    let all: Vec<[f32; 2]> = rows.fixed.read_as(rows.count)?;
    let places: Vec<_> = leaves.iter().map(|&leaf| order.places[leaf]).collect();
    Ok(places
        .par_iter()
        .map(|place| all[place.start..][..place.count].iter().map(|&pair| pair.into()).collect())
        .collect())
}

/// Returns the jobs' address, and how many tiles they make.
fn send(queue: &mut Queue<'_>, order: &Order<'_>, leaves: &[(NodeId, f32)]) -> Result<(Address, usize)> {
    let (spans, tiles) = order.spans(leaves.iter().map(|&(leaf, _)| leaf), STREAM_TILE);
    let job = |(span, &(leaf, value)): (Span, &(NodeId, f32))| LeafJob {
        span,
        value,
        start: order.places[leaf].start as u32,
    };
    let [jobs] = queue.mailbox.send([cast_slice(&spans.into_iter().zip(leaves).map(job).collect::<Vec<_>>())])?;
    Ok((jobs, tiles))
}
