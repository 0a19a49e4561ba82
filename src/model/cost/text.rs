//! A cost for a terminal.

use std::fmt;
use std::fmt::{Display, Formatter};

use super::{Cost, rounded};
use crate::util::text::layout::{wrap, wrap_items};

/// A paragraph, or nothing if there is nothing to say.
pub struct Shown<'a>(pub &'a Cost);

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Cost { last_run_usd, lines, basis, .. } = self.0;
        if basis.is_none() && last_run_usd.is_none() {
            return Ok(());
        }
        writeln!(out, "Cost: {}", self.headline())?;
        let width = lines.iter().map(|line| line.subject.chars().count()).max().unwrap_or_default();
        let has_prices = lines.iter().any(|line| line.hourly_usd.is_some());
        for line in lines {
            let hourly = line.hourly_usd.map_or("unknown".to_owned(), |hourly| format!("${hourly:.2}/h"));
            let hourly = if has_prices { format!("{hourly:>9}  ") } else { String::new() };
            let lead = format!("    {:width$}  {hourly}", line.subject);
            out.write_str(&wrap_items(&lead, line.detail.split_inclusive([',', ';']).map(str::trim), " "))?;
        }
        if let Some(amount) = last_run_usd {
            writeln!(out, "    the last run cost about {}", at_most(*amount))?;
        }
        basis.iter().flat_map(|basis| basis.split("; ")).try_for_each(|note| out.write_str(&wrap("    ", note)))?;
        writeln!(out)
    }
}

impl Shown<'_> {
    fn headline(&self) -> String {
        let Cost { hourly_usd, max_usd, gpu_hours, lines, .. } = self.0;
        if lines.is_empty() {
            return "nothing".to_owned();
        }
        let gpu_hours = gpu_hours.filter(|&hours| hours > 0.0).map(|hours| {
            let hours = (hours * 100.0).round() / 100.0;
            format!("{hours} GPU-hour{}", if hours == 1.0 { "" } else { "s" })
        });
        let hourly = hourly_usd.map_or("unknown".to_owned(), |hourly| format!("about ${hourly:.2} an hour"));
        match Vec::from_iter(max_usd.map(at_most).into_iter().chain(gpu_hours)).join(" and ") {
            bounds if bounds.is_empty() => hourly,
            bounds => format!("{hourly}; at most {bounds} by the deadline"),
        }
    }
}

/// Rounded up to a cent, so that what is over a limit never reads as equal to it.
pub fn at_most(amount: f64) -> String {
    format!("${:.2}", rounded(amount * 100.0).ceil() / 100.0)
}

/// With as many decimals as it needs, from two to four.
pub fn price(amount: f64) -> String {
    let digits = format!("{amount:.4}");
    format!("${}", digits.strip_suffix("00").or(digits.strip_suffix('0')).unwrap_or(&digits))
}
