//! Keeps users' text from running as a formula when a spreadsheet opens a CSV file.

use std::borrow::Cow;

/// With an apostrophe in front, if it would run. Numbers, and keys such as `@name` or `-x7Qz`, can call nothing, and
/// are left as they are so that the file still joins with its source.
pub fn as_text(cell: &str) -> Cow<'_, str> {
    let start = cell.trim_start();
    let is_in_keys = |character: char| character.is_alphanumeric() || " _-.,:/@#%$€£".contains(character);
    let would_run = match start.split_at_checked(1) {
        Some(("=", rest)) => !rest.is_empty(),
        Some(("+" | "-" | "@", rest)) => {
            !rest.chars().all(is_in_keys) && start.replace(',', ".").trim().parse::<f64>().is_err()
        }
        _ => false,
    };
    if would_run { format!("'{cell}").into() } else { cell.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_run_is_changed() {
        for cell in ["=1+1", " =A1", "\t=A1", "@SUM(A1)", "+1+1", "-2*3", "+cmd|' /C calc'!A0", "-A1&B1"] {
            assert_eq!(as_text(cell), format!("'{cell}"));
        }
        for cell in ["", "-", "=", "-5", "+1.5e+3", "-1,5", "@name", "-x7Qz_a", "+44 20 7946 0958", "a=b", "é"] {
            assert_eq!(as_text(cell), cell);
        }
    }
}
