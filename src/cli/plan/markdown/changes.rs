//! A comment's changes: what is destroyed, then the jobs, then the rest.

use serde_json::Value as Json;

use super::{Comment, at_most};
use crate::cli::plan::text::shown;
use crate::model::change::{Action, Change, Field};
use crate::util::digest;

impl Comment<'_> {
    pub(super) fn changes(&self) -> String {
        let title = |change: &Change| match change.action {
            Action::Replace | Action::Delete => "Replaced or deleted",
            _ if change.address.starts_with("jobs.") => "Jobs",
            _ => "Created or updated",
        };
        let section = |wanted| {
            let changes = self.report.shown_changes().filter(|change| title(change) == wanted);
            self.section(wanted, changes.map(|change| self.change(change)))
        };
        let sections = ["Replaced or deleted", "Jobs", "Created or updated"].into_iter().map(section);
        Vec::from_iter(sections.filter(|section| !section.is_empty())).join("\n")
    }

    fn change(&self, Change { address, action, reason, fields }: &Change) -> String {
        // What is new has only settings, and those are folded away. Only a first run sets its `kind`.
        let is_new =
            *action == Action::Create || fields.iter().any(|field| field.path == "kind" && field.before.is_null());
        let is_first_digest =
            |field: &Field| field.before.is_null() && is_digest(&field.after) && field.path == "digest";
        let mut differences = Vec::from_iter(fields.iter().filter(|field| !is_new && !is_first_digest(field)));
        differences.sort_by_key(|field| !field.forces_replacement);
        let lines = at_most(self.detail.fields, differences.into_iter().map(|field| self.field(field)));
        let lines: String = lines.map(|line| format!("\n  - {line}")).collect();
        format!("**{action}** {}: {}{lines}", self.pen.code(address), self.pen.prose(reason))
    }

    fn field(&self, Field { path, before, after, forces_replacement }: &Field) -> String {
        let code = |value: &Json| self.pen.code(&value.as_str().map_or_else(|| shown(value), str::to_owned));
        let difference = match (before, after) {
            (Json::Null, _) if is_digest(after) => " is new".to_owned(),
            (_, Json::Null) if is_digest(before) => " is gone".to_owned(),
            _ if before == after || is_digest(before) || is_digest(after) => " changed".to_owned(),
            (Json::Null, _) => format!(" = {}", code(after)),
            (_, Json::Null) => format!(": {} → unset", code(before)),
            (Json::Array(old), Json::Array(new)) => {
                format!(": {} → {}", self.pen.code(&unshared(old, new)), self.pen.code(&unshared(new, old)))
            }
            _ => format!(": {} → {}", code(before), code(after)),
        };
        let forces = if *forces_replacement { " **forces replacement**" } else { "" };
        format!("{}{difference}{forces}", self.pen.code(path))
    }
}

fn is_digest(value: &Json) -> bool {
    let digits = value.as_str().and_then(|text| text.strip_prefix(digest::LABEL));
    digits.is_some_and(|digits| digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// A list without the start and the end that it shares with another, so that one changed argument stands out.
fn unshared(own: &[Json], other: &[Json]) -> String {
    let start = own.iter().zip(other).take_while(|(own, other)| own == other).count();
    let end =
        own[start..].iter().rev().zip(other[start..].iter().rev()).take_while(|(own, other)| own == other).count();
    let gap = |length: usize| (length > 0).then(|| "…".to_owned());
    let items = gap(start).into_iter().chain(own[start..own.len() - end].iter().map(shown)).chain(gap(end));
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// The lines of a diff.
pub fn every_field(change: &Change) -> Option<Vec<String>> {
    let lines = change.fields.iter().flat_map(|Field { path, before, after, .. }| {
        let sides = [('-', before), ('+', after)].into_iter().filter(|(_, value)| !value.is_null());
        sides.map(move |(sign, value)| format!("{sign} {path} = {}", shown(value)))
    });
    let title = format!("# {} {}", change.action, change.address);
    (!change.fields.is_empty()).then(|| std::iter::once(title).chain(lines).collect())
}
