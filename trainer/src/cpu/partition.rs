//! Moves a node's rows to its children, keeping their order.

use super::block::Block;
use super::simd::Simd;
use crate::bins::{BYTE_BINS, Bin, Column, FeatureBins};
use crate::boost::{Branch, NodeId, Test};

/// A branch, prepared for routing many rows.
pub(super) struct Router<'a> {
    node: NodeId,
    left: NodeId,
    column: &'a Column,
    /// A bit for each bin, and for each byte at least.
    goes_right: Vec<u8>,
}

/// A bit for each value of a byte.
type ByteSet = [u8; BYTE_BINS / 8];

#[inline(always)]
fn contains(set: &[u8], member: usize) -> bool {
    set[member / 8] >> (member % 8) & 1 == 1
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
        let mut goes_right = vec![0; (bins.value_bins + 1).max(BYTE_BINS).div_ceil(8)];
        let mut insert = |bin: usize| goes_right[bin / 8] |= 1 << (bin % 8);
        match &branch.split.test {
            Test::From(first) => (*first..bins.value_bins).for_each(&mut insert),
            Test::OneOf(categories) => categories.iter().for_each(|&category| insert(category as usize)),
        }
        if !branch.split.missing_left {
            insert(bins.value_bins);
        }
        Self { node: branch.node, left: branch.left, column, goes_right }
    }

    /// Returns how many rows went each way.
    pub fn apply(&self, block: &mut Block, spare: &mut Spare, simd: Simd) -> [i64; 2] {
        let span = block.span(self.node);
        let rows = &mut block.order[span.clone()];
        // All bins are fetched before any row moves, so that their cache misses overlap.
        let fetched = &mut spare.bins[..rows.len()];
        let (bins, set): (&[u8], &ByteSet) = match self.column {
            Column::Narrow(bins) => {
                let (bins, set) =
                    (&bins[block.rows.clone()], self.goes_right.first_chunk().expect("a bit for each byte"));
                match rows.len() == bins.len() {
                    // All of a block's rows, being in order, need no fetching.
                    true => (bins, set),
                    // SAFETY: a block's `order` holds only its own rows.
                    false => (unsafe { fetch(rows, bins, fetched, |bin| bin) }, set),
                }
            }
            Column::Wide(bins) => {
                let side = |bin: u16| contains(&self.goes_right, bin.into()).into();
                // SAFETY: as above.
                (unsafe { fetch(rows, &bins[block.rows.clone()], fetched, side) }, &[0b10; _])
            }
        };
        let moved = divide_in_vectors(rows, bins, set, &mut spare.rows, simd);
        let Moved { lefts, rights } = divide(rows, bins, set, &mut spare.rows, moved);
        rows[lefts..].copy_from_slice(&spare.rows[..rights]);

        let middle = (span.start + lefts) as u16;
        debug_assert_eq!(block.spans.len(), self.left);
        block.spans.extend([span.start as u16..middle, middle..span.end as u16]);
        [lefts as i64, rights as i64]
    }
}

/// Plain loads beat the processor's gather instruction.
///
/// # Safety
///
/// `bins` must have an entry for each of `rows`.
unsafe fn fetch<'a, B: Bin>(rows: &[u16], bins: &[B], fetched: &'a mut [u8], byte: impl Fn(B) -> u8) -> &'a [u8] {
    let one = |row: u16| {
        debug_assert!(usize::from(row) < bins.len());
        // SAFETY: the caller's promise.
        byte(*unsafe { bins.get_unchecked(usize::from(row)) })
    };
    rows.iter().zip(&mut *fetched).for_each(|(&row, fetched)| *fetched = one(row));
    fetched
}

/// Moves the rows that are not yet `moved`: the left child's to the front, and the right child's to `spare`.
fn divide(rows: &mut [u16], bins: &[u8], goes_right: &ByteSet, spare: &mut [u16], moved: Moved) -> Moved {
    let Moved { mut lefts, mut rights } = moved;
    for (index, &bin) in bins.iter().enumerate().skip(lefts + rights) {
        // The row is written to both sides and only one advances, since a branch would be unpredictable.
        let (row, right) = (rows[index], contains(goes_right, bin.into()));
        (rows[lefts], spare[rights]) = (row, row);
        lefts += usize::from(!right);
        rights += usize::from(right);
    }
    Moved { lefts, rights }
}

/// Does as much of [`divide`] as the processor can do in vectors.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn divide_in_vectors(rows: &mut [u16], bins: &[u8], goes_right: &ByteSet, spare: &mut [u16], simd: Simd) -> Moved {
    #[cfg(target_arch = "x86_64")]
    if simd.has_avx2() {
        // SAFETY: the processor has the features.
        return unsafe { divide_avx2(rows, bins, goes_right, spare) };
    }
    Moved::default()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn divide_avx2(rows: &mut [u16], bins: &[u8], goes_right: &ByteSet, spare: &mut [u16]) -> Moved {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    const LANES: usize = 8;
    /// For each mask, the shuffle that moves its lanes to the front.
    static COMPRESS: [[u16; LANES]; 1 << LANES] = {
        let (mut shuffles, mut mask) = ([[0; LANES]; 1 << LANES], 0);
        while mask < shuffles.len() {
            let (mut rest, mut place) = (mask, 0);
            while rest != 0 {
                shuffles[mask][place] = 0x0100 + 0x0202 * rest.trailing_zeros() as u16;
                (rest, place) = (rest & (rest - 1), place + 1);
            }
            mask += 1;
        }
        shuffles
    };
    assert!(rows.len() == bins.len() && spare.len() >= rows.len());
    let [low, high] = cast::<ByteSet, [__m128i; 2]>(*goes_right).map(|half| _mm256_broadcastsi128_si256(half));
    let powers = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    let (rows, spare) = (rows.as_mut_ptr(), spare.as_mut_ptr());
    let Moved { mut lefts, mut rights } = Moved::default();
    for (bins, first) in bins.as_chunks::<32>().0.iter().zip((0..).step_by(32)) {
        // A bin's top bit picks a half of the set, its next four a byte, and its last three a bit.
        let bins: __m256i = cast(*bins);
        let place = _mm256_and_si256(_mm256_srli_epi16::<3>(bins), _mm256_set1_epi8(15));
        let byte = _mm256_blendv_epi8(_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), bins);
        let bit = _mm256_shuffle_epi8(powers, _mm256_and_si256(bins, _mm256_set1_epi8(7)));
        let masks = _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(byte, bit), bit));
        // SAFETY: there are as many rows as bins, and each side is written no further than the rows have been read.
        unsafe {
            let groups = rows.add(first).cast::<[__m128i; 4]>().read_unaligned();
            for (group, mask) in groups.into_iter().zip(masks.to_le_bytes()) {
                let compress = |mask: u8| _mm_shuffle_epi8(group, cast(COMPRESS[usize::from(mask)]));
                _mm_storeu_si128(rows.add(lefts).cast(), compress(!mask));
                _mm_storeu_si128(spare.add(rights).cast(), compress(mask));
                lefts += LANES - mask.count_ones() as usize;
                rights += mask.count_ones() as usize;
            }
        }
    }
    Moved { lefts, rights }
}
