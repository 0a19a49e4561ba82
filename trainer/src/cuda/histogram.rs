//! Builds and subtracts histograms, which never leave the GPU unless other workers need them.

use std::cell::RefCell;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::bands::Band;
use super::binning::Bins;
use super::derivatives::Rows;
use super::driver::{Address, Buffer, Pinned, wait};
use super::launch::Kernel;
use super::memory::Layout;
use super::partition::{Order, Span};
use super::tuning::Tuning;
use super::{Gpu, Queue};
use crate::bins::FeatureBins;
use crate::boost::NodeId;
use crate::error::Result;
use crate::fixed::Sums;
use crate::peers::Peers;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct HistogramJob {
    span: Span,
    histogram: Address,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct BuildHistograms {
    jobs: Address,
    bands: Address,
    features: Address,
    derivatives: Address,
    factors: [f64; 2],
    single_factors: [f32; 2],
    job_count: u32,
    band_count: u32,
    tiles: u32,
    tiles_per_block: u32,
}

impl Kernel for BuildHistograms {
    const NAME: &str = "build_histograms";

    fn threads(tuning: &Tuning) -> usize {
        tuning.histogram_threads
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ClearHistograms {
    jobs: Address,
    bins: u64,
}

impl Kernel for ClearHistograms {
    const NAME: &str = "clear_histograms";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SubtractHistograms {
    jobs: Address,
    bins: u64,
}

impl Kernel for SubtractHistograms {
    const NAME: &str = "subtract_histograms";
}

/// One histogram of the pool, which gets it back when this is dropped.
pub(crate) struct Slot {
    first_bin: usize,
    pub(super) address: Address,
    free: Rc<RefCell<Vec<usize>>>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free.borrow_mut().push(self.first_bin);
    }
}

pub(super) struct Histograms<'a> {
    pool: Buffer<'a, Sums>,
    /// Where each free slot starts.
    free: Rc<RefCell<Vec<usize>>>,
    bins: usize,
    shared_bytes: usize,
    gpu: &'a Gpu,
    /// Where a batch meets the other workers' histograms.
    exchanged: Option<Pinned<'a>>,
}

impl<'a> Histograms<'a> {
    pub fn new(gpu: &'a Gpu, layout: &Layout) -> Result<Self> {
        let bins = layout.total_bins();
        Ok(Self {
            pool: Buffer::new(gpu, layout.histograms * bins)?,
            free: Rc::new(RefCell::new((0..layout.histograms).rev().map(|slot| slot * bins).collect())),
            bins,
            shared_bytes: layout.bands.iter().map(Band::shared_bytes).max().unwrap_or(0),
            gpu,
            exchanged: None,
        })
    }

    fn take(&self) -> Slot {
        let first_bin = self.free.borrow_mut().pop().expect("the layout has a slot for each leaf within the budget");
        Slot { first_bin, address: self.pool.at(first_bin), free: Rc::clone(&self.free) }
    }

    /// Over this worker's rows.
    pub fn build(
        &self,
        queue: &mut Queue<'_>,
        bins: &Bins<'_>,
        rows: &Rows<'_>,
        order: &Order<'_>,
        nodes: &[NodeId],
    ) -> Result<Vec<Slot>> {
        let (bands, tile_rows) = (bins.bands.len(), queue.tuning.histogram_tile_rows);
        let (spans, tiles) = order.spans(nodes.iter().copied(), tile_rows);
        // A thread's index runs a little past its block's rows, and must not wrap.
        let tiles_per_block = tiles_per_block(tiles, bands, self.gpu.multiprocessors).min((1 << 31) / tile_rows);

        let slots: Vec<Slot> = nodes.iter().map(|_| self.take()).collect();
        let job = |(span, slot): (Span, &Slot)| HistogramJob { span, histogram: slot.address };
        let [jobs] = queue.staging.send([cast_slice(&spans.into_iter().zip(&slots).map(job).collect::<Vec<_>>())])?;
        let build = BuildHistograms {
            jobs,
            bands: bins.bands.start(),
            features: bins.features.start(),
            derivatives: rows.tree_derivatives(),
            factors: rows.factors,
            single_factors: rows.factors.map(|factor| factor as f32),
            job_count: nodes.len() as u32,
            band_count: bands as u32,
            tiles: tiles as u32,
            tiles_per_block: tiles_per_block as u32,
        };
        // SAFETY: each job has a node's rows and a slot of its own, and `shared_bytes` holds the largest band.
        unsafe {
            queue.launcher.launch(self.stream_blocks(nodes.len()), ClearHistograms { jobs, bins: self.bins as u64 })?;
            queue.launcher.launch_with_shared(tiles.div_ceil(tiles_per_block) * bands, self.shared_bytes, build)?;
        }
        Ok(slots)
    }

    /// Adds the other workers' histograms of the same nodes, with one wait for the whole batch.
    pub fn sum_over(&mut self, peers: &dyn Peers, slots: &[Slot]) -> Result<()> {
        let slot_bytes = self.bins * size_of::<Sums>();
        let bytes = slots.len() * slot_bytes;
        let host = match self.exchanged.take().filter(|host| host.len >= bytes) {
            Some(host) => self.exchanged.insert(host),
            None => self.exchanged.insert(Pinned::new(self.gpu, bytes.next_power_of_two())?),
        };
        let places = || slots.iter().zip((0..).step_by(slot_bytes));
        // SAFETY: each slot has `slot_bytes`. The host's bytes are touched only after a wait, and before the next copy.
        unsafe {
            places().try_for_each(|(slot, start)| host.download(slot.address, start..start + slot_bytes))?;
            wait()?;
            peers.sum_slices(host.bytes(0..bytes).chunks_mut(slot_bytes).map(cast_slice_mut).collect())?;
            places().try_for_each(|(slot, start)| host.upload(start..start + slot_bytes, slot.address))
        }
    }

    pub fn subtract(&self, queue: &mut Queue<'_>, pairs: &[(&mut Slot, &Slot)]) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let jobs: Vec<[Address; 2]> = pairs.iter().map(|(parent, child)| [parent.address, child.address]).collect();
        let [jobs] = queue.staging.send([cast_slice(&jobs)])?;
        let arguments = SubtractHistograms { jobs, bins: self.bins as u64 };
        // SAFETY: all are slots, and no parent is another's parent or child, since each is borrowed mutably.
        unsafe { queue.launcher.launch(self.stream_blocks(pairs.len()), arguments) }
    }

    /// The sum of one feature's bins.
    pub fn total(&self, slot: &Slot, feature: &FeatureBins) -> Result<Sums> {
        Ok(self.pool.read(slot.first_bin + feature.offset, feature.len())?.into_iter().sum())
    }

    fn stream_blocks(&self, histograms: usize) -> usize {
        histograms * self.bins.div_ceil(self.gpu.tuning().stream_threads)
    }
}

/// The number that ends soonest, if a multiprocessor runs one block at a time, and a flush takes as long as a tile.
fn tiles_per_block(tiles: usize, bands: usize, multiprocessors: usize) -> usize {
    let time = |each: &usize| (tiles.div_ceil(*each) * bands).div_ceil(multiprocessors) * (each + 1);
    (1..=multiprocessors).map(|blocks| tiles.div_ceil(blocks).max(1)).min_by_key(time).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_fill_whole_waves_and_flush_no_more_than_they_must() {
        let blocks = |tiles: usize, bands| tiles.div_ceil(tiles_per_block(tiles, bands, 40)) * bands;
        assert_eq!(
            [blocks(0, 1), blocks(7, 1), blocks(4000, 1), blocks(4000, 8), blocks(4000, 60)],
            [0, 7, 40, 40, 120]
        );
    }
}
