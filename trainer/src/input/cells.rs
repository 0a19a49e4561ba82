//! Some rows of one column: numbers, dates or words.

use super::number::MAX_EXACT_INTEGER;

/// The code of a missing word.
pub(crate) const NO_CODE: u32 = u32::MAX;

/// Case matters: `Na` and `Nan` are names.
const MISSING_WORDS: &[&str] =
    &["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NaT", "NULL", "null", "\\N"];

/// Among numbers and dates, such a word is a missing value. Among words, it may be one of them.
pub(crate) fn is_missing_word(word: impl AsRef<[u8]>) -> bool {
    MISSING_WORDS.iter().any(|missing| missing.as_bytes() == word.as_ref())
}

#[derive(Clone)]
pub(crate) enum Cells {
    Numbers(Numbers),
    /// Microseconds since 1970.
    Dates(Numbers),
    Words(Words),
}

#[derive(Clone, Default)]
pub(crate) struct Numbers {
    /// Finite, or NaN for a missing value.
    pub values: Vec<f32>,
    /// The whole numbers that `values` may have rounded, and 0 for the other rows. It can end early.
    pub exact: Vec<i64>,
    /// Whether a missing value was spelled as a word, such as `NA`.
    pub has_missing_words: bool,
    /// For dates that were inferred: some are placeholders, until the order of day and month is known.
    pub lacks_date_order: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Words {
    pub distinct: Vec<String>,
    /// For each row, an index into `distinct`, or [`NO_CODE`].
    pub codes: Vec<u32>,
    /// Whether the format has a null of its own, as Parquet does.
    pub has_nulls: bool,
    /// Only for words that were inferred.
    pub looks: TypeCounts,
}

/// How many values look like numbers, like dates, and like neither.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct TypeCounts {
    pub numbers: usize,
    pub dates: usize,
    pub others: usize,
}

impl TypeCounts {
    pub fn and(self, more: Self) -> Self {
        Self {
            numbers: self.numbers.saturating_add(more.numbers),
            dates: self.dates.saturating_add(more.dates),
            others: self.others.saturating_add(more.others),
        }
    }

    pub fn total(self) -> usize {
        self.numbers.saturating_add(self.dates).saturating_add(self.others)
    }
}

impl Cells {
    pub fn rows(&self) -> usize {
        match self {
            Self::Numbers(numbers) | Self::Dates(numbers) => numbers.values.len(),
            Self::Words(words) => words.codes.len(),
        }
    }

    /// The numbers, or the dates. Words have none.
    pub fn into_numbers(self) -> Numbers {
        match self {
            Self::Numbers(numbers) | Self::Dates(numbers) => numbers,
            Self::Words(_) => Numbers::default(),
        }
    }

    pub fn into_words(self) -> Words {
        if let Self::Words(words) = self { words } else { unreachable!("text is read as words") }
    }

    /// The rows for which `is_chosen` is true.
    pub fn select(&self, is_chosen: &[bool]) -> Self {
        let numbers = |all: &Numbers| Numbers {
            values: select(&all.values, is_chosen),
            exact: select(&all.exact, is_chosen),
            ..*all
        };
        match self {
            Self::Numbers(all) => Self::Numbers(numbers(all)),
            Self::Dates(all) => Self::Dates(numbers(all)),
            Self::Words(all) => {
                Self::Words(Words { distinct: all.distinct.clone(), codes: select(&all.codes, is_chosen), ..*all })
            }
        }
    }
}

pub(crate) fn select<T: Copy>(values: &[T], is_chosen: &[bool]) -> Vec<T> {
    let Some(&first) = values.first() else { return Vec::new() };
    let count = values.iter().zip(is_chosen).filter(|(_, is_chosen)| **is_chosen).count();
    let (mut chosen, mut next) = (vec![first; count + 1], 0);
    for (&value, &is_chosen) in values.iter().zip(is_chosen) {
        // Every value is written, and the rest are overwritten: a branch here would be unpredictable.
        chosen[next] = value;
        next += usize::from(is_chosen);
    }
    chosen.truncate(count);
    chosen
}

impl Numbers {
    pub fn from_whole(numbers: impl IntoIterator<Item = Option<i64>>) -> Self {
        let both = |number: Option<i64>| (number.map_or(f32::NAN, |number| number as f32), number.unwrap_or(0));
        let (values, exact) = numbers.into_iter().map(both).unzip();
        Self { values, exact, ..Self::default() }
    }

    /// `whole` gives a row's number, if it is a whole one. It is asked only where `values` may have rounded it.
    pub(super) fn new(values: Vec<f32>, whole: impl Fn(usize) -> Option<i64>) -> Self {
        let is_large = |value: &f32| value.abs() >= MAX_EXACT_INTEGER;
        let exact = |(row, value)| if is_large(value) { whole(row).unwrap_or(0) } else { 0 };
        // Without a branch for each row, so that it vectorises.
        let has_large = values.iter().fold(false, |found, value| found | is_large(value));
        let exact = if has_large { values.iter().enumerate().map(exact).collect() } else { Vec::new() };
        Self { values, exact, ..Self::default() }
    }

    /// `None` if the row's number is missing, or is not a whole one.
    pub fn whole(&self, row: usize) -> Option<i64> {
        let value = Some(self.values[row]).filter(|value| !value.is_nan())?;
        let small = || (value.abs() < MAX_EXACT_INTEGER && value.fract() == 0.0).then_some(value as i64);
        self.exact.get(row).copied().filter(|&exact| exact != 0).or_else(small)
    }

    pub fn append(&mut self, later: Self) {
        if !later.exact.is_empty() {
            self.exact.resize(self.values.len(), 0);
            self.exact.extend(later.exact);
        }
        self.values.extend(later.values);
    }

    /// Takes every `missing` for a missing value.
    pub fn blank_out(&mut self, missing: f64) {
        let is_other = |row: usize| self.exact.get(row).is_some_and(|&exact| exact != 0 && exact as f64 != missing);
        for (row, value) in self.values.iter_mut().enumerate() {
            if *value == missing as f32 && !is_other(row) {
                *value = f32::NAN;
            }
        }
    }
}

impl Words {
    pub fn get(&self, row: usize) -> Option<&str> {
        self.distinct.get(self.codes[row] as usize).map(String::as_str)
    }

    /// For each of `distinct`, how many rows have it.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.distinct.len()];
        self.codes.iter().for_each(|&code| counts.get_mut(code as usize).into_iter().for_each(|count| *count += 1));
        counts
    }

    /// Gives each row the value that `by_code` has for its word, or NaN.
    pub fn into_values(self, by_code: &[f32]) -> Vec<f32> {
        self.codes.into_iter().map(|code| by_code.get(code as usize).copied().unwrap_or(f32::NAN)).collect()
    }
}
