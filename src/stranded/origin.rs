//! Which blueprint a stack was applied from. It tells a renamed stack from another team's in the same store.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use bytes::Bytes;

use crate::blueprint::{Loaded, Variable};
use crate::digest::Digest;
use crate::stack::Folder;
use crate::store::Condition;
use crate::world::{World, host};

/// Stores keep these, so how one is derived must stay.
#[derive(Debug, PartialEq, Eq)]
pub struct Origin(Digest);

impl Origin {
    pub const FILE_PREFIX: &str = "blueprint-";

    /// Values from outside that go into the name or the store count too: each chooses a stack of its own.
    pub fn of(file: &Path, loaded: &Loaded) -> Self {
        let blueprint = &loaded.blueprint;
        let identity = [Some(&blueprint.name), blueprint.store.as_ref()];
        let text =
            |variable: &Variable| variable.value.as_str().map_or_else(|| variable.value.to_string(), str::to_owned);
        let given = loaded.variables.iter().filter(|variable| variable.given.is_some()).map(text);
        let mut choices =
            Vec::from_iter(given.filter(|value| identity.iter().flatten().any(|key| key.contains(value))));
        choices.sort();
        Self(Digest::of_json(&(address(&loaded.folder), file.file_name().map(|name| name.to_string_lossy()), choices)))
    }

    pub fn file_name(&self) -> String {
        format!("{}{}", Self::FILE_PREFIX, self.0.half())
    }

    pub async fn record(&self, world: &World) -> Result<()> {
        let marker = world.stack.folder(Folder::Places).join(self.file_name());
        world.storage.put(&marker, Bytes::new(), Condition::Always).await.map(drop)
    }
}

/// The same in every clone of a repository. Outside one, a folder is known only to its machine.
fn address(folder: &Path) -> (String, String) {
    let in_repository = || {
        let root = folder.ancestors().find(|root| root.join(".git").exists())?;
        let mut git = Command::new("git");
        let url =
            git.args(["config", "--get", "remote.origin.url"]).current_dir(root).stdin(Stdio::null()).output().ok()?;
        let repository = repository_name(str::from_utf8(&url.stdout).ok()?)?;
        Some((repository, folder.strip_prefix(root).ok()?.display().to_string()))
    };
    in_repository().unwrap_or_else(|| (host(), folder.display().to_string()))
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
