//! A search's trials: a table with the best first, and the metric against each parameter.

use indexmap::IndexSet;
use maud::{Markup, html};
use serde_json::Value as Json;

use super::wording::measure;
use crate::cli::html::chart::{Axis, Chart};
use crate::model::blueprint::Trial;
use crate::model::run::{Leaderboard, Standing};

/// The rest are folded away.
const ROWS_SHOWN: usize = 10;
const METRICS_SHOWN: usize = 5;
const LABEL_CHARS: usize = 12;
/// Values that are this many times apart get a logarithmic axis.
const WIDE_RATIO: f64 = 20.0;

type Shown<'a> = &'a dyn Fn(&str) -> String;

/// The headings, and a row for each trial from the best on.
pub fn cells(board: &Leaderboard) -> (Vec<String>, Vec<Vec<String>>) {
    let reported = board.trials.iter().flat_map(|standing| standing.metrics.metrics.keys());
    let metrics = IndexSet::<_>::from_iter([&board.objective.metric].into_iter().chain(reported));
    let (names, metrics) = (names(board), Vec::from_iter(metrics.into_iter().take(METRICS_SHOWN)));
    let row = |standing: &Standing| {
        let values = names.iter().map(|name| standing.trial.0.get(*name).map(Trial::spell).unwrap_or_default());
        let measured = metrics.iter().map(|name| standing.metrics.held_out(name).map(measure).unwrap_or_default());
        let status = standing.status.map_or("not run".to_owned(), |status| status.to_string().replace('_', " "));
        let attempt = standing.attempt.as_ref().map(|id| id.number.to_string()).unwrap_or_default();
        values.chain(measured).chain([status, attempt]).collect()
    };
    let headings =
        names.iter().chain(&metrics).map(ToString::to_string).chain(["status", "attempt"].map(str::to_owned));
    (headings.collect(), board.ranked().into_iter().map(row).collect())
}

fn names(board: &Leaderboard) -> Vec<&String> {
    board.trials.first().into_iter().flat_map(|first| first.trial.0.keys()).collect()
}

pub fn draw(board: &Leaderboard, shown: Shown<'_>) -> Markup {
    let (headings, rows) = cells(board);
    let (best, rest) = rows.split_at(rows.len().min(ROWS_SHOWN));
    let table = |rows: &[Vec<String>]| {
        html! {
            table {
                tr { @for heading in &headings { th { (shown(heading)) } } }
                @for row in rows { tr { @for cell in row { td { (shown(cell)) } } } }
            }
        }
    };
    html! {
        .leaderboard {
            h3 { "Trials" }
            p.note { "To " (board.objective.direction) " " (shown(&board.objective.metric)) ": " (board.tally()) "." }
            (table(best))
            @if !rest.is_empty() { details { summary { "The other " (rest.len()) } (table(rest)) } }
        }
        .figures { @for name in names(board) { (plot(board, name, shown)) } }
    }
}

fn plot(board: &Leaderboard, name: &str, shown: Shown<'_>) -> Markup {
    // The best goes last, on top of the others.
    let ranked = board.ranked().into_iter().rev();
    let found: Vec<(&Json, f64)> = ranked.filter_map(|it| it.trial.0.get(name).zip(board.value_of(it))).collect();
    if found.is_empty() {
        return html! {};
    }
    let (name_shown, metric) = (shown(name), shown(&board.objective.metric));
    let (x, places) = match found.iter().map(|(value, _)| value.as_f64()).collect::<Option<Vec<_>>>() {
        Some(numbers) => {
            let [least, most] =
                [f64::min, f64::max].map(|pick| numbers.iter().copied().reduce(pick).unwrap_or_default());
            match least > 0.0 && most / least >= WIDE_RATIO {
                true => (
                    Axis::logarithmic(&name_shown, least.log10(), most.log10()),
                    numbers.into_iter().map(f64::log10).collect(),
                ),
                false => (Axis::around(&name_shown, [least, most]), numbers),
            }
        }
        None => {
            let all =
                IndexSet::<_>::from_iter(board.trials.iter().filter_map(|it| it.trial.0.get(name)).map(Trial::spell));
            let place = |(value, _): &(&Json, f64)| all.get_index_of(&Trial::spell(value)).unwrap_or_default() as f64;
            let labels = all.iter().map(|label| format!("{:.LABEL_CHARS$}", shown(label))).collect();
            (Axis::of_labels(&name_shown, labels), found.iter().map(place).collect())
        }
    };
    let points = Vec::from_iter(places.into_iter().zip(&found).map(|(place, (_, value))| [place, *value]));
    let (title, y) =
        (format!("{metric} by {name_shown}"), Axis::around(&metric, points.iter().map(|[_, value]| *value)));
    Chart { title: &title, note: "Each dot is a trial, and the orange one is the best.", x, y }.dots(&points)
}
