//! Tells whether two blueprints have the same inputs, where the data may be absent.
//!
//! An input is the same if it is named alike and no tracked file of it was edited. Only when both blueprints are
//! files, with different files beside them, is any content read.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::earlier::Earlier;
use super::git::Edit;
use crate::engine::input::Checked;
use crate::model::artifact::{Content, Fingerprint};
use crate::model::desired::Source;
use crate::model::inputs::Inputs;
use crate::model::location::Route;
use crate::util::digest::Digest;
use crate::util::text::counted;

#[derive(Default)]
pub struct Compared {
    /// Their fingerprints stand for nothing but being equal or not.
    pub old: Inputs,
    pub new: Inputs,
    /// Each input that differs, and how.
    pub edited: Vec<(String, String)>,
}

pub async fn compare(old: &Checked, new: &Checked, earlier: &Earlier) -> Result<Compared> {
    let stand_in = |name: &str, version: &str| Fingerprint::Remote(Digest::of_json(&(name, version)));
    let mut compared = Compared::default();
    compared.old.artifacts.extend(old.desired.artifacts.keys().map(|name| (name.clone(), stand_in(name, "old"))));
    for name in new.desired.artifacts.keys() {
        let edit = edit(name, old, new, earlier).await?;
        compared.new.artifacts.insert(name.clone(), stand_in(name, if edit.is_some() { "new" } else { "old" }));
        compared.edited.extend(edit.map(|edit| (name.clone(), edit)));
    }
    Ok(compared)
}

async fn edit(name: &str, old: &Checked, new: &Checked, earlier: &Earlier) -> Result<Option<String>> {
    let Some(before) = old.desired.artifacts.get(name) else { return Ok(None) };
    let after = &new.desired.artifacts[name];
    if let (Source::Local(before), Source::Local(after), None) = (&before.source, &after.source, &earlier.mirror)
        && before.root != after.root
    {
        let is_same = Content::read(before).await?.digest == Content::read(after).await?.digest;
        return Ok((!is_same).then(|| "its content changed".to_owned()));
    }
    let include = |side: &Checked| side.loaded.blueprint.artifacts.get(name).map(|written| written.include.clone());
    let (from, to) = (spelling(&before.source, &old.desired.folder), spelling(&after.source, &new.desired.folder));
    if from != to && before.source.to_string() != after.source.to_string() {
        return Ok(Some(format!("it was {from}, and is now {to}")));
    }
    if include(old) != include(new) {
        return Ok(Some("it includes other files".to_owned()));
    }
    Ok(match edited_parts(&after.source, &earlier.edits)[..] {
        [] => None,
        [only] => Some(format!("{} changed", relative(only, &new.desired.folder).display())),
        ref several => Some(format!("{} changed in {to}", counted(several.len(), "tracked file"))),
    })
}

fn edited_parts<'a>(source: &Source, edits: &'a [Edit]) -> Vec<&'a Path> {
    let (starts, selection) = match source {
        Source::Local(selection) if !edits.is_empty() => {
            (selection.links().chain([selection.root.clone()]).collect(), Some(selection))
        }
        Source::Missing(path) => (vec![PathBuf::from(path.key())], None),
        _ => return Vec::new(),
    };
    let routes = Vec::from_iter(starts.iter().map(|start| (start, Route::on_disk(start))));
    let is_part = |edit: &&Edit| {
        let mut names = routes.iter().filter_map(|(start, route)| Some(start.join(route.reaches(&edit.path)?)));
        names.any(|name| {
            let name = name.components().as_path();
            selection.is_none_or(|all| all.covers(name) || (edit.is_link && all.is_worth_visiting(name)))
        })
    };
    edits.iter().filter(is_part).map(|edit| edit.path.as_path()).collect()
}

fn spelling(source: &Source, folder: &Path) -> String {
    match source {
        Source::Local(_) | Source::Missing(_) => relative(source.to_string().as_ref(), folder).display().to_string(),
        Source::Remote(..) | Source::Opaque(_) => source.to_string(),
    }
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    let mut ancestors = folder.ancestors().enumerate();
    let found = ancestors.find_map(|(depth, ancestor)| Some((depth, path.strip_prefix(ancestor).ok()?)));
    found.map_or_else(|| path.to_owned(), |(depth, rest)| PathBuf::from("../".repeat(depth)).join(rest))
}
