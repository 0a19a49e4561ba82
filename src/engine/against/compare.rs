//! The changes from one blueprint to another, had the first been applied. Each is planned as if nothing existed, and
//! the two plans are compared.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::engine::planner::STORE_ADDRESS;
use crate::model::change::{Action, Change, Field, Values, changed};
use crate::model::diagnostic::KeyPath;
use crate::model::inputs::TRAINER_ADDRESS;
use crate::platform::Target;
use crate::util::text::counted;

pub struct Side<'a> {
    pub target: &'a Target,
    pub settings: Vec<(KeyPath, Json)>,
    /// Of a first apply.
    pub changes: &'a [Change],
}

impl Side<'_> {
    /// The bucket outlives any blueprint, and uploads are compared by their sources.
    fn resources(&self) -> impl Iterator<Item = &Change> {
        let is_upload = |address: &str| address.starts_with("artifacts.") || address == TRAINER_ADDRESS;
        self.changes.iter().filter(move |change| change.address != STORE_ADDRESS && !is_upload(&change.address))
    }

    fn resource(&self, address: &str) -> Option<&Change> {
        self.resources().find(|change| change.address == address)
    }

    /// The settings that are reported under one address, by their paths within it.
    fn settings_of(&self, address: &str) -> Values {
        let own = self.settings.iter().map(|(key, value)| (split(key), value)).filter(|((own, _), _)| own == address);
        own.map(|((_, path), value)| (path, value.clone())).collect()
    }
}

fn split(key: &KeyPath) -> (String, String) {
    match key.keys() {
        [table, name, rest @ ..] if table == "jobs" || table == "artifacts" => {
            (format!("{table}.{name}"), rest.join("."))
        }
        [table, rest @ ..] if !rest.is_empty() => (table.clone(), rest.join(".")),
        _ => ("blueprint".to_owned(), key.to_string()),
    }
}

/// `edited` has the inputs whose content differs, each with what is known of that. Without `old`, all is new.
pub fn compare(old: Option<&Side<'_>>, new: &Side<'_>, edited: &[(String, String)]) -> Vec<Change> {
    let Some(old) = old else { return new.resources().cloned().collect() };
    let mut changes = Vec::new();
    for gone in old.resources().filter(|gone| gone.action != Action::Run && new.resource(&gone.address).is_none()) {
        changes.push(Change::new(Action::Delete, &gone.address, "the blueprint no longer has it"));
    }
    for wanted in new.resources() {
        changes.extend(old.resource(&wanted.address).map_or_else(
            || Some(wanted.clone()),
            |earlier| difference(old.target, new.target, values(earlier), wanted),
        ));
    }
    for (name, reason) in edited {
        changes.push(Change::new(Action::Update, format!("artifacts.{name}"), reason));
    }
    let keys = new.settings.iter().chain(&old.settings);
    for address in keys.map(|(key, _)| split(key).0).collect::<BTreeSet<_>>() {
        add_settings(&mut changes, &address, old, new);
    }
    changes
}

/// A destination may be a path within either checkout, so it is compared as it was written.
fn values(change: &Change) -> Values {
    // These only choose among results, and so are left to `add_settings`.
    let chooses = |path: &str| ["require.", "search."].iter().any(|start| path.starts_with(start));
    let fields = change.fields.iter().filter(|field| !field.is_destination() && !chooses(&field.path));
    fields.map(|field| (field.path.clone(), field.after.clone())).collect()
}

fn difference(old: &Target, new: &Target, before: Values, wanted: &Change) -> Option<Change> {
    let mut fields = Field::differences(&before, &values(wanted));
    if fields.is_empty() {
        return None;
    }
    let action = if wanted.action == Action::Run { Action::Run } else { Action::Update };
    let (action, reason) =
        new.explain_edit(old, &wanted.address, &mut fields).unwrap_or_else(|| (action, changed(&fields)));
    Some(Change::new(action, &wanted.address, reason).with(fields))
}

/// Shows the edits that no plan's fields show, such as a timeout or a policy, so that none passes unseen.
fn add_settings(changes: &mut Vec<Change>, address: &str, old: &Side<'_>, new: &Side<'_>) {
    let (before, after) = (old.settings_of(address), new.settings_of(address));
    let is_job = address.starts_with("jobs.");
    if is_job && (before.is_empty() || after.is_empty()) {
        let reason = "the job has left the blueprint: it is stopped if it runs, and its results stay";
        return changes.extend(after.is_empty().then(|| Change::new(Action::Delete, address, reason)));
    }
    // A run key holds its settings in a spelling of its own, and only digests of environment variables.
    let in_run_keys = [old, new].into_iter().filter_map(|side| side.resource(address)).flat_map(values);
    let mut shown: Vec<String> = in_run_keys.map(|(path, _)| path).collect();
    for change in changes.iter() {
        if let Some(part) = change.address.strip_prefix(address).and_then(|rest| rest.strip_prefix('.')) {
            shown.push(part.to_owned());
            shown.extend(change.fields.iter().map(|field| field.path.clone()));
        }
    }
    let is_within = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let mut fields = Field::differences(&before, &after);
    fields.retain(|field| !shown.iter().any(|path| is_within(&field.path, path) || is_within(path, &field.path)));
    if fields.is_empty() {
        return;
    }
    if let Some(change) = changes.iter_mut().find(|change| change.address == address) {
        return change.fields.extend(fields);
    }
    let is_its_trial =
        |change: &&Change| change.address.strip_prefix(address).is_some_and(|rest| rest.starts_with('['));
    if let trials @ 1.. = changes.iter().filter(is_its_trial).count() {
        let reason = format!("{}, which adds {}", changed(&fields), counted(trials, "trial"));
        return changes.push(Change::new(Action::Run, address, reason).with(fields));
    }
    let reason = match () {
        () if before.is_empty() => "it is new to the blueprint".to_owned(),
        () if after.is_empty() => "it has left the blueprint".to_owned(),
        () if is_job => format!("{}, which does not run it again", changed(&fields)),
        () => changed(&fields),
    };
    changes.push(Change::new(Action::Update, address, reason).with(fields));
}
