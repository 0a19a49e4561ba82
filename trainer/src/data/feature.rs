//! Decides what feature a column gives, if any.

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use super::collect::MAX_CATEGORIES;
use super::conversion::Integers;
use super::infer::Column;
use super::{Conversion, Values};
use crate::error::{Error, Result, quoted};
use crate::input::{Cells, Table, Words, is_missing_word};
use crate::peers::Peers;
use crate::progress;

/// In fewer rows, different values say nothing.
const MIN_ROWS_FOR_IDENTIFIERS: u64 = 20;
/// What pandas, R and Spark call a saved row index, and the like.
const INDEX_NAMES: [&str; 9] =
    ["index", "level_0", "row", "rowid", "rownames", "rownum", "rownumber", "row_num", "row_number"];
const IDENTIFIER_ENDINGS: [&str; 5] = ["id", "uid", "uuid", "guid", "idx"];

/// The training rows of a table, as the choice of features sees them.
pub(super) struct Chooser<'a> {
    pub table: &'a Table,
    /// Over all workers.
    pub rows: u64,
    pub max_bin: usize,
    pub peers: &'a dyn Peers,
}

/// What the user has said of a column.
#[derive(Clone, Copy, Default)]
pub(super) struct Mention {
    pub as_feature: bool,
    pub as_text: bool,
}

impl Chooser<'_> {
    /// `None` for an identifier or a saved row index, unless the user wants it.
    pub fn values(&self, column: &Column, mention: Mention) -> Result<Option<Values>> {
        let (name, may_drop) = (&column.name, !mention.as_feature && !mention.as_text);
        let converted = |conversion| Values::Converted { column: name.clone(), conversion };
        let is_unique = |distinct: usize| {
            self.rows >= MIN_ROWS_FOR_IDENTIFIERS && distinct as u64 > self.rows - self.rows.div_ceil(3)
        };
        Ok(match &column.cells {
            None if may_drop => None,
            None => return Err(too_many_words(self.table, name).help("leave it out, or make fewer categories of it")),
            Some(Cells::Dates(times)) => Some(converted(Conversion::for_dates(times, self.peers)?)),
            Some(Cells::Words(words)) => {
                let mut categories = categories(self.table, name, words, mention.as_text, self.peers)?;
                categories.sort_unstable();
                match categories.len() {
                    0 => Some(Values::Numbers),
                    distinct if may_drop && is_unique(distinct) => None,
                    _ => Some(Values::Words(categories)),
                }
            }
            Some(Cells::Numbers(numbers)) => {
                let is_suspect = may_drop && (is_unnamed(name) || names_an_identifier(name));
                let integers = (is_suspect || column.has_large_numbers).then(|| Integers::of(numbers, self.peers));
                let Some(integers) = integers.transpose()?.flatten() else { return Ok(Some(Values::Numbers)) };
                let distinct = integers.distinct.as_ref();
                if is_suspect && (is_unnamed(name) || distinct.is_none_or(|distinct| is_unique(distinct.len()))) {
                    return Ok(None);
                }
                Some(Conversion::for_integers(integers, self.max_bin).map_or(Values::Numbers, converted))
            }
        })
    }
}

pub(super) fn too_many_words(table: &Table, column: &str) -> Error {
    Error::new(format!("{table}, column {}: it has more than {MAX_CATEGORIES} different text values", quoted(column)))
}

/// The words that any worker's rows have, in order of appearance.
///
/// A word such as `NA` is one of them if the column has another way to spell a missing value. `NA` itself, which is
/// Namibia and North America, also is where the column `is_named_text`.
pub(super) fn categories(
    table: &Table,
    column: &str,
    words: &Words,
    is_named_text: bool,
    peers: &dyn Peers,
) -> Result<Vec<String>> {
    let counts = |word: &String| !is_missing_word(word) || words.has_nulls || (is_named_text && word == "NA");
    let used = words.distinct.iter().zip(words.counts()).filter(|(word, rows)| *rows > 0 && counts(word));
    let mut all = peers.gather(used.map(|(word, _)| word.clone()).collect::<Vec<_>>())?.concat();
    let mut seen = HashSet::default();
    all.retain(|word| seen.insert(word.clone()));

    let column = quoted(column);
    if let Some(word) = all.iter().find(|word| is_missing_word(word)) {
        let word = quoted(word);
        progress::note(format_args!("{table}: in column {column}, {word} is a value; if it is none, give it to --na"));
    }
    if let Some([first, second]) = look_alikes(&all).map(|pair| pair.map(quoted)) {
        progress::note(format_args!("{table}: in column {column}, {first} and {second} count as different values"));
    }
    Ok(all)
}

/// Two of `words` that differ only in case, Unicode form or a final period, and so may be one word mistyped.
fn look_alikes(words: &[String]) -> Option<[&str; 2]> {
    let mut seen = HashMap::<String, &str>::default();
    words.iter().find_map(|word| {
        let folded = word.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        seen.insert(folded, word).map(|earlier| [earlier, word.as_str()])
    })
}

/// What pandas and readr call a first column without a name, which is where an index is saved.
fn is_unnamed(name: &str) -> bool {
    name == "...1" || name == "Unnamed: 0" || name.starts_with("Unnamed: 0.")
}

/// Numbers that are all different may as well be measurements, so only the name can tell.
pub(super) fn names_an_identifier(name: &str) -> bool {
    // `PassengerId` and `userID` end in a word, and `paid` does not.
    let starts_word = |(index, pair): (usize, &[u8])| {
        (!pair[0].is_ascii_alphabetic() || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
            .then_some(index + 1)
    };
    let last_word =
        &name.as_bytes()[name.as_bytes().windows(2).enumerate().filter_map(starts_word).next_back().unwrap_or(0)..];
    INDEX_NAMES.iter().any(|index| name.eq_ignore_ascii_case(index))
        || IDENTIFIER_ENDINGS.iter().any(|ending| last_word.eq_ignore_ascii_case(ending.as_bytes()))
        || name.to_ascii_lowercase().starts_with("id_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_told_by_a_whole_word() {
        for name in ["id", "ID", "user_id", "PassengerId", "userID", "Order ID", "index", "RowNumber", "ID_code"] {
            assert!(names_an_identifier(name), "{name}");
        }
        for name in ["", "paid", "PAID", "humid", "heat_index", "idle", "größe", "x"] {
            assert!(!names_an_identifier(name), "{name}");
        }
    }
}
