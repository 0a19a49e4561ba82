//! Decides from all workers' rows whether a column holds numbers, dates or text.
//!
//! A clean column is read once. Any other is read again as what it seems to be, which also finds the place of a stray
//! word among its numbers.

use super::collect::{Collector, ColumnSummary, collect};
use crate::error::Result;
use crate::input::{Batch, Cells, Kind, Numbers, Request, Table, TypeCounts, is_missing_word, is_range, parse_boolean};
use crate::peers::Peers;

/// Beside more numbers than this, a range such as `<5` is a stray word and not one of a scale of answers.
const MAX_NUMBERS_BESIDE_RANGES: usize = 20;

/// This worker's rows of a column.
pub(super) struct Column {
    pub name: String,
    /// `None` if there are more different words than a feature can have.
    pub cells: Option<Cells>,
    /// On any worker.
    pub has_large_numbers: bool,
}

/// `check` sees each batch of the first reading.
pub(super) fn read_columns(
    table: &Table,
    requests: &[Request],
    check: &(dyn Fn(&Batch) -> Result<()> + Sync),
    peers: &dyn Peers,
) -> Result<Vec<Column>> {
    let mut columns = collect(table, requests, check, peers)?;
    let read_again = |columns: &mut [(Collector, ColumnSummary)], kinds: Vec<(usize, Kind)>| -> Result<()> {
        let again: Vec<_> = kinds.iter().map(|&(index, kind)| Request::new(&requests[index].name, kind)).collect();
        if !again.is_empty() {
            let collected = collect(table, &again, &|_| Ok(()), peers)?;
            kinds.iter().zip(collected).for_each(|(&(index, _), column)| columns[index] = column);
        }
        Ok(())
    };
    let is_open = |index: &usize| matches!(requests[*index].kind, Kind::Infer | Kind::Class);
    let open: Vec<usize> = (0..requests.len()).filter(is_open).collect();
    let looks: Vec<TypeCounts> = columns.iter().map(|(_, whole)| whole.typed.and(whole.untyped)).collect();

    let mixed = open.iter().filter(|&&index| columns[index].1.lost_spellings());
    let as_text = mixed.map(|&index| (index, Kind::Text)).collect();
    read_again(&mut columns, as_text)?;

    let (mut kinds, mut dates) = (Vec::new(), Vec::new());
    for &index in &open {
        match seeming_type(&columns[index].1, looks[index]) {
            Some(Type::Numbers) => kinds.push((index, Kind::Number)),
            Some(Type::Dates) if requests[index].kind == Kind::Infer => dates.push(index),
            _ => {}
        }
    }
    let names: Vec<&str> = dates.iter().map(|&index| &requests[index].name[..]).collect();
    kinds.extend(dates.into_iter().zip(table.date_orders(&names, peers)?.into_iter().map(Kind::Date)));
    kinds.sort_by_key(|(index, _)| *index);
    read_again(&mut columns, kinds)
        .map_err(|error| error.more_help("if the column holds categories, name it with --text"))?;

    let finish = |(index, ((own, whole), request)): (usize, ((Collector, ColumnSummary), &Request))| {
        let cells =
            own.finish(&whole).map(|cells| if is_open(&index) { booleans_as_numbers(cells, &whole) } else { cells });
        Column { name: request.name.clone(), cells, has_large_numbers: whole.has_large_numbers }
    };
    Ok(columns.into_iter().zip(requests).enumerate().map(finish).collect())
}

enum Type {
    Numbers,
    Dates,
}

/// What the column has to be read as, unless it is well as it is. `rows` tells what each of its rows looks like.
fn seeming_type(whole: &ColumnSummary, rows: TypeCounts) -> Option<Type> {
    let distinct = whole.words.iter().map(|word| TypeCounts::of(word, 1)).fold(TypeCounts::default(), TypeCounts::and);
    let votes = if whole.has_too_many_words { rows } else { distinct };
    let is_scale = || {
        let ranges = whole.words.iter().filter(|word| TypeCounts::of(word, 1).others == 1 && is_range(word)).count();
        ranges == votes.others && rows.others > 1 && votes.numbers <= MAX_NUMBERS_BESIDE_RANGES
    };
    let are_seasons =
        || !whole.words.is_empty() && whole.words.iter().all(|word| is_missing_word(word) || is_season(word));
    if votes.numbers > 0 && votes.numbers >= votes.total() - votes.numbers && !is_scale() {
        Some(Type::Numbers)
    } else if whole.lacks_date_order
        || (votes.dates > 0 && votes.dates >= votes.total() - votes.dates && !are_seasons())
    {
        Some(Type::Dates)
    } else {
        None
    }
}

/// Such as `2012-13`. Those before it look like months.
fn is_season(word: &str) -> bool {
    let years = word.split_once(['-', '/']).and_then(|(first, last)| first.parse::<u16>().ok().zip(last.parse().ok()));
    years.is_some_and(|(first, last): (u16, u16)| (first % 100 + 1) % 100 == last)
}

fn booleans_as_numbers(cells: Cells, whole: &ColumnSummary) -> Cells {
    let value = |word: &String| parse_boolean(word.as_bytes()).or(is_missing_word(word).then_some(f32::NAN));
    match cells {
        Cells::Words(words) if whole.words.iter().all(|word| value(word).is_some()) => {
            let by_code: Vec<f32> = words.distinct.iter().filter_map(value).collect();
            Cells::Numbers(Numbers { values: words.into_values(&by_code), ..Numbers::default() })
        }
        other => other,
    }
}
