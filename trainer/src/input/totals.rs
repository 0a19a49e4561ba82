//! Finds the row of totals that a spreadsheet puts below a table.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Origin;
use crate::error::{Error, Result, quoted};
use crate::peers::Peers;

const TOTAL_WORDS: [&str; 5] = ["total", "totals", "grand total", "total result", "sum"];

pub(super) fn is_total_word(field: &[u8]) -> bool {
    let word = field.strip_suffix(b":").unwrap_or(field);
    TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total.as_bytes()))
}

/// The rows that start with a word such as `Total`, among some consecutive rows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// The words of those within a file, where they are a category like any other.
    inner: BTreeSet<String>,
    /// For each file, its number and, if its last row so far is such a row, the word and the place.
    endings: Vec<(usize, Option<(String, String)>)>,
}

impl Totals {
    pub(super) fn observe(&mut self, origin: &Origin) {
        let Some(last) = origin.rows().checked_sub(1) else { return };
        let mut ending = None;
        for (row, word) in &origin.totals {
            match *row == last {
                true => ending = Some((word.clone(), origin.place_of_row(last))),
                false => drop(self.inner.insert(word.clone())),
            }
        }
        self.push((origin.part, ending));
    }

    fn push(&mut self, ending: (usize, Option<(String, String)>)) {
        if let Some((_, Some((word, _)))) = self.endings.pop_if(|(part, _)| *part == ending.0) {
            self.inner.insert(word);
        }
        self.endings.push(ending);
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
            share.endings.into_iter().for_each(|ending| whole.push(ending));
        }
        let mut endings = whole.endings.into_iter().filter_map(|(_, ending)| ending);
        let total = endings.find(|(word, _)| !whole.inner.contains(word));
        Ok(total
            .map(|(word, place)| format!("{place}: the last row, {}, looks like a spreadsheet's total", quoted(&word))))
    }
}
