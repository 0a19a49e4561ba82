//! The digests of files that have been read before, kept in this machine's cache so that they are not read again.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::model::artifact::{LocalFile, Selection};
use crate::model::record::Record;
use crate::util::digest::Digest;
use crate::util::machine::cache_folder;

/// Some file systems keep time this coarsely, so a file that is younger can change and keep its times.
const SETTLING_SECONDS: i64 = 2;
/// Below this, reading the files takes no longer than reading their digests. Opening one counts as reading a page.
const MIN_BYTES_WORTH_KEEPING: u64 = 1 << 20;
const PAGE_BYTES: u64 = 4096;

/// Any write changes the time of the last status change, and no program can set that back.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
    modified: (i64, i64),
}

impl Stamp {
    /// `None` for a file that has changed too recently to be trusted.
    pub fn of(file: &fs::Metadata) -> Option<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().cast_signed();
        let (changed, modified) = ((file.ctime(), file.ctime_nsec()), (file.mtime(), file.mtime_nsec()));
        let stamp = Self { size: file.len(), inode: file.ino(), changed, modified };
        (changed.0 + SETTLING_SECONDS < now).then_some(stamp)
    }
}

/// One artifact's, by relative path.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct DigestCache {
    files: BTreeMap<String, (Stamp, Digest)>,
}

impl Record for DigestCache {
    const FORMAT_VERSION: u32 = 1;
}

impl DigestCache {
    /// Whatever is wrong with a cache, the files can be read instead.
    pub fn load(selection: &Selection) -> Self {
        let bytes = cache_file(selection).and_then(|path| fs::read(path).ok());
        bytes.and_then(|bytes| Self::decode(&bytes).ok()).unwrap_or_default()
    }

    pub fn recall(&self, relative: &str, path: &Path, stamp: Option<Stamp>) -> Option<LocalFile> {
        let (stamp, digest) = self.files.get(relative).filter(|(known, _)| Some(*known) == stamp)?;
        Some(LocalFile { path: path.to_owned(), size: stamp.size, digest: digest.clone() })
    }

    /// `stamp` must have been taken before the file was read.
    pub fn learn(&mut self, relative: &str, stamp: Option<Stamp>, file: &LocalFile) {
        self.files.extend(stamp.map(|stamp| (relative.to_owned(), (stamp, file.digest.clone()))));
    }

    pub async fn save(&self, selection: &Selection) {
        let bytes: u64 = self.files.values().map(|(stamp, _)| stamp.size + PAGE_BYTES).sum();
        if let Some(path) = cache_file(selection).filter(|_| bytes >= MIN_BYTES_WORTH_KEEPING) {
            let _ = crate::store::save(Box::pin(std::io::Cursor::new(self.encode())), &path).await;
        }
    }
}

/// A cache within the artifact would change it.
fn cache_file(selection: &Selection) -> Option<PathBuf> {
    let path = cache_folder().ok()?.join("digests").join(format!("{}.json", selection.identity().half()));
    (!selection.covers(&path)).then_some(path)
}
