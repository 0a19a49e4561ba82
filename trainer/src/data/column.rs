//! Collects one column's batches, and decides from those of all workers whether it holds numbers or text.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::Values;
use crate::bins::MAX_BINS;
use crate::error::{Error, Result};
use crate::input::{Cells, NO_CODE, Origin, Words, is_formatted_number, parse_boolean};

/// One bin is kept for missing values.
pub(crate) const MAX_CATEGORIES: usize = MAX_BINS - 1;

/// One worker's rows of a column.
#[derive(Default)]
pub(super) struct Collector {
    /// Numbers, or codes in order of appearance.
    values: Vec<f32>,
    codes: HashMap<String, u32>,
    census: Census,
}

/// What some rows of a column hold.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Census {
    /// Values that came as numbers, and whose spelling is therefore lost.
    numbers: usize,
    /// Values that came as words; `numerals` of them look like numbers.
    words: usize,
    numerals: usize,
    distinct: BTreeSet<String>,
    /// Why the first value that is not a number is none.
    pub objection: Option<Error>,
}

impl Collector {
    pub fn new(values: Vec<f32>) -> Self {
        Self { values, ..Self::default() }
    }

    pub fn push(&mut self, cells: Cells, name: &str, origin: &Origin) -> Result<()> {
        match cells {
            Cells::Numbers(values) => {
                self.census.numbers += values.iter().filter(|value| !value.is_nan()).count();
                self.values.extend(values);
                Ok(())
            }
            Cells::Words(words) => self.push_words(words, name, origin),
        }
    }

    fn push_words(&mut self, batch: Words, name: &str, origin: &Origin) -> Result<()> {
        let words = batch.codes.iter().filter(|&&code| code != NO_CODE).count();
        self.census.append(Census { words, numerals: batch.numerals, objection: batch.objection, ..Census::default() });
        let mut codes = Vec::with_capacity(batch.distinct.len());
        for (word, local_code) in batch.distinct.into_iter().zip(0..) {
            let next = self.codes.len() as u32;
            codes.push(*self.codes.entry(word).or_insert(next) as f32);
            if self.codes.len() > MAX_CATEGORIES {
                self.census.check_not_mostly_numbers()?;
                let row = batch.codes.iter().position(|&code| code == local_code).unwrap_or(0);
                return Err(too_many_categories().at(origin.place(row, name)));
            }
        }
        self.values.extend(batch.codes.iter().map(|&code| codes.get(code as usize).copied().unwrap_or(f32::NAN)));
        Ok(())
    }

    pub fn census(&self) -> Census {
        Census { distinct: self.codes.keys().cloned().collect(), ..self.census.clone() }
    }

    /// `whole` covers all workers' rows. With `booleans`, a column of only `true` and `false` becomes numbers.
    pub fn finish(mut self, whole: Census, booleans: bool) -> (Values, Vec<f32>) {
        if whole.words == 0 {
            return (Values::Numbers, self.values);
        }
        let words: Vec<String> = whole.distinct.into_iter().collect();
        let truths: Option<Vec<f32>> =
            words.iter().map(|word| parse_boolean(word.as_bytes()).filter(|_| booleans)).collect();
        let mut recoded = vec![0.0; self.codes.len()];
        for (rank, code) in words.iter().enumerate().filter_map(|(rank, word)| Some((rank, self.codes.get(word)?))) {
            recoded[*code as usize] = truths.as_ref().map_or(rank as f32, |truths| truths[rank]);
        }
        self.values.iter_mut().filter(|value| !value.is_nan()).for_each(|value| *value = recoded[*value as usize]);
        (if truths.is_some() { Values::Numbers } else { Values::Words(words) }, self.values)
    }
}

impl Census {
    pub fn append(&mut self, later: Self) {
        self.numbers = self.numbers.saturating_add(later.numbers);
        self.words = self.words.saturating_add(later.words);
        self.numerals = self.numerals.saturating_add(later.numerals);
        self.distinct.extend(later.distinct);
        self.objection = self.objection.take().or(later.objection);
    }

    /// A column with any word is text, unless numbers are the majority: then the word is a mistake.
    pub fn check_not_mostly_numbers(&self) -> Result<()> {
        let mostly_numbers = self.numbers.saturating_add(self.numerals) > self.words.saturating_sub(self.numerals);
        self.objection.clone().filter(|_| mostly_numbers).map_or(Ok(()), Err)
    }

    pub fn check_categories(&self) -> Result<()> {
        if self.distinct.len() > MAX_CATEGORIES { Err(too_many_categories()) } else { Ok(()) }
    }

    /// Whether the column is text, yet some batch held only numbers. It must then be read again, as text.
    pub fn lost_spellings(&self) -> bool {
        self.numbers > 0 && self.words > 0
    }
}

fn too_many_categories() -> Error {
    Error::new(format!("the column has more than {MAX_CATEGORIES} different text values"))
        .help("if it is an identifier, a time or free text, leave it out with --exclude")
}

/// Whether these distinct values are rather numbers with a placeholder, such as `?`, than categories.
pub(super) fn are_mostly_numerals(words: &[String]) -> bool {
    2 * words.iter().filter(|word| is_formatted_number(word)).count() >= words.len()
}

/// Two of `words` that differ only in case, Unicode form or a final period, and so may be one word mistyped.
pub(super) fn look_alikes(words: &[String]) -> Option<(&str, &str)> {
    let mut seen = HashMap::<String, &str>::default();
    words.iter().find_map(|word| {
        let folded = word.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        seen.insert(folded, word).map(|earlier| (earlier, word.as_str()))
    })
}
