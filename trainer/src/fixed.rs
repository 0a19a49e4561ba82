//! Fixed-point numbers. Integer sums do not depend on their order, which is what makes a model reproducible.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::error::Result;
use crate::math::binary_exponent;
use crate::peers::Peers;

/// A power of two that turns reals into integers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Scale {
    pub factor: f64,
    pub unit: f64,
}

impl Scale {
    /// The finest scale at which `count` values of magnitude up to `largest` cannot overflow a sum.
    ///
    /// With a million values, one 2⁴² times smaller than the largest still counts.
    pub fn new(largest: f64, count: u64) -> Self {
        let bits = (62 - count.next_power_of_two().ilog2() as i32).min(50);
        Self::with_exponent((bits - binary_exponent(largest) - 1).clamp(-1000, 1000))
    }

    pub fn with_exponent(exponent: i32) -> Self {
        let power_of_two = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
        Self { factor: power_of_two(exponent), unit: power_of_two(-exponent) }
    }

    /// Rounds to the nearest integer, and ties to even.
    #[inline(always)]
    pub fn quantise(self, value: f64) -> i64 {
        // Adding this leaves the integer in the low bits of the mantissa, which vectorises on any processor.
        const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
        ((value * self.factor + ROUNDER).to_bits() as i64).wrapping_sub(ROUNDER.to_bits() as i64)
    }

    #[inline(always)]
    pub fn restore(self, sum: i64) -> f64 {
        // `sum as f64`, for which AVX2 has no vector instruction. Each half is exact, so only their sum is rounded.
        const TWO_52: f64 = (1u128 << 52) as f64;
        const TWO_84: f64 = (1u128 << 84) as f64;
        const TWO_63: f64 = (1u128 << 63) as f64;
        let low = f64::from_bits(TWO_52.to_bits() | sum as u64 & 0xffff_ffff);
        let high = f64::from_bits((TWO_84 + TWO_63).to_bits() ^ sum as u64 >> 32);
        (high - (TWO_84 + TWO_63 + TWO_52) + low) * self.unit
    }
}

/// The sum over all workers of `term(row)` for each of their `rows`, or NaN if a term is not finite.
pub(crate) fn sum(peers: &dyn Peers, rows: usize, term: impl Fn(usize) -> f64 + Sync) -> Result<f64> {
    let terms = || (0..rows).into_par_iter().with_min_len(1 << 12).map(&term);
    // Magnitudes sort as their bits do, with NaN on top.
    let largest = f64::from_bits(terms().map(|value| value.abs().to_bits()).reduce(|| 0, u64::max));
    sum_at_scale(peers, rows, largest, |scale| {
        Ok(terms().map(|term| scale.quantise(term)).reduce(|| 0, i64::wrapping_add))
    })
}

/// The same for terms that are kept elsewhere: `largest` is this worker's greatest magnitude, and `add_up` its sum.
pub(crate) fn sum_at_scale(
    peers: &dyn Peers,
    rows: usize,
    largest: f64,
    add_up: impl FnOnce(Scale) -> Result<i64>,
) -> Result<f64> {
    let largest = peers.largest(largest)?;
    if !largest.is_finite() {
        return Ok(f64::NAN);
    }
    let scale = Scale::new(largest, peers.count(rows)?);
    let mut total = [add_up(scale)?];
    peers.sum(&mut total)?;
    Ok(scale.restore(total[0]))
}

/// One row's first and second derivative of the loss.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Derivatives {
    pub gradient: f32,
    pub hessian: f32,
}

/// Derivatives in fixed point, summed over some rows. The pair fills one vector register.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Sums {
    pub gradient: i64,
    pub hessian: i64,
}

// The scale rules out overflow. Checking for it would keep unoptimised builds from using vector instructions.
impl Add for Sums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { gradient: self.gradient.wrapping_add(other.gradient), hessian: self.hessian.wrapping_add(other.hessian) }
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { gradient: self.gradient.wrapping_sub(other.gradient), hessian: self.hessian.wrapping_sub(other.hessian) }
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Sums {
    #[inline(always)]
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

/// The scales of one tree's gradients and hessians.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scales {
    pub gradient: Scale,
    pub hessian: Scale,
}

impl Scales {
    #[inline(always)]
    pub fn quantise(self, row: Derivatives) -> Sums {
        Sums {
            gradient: self.gradient.quantise(row.gradient.into()),
            hessian: self.hessian.quantise(row.hessian.into()),
        }
    }

    /// The same, but with the square of the gradient, at the scale for `squares`.
    #[inline(always)]
    pub fn quantise_square(self, squares: Scale, row: Derivatives) -> Sums {
        let gradient = f64::from(row.gradient);
        Sums { gradient: squares.quantise(gradient * gradient), ..self.quantise(row) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(5000))]

        #[test]
        fn restores_as_a_cast_does(sum: i64, shift in 0..64u32) {
            let (scale, sum) = (Scale { factor: 1.0, unit: 1.0 }, sum >> shift);
            prop_assert_eq!(scale.restore(sum).to_bits(), (sum as f64).to_bits());
        }

        #[test]
        fn rounds_to_nearest_and_cannot_overflow(largest in prop::num::f32::NORMAL, share in -1.0..1.0f64, count in 1..1u64 << 40) {
            let largest = f64::from(largest.abs());
            let scale = Scale::new(largest, count);
            prop_assert_eq!(scale.quantise(largest * share), (largest * share * scale.factor).round_ties_even() as i64);
            prop_assert!(scale.quantise(largest).checked_mul(count as i64).is_some());
            prop_assert!(scale.quantise(largest) >= 1 << 21);
        }
    }
}
