//! Reads a revision of the repository that holds the blueprint.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::engine::git::git;
use crate::model::location::Route;

/// A larger file is data, rather than a template or a script.
const MAX_COPIED_BYTES: u64 = 1 << 20;
const LINK_MODE: &str = "120000";

/// A tracked file that differs in the working tree, or is only in one of the two.
pub struct Edit {
    pub path: PathBuf,
    /// It is a link or it was one, and so may stand for a whole folder.
    pub is_link: bool,
}

pub struct Revision {
    pub root: PathBuf,
    commit: String,
    /// The small files, by their paths from the root, with their objects' names.
    files: BTreeMap<PathBuf, String>,
    links: BTreeSet<PathBuf>,
}

impl Revision {
    pub fn find(name: &str, folder: &Path) -> Result<Self> {
        let root = git(folder, &["rev-parse", "--show-toplevel"])
            .with_context(|| format!("`{name}` is not a file, and the blueprint is not in a Git repository"))?;
        let root = Path::new(String::from_utf8(root)?.trim_end_matches('\n')).canonicalize()?;
        let commit = commit_named(name, &root)
            .with_context(|| format!("`{name}` is neither a file nor a commit of this repository"))?;
        let listing = git(&root, &["ls-tree", "-r", "-l", "-z", &commit])?;
        let mut links = BTreeSet::new();
        let files = entries(&listing).filter_map(|entry| {
            let (facts, path) = entry.split_once('\t')?;
            let [mode, "blob", object, size] = Vec::from_iter(facts.split_whitespace())[..] else { return None };
            links.extend((mode == LINK_MODE).then(|| root.join(path)));
            (size.parse::<u64>().ok()? <= MAX_COPIED_BYTES).then(|| (PathBuf::from(path), object.to_owned()))
        });
        Ok(Self { files: files.collect(), links, root, commit })
    }

    /// Copies a file of the revision to the same place below `mirror`, if there is such a file.
    pub fn copy(&self, relative: &Path, mirror: &Path) -> Result<bool> {
        let target_of = |path: &Path| {
            let target = self.content(self.links.get(path)?)?.ok()?;
            String::from_utf8(target).ok().map(PathBuf::from)
        };
        let Some(content) = self.content(&Route::through(&self.root.join(relative), &target_of).end) else {
            return Ok(false);
        };
        let copy = mirror.join(relative);
        std::fs::create_dir_all(copy.parent().unwrap_or(mirror))?;
        std::fs::write(copy, content?)?;
        Ok(true)
    }

    fn content(&self, path: &Path) -> Option<Result<Vec<u8>>> {
        let object = self.files.get(path.strip_prefix(&self.root).ok()?)?;
        Some(git(&self.root, &["cat-file", "blob", object]))
    }

    pub fn edits(&self) -> Result<Vec<Edit>> {
        let listing = git(&self.root, &["diff", "--name-only", "--no-renames", "-z", &self.commit, "--"])?;
        let paths = entries(&listing).map(|path| self.root.join(path));
        Ok(paths.map(|path| Edit { is_link: self.links.contains(&path) || path.is_symlink(), path }).collect())
    }
}

pub fn commit_named(name: &str, folder: &Path) -> Option<String> {
    let commit = git(folder, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]).ok()?;
    Some(String::from_utf8_lossy(&commit).trim().to_owned())
}

/// A blueprint cannot name a file whose name is not UTF-8.
fn entries(listing: &[u8]) -> impl Iterator<Item = &str> {
    listing.split(|&byte| byte == 0).filter_map(|entry| str::from_utf8(entry).ok()).filter(|entry| !entry.is_empty())
}
