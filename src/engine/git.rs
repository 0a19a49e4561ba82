//! Asks Git about the repository that holds the blueprint.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Checked;
use crate::model::desired::Source;
use crate::model::run::Commit;

/// `None` outside a repository, and before its first commit.
pub fn commit_of(Checked { loaded, desired, .. }: &Checked) -> Option<Commit> {
    let line =
        |arguments: &[&str]| Some(String::from_utf8(git(&loaded.folder, arguments).ok()?).ok()?.trim_end().to_owned());
    let commit = line(&["rev-parse", "--verify", "HEAD"])?;
    let root = Path::new(&line(&["rev-parse", "--show-toplevel"])?).canonicalize().ok()?;
    // The store, a saved plan and a published model are untracked too, and say nothing about what ran.
    let read = Vec::from_iter(loaded.files.iter().filter_map(|file| file.canonicalize().ok()));
    let is_read = |file: &Path| {
        let mut sources = desired.artifacts.values().map(|artifact| &artifact.source);
        read.iter().any(|own| own == file) || sources.any(|it| matches!(it, Source::Local(files) if files.covers(file)))
    };
    let is_dirty = |entry: &str| entry.strip_prefix("?? ").is_none_or(|untracked| is_read(&root.join(untracked)));
    let status = git(&root, &["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]);
    let dirty = status.map_or(true, |listing| String::from_utf8_lossy(&listing).split_terminator('\0').any(is_dirty));
    Some(Commit { commit, dirty })
}

pub fn git(folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    // It only reads, and uses no network.
    command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_LAZY_FETCH", "1");
    let output = command.args(arguments).current_dir(folder).stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
