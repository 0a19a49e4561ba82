//! Collects a worker's rows of some columns, and summarises all workers'.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::bins::MAX_BINS;
use crate::error::Result;
use crate::input::{Batch, Cells, EmptyRows, NO_CODE, Numbers, Request, Table, TypeCounts, Words};
use crate::memory;
use crate::peers::Peers;

/// One bin is kept for missing values.
pub(super) const MAX_CATEGORIES: usize = MAX_BINS - 1;

/// One worker's rows of a column. Its batches may be of several types, of which only one will count.
pub(super) struct Collector {
    rows: usize,
    numbers: Numbers,
    codes: Vec<u32>,
    /// The words' codes, in order of appearance.
    words: HashMap<String, u32>,
    summary: ColumnSummary,
}

/// What some rows of a column hold.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ColumnSummary {
    /// The values that came as numbers and as dates, whose spelling is therefore lost.
    pub typed: TypeCounts,
    /// Those that came as words, if their type was left open.
    pub untyped: TypeCounts,
    pub words: BTreeSet<String>,
    pub has_too_many_words: bool,
    /// Whether a word such as `NA` was taken for a missing number or date.
    pub has_missing_words: bool,
    /// Whether a missing value has a spelling that is no word: a null, or an empty field.
    pub has_nulls: bool,
    pub has_large_numbers: bool,
    pub lacks_date_order: bool,
}

/// Reads `requests`. `check` sees each batch first, and the earliest failure in the table is the one reported.
pub(super) fn collect(
    table: &Table,
    requests: &[Request],
    check: &(dyn Fn(&Batch) -> Result<()> + Sync),
    peers: &dyn Peers,
) -> Result<Vec<(Collector, ColumnSummary)>> {
    let mut collectors: Vec<Collector> = requests.iter().map(|_| Collector::new(table)).collect();
    let totals = table.scan(requests, EmptyRows::Skip, peers, &mut |batches| {
        batches.iter().try_for_each(check)?;
        let columns = Batch::transpose(batches, requests.len());
        let append =
            |(collector, cells): (&mut Collector, Vec<Cells>)| cells.into_iter().for_each(|c| collector.push(c));
        collectors.par_iter_mut().zip(columns).for_each(append);
        // Training takes at least another byte for each value, and 16 for each row.
        let rows = collectors.first().map_or(0, |first| first.rows);
        let bytes = collectors.iter().map(Collector::bytes).sum::<usize>() / 4 * 5 + 16 * rows;
        memory::require(bytes, format_args!("the first {rows} rows of {table}"))
    })?;
    totals.check(peers)?;

    let mut wholes = vec![ColumnSummary::default(); requests.len()];
    for share in peers.gather(collectors.iter().map(Collector::summary).collect::<Vec<_>>())? {
        wholes.iter_mut().zip(share).for_each(|(whole, summary)| whole.append(summary));
    }
    Ok(collectors.into_iter().zip(wholes).collect())
}

impl Collector {
    pub fn new(table: &Table) -> Self {
        let numbers = Numbers { values: table.new_column(), ..Numbers::default() };
        Self { rows: 0, numbers, codes: Vec::new(), words: HashMap::default(), summary: ColumnSummary::default() }
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.numbers.values[..]) + size_of_val(&self.numbers.exact[..]) + size_of_val(&self.codes[..])
    }

    pub fn push(&mut self, cells: Cells) {
        match cells {
            Cells::Numbers(numbers) => self.summary.typed.numbers += self.push_numbers(numbers),
            Cells::Dates(dates) => self.summary.typed.dates += self.push_numbers(dates),
            Cells::Words(words) => self.push_words(words),
        }
    }

    /// Returns how many are not missing.
    fn push_numbers(&mut self, batch: Numbers) -> usize {
        let present = batch.values.iter().filter(|value| !value.is_nan()).count();
        self.summary.has_nulls |= present < batch.values.len() && !batch.has_missing_words;
        self.summary.has_missing_words |= batch.has_missing_words;
        self.summary.has_large_numbers |= !batch.exact.is_empty();
        self.summary.lacks_date_order |= batch.lacks_date_order;
        self.rows += batch.values.len();
        if self.words.is_empty() {
            self.numbers.append(batch);
        }
        present
    }

    fn push_words(&mut self, batch: Words) {
        self.summary.untyped = self.summary.untyped.and(batch.looks);
        self.summary.has_nulls |= batch.has_nulls || batch.codes.contains(&NO_CODE);
        if self.words.len() <= MAX_CATEGORIES {
            if self.codes.capacity() == 0 {
                // Its room is now for the codes.
                self.codes = memory::with_capacity_if_possible(std::mem::take(&mut self.numbers).values.capacity());
            }
            let mut code = |word: String| {
                let next = self.words.len() as u32;
                *self.words.entry(word).or_insert(next)
            };
            let codes: Vec<u32> = batch.distinct.into_iter().map(&mut code).collect();
            self.codes.resize(self.rows, NO_CODE);
            self.codes.extend(batch.codes.iter().map(|&code| codes.get(code as usize).copied().unwrap_or(NO_CODE)));
        }
        self.rows += batch.codes.len();
    }

    pub fn summary(&self) -> ColumnSummary {
        let has_too_many_words = self.words.len() > MAX_CATEGORIES;
        let words = self.words.keys().filter(|_| !has_too_many_words).cloned().collect();
        ColumnSummary { words, has_too_many_words, ..self.summary.clone() }
    }

    /// `whole` is the summary of a column whose values all came as one type. `None` if it has too many words.
    pub fn finish(mut self, whole: &ColumnSummary) -> Option<Cells> {
        if whole.has_too_many_words {
            return None;
        } else if whole.words.is_empty() {
            self.numbers.values.resize(self.rows, f32::NAN);
            return Some(if whole.typed.dates > 0 { Cells::Dates(self.numbers) } else { Cells::Numbers(self.numbers) });
        }
        let mut distinct = vec![String::new(); self.words.len()];
        self.words.into_iter().for_each(|(word, code)| distinct[code as usize] = word);
        self.codes.resize(self.rows, NO_CODE);
        Some(Cells::Words(Words { distinct, codes: self.codes, has_nulls: whole.has_nulls, ..Words::default() }))
    }
}

impl ColumnSummary {
    fn append(&mut self, later: Self) {
        (self.typed, self.untyped) = (self.typed.and(later.typed), self.untyped.and(later.untyped));
        self.words.extend(later.words);
        self.has_too_many_words |= later.has_too_many_words || self.words.len() > MAX_CATEGORIES;
        self.has_missing_words |= later.has_missing_words;
        self.has_nulls |= later.has_nulls;
        self.has_large_numbers |= later.has_large_numbers;
        self.lacks_date_order |= later.lacks_date_order;
    }

    /// Whether the column may be text, yet some batch came as something else. It must then be read again, as text.
    pub fn lost_spellings(&self) -> bool {
        let has_words = self.has_too_many_words || !self.words.is_empty();
        let TypeCounts { numbers, dates, .. } = self.typed;
        (numbers > 0 && dates > 0) || (has_words && (numbers > 0 || dates > 0 || self.has_missing_words))
    }
}
