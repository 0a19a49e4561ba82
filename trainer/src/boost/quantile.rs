//! Exact weighted quantiles of rows that are spread over workers, from sums alone.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::error::Result;
use crate::fixed::Scale;
use crate::math::{from_key, to_key};
use crate::peers::Peers;

/// For each value of a byte, a weight in the search for the lower quantile and one in that for the upper.
pub(crate) type DigitWeights = [[i64; 2]; 256];

/// Lists of values and their weights, wherever they are kept.
pub(crate) trait WeightedValues {
    /// For each list and each of its two `prefixes`, weighs the values whose keys have the prefix's bits above the byte
    /// at `shift`, by that byte.
    fn weigh_digits(&mut self, prefixes: &[[u32; 2]], shift: u32, scale: Scale) -> Result<Vec<DigitWeights>>;
}

impl WeightedValues for Vec<Vec<(f32, f32)>> {
    fn weigh_digits(&mut self, prefixes: &[[u32; 2]], shift: u32, scale: Scale) -> Result<Vec<DigitWeights>> {
        let weigh = |(list, &[lower, upper]): (&Vec<(f32, f32)>, &[u32; 2])| {
            let mut weights: DigitWeights = [[0; 2]; _];
            for (side, prefix) in [lower, upper].into_iter().enumerate().take(1 + usize::from(lower != upper)) {
                for &(value, weight) in list {
                    if let Some(totals) = weights.get_mut(((to_key(value) ^ prefix) >> shift) as usize) {
                        totals[side] += scale.quantise(weight.into());
                    }
                }
            }
            if lower == upper { weights.map(|[weight, _]| [weight; 2]) } else { weights }
        };
        Ok(self.par_iter().zip(prefixes).map(weigh).collect())
    }
}

/// The `share` quantile of each group, where `groups` has that of each of the `lists`. It is zero without weight, and the
/// midpoint where two values tie.
///
/// The lower and the upper quantile are each found a byte at a time, from the weight under each possible next byte.
pub(super) fn weighted_quantiles(
    mut lists: impl WeightedValues,
    groups: &[usize],
    share: f32,
    scale: Scale,
    peers: &dyn Peers,
) -> Result<BTreeMap<usize, f64>> {
    let mut searches: BTreeMap<_, _> = groups.iter().map(|&group| (group, [Search::default(); 2])).collect();
    let places: BTreeMap<usize, usize> = searches.keys().copied().zip(0..).collect();
    for shift in [24, 16, 8, 0] {
        let prefixes: Vec<_> = groups.iter().map(|group| searches[group].map(|search| search.key)).collect();
        let mut weights: Vec<DigitWeights> = vec![[[0; 2]; _]; searches.len()];
        for (own, group) in lists.weigh_digits(&prefixes, shift, scale)?.iter().zip(groups) {
            let totals = weights[places[group]].as_flattened_mut();
            totals.iter_mut().zip(own.as_flattened()).for_each(|(total, weight)| *total += weight);
        }
        peers.sum(weights.as_flattened_mut().as_flattened_mut())?;
        for ([lower, upper], weights) in searches.values_mut().zip(&weights) {
            if shift == 24 {
                let total: i64 = weights.iter().map(|both| both[0]).sum();
                // In units of 2⁻³², so that it is exact.
                let part = i128::from(total) * (f64::from(share) * (1u64 << 32) as f64) as i128;
                [lower.below, upper.below] = [part - 1, part].map(|part| (part >> 32).max(0) as i64);
            }
            lower.descend(weights.iter().map(|both| both[0]), shift);
            upper.descend(weights.iter().map(|both| both[1]), shift);
        }
    }
    let value = |search: Search| if search.key == 0 { 0.0 } else { f64::from(from_key(search.key)) };
    Ok(searches.into_iter().map(|(group, [lower, upper])| (group, (value(lower) + value(upper)) / 2.0)).collect())
}

#[derive(Clone, Copy, Default)]
struct Search {
    /// The bytes found so far, then zeros.
    key: u32,
    /// How much weight with these bytes comes before the value sought.
    below: i64,
}

impl Search {
    fn descend(&mut self, weights: impl Iterator<Item = i64>, shift: u32) {
        for (weight, digit) in weights.zip(0..) {
            if self.below < weight {
                self.key |= digit << shift;
                return;
            }
            self.below -= weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::peers::Alone;

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn equals_the_middle_of_the_repeated_values(rows in prop::collection::vec((-1e3f32..1e3, 0..4usize), 0..30)) {
            let mut repeated: Vec<f64> = rows.iter().flat_map(|&(value, times)| vec![f64::from(value); times]).collect();
            repeated.sort_by(f64::total_cmp);
            let count = repeated.len();
            let expected = if count == 0 { 0.0 } else { (repeated[(count - 1) / 2] + repeated[count / 2]) / 2.0 };
            let rows: Vec<_> = rows.iter().map(|&(value, times)| (value, times as f32)).collect();
            let (first, second) = rows.split_at(rows.len() / 3);
            let lists = vec![first.to_vec(), vec![(5.0, 1.0)], second.to_vec()];
            let medians = weighted_quantiles(lists, &[7, 2, 7], 0.5, Scale::new(4.0, 30), &Alone).unwrap();
            prop_assert_eq!(medians, [(2, 5.0), (7, expected)].into());
        }
    }
}
