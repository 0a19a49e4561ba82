//! Runs as rows and columns: to filter, to sort, and to write as CSV.

use std::cmp::Ordering;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::run::Run;
use crate::cli::spreadsheet::{csv, text};
use crate::model::diagnostic::suggest;

/// A column can be named without these, which are tried in this order.
const GROUPS: [&str; 4] = ["", "metrics.", "trial.", "params."];

/// Such as `auc>0.7` or `status=failed`.
#[derive(Clone)]
pub struct Filter {
    column: String,
    accepts: &'static [Ordering],
    value: Json,
}

impl FromStr for Filter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        use Ordering::*;
        const HELP: &str = "write it like 'auc>0.7' or status=failed, with one of = != < <= > >=";
        let signs: [(_, &[_]); 7] = [
            (">=", &[Greater, Equal]),
            ("<=", &[Less, Equal]),
            ("!=", &[Less, Greater]),
            ("==", &[Equal]),
            ("=", &[Equal]),
            (">", &[Greater]),
            ("<", &[Less]),
        ];
        let (column, rest) = text.split_at(text.find(['=', '!', '<', '>']).ok_or(HELP)?);
        let (value, accepts) =
            signs.into_iter().find_map(|(sign, it)| Some((rest.strip_prefix(sign)?, it))).ok_or(HELP)?;
        let is_sound = !column.trim().is_empty() && !value.starts_with(['=', '<', '>']);
        is_sound.then(|| Self { column: column.trim().to_owned(), accepts, value: value.trim().into() }).ok_or(HELP)
    }
}

pub struct Table {
    rows: Vec<(Run, IndexMap<String, Json>)>,
    /// Of all the runs, whichever are left.
    columns: IndexSet<String>,
}

impl Table {
    pub fn of(runs: impl Iterator<Item = Run>) -> Self {
        let rows = Vec::from_iter(runs.map(|run| (run.columns(), run)).map(|(cells, run)| (run, cells)));
        Self { columns: rows.iter().flat_map(|(_, cells)| cells.keys().cloned()).collect(), rows }
    }

    fn column(&self, name: &str) -> Result<String> {
        let found = GROUPS.iter().map(|group| format!("{group}{name}")).find(|it| self.columns.contains(it));
        found.or(self.columns.is_empty().then(String::new)).with_context(|| {
            let short =
                self.columns.iter().map(|it| GROUPS[1..].iter().find_map(|group| it.strip_prefix(group)).unwrap_or(it));
            format!("no run has `{name}`; {}", suggest(name, short, ""))
        })
    }

    /// A run that lacks the column is left out.
    pub fn filter(&mut self, Filter { column: name, accepts, value }: &Filter) -> Result<()> {
        let column = self.column(name)?;
        let mut cells = self.rows.iter().filter_map(|(_, cells)| cells.get(&column));
        let is_mistyped = number(value).is_none() && cells.any(Json::is_number);
        ensure!(!is_mistyped, "`{name}` is a number, and {value} is not: write it like 0.7");
        let holds = |cell: &Json| !cell.is_null() && accepts.contains(&compare(cell, value));
        self.rows.retain(|(_, cells)| cells.get(&column).is_some_and(holds));
        Ok(())
    }

    pub fn keep_last(&mut self, count: usize) {
        self.rows.drain(..self.rows.len().saturating_sub(count));
    }

    /// Those that lack the column come last in either direction, and equals keep their order.
    pub fn sort(&mut self, name: Option<&str>, is_reversed: bool) -> Result<()> {
        let Some(name) = name else {
            if is_reversed {
                self.rows.reverse();
            }
            return Ok(());
        };
        let column = self.column(name)?;
        self.rows.sort_by(|(_, one), (_, other)| {
            match [one, other].map(|it| it.get(&column).filter(|cell| !cell.is_null())) {
                [Some(one), Some(other)] if is_reversed => compare(other, one),
                [Some(one), Some(other)] => compare(one, other),
                [one, other] => one.is_none().cmp(&other.is_none()),
            }
        });
        Ok(())
    }

    pub fn into_runs(self) -> Vec<Run> {
        self.rows.into_iter().map(|(run, _)| run).collect()
    }

    pub fn csv(&self) -> Result<String> {
        if self.columns.is_empty() {
            return Ok(String::new());
        }
        let row = |cells: &IndexMap<_, _>| {
            self.columns.iter().map(|name| cells.get(name).map(text).unwrap_or_default()).collect()
        };
        csv([self.columns.iter().cloned().collect()].into_iter().chain(self.rows.iter().map(|(_, cells)| row(cells))))
    }
}

fn number(cell: &Json) -> Option<f64> {
    cell.as_f64().or_else(|| cell.as_str()?.parse().ok().filter(|number: &f64| number.is_finite()))
}

/// Numbers come before text.
fn compare(one: &Json, other: &Json) -> Ordering {
    match (number(one), number(other)) {
        (Some(one), Some(other)) => (one + 0.0).total_cmp(&(other + 0.0)),
        (None, None) => text(one).cmp(&text(other)),
        (one, other) => one.is_none().cmp(&other.is_none()),
    }
}
