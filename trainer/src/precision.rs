//! Chooses how finely the derivatives are rounded.
//!
//! The scale follows the typical row, so that outliers take no precision from the rest, and most sums are short enough
//! for 32 bits. It is finer where some rows have much smaller weights, labels or hessians than that.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales};
use crate::objective::{Loss, Objective};
use crate::peers::Peers;

const MIN_BITS: i32 = 12;
/// Rounding errors cancel less in a small table, so the rows' bits and those of their number make at least this many.
const TABLE_BITS: i32 = 30;
/// The bits for the smallest labels, should the typical residual be as large as the typical label.
const LABEL_BITS: i32 = 6;
/// Labels that pass through zero have some arbitrarily near it, so this share of the smallest is passed over.
const NEGLIGIBLE_LABELS: f64 = 0.001;
/// The bits for a round's smallest hessian, which for a classifier is that of its rarest outcome.
const RARE_BITS: i32 = 5;
const EXPONENT_BIAS: i32 = 127;

/// What the scales of a whole run depend on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Precision {
    /// Over all workers.
    pub rows: u64,
    /// Those of a typical derivative.
    bits: i32,
    /// Even all rows could not fill a leaf with hessians below this.
    hessian_floor: f32,
}

impl Precision {
    /// No leaf's hessian, with its penalty, is less than `least_leaf`.
    pub fn new(targets: &Targets, loss: Loss, least_leaf: f64, peers: &dyn Peers) -> Result<Self> {
        let weights = Exponents::count(targets.rows(), peers, |row| {
            let label = targets.labels[row];
            // A count's hessian is as large as the count.
            let size = if matches!(loss.objective, Objective::Poisson | Objective::Tweedie) && label > 0.0 {
                label
            } else {
                1.0
            };
            loss.weight(label, targets.weight(row)) * size
        })?;
        // The lightest rows get `MIN_BITS` too, but for some that together are a small part of any leaf.
        let mut extra_bits = weights.spread(|exponent| Scale::with_exponent(exponent + 1).factor, least_leaf / 32.0);
        // These gradients are a prediction less the label.
        if matches!(loss.objective, Objective::SquaredError | Objective::Logistic | Objective::RegLogistic) {
            let labels = Exponents::count(targets.rows(), peers, |row| targets.labels[row])?;
            let spread = labels.spread(|_| 1.0, labels.total() * NEGLIGIBLE_LABELS);
            extra_bits += (spread + LABEL_BITS - MIN_BITS).max(0);
        }
        Ok(Self::with_extra_bits(peers.count(targets.rows())?, extra_bits, least_leaf))
    }

    fn with_extra_bits(rows: u64, extra_bits: i32, least_leaf: f64) -> Self {
        let for_table = TABLE_BITS - rows.next_power_of_two().ilog2() as i32;
        Self { rows, bits: for_table.max(MIN_BITS + extra_bits), hessian_floor: (least_leaf / rows as f64) as f32 }
    }

    /// For one tree, unless a derivative is not finite.
    pub fn scales(self, Magnitudes { gradient, hessian }: Magnitudes) -> Option<Scales> {
        let least = (hessian.negated_least as u32).wrapping_neg().max(self.hessian_floor.to_bits());
        let bits = self.bits.max(RARE_BITS + hessian.typical() - ((least >> 23) as i32 - EXPONENT_BIAS));
        Some(Scales { gradient: gradient.scale(bits, self.rows)?, hessian: hessian.scale(bits, self.rows)? })
    }
}

/// How many values, over all workers, have each biased exponent.
struct Exponents(Vec<i64>);

impl Exponents {
    fn count(rows: usize, peers: &dyn Peers, value: impl Fn(usize) -> f32 + Sync) -> Result<Self> {
        let add = |mut counts: Vec<i64>, (exponent, count): (usize, i64)| {
            counts[exponent] += count;
            counts
        };
        let none = || vec![0; 256];
        let exponents = (0..rows).into_par_iter().with_min_len(1 << 16).map(|row| value(row).abs().to_bits() >> 23);
        let mut counts = (exponents.map(|exponent| (exponent as usize, 1)).fold(none, add))
            .reduce(none, |first, second| second.into_iter().enumerate().fold(first, add));
        peers.sum(&mut counts)?;
        Ok(Self(counts))
    }

    /// Each exponent and its count, without the zeros.
    fn counts(&self) -> impl Iterator<Item = (i32, f64)> {
        (1 - EXPONENT_BIAS..).zip(self.0[1..].iter().map(|&count| count as f64))
    }

    fn total(&self) -> f64 {
        self.counts().map(|(_, count)| count).sum()
    }

    /// The bits by which the typical value exceeds the least. Those whose `mass` sums to `negligible` are passed over.
    fn spread(&self, mass: impl Fn(i32) -> f64, negligible: f64) -> i32 {
        let mut passed = 0.0;
        let is_least = |&(exponent, count): &(i32, f64)| {
            passed += count * mass(exponent);
            passed > negligible
        };
        let Some((least, _)) = self.counts().find(is_least) else { return 0 };
        let excess: f64 = self.counts().map(|(exponent, count)| f64::from((exponent - least).max(0)) * count).sum();
        (excess / self.total()).round().clamp(0.0, 64.0) as i32
    }
}

/// How large some values are. It is all integers, so it does not depend on their order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct Magnitude {
    /// The bits of the greatest, where NaN counts as the greatest.
    largest: u64,
    /// The bits of the least that is not zero, negated so that it too is a maximum that starts from zero.
    negated_least: u64,
    /// The sum of the biased exponents of those that are not zero, and their number. They give the geometric mean.
    exponents: u64,
    nonzero: u64,
}

impl Magnitude {
    /// For up to 2²⁴ values.
    #[inline(always)]
    fn of(values: impl Iterator<Item = f32>) -> Self {
        let (mut largest, mut negated_least, mut exponents, mut nonzero) = (0, 0, 0u32, 0u32);
        for bits in values.map(|value| value.abs().to_bits()) {
            largest = bits.max(largest);
            negated_least = bits.wrapping_neg().max(negated_least);
            exponents = exponents.wrapping_add(bits >> 23);
            nonzero = nonzero.wrapping_add((bits != 0).into());
        }
        Self {
            largest: largest.into(),
            negated_least: negated_least.into(),
            exponents: exponents.into(),
            nonzero: nonzero.into(),
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            largest: self.largest.max(other.largest),
            negated_least: self.negated_least.max(other.negated_least),
            exponents: self.exponents.saturating_add(other.exponents),
            nonzero: self.nonzero.saturating_add(other.nonzero),
        }
    }

    /// The exponent of the geometric mean.
    fn typical(self) -> i32 {
        i32::from(self.exponents.checked_div(self.nonzero).unwrap_or(0) as u8) - EXPONENT_BIAS
    }

    /// Coarser than asked only where a sum could overflow. `None` if a value is not finite.
    fn scale(self, bits: i32, rows: u64) -> Option<Scale> {
        let largest = f32::from_bits(self.largest as u32);
        let finest = largest.is_finite().then(|| Scale::new(largest.into(), rows))?;
        let enough = Scale::with_exponent(bits - self.typical());
        Some(if enough.factor < finest.factor { enough } else { finest })
    }
}

/// Those of one output's derivatives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct Magnitudes {
    gradient: Magnitude,
    hessian: Magnitude,
}

impl Magnitudes {
    #[inline(always)]
    pub fn of(rows: &[Derivatives]) -> Self {
        Self {
            gradient: Magnitude::of(rows.iter().map(|row| row.gradient)),
            hessian: Magnitude::of(rows.iter().map(|row| row.hessian)),
        }
    }

    pub fn merge(self, other: Self) -> Self {
        Self { gradient: self.gradient.merge(other.gradient), hessian: self.hessian.merge(other.hessian) }
    }

    /// Output by output.
    pub fn merge_each(first: Vec<Self>, second: Vec<Self>) -> Vec<Self> {
        first.into_iter().zip(second).map(|(first, second)| first.merge(second)).collect()
    }

    /// For the squares of `count` finite gradients.
    pub fn scale_of_squares(self, count: u64) -> Scale {
        let largest = f64::from(f32::from_bits(self.gradient.largest as u32));
        Scale::new(largest * largest, count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixed::Sums;
    use crate::peers::Alone;

    fn precision(labels: Vec<f32>, weights: Option<Vec<f32>>) -> Precision {
        let loss = Loss::new(Objective::SquaredError);
        Precision::new(&Targets { labels, weights, groups: None }, loss, 3.2, &Alone).unwrap()
    }

    #[test]
    fn small_weights_and_labels_count_once_they_are_many() {
        let values = |small: usize| [vec![0.0; 9], vec![4.0; 300_000], vec![0.001; small]].concat();
        let as_weights = |small| precision(vec![1.0; values(small).len()], Some(values(small))).bits;
        assert_eq!([0, 10, 100].map(as_weights), [12, 12, 24]);
        assert_eq!([0, 100, 1000].map(|small| precision(values(small), None).bits), [12, 12, 18]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(5000))]

        /// Each row stands for many, up to a table of 100 million.
        #[test]
        fn sums_keep_their_precision_beside_much_heavier_or_lighter_rows(
            typical in prop::sample::select(&[1e-30f32, 1e-6, 1.0, 1e20][..]),
            ratio in prop::sample::select(&[1e-6f32, 1e-4, 1.0, 1e3, 1e6][..]),
            outliers in 1..50usize,
            copies in prop::sample::select(&[1u64, 100, 100_000][..]),
            seed: u64,
        ) {
            let weights: Vec<_> = (0..1000).map(|row| if row < outliers { typical * ratio } else { typical }).collect();
            let mut random = fastrand::Rng::with_seed(seed);
            let draw = |&size: &f32| Derivatives { gradient: -size * (0.5 + random.f32()), hessian: size * random.f32() };
            let rows: Vec<_> = weights.iter().map(draw).collect();
            let repeat = |one: Magnitude| Magnitude { exponents: one.exponents * copies, nonzero: one.nonzero * copies, ..one };
            let Magnitudes { gradient, hessian } = Magnitudes::of(&rows);
            let spread = Exponents::count(1000, &Alone, |row| weights[row]).unwrap().spread(|_| 1.0, 0.0);
            let precision = Precision::with_extra_bits(1000 * copies, spread, f64::INFINITY);
            let scales = precision.scales(Magnitudes { gradient: repeat(gradient), hessian: repeat(hessian) }).unwrap();

            for leaf in [&rows[..], &rows[..outliers], &rows[outliers..][..100]] {
                let sums: Sums = leaf.iter().map(|&row| scales.quantise(row)).sum();
                let error = |scale: Scale, sum: i64, part: fn(&Derivatives) -> f32| {
                    let exact: f64 = leaf.iter().map(|row| f64::from(part(row)) * copies as f64).sum();
                    (scale.restore(sum.checked_mul(copies as i64).unwrap()) / exact - 1.0).abs()
                };
                // One light row has 12 bits, and nothing to cancel its error.
                let bound = if leaf.len() < 100 && ratio < 1.0 { 5e-4 } else { 2e-4 };
                prop_assert!(error(scales.gradient, sums.gradient, |row| row.gradient) < bound);
                prop_assert!(leaf.len() < 100 || error(scales.hessian, sums.hessian, |row| row.hessian) < bound);
            }
        }
    }
}
