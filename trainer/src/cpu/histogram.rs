//! Sums a node's derivatives by bin: where most of the time goes.

use rayon::prelude::*;

use super::block::{BLOCK_ROWS, Block};
use super::bundle::{Bundle, bundle};
use super::pool::{Buffer, Pool};
use super::simd::{Simd, prefetch};
use crate::bins::{BYTE_BINS, Bin, Column, FeatureBins, total_bins};
use crate::boost::NodeId;
use crate::fixed::{Scales, Sums};

/// A band's bins for one row fill at most a cache line, and its histogram fits the second-level cache.
pub(super) const BAND_FEATURES: usize = 64;
/// The histograms of this many bundles fit the first-level cache, and their addresses the registers.
const TILE_BUNDLES: usize = 8;
/// Rows whose derivatives are fetched together, and then added to one tile after another.
const CHUNK_ROWS: usize = 1024;

/// Consecutive features, bundled and stored row by row.
pub(super) struct Band {
    bundles: Vec<Bundle>,
    /// Where each bundle's bins start in the joint histogram.
    offsets: Vec<usize>,
    /// Every entry is less than its bundle's number of bins.
    matrix: Column,
    joint_histograms: Pool,
    /// The length of the features' own histograms together.
    pub bins: usize,
}

/// Which sums are wanted, and how to go about it.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub node: NodeId,
    pub output: usize,
    pub scales: Scales,
    /// A node with more rows is shared between threads.
    pub rows_per_thread: usize,
    pub simd: Simd,
}

impl Band {
    pub fn new(features: &[FeatureBins], columns: &[Column], rows: usize) -> Self {
        let bundles = bundle(features);
        let mut offsets = vec![0];
        bundles.iter().for_each(|bundle| offsets.push(offsets[offsets.len() - 1] + bundle.bins));
        let joint_histograms = Pool::new(offsets.pop().unwrap_or(0));
        let matrix = if bundles.iter().all(|bundle| bundle.bins <= BYTE_BINS) {
            Column::Narrow(interleave(&bundles, columns, rows))
        } else {
            Column::Wide(interleave(&bundles, columns, rows))
        };
        Self { bundles, offsets, matrix, joint_histograms, bins: total_bins(features) }
    }

    /// Writes the band's part of a node's histogram.
    pub fn build(&self, task: Task, blocks: &[Block], histogram: &mut [Sums]) {
        let mut joint = self.sum(task, blocks);
        task.simd.run(
            #[inline(always)]
            || {
                for (bundle, &offset) in self.bundles.iter().zip(&self.offsets) {
                    bundle.unpack(&mut joint[offset..][..bundle.bins], histogram);
                }
            },
        );
    }

    fn sum(&self, task: Task, blocks: &[Block]) -> Buffer {
        let rows: usize = blocks.iter().map(|block| block.span(task.node).len()).sum();
        if rows > task.rows_per_thread && blocks.len() > 1 {
            let (first, second) = blocks.split_at(blocks.len() / 2);
            let (mut joint, other) = rayon::join(|| self.sum(task, first), || self.sum(task, second));
            joint.iter_mut().zip(other.iter()).for_each(|(total, &sums)| *total += sums);
            return joint;
        }
        let mut joint = self.joint_histograms.take();
        joint.fill(Sums::default());
        task.simd.run(
            #[inline(always)]
            || match &self.matrix {
                Column::Narrow(matrix) => self.add_blocks(task, matrix, blocks, &mut joint),
                Column::Wide(matrix) => self.add_blocks(task, matrix, blocks, &mut joint),
            },
        );
        joint
    }

    #[inline(always)]
    fn add_blocks<B: Bin>(&self, task: Task, matrix: &[B], blocks: &[Block], joint: &mut [Sums]) {
        let width = self.bundles.len();
        let (mut starts, mut sums) = ([0; CHUNK_ROWS], [Sums::default(); CHUNK_ROWS]);
        let mut filled = 0;
        for block in blocks {
            let derivatives = block.derivatives(task.output);
            let mut rows = block.rows_of(task.node);
            while !rows.is_empty() {
                let now;
                (now, rows) = rows.split_at(rows.len().min(CHUNK_ROWS - filled));
                for ((&row, start), sums) in now.iter().zip(&mut starts[filled..]).zip(&mut sums[filled..]) {
                    *sums = task.scales.quantise(derivatives[usize::from(row)]);
                    *start = (block.rows.start + usize::from(row)) * width;
                    prefetch(matrix.as_ptr().wrapping_add(*start));
                }
                filled += now.len();
                if filled == CHUNK_ROWS {
                    self.add_chunk(matrix, &starts, &sums, joint);
                    filled = 0;
                }
            }
        }
        self.add_chunk(matrix, &starts[..filled], &sums[..filled], joint);
    }

    #[inline(always)]
    fn add_chunk<B: Bin>(&self, matrix: &[B], starts: &[usize], sums: &[Sums], joint: &mut [Sums]) {
        for (tile, offsets) in self.offsets.chunks(TILE_BUNDLES).enumerate() {
            let matrix = matrix.get(tile * TILE_BUNDLES..).unwrap_or_default();
            macro_rules! add_tile_of {
                ($($width:literal)*) => {
                    match offsets.len() {
                        // SAFETY: `starts` point at rows, so the tile's entries are those of the bundles at
                        // `offsets`, and each is less than its bundle's bins. `joint` is from this band's pool.
                        $($width => unsafe { add_tile::<B, $width>(matrix, starts, sums, offsets, joint) },)*
                        _ => unreachable!("a tile has at most {TILE_BUNDLES} bundles"),
                    }
                };
            }
            add_tile_of!(1 2 3 4 5 6 7 8);
        }
    }
}

/// # Safety
///
/// For each start and each `i < WIDTH`, `offsets[i] + matrix[start + i]` must be an index into `joint`.
#[inline(always)]
unsafe fn add_tile<B: Bin, const WIDTH: usize>(
    matrix: &[B],
    starts: &[usize],
    sums: &[Sums],
    offsets: &[usize],
    joint: &mut [Sums],
) {
    let base = joint.as_mut_ptr();
    let histograms: [*mut Sums; WIDTH] = std::array::from_fn(|bundle| base.wrapping_add(offsets[bundle]));
    for (&start, &sums) in starts.iter().zip(sums) {
        for (histogram, &bin) in histograms.iter().zip(&matrix[start..][..WIDTH]) {
            // SAFETY: the caller's promise.
            unsafe { *histogram.add(bin.into()) += sums };
        }
    }
}

fn interleave<B: Bin>(bundles: &[Bundle], columns: &[Column], rows: usize) -> Vec<B> {
    const ROWS: usize = BLOCK_ROWS / 16;
    let mut matrix = vec![B::zeroed(); rows * bundles.len()];
    matrix.par_chunks_mut(ROWS * bundles.len()).enumerate().for_each(|(chunk, matrix)| {
        for (position, bundle) in bundles.iter().enumerate() {
            let mut joint = [0u16; ROWS];
            for member in &bundle.members {
                let stride = member.stride as u16;
                match &columns[member.feature] {
                    Column::Narrow(bins) => {
                        joint.iter_mut().zip(&bins[chunk * ROWS..]).for_each(|(j, &b)| *j += u16::from(b) * stride)
                    }
                    Column::Wide(bins) => {
                        joint.iter_mut().zip(&bins[chunk * ROWS..]).for_each(|(j, &b)| *j += b * stride)
                    }
                }
            }
            assert!(usize::from(joint.iter().copied().max().unwrap_or(0)) < bundle.bins, "a bin is out of range");
            for (row, &bin) in matrix.chunks_exact_mut(bundles.len()).zip(&joint) {
                row[position] = B::truncate(bin.into());
            }
        }
    });
    matrix
}
