//! Finds and fingerprints an artifact's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use globset::{GlobBuilder, GlobSet};

use crate::digest::Digest;
use crate::stack::{Folder, Stack};
use crate::store::{Listing, LocalFile, Location, is_plain};

/// What desktops and version control leave in a folder. It changes by itself, and is never data.
const CLUTTER: [&str; 4] = [".DS_Store", "Thumbs.db", ".git", ".gpuplan"];

/// Which files of this machine an artifact consists of.
#[derive(Clone, Debug)]
pub struct Selection {
    pub root: PathBuf,
    include: Option<GlobSet>,
    /// A store within the folder would change the folder with every upload.
    store: Option<PathBuf>,
}

impl Selection {
    pub fn file(path: PathBuf) -> Self {
        Self { root: path, include: None, store: None }
    }

    pub fn new(root: PathBuf, include: &[String], stack: &Stack) -> Result<Self, globset::Error> {
        let globs =
            include.iter().map(|glob| GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build());
        let globs = GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)?;
        let store = stack.store.bucket().is_none().then(|| stack.root().key().into());
        Ok(Self { root, include: (!include.is_empty()).then_some(globs), store })
    }

    /// The chosen files by their relative path, which is empty if the artifact is one file.
    pub fn files(&self) -> impl Iterator<Item = Result<(String, PathBuf)>> {
        let is_wanted = |found: &walkdir::DirEntry| {
            let is_clutter = CLUTTER.iter().any(|name| found.file_name() == *name);
            found.depth() == 0 || !(is_clutter || Some(found.path()) == self.store.as_deref())
        };
        let walk = walkdir::WalkDir::new(&self.root).follow_links(true).into_iter().filter_entry(is_wanted);
        walk.filter_map(|found| self.choose(found).transpose())
    }

    /// Whether a file at `path` would be chosen.
    pub fn covers(&self, path: &Path) -> bool {
        let is_included = |relative: &Path| self.include.as_ref().is_none_or(|globs| globs.is_match(relative));
        path.strip_prefix(&self.root).is_ok_and(is_included)
    }

    fn choose(&self, found: Result<walkdir::DirEntry, walkdir::Error>) -> Result<Option<(String, PathBuf)>> {
        let found = found.map_err(|error| anyhow::anyhow!("{error}"))?;
        let relative = found.path().strip_prefix(&self.root)?;
        let is_included = found.depth() == 0 || self.covers(found.path());
        if !found.file_type().is_file() || !is_included {
            return Ok(None);
        }
        let relative =
            relative.to_str().with_context(|| format!("the name {} is not UTF-8", found.path().display()))?;
        Ok(Some((relative.to_owned(), found.path().to_owned())))
    }
}

/// A local file or folder, fingerprinted.
#[derive(Clone, Debug)]
pub struct Content {
    /// By relative path. A single file has the empty path.
    pub files: BTreeMap<String, LocalFile>,
    /// A single file's own digest, or the digest of a folder's paths and contents.
    pub digest: Digest,
}

impl Content {
    pub async fn read(selection: &Selection) -> Result<Self> {
        let paths: Vec<_> = selection.files().collect::<Result<_>>()?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let reads =
            stream::iter(paths).map(|(relative, path)| async { anyhow::Ok((relative, LocalFile::read(path).await?)) });
        let files: BTreeMap<_, _> = reads.buffer_unordered(threads).try_collect().await?;
        let digest = match files.get("") {
            Some(only) => only.digest.clone(),
            None => Digest::of_json(&files.iter().map(|(path, file)| (path, &file.digest)).collect::<Vec<_>>()),
        };
        Ok(Self { files, digest })
    }

    pub fn is_folder(&self) -> bool {
        !self.files.contains_key("")
    }

    /// The content's own place in the store. A file keeps its name, since readers go by the extension.
    pub fn address(&self, stack: &Stack) -> Location {
        let name = self.files.get("").map(|only| plain_name(&only.path)).unwrap_or_default();
        stack.folder(Folder::Uploads).join(self.digest.half()).join(name)
    }
}

/// Hadoop skips files that start with `_` or `.`, and reads other characters as a glob.
fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().replace(|character| !is_plain(character), "_");
    if name.starts_with(['_', '.']) { format!("file{name}") } else { name }
}

/// What an input is, as far as a run key is concerned.
#[derive(Clone, Debug)]
pub enum Fingerprint {
    Local(Arc<Content>),
    Remote(Digest),
    /// Missing, out of reach offline, or of a kind that cannot be looked into.
    Unknown,
}

impl Fingerprint {
    pub fn of_listing(listing: &Listing) -> Self {
        let entries: Vec<_> = listing.iter().map(|(path, entry)| (path, entry.size, &entry.version)).collect();
        Self::Remote(Digest::of_json(&entries))
    }

    pub fn digest(&self) -> Option<&Digest> {
        match self {
            Self::Local(content) => Some(&content.digest),
            Self::Remote(digest) => Some(digest),
            Self::Unknown => None,
        }
    }
}
