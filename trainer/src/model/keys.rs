//! Turns values into integer keys, so that a step down a tree is one comparison, without a branch.
//!
//! A missing number gets the key at whichever end it goes to. A category's key has a bit for each of several splits,
//! which is set if that one sends it right. A tree with too many such splits looks the category's code up instead.

use foldhash::HashMap;

use super::{Condition, Fork};
use crate::math::to_key;

/// The splits on categories that share a column of keys.
pub(super) const SETS_PER_COLUMN: u32 = u32::BITS;

pub(super) enum Encoding {
    Number {
        missing: u32,
    },
    Category {
        missing: u32,
        by_code: Vec<u32>,
        sets: u32,
    },
    /// 0 if it is missing, and else the code plus one.
    Code,
}

impl Encoding {
    pub fn write(&self, values: &[f32], keys: &mut [u32]) {
        let cells = keys.iter_mut().zip(values);
        match *self {
            Self::Number { missing } => {
                cells.for_each(|(key, &value)| *key = if value.is_nan() { missing } else { to_key(value) });
            }
            Self::Category { missing, ref by_code, .. } => cells.for_each(|(key, &value)| {
                let known = || by_code.get(value as u32 as usize).copied().unwrap_or(0);
                *key = if value >= 0.0 { known() } else { missing * u32::from(value.is_nan()) };
            }),
            Self::Code => cells.for_each(|(key, &value)| {
                *key = if value < 0.0 { u32::MAX } else { (value as u32).saturating_add(u32::from(!value.is_nan())) };
            }),
        }
    }
}

/// Finds or makes the column that each split reads.
#[derive(Default)]
pub(super) struct Columns {
    pub all: Vec<(usize, Encoding)>,
    /// By feature and the missing values' side.
    numbers: HashMap<(usize, bool), usize>,
    /// Each feature's latest.
    categories: HashMap<usize, usize>,
    codes: HashMap<usize, usize>,
}

/// A row goes right if its key in `column`, under `mask`, is above `last_left`.
pub(super) struct Comparison {
    pub column: usize,
    pub mask: u32,
    pub last_left: u32,
}

/// Appends `count` words in which the bits numbered `codes` are set, and returns the place of the first.
pub(crate) fn append_bits(words: &mut Vec<u32>, count: usize, codes: &[u32]) -> u32 {
    let first = words.len();
    words.resize(first + count, 0);
    codes.iter().for_each(|&code| words[first + code as usize / 32] |= 1 << (code % 32));
    first as u32
}

/// The sets of one tree. Each is the number of its last bit, which is clear, and then a bit for each key of
/// [`Encoding::Code`]. The first is empty.
pub(super) struct Sets(Vec<u32>);

impl Sets {
    pub fn new() -> Self {
        Self(vec![0, 0])
    }

    fn push(&mut self, keys: &[u32]) -> usize {
        let (set, last_bit) = (self.0.len(), keys.iter().max().map_or(0, |key| key + 1));
        self.0.push(last_bit);
        append_bits(&mut self.0, last_bit as usize / 32 + 1, keys);
        set
    }

    /// # Safety
    ///
    /// `set` must be 0, or the mask of a comparison that was made with these sets.
    #[inline(always)]
    pub unsafe fn contains(&self, set: u32, key: u32) -> bool {
        // SAFETY: the caller's promise, and a set has all words up to its last bit.
        unsafe {
            let bit = key.min(*self.0.get_unchecked(set as usize));
            self.0.get_unchecked(set as usize + 1 + bit as usize / 32) >> (bit % 32) & 1 != 0
        }
    }
}

impl Columns {
    /// For a tree with `sets`. The comparison's mask is then the set whose keys go right too.
    pub fn lookup(&mut self, fork: &Fork, sets: &mut Sets) -> Comparison {
        let Condition::OneOf(codes) = &fork.condition else { return Comparison { mask: 0, ..self.comparison(fork) } };
        let column = *self.codes.entry(fork.feature).or_insert_with(|| {
            self.all.push((fork.feature, Encoding::Code));
            self.all.len() - 1
        });
        let set =
            sets.push(&Vec::from_iter(codes.iter().map(|code| code + 1).chain((!fork.missing_left).then_some(0))));
        Comparison { column, mask: u32::try_from(set).expect("a tree with over 16 GiB of sets"), last_left: u32::MAX }
    }

    pub fn comparison(&mut self, &Fork { feature, ref condition, missing_left, .. }: &Fork) -> Comparison {
        let mut add = |encoding| {
            self.all.push((feature, encoding));
            self.all.len() - 1
        };
        match condition {
            Condition::AtLeast(threshold) => {
                let encoding = Encoding::Number { missing: if missing_left { 0 } else { u32::MAX } };
                let column = *self.numbers.entry((feature, missing_left)).or_insert_with(|| add(encoding));
                // No value reaches NaN, and no number's key is 0.
                let first_right = if threshold.is_nan() { u32::MAX } else { to_key(*threshold) };
                Comparison { column, mask: u32::MAX, last_left: first_right - 1 }
            }
            Condition::OneOf(codes) => {
                let encoding = Encoding::Category { missing: 0, by_code: Vec::new(), sets: 0 };
                let column = *self.categories.entry(feature).or_insert_with(|| add(encoding));
                let Encoding::Category { missing, by_code, sets } = &mut self.all[column].1 else {
                    unreachable!("`categories` lists only columns of categories")
                };
                let mask = 1 << *sets;
                by_code.resize(by_code.len().max(codes.last().map_or(0, |&last| last as usize + 1)), 0);
                codes.iter().for_each(|&code| by_code[code as usize] |= mask);
                *missing |= mask * u32::from(!missing_left);
                *sets += 1;
                if *sets == SETS_PER_COLUMN {
                    self.categories.remove(&feature);
                }
                Comparison { column, mask, last_left: 0 }
            }
        }
    }
}
