//! Which blueprint a stack was applied from. It tells a renamed stack from another team's in the same store.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::blueprint::{Loaded, Variable};
use crate::model::record::Record;
use crate::model::stack::{Folder, ORIGIN_PREFIX};
use crate::platform::World;
use crate::util::digest::Digest;
use crate::util::machine::host;

/// Stores keep these, so how one is derived must stay.
#[derive(Debug)]
pub struct Origin {
    digest: Digest,
    note: Note,
    /// Where `note.file` starts on this machine.
    root: PathBuf,
}

/// What a marker holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Note {
    /// The repository, or else the machine.
    home: String,
    file: String,
    /// Those that go into the name or the store, so that the file can stand for several stacks.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    variables: BTreeSet<String>,
}

impl Record for Note {
    const FORMAT_VERSION: u32 = 1;
}

impl Origin {
    /// Values from outside that go into the name or the store count too: each chooses a stack of its own.
    pub fn of(file: &Path, loaded: &Loaded) -> Self {
        let chooses =
            |variable: &&Variable| variable.given.is_some() && loaded.identity_variables.contains(&variable.name);
        let mut choices =
            Vec::from_iter(loaded.variables.iter().filter(chooses).map(|variable| variable.value.to_string()));
        choices.sort();
        let (home, root) = repository(&loaded.folder).unwrap_or_else(|| (host(), Path::new("")));
        let folder = loaded.folder.strip_prefix(root).unwrap_or(&loaded.folder);
        let name = file.file_name().unwrap_or_default();
        let digest = Digest::of_json(&((&home, folder.to_string_lossy()), name.to_string_lossy(), choices));
        let file = folder.join(name).to_string_lossy().into();
        let variables = loaded.identity_variables.iter().cloned().collect();
        Self { digest, note: Note { home, file, variables }, root: root.to_owned() }
    }

    pub fn file_name(&self) -> String {
        format!("{ORIGIN_PREFIX}{}", self.digest.half())
    }

    /// Whether a stack with these markers was applied from this file only before an edit that changed which variables
    /// go into its name or store.
    pub fn was(&self, markers: &[Note]) -> bool {
        let Note { home, file, variables } = &self.note;
        let own = Vec::from_iter(markers.iter().filter(|other| (home, file) == (&other.home, &other.file)));
        !own.is_empty() && own.iter().all(|other| other.variables != *variables)
    }

    /// Whether another blueprint is gone from this repository or machine, and so may have become this one.
    pub fn may_have_been(&self, other: &Note) -> bool {
        other.home == self.note.home && other.file != self.note.file && !self.root.join(&other.file).exists()
    }

    pub async fn record(&self, world: &World) -> Result<()> {
        world.storage.write(&world.stack.folder(Folder::Places).join(self.file_name()), &self.note).await
    }
}

/// Its name, which is the same in every clone, and its root.
fn repository(folder: &Path) -> Option<(String, &Path)> {
    let root = folder.ancestors().find(|root| root.join(".git").exists())?;
    let mut git = Command::new("git");
    let url =
        git.args(["config", "--get", "remote.origin.url"]).current_dir(root).stdin(Stdio::null()).output().ok()?;
    Some((repository_name(str::from_utf8(&url.stdout).ok()?)?, root))
}

/// `OWNER/NAME`, which a URL has whatever its protocol and credentials.
fn repository_name(url: &str) -> Option<String> {
    let mut parts = url.trim().trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
    let (name, owner) = (parts.next()?, parts.next()?);
    Some(format!("{owner}/{name}").to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_of_a_repository_gives_the_same_name() {
        for url in [
            "git@example.com:Acme/ml.git\n",
            "https://ci:token@example.com/acme/ml/",
            "ssh://git@example.com:22/acme/ml",
        ] {
            assert_eq!(repository_name(url).as_deref(), Some("acme/ml"));
        }
        assert_eq!(repository_name(""), None);
    }
}
