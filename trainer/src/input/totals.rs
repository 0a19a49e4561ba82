//! Finds the row of totals that a spreadsheet puts below a table.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Origin;
use crate::error::{Error, Result, quoted};
use crate::peers::Peers;

const TOTAL_WORDS: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "total result",
    "sum",
    "gesamt",
    "gesamtergebnis",
    "summe",
    "total general",
    "total général",
    "totale",
    "totaal",
    "Итого",
    "合計",
    "合计",
    "总计",
];
/// An average or a source may follow the total.
const MAX_ROWS_BELOW: usize = 3;

pub(super) fn is_total_word(field: &[u8]) -> bool {
    let word = field.strip_suffix(b":").unwrap_or(field);
    TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total.as_bytes()))
}

/// The rows that start with a word such as `Total`, among some consecutive rows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// The words of those within a file, where they are a category like any other.
    inner: BTreeSet<String>,
    files: Vec<Ending>,
}

/// Of the rows that have been seen of one file.
#[derive(Serialize, Deserialize)]
struct Ending {
    part: usize,
    rows: usize,
    /// Those near the end: the row, its word and its place.
    totals: Vec<(usize, String, String)>,
}

impl Totals {
    pub(super) fn observe(&mut self, origin: &Origin) {
        let totals = origin.totals.iter().map(|(row, word)| (*row, word.clone(), origin.place_of_row(*row))).collect();
        self.push(Ending { part: origin.part, rows: origin.rows(), totals });
    }

    fn push(&mut self, later: Ending) {
        let earlier = self.files.pop_if(|file| file.part == later.part);
        let mut file = earlier.unwrap_or(Ending { part: later.part, rows: 0, totals: Vec::new() });
        file.totals.extend(later.totals.into_iter().map(|(row, word, place)| (file.rows + row, word, place)));
        file.rows += later.rows;
        let inner = file.totals.extract_if(.., |(row, ..)| file.rows - *row > MAX_ROWS_BELOW + 1);
        self.inner.extend(inner.map(|(_, word, _)| word));
        self.files.push(file);
    }

    /// Fails if, over all workers' rows, a file ends in a total.
    pub fn check(self, peers: &dyn Peers) -> Result<()> {
        self.find(peers)?
            .map_or(Ok(()), |found| Err(Error::new(found).help("delete the row; if it is data, move it up")))
    }

    /// Describes the first total among all workers' rows.
    pub fn find(self, peers: &dyn Peers) -> Result<Option<String>> {
        let mut whole = Self::default();
        for share in peers.gather(self)? {
            whole.inner.extend(share.inner);
            share.files.into_iter().for_each(|file| whole.push(file));
        }
        let total = |Ending { totals, .. }: &Ending| {
            let is_sole = |word: &String| totals.iter().filter(|other| other.1 == *word).count() == 1;
            let (_, word, place) = totals.iter().find(|(_, word, _)| is_sole(word) && !whole.inner.contains(word))?;
            Some(format!("{place}: the row {} looks like a spreadsheet's total", quoted(word)))
        };
        Ok(whole.files.iter().find_map(total))
    }
}
