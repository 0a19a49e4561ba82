//! The joint histograms of a band's bundles, which rows are added to, and which are then drained into a node's.

use std::num::Wrapping;
use std::ops::AddAssign;

use super::bundle::Bundle;
use super::simd::prefetch;
use crate::bins::BYTE_BINS;
use crate::fixed::Sums;

/// The most bundles that are updated in one pass over some rows.
const TILE_BUNDLES: usize = 24;
/// A node's rows are scattered, so each is asked for this many rows before it is needed.
const PREFETCH_ROWS: usize = 24;
/// The extra bins keep every bundle's first ones from competing for the same cache set.
const JOINT_LEN: usize = BYTE_BINS + 8;

/// What a bin is summed in.
pub(super) trait Cell: Copy + Default + AddAssign {
    fn widen(self) -> Sums;
}

impl Cell for Sums {
    #[inline(always)]
    fn widen(self) -> Sums {
        self
    }
}

/// A gradient above a hessian, in 32 bits each. One addition serves both, since a hessian is never negative.
pub(super) type Packed = Wrapping<u64>;

impl Cell for Packed {
    #[inline(always)]
    fn widen(self) -> Sums {
        Sums { gradient: ((self.0 >> 32) as i32).into(), hessian: (self.0 as i32).into() }
    }
}

/// All zero, except between `add` and `drain`.
#[derive(Default)]
pub(super) struct Joints<C>(Vec<[C; JOINT_LEN]>);

impl<C: Cell> Joints<C> {
    fn first(&mut self, bundles: usize) -> &mut [[C; JOINT_LEN]] {
        if self.0.len() < bundles {
            self.0.resize(bundles, [C::default(); JOINT_LEN]);
        }
        &mut self.0[..bundles]
    }

    /// Adds a cell for each of `rows`. `matrix` has a byte for each row and each of the `bundles`.
    pub fn add(&mut self, matrix: &[u8], bundles: usize, rows: &[u32], cells: &[C]) {
        // Even tiles, so that none is too narrow to be worth its pass.
        let tile = bundles.div_ceil(bundles.div_ceil(TILE_BUNDLES).max(1)).max(1);
        for (joints, first) in self.first(bundles).chunks_mut(tile).zip((0..).step_by(tile)) {
            // A constant width unrolls the loop over the bundles.
            macro_rules! add_tile_of_width {
                ($($width:literal)*) => {
                    $(if let Ok(joints) = <&mut [_; $width]>::try_from(&mut *joints) {
                        add_tile(joints, matrix.get(first..).unwrap_or_default(), bundles, rows, cells);
                    })*
                };
            }
            add_tile_of_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
        }
    }

    /// Hands `store` each bin of each member in `histogram`, with its sums.
    #[inline(always)]
    pub fn drain(&mut self, bundles: &[Bundle], histogram: &mut [Sums], store: impl Fn(&mut Sums, Sums)) {
        for (bundle, joint) in bundles.iter().zip(self.first(bundles.len())) {
            // The last member's bins are whole runs. Adding the runs together leaves a joint histogram without it.
            for member in bundle.members[1..].iter().rev() {
                let (first, rest) = joint[..member.stride * member.range.len()].split_at_mut(member.stride);
                let own = &mut histogram[member.range.clone()];
                store(&mut own[0], total(first));
                for (bin, run) in own[1..].iter_mut().zip(rest.chunks_exact(member.stride)) {
                    store(bin, total(run));
                    first.iter_mut().zip(run).for_each(|(total, &cell)| *total += cell);
                }
            }
            for (bin, cell) in histogram[bundle.members[0].range.clone()].iter_mut().zip(&*joint) {
                store(bin, cell.widen());
            }
            joint[..bundle.bins].fill(C::default());
        }
    }
}

#[inline(always)]
fn total<C: Cell>(cells: &[C]) -> Sums {
    let mut total = C::default();
    cells.iter().for_each(|&cell| total += cell);
    total.widen()
}

/// The trainer's inner loop. A row's bins start in `matrix` at `stride` times its number.
#[inline(never)]
fn add_tile<C: Cell, const WIDTH: usize>(
    joints: &mut [[C; JOINT_LEN]; WIDTH],
    matrix: &[u8],
    stride: usize,
    rows: &[u32],
    cells: &[C],
) {
    let fetch = |row: u32| {
        // A row may lie across two cache lines.
        let first = matrix.as_ptr().wrapping_add((row as usize).wrapping_mul(stride));
        prefetch(first);
        prefetch(first.wrapping_add(WIDTH - 1));
    };
    let mut add = |row: u32, cell: C| {
        for (joint, &bin) in joints.iter_mut().zip(&matrix[row as usize * stride..][..WIDTH]) {
            joint[usize::from(bin)] += cell;
        }
    };
    let (first, ahead) = rows.split_at(PREFETCH_ROWS.min(rows.len()));
    first.iter().copied().for_each(fetch);
    for (index, (&row, &cell)) in rows.iter().zip(cells).enumerate() {
        ahead.get(index).copied().map(fetch);
        add(row, cell);
    }
}
