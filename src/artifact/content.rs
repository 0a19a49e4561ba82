//! Fingerprints an artifact's files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use super::digest_cache::{DigestCache, Stamp};
use super::{Selection, is_marker};
use crate::bars;
use crate::digest::Digest;
use crate::stack::{Folder, Stack};
use crate::store::{LocalFile, Location, is_plain};

const BYTES_WORTH_A_BAR: u64 = 256 << 20;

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
        let earlier = &DigestCache::load(selection);
        let (mut unread_bytes, mut stamped) = (0, Vec::new());
        for (relative, path) in paths {
            let metadata = fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let stamp = Stamp::of(&metadata);
            let recalled = earlier.recall(&relative, &path, stamp);
            unread_bytes += if recalled.is_none() { metadata.len() } else { 0 };
            stamped.push((relative, stamp, recalled.ok_or(path)));
        }
        let progress = &match unread_bytes {
            ..BYTES_WORTH_A_BAR => ProgressBar::hidden(),
            _ => bars::of_bytes("fingerprinting", unread_bytes),
        };
        let reads = stream::iter(stamped).map(|(relative, stamp, recalled)| async move {
            let file = match recalled {
                Ok(file) => file,
                Err(path) => LocalFile::read(path, progress.clone()).await?,
            };
            anyhow::Ok((relative, stamp, file))
        });
        let (mut reads, mut files, mut known) =
            (reads.buffer_unordered(threads), BTreeMap::new(), DigestCache::default());
        while let Some((relative, stamp, file)) = reads.try_next().await? {
            known.learn(&relative, stamp, &file);
            files.insert(relative, file);
        }
        if known != *earlier {
            known.save(selection).await;
        }
        Ok(Self { digest: digest_of(&files, |_| true), files })
    }

    /// As a run key has it: without the markers that hold no data.
    pub fn digest_of_data(&self) -> Digest {
        digest_of(&self.files, |path| !is_marker(path))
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

fn digest_of(files: &BTreeMap<String, LocalFile>, counts: fn(&str) -> bool) -> Digest {
    let counted = files.iter().filter(|(path, _)| counts(path)).map(|(path, file)| (path, &file.digest));
    files.get("").map_or_else(|| Digest::of_json(&Vec::from_iter(counted)), |only| only.digest.clone())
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
    pub fn digest(&self) -> Option<&Digest> {
        match self {
            Self::Local(content) => Some(&content.digest),
            Self::Remote(digest) => Some(digest),
            Self::Unknown => None,
        }
    }
}
