//! Pages that load nothing and run nothing.
//!
//! maud escapes whatever is put into a page, so only the style sheet goes in as it is.

pub mod chart;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::terminal::print_error;
use crate::model::artifact::{REPORT_MARK, is_report};
use crate::util::text::printable;

pub fn document(title: &str, body: Markup, written_at: Timestamp) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                (PreEscaped(REPORT_MARK))
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (body)
                footer.note { "Written by gpuplan " (env!("CARGO_PKG_VERSION")) " at " (written_at.strftime("%F %T UTC")) }
            }
        }
    };
    page.into_string() + "\n"
}

/// A bar for each name, with its value.
pub fn shares(values: &[(&str, f64)], spell: fn(f64) -> String) -> Markup {
    let greatest = values.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        .shares {
            @for (name, value) in values {
                span.name title=(printable(name)) { (printable(name)) }
                span { i style={ "width:" (format!("{:.1}%", 100.0 * value / greatest)) } {} }
                span.figure { (spell(*value)) }
            }
        }
    }
}

/// A slip of the hand must not cost a blueprint, a table or a page of the user's own.
pub fn check_out(out: &Path) -> Result<()> {
    let is_another_file = fs::metadata(out).is_ok_and(|file| file.is_file() && file.len() > 0) && !is_report(out);
    ensure!(!is_another_file, "{} is not a report, so it is left as it is: name another --out", out.display());
    Ok(())
}

pub fn write_out(out: &Path, text: &str) -> Result<()> {
    fs::write(out, text).with_context(|| format!("cannot write {}", out.display()))?;
    print_error(format_args!("Wrote {}", printable(&out.to_string_lossy())));
    Ok(())
}
