//! Lines, tables and figures that read well at 80 columns. Whatever goes through here is made printable.

use jiff::{SignedDuration, Timestamp};

use super::printable;

const WIDTH: usize = 80;
pub const UNKNOWN: &str = "-";

/// `text` after `lead`, broken between words. Later lines start below the text.
pub fn wrap(lead: &str, text: &str) -> String {
    wrap_items(lead, text.split(' '), " ")
}

/// Breaks only between items.
pub fn wrap_items(lead: &str, items: impl IntoIterator<Item = impl AsRef<str>>, gap: &str) -> String {
    let mut text = printable(lead);
    let indent = text.chars().count();
    let mut column = None;
    for item in items {
        let item = printable(item.as_ref());
        let length = item.chars().count();
        let start = match column {
            None => indent,
            Some(column) if column + gap.len() + length <= WIDTH || !may_start_a_line(&item) => {
                text += gap;
                column + gap.len()
            }
            Some(_) => {
                text += &format!("\n{:indent$}", "");
                indent
            }
        };
        text += &item;
        column = Some(start + length);
    }
    text + "\n"
}

/// There, even after spaces, `::` would be a command to a CI runner.
fn may_start_a_line(item: &str) -> bool {
    !item.trim().is_empty() && !item.trim_start().starts_with("::")
}

/// One line for each row, with its cells in columns.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn moment(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// In its two largest units.
pub fn length(time: SignedDuration) -> String {
    match time.as_secs() {
        ..1 => format!("{:.1}s", time.as_secs_f64().max(0.0)),
        seconds @ ..3600 => format!("{:#}", SignedDuration::from_secs(seconds)),
        _ => format!("{:#}", SignedDuration::from_mins(time.as_mins())),
    }
}

pub fn hourly(usd: Option<f64>) -> String {
    usd.map_or_else(|| "an unknown price".to_owned(), |usd| format!("about ${usd:.2} an hour"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_break_never_starts_a_workflow_command() {
        for padding in 60..80 {
            let wrapped = wrap("  - ", &format!("{}  ::error::x \t::warning::y", "a".repeat(padding)));
            assert!(wrapped.lines().all(|line| !line.trim_start().starts_with("::")), "{wrapped}");
        }
        assert_eq!(wrap("- ", &format!("{} b c", "a".repeat(76))), format!("- {} b\n  c\n", "a".repeat(76)));
    }
}
