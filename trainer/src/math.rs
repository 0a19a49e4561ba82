//! `exp` and `ln` from IEEE additions, multiplications and divisions alone, so that every device gets the same bits.
//!
//! A kernel must do the same operations in the same order, and must not fuse a multiplication with an addition.

use std::f64::consts::{LN_2, SQRT_2, TAU};

/// Within two units in the last place. The argument is clamped so that the result is normal and finite.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits of the mantissa.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    // ln 2 in two parts, the first so short that its product with the exponent is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

    let x = x.clamp(-87.0, 88.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let exponent = rounded - ROUNDER;
    let rest = x - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    let series = TAYLOR.iter().fold(1.0 / 5040.0, |sum, coefficient| sum * rest + coefficient);
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    let mantissa = f64::from_bits(x.to_bits() & ((1 << 52) - 1) | 1f64.to_bits());
    let (mantissa, carry) = if mantissa > SQRT_2 { (mantissa * 0.5, 1.0) } else { (mantissa, 0.0) };
    let exponent = f64::from(binary_exponent(x)) + carry;
    // ln m = 2 atanh s = 2 (s + s³/3 + s⁵/5 + …), and |s| < 0.172.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..11).rev().fold(0.0, |sum, term| sum * (s * s) + 1.0 / f64::from(2 * term + 1));
    exponent * LN_2 + 2.0 * s * series
}

/// ln(x!) for any x ≥ 0, by Stirling's series.
pub(crate) fn ln_factorial(mut x: f64) -> f64 {
    let mut surplus = 1.0;
    while x < 16.0 {
        x += 1.0;
        surplus *= x;
    }
    let correction = (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / (1260.0 * x * x)) / (x * x)) / x;
    x * ln(x) - x + 0.5 * ln(TAU * x) + correction - ln(surplus)
}

/// ⌊log₂ |x|⌋ for a normal number, and -1023 for zero.
#[inline(always)]
pub(crate) fn binary_exponent(x: f64) -> i32 {
    (x.to_bits() >> 52 & 0x7ff) as i32 - 1023
}

/// An integer that sorts as the number does. Both zeros get the same one.
pub(crate) fn to_key(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    if bits >> 31 == 0 { bits | 1 << 31 } else { !bits }
}

pub(crate) fn from_key(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key ^ 1 << 31 } else { !key })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_within_two_units_in_the_last_place() {
        for step in -870_000..=880_000 {
            let x = step as f32 / 1e4;
            let exact = f64::from(x).exp() as f32;
            assert!(exp(x).to_bits().abs_diff(exact.to_bits()) <= 2, "exp({x})");
        }
        assert_eq!(exp(0.0), 1.0);
        assert!(exp(f32::MAX).is_finite() && exp(f32::MIN).is_normal());
    }

    #[test]
    fn ln_is_accurate_at_every_magnitude() {
        for step in -30_000..30_000 {
            let x = 1.02f64.powi(step);
            assert!((ln(x) - x.ln()).abs() <= 1e-15 * x.ln().abs(), "ln({x})");
        }
    }

    #[test]
    fn ln_factorial_matches_the_product() {
        let mut exact = 0.0;
        for n in 0..100 {
            exact += f64::from(n.max(1)).ln();
            assert!((ln_factorial(f64::from(n)) - exact).abs() < 1e-10, "{n}!");
        }
    }
}
