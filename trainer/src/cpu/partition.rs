//! Moves a node's rows to its children, keeping their order.

use super::block::Block;
use super::simd::{Simd, prefetch};
use crate::bins::{BYTE_BINS, Bin, Column, FeatureBins};
use crate::boost::{Branch, NodeId, Test};

const CACHE_LINE: usize = 64;

/// A branch, prepared for routing many rows.
pub(super) struct Router<'a> {
    node: NodeId,
    left: NodeId,
    column: &'a Column,
    /// For each bin, and for each byte at least.
    goes_right: Vec<bool>,
}

/// Working memory for one block.
pub(super) struct Spare {
    /// The bins of a node's rows, and the rows of its right child.
    bins: Vec<u8>,
    rows: Vec<u16>,
}

impl Spare {
    pub fn new(rows: usize) -> Self {
        Self { bins: vec![0; rows], rows: vec![0; rows] }
    }
}

/// How many rows have gone to each side.
#[derive(Clone, Copy, Default)]
struct Moved {
    lefts: usize,
    rights: usize,
}

impl<'a> Router<'a> {
    pub fn new(branch: &Branch<'_>, bins: &FeatureBins, column: &'a Column) -> Self {
        let mut goes_right = vec![false; (bins.value_bins + 1).max(BYTE_BINS)];
        match &branch.split.test {
            Test::From(bin) => goes_right[*bin..].fill(true),
            Test::OneOf(categories) => categories.iter().for_each(|&category| goes_right[category as usize] = true),
        }
        goes_right[bins.value_bins] = !branch.split.missing_left;
        Self { node: branch.node, left: branch.left, column, goes_right }
    }

    /// Returns how many rows went each way.
    pub fn apply(&self, block: &mut Block, spare: &mut Spare, simd: Simd) -> [i64; 2] {
        let span = block.span(self.node);
        let rows = &mut block.order[span.clone()];
        // All bins are fetched before any row moves, so that their cache misses overlap.
        let fetched = &mut spare.bins[..rows.len()];
        let table = match self.column {
            Column::Narrow(bins) => {
                fetch(rows, &bins[block.rows.clone()], fetched, |bin| bin);
                self.goes_right.first_chunk().expect("an entry for each byte")
            }
            Column::Wide(bins) => {
                fetch(rows, &bins[block.rows.clone()], fetched, |bin| self.goes_right[usize::from(bin)].into());
                &NONZERO
            }
        };
        let moved = divide_in_vectors(rows, fetched, table, &mut spare.rows, simd);
        let Moved { lefts, rights } = divide(rows, fetched, table, &mut spare.rows, moved);
        rows[lefts..].copy_from_slice(&spare.rows[..rights]);

        let middle = (span.start + lefts) as u16;
        debug_assert_eq!(block.spans.len(), self.left);
        block.spans.extend([span.start as u16..middle, middle..span.end as u16]);
        [lefts as i64, rights as i64]
    }
}

const NONZERO: [bool; BYTE_BINS] = {
    let mut table = [true; BYTE_BINS];
    table[0] = false;
    table
};

/// Plain loads, eight to a store, beat the processor's gather instruction.
fn fetch<B: Bin>(rows: &[u16], bins: &[B], fetched: &mut [u8], byte: impl Fn(B) -> u8) {
    let lines = bins.chunks(CACHE_LINE / size_of::<B>());
    if rows.len() >= lines.len() {
        lines.for_each(|line| prefetch(line.as_ptr()));
    }
    let one = |row: u16| byte(bins[usize::from(row)]);
    let ((rows, last_rows), (fetched, last_fetched)) = (rows.as_chunks::<8>(), fetched.as_chunks_mut::<8>());
    for (rows, fetched) in rows.iter().zip(fetched) {
        *fetched = rows.iter().rfold(0, |word, &row| word << 8 | u64::from(one(row))).to_le_bytes();
    }
    last_rows.iter().zip(last_fetched).for_each(|(&row, fetched)| *fetched = one(row));
}

/// Moves the rows that are not yet `moved`: the left child's to the front, and the right child's to `spare`.
fn divide(rows: &mut [u16], bins: &[u8], goes_right: &[bool; BYTE_BINS], spare: &mut [u16], moved: Moved) -> Moved {
    let Moved { mut lefts, mut rights } = moved;
    for (index, &bin) in bins.iter().enumerate().skip(lefts + rights) {
        // The row is written to both sides and only one advances, since a branch would be unpredictable.
        let (row, right) = (rows[index], goes_right[usize::from(bin)]);
        (rows[lefts], spare[rights]) = (row, row);
        lefts += usize::from(!right);
        rights += usize::from(right);
    }
    Moved { lefts, rights }
}

/// Does as much of [`divide`] as the processor can do in vectors.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn divide_in_vectors(
    rows: &mut [u16],
    bins: &[u8],
    goes_right: &[bool; BYTE_BINS],
    spare: &mut [u16],
    simd: Simd,
) -> Moved {
    #[cfg(target_arch = "x86_64")]
    if simd.has_avx512() {
        // SAFETY: the processor has the features.
        return unsafe { divide_avx512(rows, bins, goes_right, spare) };
    }
    Moved::default()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512vbmi,avx512vbmi2,popcnt")]
fn divide_avx512(rows: &mut [u16], bins: &[u8], goes_right: &[bool; BYTE_BINS], spare: &mut [u16]) -> Moved {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_slice, pod_read_unaligned};

    const LANES: usize = 32;
    let table: [__m512i; 4] = pod_read_unaligned(cast_slice(goes_right));
    let store = |rows: &mut [u16], vector| rows[..LANES].copy_from_slice(&cast::<__m512i, [u16; LANES]>(vector));
    let Moved { mut lefts, mut rights } = Moved::default();
    for bins in bins.as_chunks::<{ 2 * LANES }>().0 {
        // A permutation looks up seven bits of each bin, and the eighth chooses between two of them.
        let bins: __m512i = cast(*bins);
        let (low, high) =
            (_mm512_permutex2var_epi8(table[0], bins, table[1]), _mm512_permutex2var_epi8(table[2], bins, table[3]));
        let sides = _mm512_mask_blend_epi8(_mm512_movepi8_mask(bins), low, high);
        let masks = _mm512_test_epi8_mask(sides, sides);
        let halves: [__m512i; 2] = pod_read_unaligned(cast_slice(&rows[lefts + rights..][..2 * LANES]));
        for (half, mask) in halves.into_iter().zip([masks as u32, (masks >> LANES) as u32]) {
            store(&mut rows[lefts..], _mm512_maskz_compress_epi16(!mask, half));
            store(&mut spare[rights..], _mm512_maskz_compress_epi16(mask, half));
            lefts += mask.count_zeros() as usize;
            rights += mask.count_ones() as usize;
        }
    }
    Moved { lefts, rights }
}
