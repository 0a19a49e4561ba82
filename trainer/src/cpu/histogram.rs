//! Sums a node's derivatives by bin: where most of the time goes.

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use super::block::Block;
use super::bundle::{Bundle, bundle};
use super::chunk::{Bound, Chunk};
use super::joint::{Cell, Joints, Packed};
use super::pool::Pool;
use super::simd::{Simd, prefetch};
use crate::bins::{Bin, Column, FeatureBins, total_bins};
use crate::boost::NodeId;
use crate::fixed::{Derivatives, Scales, Sums};

/// A band's bins for one row fill at most a cache line, and its histogram fits the second-level cache.
pub(super) const BAND_FEATURES: usize = 64;

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Consecutive features, stored row by row.
pub(super) struct Band {
    /// The features that fit a byte, and a byte for each bundle and row.
    bundles: Vec<Bundle>,
    bytes: Vec<u8>,
    /// The other features' places in the band's histogram, and an entry for each of them and each row.
    wide_features: Vec<Range<usize>>,
    words: Vec<u16>,
    /// Histograms for the threads that help with a node.
    spares: Pool,
    /// The length of the band's histogram.
    pub bins: usize,
}

/// Which sums are wanted, and how to go about it.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub node: NodeId,
    pub derivatives: &'a [Derivatives],
    pub scales: Scales,
    /// Whether some rows are outside the sample, and so have zeros.
    pub is_sampled: bool,
    /// A node with more rows is shared between threads.
    pub rows_per_thread: usize,
    pub simd: Simd,
}

impl Band {
    pub fn new(features: &[FeatureBins], columns: &[Column], rows: usize) -> Self {
        let (mut narrow, mut wide) = (Vec::new(), Vec::new());
        for (feature, column) in features.iter().zip(columns) {
            let start = feature.offset - features[0].offset;
            match column {
                Column::Narrow(bins) => narrow.push((start..start + feature.len(), &bins[..])),
                Column::Wide(bins) => wide.push((start..start + feature.len(), &bins[..])),
            }
        }
        let bundles = bundle(narrow.iter().map(|(range, _)| range.clone()).collect());
        let bytes = by_rows(rows, bundles.len(), |index, rows, joint: &mut [u8]| {
            for member in &bundles[index].members {
                let bins = &narrow[member.feature].1[rows.clone()];
                joint.iter_mut().zip(bins).for_each(|(joint, bin)| *joint += bin * member.stride as u8);
            }
        });
        let words = by_rows(rows, wide.len(), |index, rows, bins| bins.copy_from_slice(&wide[index].1[rows]));
        let (wide_features, bins) = (wide.into_iter().map(|(range, _)| range).collect(), total_bins(features));
        Self { bundles, bytes, wide_features, words, spares: Pool::new(bins), bins }
    }

    /// Writes the band's part of a node's histogram.
    pub fn build(&self, task: Task<'_>, blocks: &[Block], histogram: &mut [Sums]) {
        let rows: usize = blocks.iter().map(|block| block.span(task.node).len()).sum();
        if rows > task.rows_per_thread && blocks.len() > 1 {
            let ((first, second), mut other) = (blocks.split_at(blocks.len() / 2), self.spares.take());
            rayon::join(|| self.build(task, first, histogram), || self.build(task, second, &mut other));
            return histogram.iter_mut().zip(other.iter()).for_each(|(total, &sums)| *total += sums);
        }
        self.wide_features.iter().for_each(|range| histogram[range.clone()].fill(Sums::default()));
        SCRATCH.with_borrow_mut(|scratch| {
            let (bound, has_unpacked, is_written) = Default::default();
            Summation { band: self, task, scratch, histogram, bound, has_unpacked, is_written }.run(blocks);
        });
    }
}

/// One thread's working memory.
#[derive(Default)]
struct Scratch {
    chunk: Chunk,
    packed: Joints<Packed>,
    unpacked: Joints<Sums>,
}

/// One thread's work on one band of one node. Packed or not, the sums are exact, so the histogram is the same.
struct Summation<'a> {
    band: &'a Band,
    task: Task<'a>,
    scratch: &'a mut Scratch,
    histogram: &'a mut [Sums],
    /// That of the rows in the packed joint histograms.
    bound: Bound,
    has_unpacked: bool,
    /// Whether the bundles' part of `histogram` holds sums yet.
    is_written: bool,
}

impl Summation<'_> {
    fn run(mut self, blocks: &[Block]) {
        let Task { node, derivatives, is_sampled, .. } = self.task;
        for (index, block) in blocks.iter().enumerate() {
            blocks.get(index + 2).inspect(|later| prefetch(later.rows_of(node).as_ptr()));
            let mut rows = block.rows_of(node);
            while !rows.is_empty() {
                rows = self.scratch.chunk.gather(block, rows, derivatives, is_sampled);
                if self.scratch.chunk.is_nearly_full() {
                    self.add_chunk();
                }
            }
        }
        self.add_chunk();
        self.drain(|scratch| &mut scratch.packed);
        if self.has_unpacked {
            self.drain(|scratch| &mut scratch.unpacked);
        }
    }

    fn add_chunk(&mut self) {
        let (scales, band) = (self.task.scales, self.band);
        let bound = self.scratch.chunk.pack(scales);
        if bound.fits() && !(self.bound + bound).fits() {
            self.drain(|scratch| &mut scratch.packed);
            self.bound = Bound::default();
        }
        let Scratch { chunk, packed, unpacked } = &mut *self.scratch;
        if bound.fits() {
            packed.add(&band.bytes, band.bundles.len(), chunk.rows(), chunk.packed());
            self.bound = self.bound + bound;
        } else {
            unpacked.add(&band.bytes, band.bundles.len(), chunk.rows(), &chunk.sums(scales).collect::<Vec<_>>());
            self.has_unpacked = true;
        }

        if let width @ 1.. = band.wide_features.len() {
            chunk.rows().iter().for_each(|&row| prefetch(&band.words[row as usize * width]));
            for (&row, sums) in chunk.rows().iter().zip(chunk.sums(scales)) {
                for (range, &bin) in band.wide_features.iter().zip(&band.words[row as usize * width..]) {
                    self.histogram[range.start + usize::from(bin)] += sums;
                }
            }
        }
        chunk.clear();
    }

    fn drain<C: Cell>(&mut self, joints: impl FnOnce(&mut Scratch) -> &mut Joints<C>) {
        let (joints, bundles) = (joints(self.scratch), &self.band.bundles);
        self.task.simd.run(
            #[inline(always)]
            || match std::mem::replace(&mut self.is_written, true) {
                true => joints.drain(bundles, self.histogram, |bin, sums| *bin += sums),
                false => joints.drain(bundles, self.histogram, |bin, sums| *bin = sums),
            },
        );
    }
}

/// A matrix stored row by row. `fill` writes some rows of one of its `width` columns, into zeros.
fn by_rows<B: Bin>(rows: usize, width: usize, fill: impl Fn(usize, Range<usize>, &mut [B]) + Sync) -> Vec<B> {
    const ROWS: usize = 1024;
    let mut matrix = vec![B::zeroed(); rows * width];
    matrix.par_chunks_mut(ROWS * width.max(1)).enumerate().for_each(|(chunk, matrix)| {
        let rows = chunk * ROWS..rows.min((chunk + 1) * ROWS);
        for column in 0..width {
            let mut bins = [B::zeroed(); ROWS];
            fill(column, rows.clone(), &mut bins[..rows.len()]);
            matrix.chunks_exact_mut(width).zip(bins).for_each(|(row, bin)| row[column] = bin);
        }
    });
    matrix
}
