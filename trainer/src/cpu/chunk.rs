//! Gathers some of a node's rows, and rounds their derivatives together.

use std::ops::Add;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use wide::f32x8;

use super::block::Block;
use super::joint::Packed;
use crate::fixed::{Derivatives, Scales, Sums};

const CHUNK_ROWS: usize = 1024;
/// The rows in a vector.
const LANES: usize = 4;

pub(super) struct Chunk {
    len: usize,
    /// As the worker numbers them.
    rows: [u32; CHUNK_ROWS],
    /// Each hessian before its gradient, as in [`Packed`].
    derivatives: [[f32; 2]; CHUNK_ROWS],
    packed: [Packed; CHUNK_ROWS],
}

/// The sums of the magnitudes of some rows' hessians and gradients in fixed point, a little rounded.
#[derive(Clone, Copy, Default)]
pub(super) struct Bound([f32; 2]);

impl Bound {
    /// Whether no sum over those rows can overflow [`Packed`], with room for the rounding. NaN does not fit.
    pub fn fits(self) -> bool {
        self.0.iter().all(|&sum| sum <= 0.9 * i32::MAX as f32)
    }
}

impl Add for Bound {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl Default for Chunk {
    fn default() -> Self {
        Self { len: 0, rows: [0; _], derivatives: [[0.0; 2]; _], packed: [Packed::default(); _] }
    }
}

impl Chunk {
    pub fn rows(&self) -> &[u32] {
        &self.rows[..self.len]
    }

    pub fn is_nearly_full(&self) -> bool {
        self.len > CHUNK_ROWS * 3 / 4
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Takes as many of the block's `rows` as there is room for, and returns the rest.
    pub fn gather<'a>(
        &mut self,
        block: &Block,
        rows: &'a [u16],
        derivatives: &[Derivatives],
        drops_zeros: bool,
    ) -> &'a [u16] {
        let (rows, rest) = rows.split_at(rows.len().min(CHUNK_ROWS - self.len));
        let (start, first_row) = (self.len, block.rows.start as u32);
        let (derivatives, gathered) = (&derivatives[block.rows.clone()], &mut self.derivatives[start..]);
        let swap = |own: Derivatives| cast::<u64, [f32; 2]>(cast::<_, u64>(own).rotate_left(32));
        self.rows[start..].iter_mut().zip(rows).for_each(|(place, &row)| *place = first_row + u32::from(row));
        match *rows {
            // They ascend, so these are consecutive, as the root's are.
            [first, .., last] if usize::from(last - first) + 1 == rows.len() => {
                let consecutive = &derivatives[first.into()..=last.into()];
                gathered.iter_mut().zip(consecutive).for_each(|(place, &own)| *place = swap(own));
            }
            _ => gathered.iter_mut().zip(rows).for_each(|(place, &row)| *place = swap(derivatives[usize::from(row)])),
        }
        self.len += rows.len();
        if drops_zeros {
            self.drop_zeros(start);
        }
        rest
    }

    fn drop_zeros(&mut self, start: usize) {
        let mut kept = start;
        for index in start..self.len.min(CHUNK_ROWS) {
            // Each row is written, and some are kept: a branch would be unpredictable.
            let own = self.derivatives[index];
            (self.rows[kept], self.derivatives[kept]) = (self.rows[index], own);
            kept += usize::from(cast::<_, u64>(own) & !(1 << 63 | 1 << 31) != 0);
        }
        self.len = kept;
    }

    /// Rounds as [`Scales::quantise`] does, if the bound that it returns fits.
    pub fn pack(&mut self, scales: Scales) -> Bound {
        // A product with a power of two is exact, or else too small to round to anything but zero, or not finite.
        let factors: f32x8 = cast([[scales.hessian.factor as f32, scales.gradient.factor as f32]; LANES]);
        let end = self.len.next_multiple_of(LANES);
        self.derivatives[self.len..end].fill([0.0; 2]);
        let (rows, packed): (&[[f32; 8]], &mut [[i32; 8]]) =
            (cast_slice(&self.derivatives[..end]), cast_slice_mut(&mut self.packed[..end]));
        let mut sums = f32x8::splat(0.0);
        for (packed, &rows) in packed.iter_mut().zip(rows) {
            let scaled = f32x8::from(rows) * factors;
            sums += scaled.abs();
            *packed = scaled.fast_round_int().into();
        }
        // Rounding adds up to a half for each row.
        let rounding = Bound([self.len as f32; 2]);
        cast::<_, [[f32; 2]; LANES]>(sums).map(Bound).into_iter().fold(rounding, Add::add)
    }

    pub fn packed(&self) -> &[Packed] {
        &self.packed[..self.len]
    }

    pub fn sums(&self, scales: Scales) -> impl Iterator<Item = Sums> {
        let quantise = move |&[hessian, gradient]: &[f32; 2]| scales.quantise(Derivatives { gradient, hessian });
        self.derivatives[..self.len].iter().map(quantise)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cpu::joint::Cell;
    use crate::fixed::Scale;

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        /// Halves are ties, and the extreme exponents make subnormal values and factors beyond single precision.
        #[test]
        fn packed_rows_that_fit_have_the_exact_sum(
            halves in prop::collection::vec((-1 << 30..1 << 30, 0..1 << 30, 0..30u32), 1..20),
            exponent in prop::sample::select(&[-95, 0, 20, 126, 127, 128, 149][..]),
        ) {
            let scale = Scale { factor: 2f64.powi(exponent), unit: 2f64.powi(-exponent) };
            let (scales, mut chunk) = (Scales { gradient: scale, hessian: scale }, Chunk::default());
            for (place, &(gradient, hessian, shift)) in chunk.derivatives.iter_mut().zip(&halves) {
                *place = [hessian, gradient].map(|halves: i32| (f64::from(halves >> shift) / 2.0 * scale.unit) as f32);
            }
            chunk.len = halves.len();
            let magnitude = |sums: Sums| Sums { gradient: sums.gradient.abs(), ..sums };
            let Sums { gradient, hessian } = chunk.sums(scales).map(magnitude).sum();
            if chunk.pack(scales).fits() {
                prop_assert_eq!(chunk.packed().iter().sum::<Packed>().widen(), chunk.sums(scales).sum());
                prop_assert!(gradient.max(hessian) <= i32::MAX.into());
            } else {
                prop_assert!(exponent > 127 || gradient.max(hessian) > 1 << 30);
            }
        }
    }
}
