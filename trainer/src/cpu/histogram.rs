//! Sums a node's derivatives by bin: where most of the time goes.

use std::ops::Range;

use rayon::prelude::*;

use super::block::Block;
use super::bundle::{Bundle, bundle};
use super::pool::{Buffer, Pool};
use super::simd::{Simd, prefetch};
use crate::bins::{BYTE_BINS, Bin, Column, FeatureBins, total_bins};
use crate::boost::NodeId;
use crate::fixed::{Derivatives, Scales, Sums};

/// A band's bins for one row fill at most a cache line, and its histogram fits the second-level cache.
pub(super) const BAND_FEATURES: usize = 64;
/// Bundles that are updated in one pass over a chunk of rows.
const TILE_BUNDLES: usize = 16;
const CHUNK_ROWS: usize = 2048;
/// A node's rows are scattered, so each is asked for this many rows before it is needed.
const PREFETCH_ROWS: usize = 24;

/// One bundle's bins. The extra cache line keeps every bundle's first bins from competing for the same cache set.
type Joint = [Sums; JOINT_LEN];
const JOINT_LEN: usize = BYTE_BINS + 4;

/// Consecutive features, stored row by row.
pub(super) struct Band {
    /// The features that fit a byte, and a byte for each bundle and row.
    bundles: Vec<Bundle>,
    bytes: Vec<u8>,
    /// The other features' places in the band's histogram, and an entry for each of them and each row.
    wide_features: Vec<Range<usize>>,
    words: Vec<u16>,
    /// Working histograms: a [`Joint`] for each bundle, then the wide features' bins.
    scratch: Pool,
    /// The length of the band's histogram.
    pub bins: usize,
}

/// Which sums are wanted, and how to go about it.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub node: NodeId,
    pub derivatives: &'a [Derivatives],
    pub scales: Scales,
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
        let wide_features: Vec<_> = wide.into_iter().map(|(range, _)| range).collect();
        let scratch = Pool::new(bundles.len() * JOINT_LEN + wide_features.iter().map(Range::len).sum::<usize>());
        Self { bundles, bytes, wide_features, words, scratch, bins: total_bins(features) }
    }

    /// Writes the band's part of a node's histogram.
    pub fn build(&self, task: Task<'_>, blocks: &[Block], histogram: &mut [Sums]) {
        let mut scratch = self.sum(task, blocks);
        let (joints, mut wide) = self.divide(&mut scratch);
        task.simd.run(
            #[inline(always)]
            || {
                for (bundle, joint) in self.bundles.iter().zip(joints) {
                    bundle.unpack(joint, histogram);
                }
            },
        );
        for range in &self.wide_features {
            let own;
            (own, wide) = wide.split_at_mut(range.len());
            histogram[range.clone()].copy_from_slice(own);
        }
    }

    fn divide<'a>(&self, scratch: &'a mut [Sums]) -> (&'a mut [Joint], &'a mut [Sums]) {
        let (joints, wide) = scratch.split_at_mut(self.bundles.len() * JOINT_LEN);
        (joints.as_chunks_mut().0, wide)
    }

    fn sum(&self, task: Task<'_>, blocks: &[Block]) -> Buffer {
        let rows: usize = blocks.iter().map(|block| block.span(task.node).len()).sum();
        if rows > task.rows_per_thread && blocks.len() > 1 {
            let (first, second) = blocks.split_at(blocks.len() / 2);
            let (mut scratch, other) = rayon::join(|| self.sum(task, first), || self.sum(task, second));
            scratch.iter_mut().zip(other.iter()).for_each(|(total, &sums)| *total += sums);
            return scratch;
        }
        let mut scratch = self.scratch.take();
        scratch.fill(Sums::default());
        let mut chunk: Vec<u32> = Vec::with_capacity(2 * CHUNK_ROWS);
        for block in blocks {
            for rows in block.rows_of(task.node).chunks(CHUNK_ROWS) {
                let first = block.rows.start as u32;
                chunk.extend(rows.iter().map(|&row| first + u32::from(row)));
                if chunk.len() >= CHUNK_ROWS {
                    self.add_chunk(task, &chunk, &mut scratch);
                    chunk.clear();
                }
            }
        }
        self.add_chunk(task, &chunk, &mut scratch);
        scratch
    }

    fn add_chunk(&self, task: Task<'_>, rows: &[u32], scratch: &mut [Sums]) {
        let (joints, wide) = self.divide(scratch);
        for (tile, joints) in joints.chunks_mut(TILE_BUNDLES).enumerate() {
            // A constant width unrolls the loop over the bundles.
            macro_rules! add_tile_of_width {
                ($($width:literal)*) => {
                    $(if let Ok(joints) = <&mut [Joint; $width]>::try_from(&mut *joints) {
                        self.add_tile(task, rows, tile * TILE_BUNDLES, joints);
                    })*
                };
            }
            add_tile_of_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        }
        if !self.wide_features.is_empty() {
            let width = self.wide_features.len();
            for_each_row(task, rows, &self.words, width, |start, sums| {
                let mut offset = 0;
                for (range, &bin) in self.wide_features.iter().zip(&self.words[start..][..width]) {
                    wide[offset + usize::from(bin)] += sums;
                    offset += range.len();
                }
            });
        }
    }

    fn add_tile<const WIDTH: usize>(&self, task: Task<'_>, rows: &[u32], first: usize, joints: &mut [Joint; WIDTH]) {
        let bytes = self.bytes.get(first..).unwrap_or_default();
        task.simd.run(
            #[inline(always)]
            move || {
                for_each_row(
                    task,
                    rows,
                    bytes,
                    self.bundles.len(),
                    #[inline(always)]
                    |start, sums| {
                        for (joint, &bin) in joints.iter_mut().zip(&bytes[start..][..WIDTH]) {
                            joint[usize::from(bin)] += sums;
                        }
                    },
                );
            },
        );
    }
}

/// Calls `add` with each row's start in `matrix`, and its derivatives in fixed point.
#[inline(always)]
fn for_each_row<B>(task: Task<'_>, rows: &[u32], matrix: &[B], width: usize, mut add: impl FnMut(usize, Sums)) {
    let Task { derivatives, scales, .. } = task;
    let fetch = |&row: &u32| {
        prefetch(derivatives.as_ptr().wrapping_add(row as usize));
        prefetch(matrix.as_ptr().wrapping_add((row as usize).wrapping_mul(width)));
    };
    rows.iter().take(PREFETCH_ROWS).for_each(fetch);
    for (index, &row) in rows.iter().enumerate() {
        rows.get(index + PREFETCH_ROWS).map(fetch);
        add(row as usize * width, scales.quantise(derivatives[row as usize]));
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
