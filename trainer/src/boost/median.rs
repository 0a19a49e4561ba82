//! Exact weighted medians of rows that are spread over workers, from sums alone.

use rayon::prelude::*;

use crate::error::Result;
use crate::fixed::Scale;
use crate::math::{from_key, to_key};
use crate::peers::Peers;

const DIGITS: usize = 256;

/// The median of each group of values and weights: zero without weight, and the midpoint where two values tie.
///
/// The lower and the upper median are each found a byte at a time, from the weight under each possible next byte.
pub(super) fn weighted_medians(groups: &[Vec<(f32, f32)>], scale: Scale, peers: &dyn Peers) -> Result<Vec<f64>> {
    let mut searches = vec![[Search::default(); 2]; groups.len()];
    for shift in [24, 16, 8, 0] {
        let weigh = |(group, searches): (&Vec<(f32, f32)>, &[Search; 2])| {
            let lower = searches[0].weigh_digits(group, shift, scale);
            [
                lower,
                if searches[1].key == searches[0].key { lower } else { searches[1].weigh_digits(group, shift, scale) },
            ]
        };
        let mut weights: Vec<[[i64; DIGITS]; 2]> = groups.par_iter().zip(&searches).map(weigh).collect();
        peers.sum(weights.as_flattened_mut().as_flattened_mut())?;
        for ([lower, upper], [lower_weights, upper_weights]) in searches.iter_mut().zip(&weights) {
            if shift == 24 {
                let total: i64 = lower_weights.iter().sum();
                (lower.below, upper.below) = ((total - 1) / 2, total / 2);
            }
            lower.descend(lower_weights, shift);
            upper.descend(upper_weights, shift);
        }
    }
    let value = |search: Search| if search.key == 0 { 0.0 } else { f64::from(from_key(search.key)) };
    Ok(searches.into_iter().map(|[lower, upper]| (value(lower) + value(upper)) / 2.0).collect())
}

#[derive(Clone, Copy, Default)]
struct Search {
    /// The bytes found so far, then zeros.
    key: u32,
    /// How much weight with these bytes comes before the value sought.
    below: i64,
}

impl Search {
    fn weigh_digits(self, group: &[(f32, f32)], shift: u32, scale: Scale) -> [i64; DIGITS] {
        let mut weights = [0; DIGITS];
        for &(value, weight) in group {
            if let Some(total) = weights.get_mut(((to_key(value) ^ self.key) >> shift) as usize) {
                *total += scale.quantise(weight.into());
            }
        }
        weights
    }

    fn descend(&mut self, weights: &[i64; DIGITS], shift: u32) {
        for (&weight, digit) in weights.iter().zip(0..) {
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
            let group = rows.iter().map(|&(value, times)| (value, times as f32)).collect();
            prop_assert_eq!(weighted_medians(&[group], Scale::new(4.0, 30), &Alone).unwrap(), [expected]);
        }
    }
}
