//! What stands for an artifact's content.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::listing::LocalFile;
use super::remote::is_marker;
use crate::model::location::{Location, is_plain};
use crate::model::stack::{Folder, Stack};
use crate::util::digest::Digest;

/// A local file or folder, fingerprinted.
#[derive(Clone, Debug)]
pub struct Content {
    /// By relative path. A single file has the empty path.
    pub files: BTreeMap<String, LocalFile>,
    /// A single file's own digest, or the digest of a folder's paths and contents.
    pub digest: Digest,
}

impl Content {
    pub fn of(files: BTreeMap<String, LocalFile>) -> Self {
        Self { digest: digest_of(&files, |_| true), files }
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
