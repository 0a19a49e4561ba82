//! Brings dates and large whole numbers within single precision, in their order and without merging them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::collect::MAX_CATEGORIES;
use crate::error::Result;
use crate::input::{DAY, Numbers, SECOND};
use crate::peers::Peers;

/// Whole numbers up to this one are exact in single precision.
const EXACT: u64 = 1 << f32::MANTISSA_DIGITS;

/// As a model stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "lowercase")]
pub(crate) enum Conversion {
    /// Since 1970.
    Days,
    /// `since` is in seconds since 1970.
    Seconds {
        since: i64,
    },
    Offset {
        from: i64,
    },
    /// The place of the last of `values`, which ascend, that is not greater.
    Rank {
        values: Vec<i64>,
    },
}

impl Conversion {
    pub fn for_dates(times: &Numbers, peers: &dyn Peers) -> Result<Self> {
        let own = || (0..times.values.len()).filter_map(|row| times.whole(row));
        if !peers.gather(own().all(|time| time % DAY == 0))?.contains(&false) {
            return Ok(Self::Days);
        }
        // From the median day, which a stand-in such as the year 1 does not move. It is rounded towards zero, where
        // short negative durations keep their precision.
        let mut rows = BTreeMap::<i64, u64>::new();
        own().for_each(|time| *rows.entry(time / DAY).or_default() += 1);
        let mut days = peers.gather(Vec::from_iter(rows))?.concat();
        days.sort_unstable();
        let (all, mut so_far) = (days.iter().map(|(_, rows)| rows).sum(), 0);
        let median = days.iter().find(|(_, rows)| {
            so_far += rows;
            2 * so_far >= all
        });
        Ok(Self::Seconds { since: median.map_or(0, |(day, _)| day * (DAY / SECOND)) })
    }

    /// `None` if single precision merges fewer of them than share one of `max_bin` bins anyway.
    pub fn for_integers(integers: Integers, max_bin: usize) -> Option<Self> {
        let Integers { least, greatest, distinct } = integers;
        let range = greatest.abs_diff(least);
        let Some(distinct) = distinct else {
            // There are more of them than single precision has numbers in their range.
            let spacing = least.unsigned_abs().max(greatest.unsigned_abs()) / (EXACT / 2);
            return (range / spacing.max(1) < MAX_CATEGORIES as u64).then_some(Self::Offset { from: least });
        };
        let values: Vec<i64> = distinct.into_iter().collect();
        let merged = values.windows(2).filter(|pair| pair[0] as f32 == pair[1] as f32).count();
        let matters = merged > 0 && merged * max_bin >= values.len();
        matters.then_some(if range <= EXACT { Self::Offset { from: least } } else { Self::Rank { values } })
    }

    /// What is added to the column's name.
    pub fn suffix(&self) -> &'static str {
        match self {
            Self::Days => "__days",
            Self::Seconds { .. } => "__seconds",
            Self::Offset { .. } => "__offset",
            Self::Rank { .. } => "__rank",
        }
    }

    pub fn apply(&self, mut numbers: Numbers) -> Vec<f32> {
        for row in 0..numbers.values.len() {
            let (whole, value) = (numbers.whole(row), f64::from(numbers.values[row]));
            let less = |origin: i64| whole.map_or(value - origin as f64, |whole| whole.saturating_sub(origin) as f64);
            numbers.values[row] = match self {
                _ if value.is_nan() => continue,
                Self::Days => less(0) / DAY as f64,
                Self::Seconds { since } => less(since.saturating_mul(SECOND)) / SECOND as f64,
                Self::Offset { from } => less(*from),
                Self::Rank { values } => values.partition_point(|&known| less(known) >= 0.0) as f64 - 1.0,
            } as f32;
        }
        numbers.values
    }
}

/// All workers' values of a column of whole numbers.
#[derive(Serialize, Deserialize)]
pub(crate) struct Integers {
    least: i64,
    greatest: i64,
    /// `None` if there are more than a feature has bins for.
    pub distinct: Option<BTreeSet<i64>>,
}

impl Integers {
    /// `None` if a value is not a whole number.
    pub fn of(numbers: &Numbers, peers: &dyn Peers) -> Result<Option<Self>> {
        let none = || Self { least: i64::MAX, greatest: i64::MIN, distinct: Some(BTreeSet::new()) };
        let mut present = (0..numbers.values.len()).filter(|&row| !numbers.values[row].is_nan());
        let own = present.try_fold(none(), |mut all, row| {
            let value = numbers.whole(row)?;
            all.extend(value, value, Some([value]));
            Some(all)
        });
        Ok(peers.gather(own)?.into_iter().try_fold(none(), |mut all, share| {
            share.map(|share| all.extend(share.least, share.greatest, share.distinct)).map(|()| all)
        }))
    }

    fn extend(&mut self, least: i64, greatest: i64, values: Option<impl IntoIterator<Item = i64>>) {
        (self.least, self.greatest) = (self.least.min(least), self.greatest.max(greatest));
        self.distinct = self.distinct.take().zip(values).and_then(|(mut distinct, values)| {
            distinct.extend(values);
            (distinct.len() <= MAX_CATEGORIES).then_some(distinct)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::Alone;

    fn convert(training: impl IntoIterator<Item = i64>, new: &[i64]) -> Option<Vec<f32>> {
        let integers = Integers::of(&Numbers::from_whole(training.into_iter().map(Some)), &Alone).unwrap()?;
        Some(Conversion::for_integers(integers, 256)?.apply(Numbers::from_whole(new.iter().copied().map(Some))))
    }

    #[test]
    fn only_integers_that_would_merge_are_converted() {
        const LARGE: i64 = 1 << 60;
        assert_eq!(convert(20_240_101..20_240_129, &[20_240_100, 20_240_103]), Some(vec![-1.0, 2.0]));
        assert_eq!(convert([7, LARGE, LARGE + 1], &[6, 8, LARGE, LARGE + 9]), Some(vec![-1.0, 0.0, 1.0, 2.0]));
        assert_eq!(convert(LARGE..LARGE + 70_000, &[LARGE + 69_999]), Some(vec![69_999.0]));
        assert_eq!(convert([20_240_101, 20_240_201], &[]), None);
        // Amounts, of which two happen to be neighbours; and a year of Unix times.
        assert_eq!(convert((0..1000).map(|step| step << 20).chain([(999 << 20) + 1]), &[]), None);
        assert_eq!(convert((1_700_000_000..1_731_000_000).step_by(100), &[]), None);
    }
}
