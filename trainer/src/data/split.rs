//! Which rows are held out. A row's lot depends on its number in the whole table, or on its group, and on the seed.

use std::fmt;
use std::str::FromStr;

use super::Targets;
use crate::error::Result;
use crate::input::{Date, DateOrders, DecimalMark, Kind, Numbers, Request, Table};
use crate::peers::Peers;
use crate::random::{Key, Purpose, RowSample};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Holdout {
    Share(f64),
    /// The rows whose value in `column` is `from` or more, which is a date or a number.
    From {
        column: String,
        from: String,
    },
}

enum Bound {
    Date(i64),
    Number(f64),
}

impl Bound {
    fn parse(text: &str) -> Option<Self> {
        let number = DecimalMark::Point.parse(text.as_bytes()).map(Self::Number);
        number.or_else(|| Date::parse(text.as_bytes())?.read(DateOrders::ANY).map(Self::Date))
    }
}

impl FromStr for Holdout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((column, from)) = text.rsplit_once(">=") else {
            let share = text.trim().parse().ok().filter(|share| *share > 0.0 && *share < 1.0);
            return share.map(Self::Share).ok_or("give a share between 0 and 1, or 'COLUMN>=VALUE' in quotes");
        };
        Bound::parse(from.trim()).ok_or("hold out from a number, or from a date such as 2013-11-01")?;
        Ok(Self::From { column: column.trim().to_owned(), from: from.trim().to_owned() })
    }
}

impl fmt::Display for Holdout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Share(share) => share.fmt(formatter),
            Self::From { column, from } => write!(formatter, "{column}>={from}"),
        }
    }
}

impl Holdout {
    /// For the column that it goes by, if any.
    pub(super) fn request(&self, table: &Table, peers: &dyn Peers) -> Result<Option<Request>> {
        let Self::From { column, from } = self else { return Ok(None) };
        table.require(column, "which --holdout names")?;
        let kind = match Bound::parse(from) {
            Some(Bound::Date(_)) => Kind::Date(table.date_orders(&[column], peers)?[0]),
            _ => Kind::Number,
        };
        Ok(Some(Request::new(column, kind)))
    }

    /// Whether each row is held out. `values` answers [`Self::request`]; a row without one is trained on.
    pub(super) fn takes(&self, targets: &Targets, values: &Numbers, seed: u64, peers: &dyn Peers) -> Result<Vec<bool>> {
        let labelled = targets.labelled();
        let mut next_row = peers.first_row(labelled.iter().filter(|&&is_labelled| is_labelled).count())?;
        let bound = if let Self::From { from, .. } = self { Bound::parse(from) } else { None };
        let key = Key::new(seed, Purpose::Holdout);
        let mut takes = |row: usize| match (self, &bound) {
            (Self::Share(share), _) => {
                next_row += 1;
                let number = targets.groups.as_ref().map_or(next_row - 1, |groups| groups[row] as u64);
                RowSample::new(key, *share).takes(number)
            }
            (_, Some(Bound::Date(from))) => values.whole(row).is_some_and(|time| time >= *from),
            (_, Some(Bound::Number(from))) => {
                values.whole(row).map_or(values.values[row] >= *from as f32, |whole| whole as f64 >= *from)
            }
            (_, None) => false,
        };
        Ok(labelled.into_iter().enumerate().map(|(row, is_labelled)| is_labelled && takes(row)).collect())
    }
}

/// Each row's fold. A group stays together. Otherwise the folds get equal shares of each of the `classes`, of which a
/// regression has one.
pub(crate) fn assign_folds(
    targets: &Targets,
    folds: u64,
    classes: usize,
    seed: u64,
    peers: &dyn Peers,
) -> Result<Vec<u64>> {
    let key = Key::new(seed, Purpose::Folds);
    if let Some(groups) = &targets.groups {
        return Ok(groups.iter().map(|&group| key.with(group as u64).bits() % folds).collect());
    }
    let class_of = |label: &f32| (label.round() as usize).min(classes - 1);
    let mut counts = vec![0u64; classes];
    targets.labels.iter().for_each(|label| counts[class_of(label)] += 1);
    let by_worker = peers.gather(counts)?;
    let before = |class: usize| by_worker[..peers.rank()].iter().filter_map(|counts| counts.get(class)).sum();
    let mut next: Vec<u64> = (0..classes).map(before).collect();
    let fold = |class: usize| {
        // Each run of as many rows as there are folds is dealt out from a random fold on.
        let (run, place) = (next[class] / folds, next[class] % folds);
        next[class] += 1;
        (key.with(class as u64).with(run).bits() % folds + place) % folds
    };
    Ok(targets.labels.iter().map(class_of).map(fold).collect())
}
