//! Rules and verdicts for a terminal.

use std::fmt;
use std::fmt::{Display, Formatter};

use serde_json::Value as Json;

use super::Verdict;
use crate::util::text::layout::wrap;

/// A paragraph, or nothing if there is no rule.
pub struct Shown<'a>(pub &'a [Verdict]);

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        writeln!(out, "Policy:")?;
        for verdict in self.0 {
            out.write_str(&wrap(if verdict.holds { "    holds   " } else { "    BROKEN  " }, &verdict.detail))?;
        }
        writeln!(out)
    }
}

/// A rule as it was written, and where.
pub fn limit(rule: &str, value: &Json, file: Option<&str>) -> String {
    let value = match value {
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(Json::to_string)).join(", ")),
        _ => value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string()),
    };
    format!("{rule} = {value} in {}", file.unwrap_or("[policy]"))
}
