//! Reads many of a stack's records with few requests.
//!
//! The index is one file with a copy of the records of attempts, launches and places. A copy counts only if a listing shows
//! its version, so an index that is old, damaged or missing costs requests, and changes no answer.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{CONCURRENCY, Condition, Storage};
use crate::model::artifact::{Entry, Listing, Version};
use crate::model::cost::Usage;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::{CLAIM_FILE, Status, VERIFIED_FILE};
use crate::model::stack::{
    CURRENT_FILE, FILE_SET_PREFIX, Folder, INDEX_FILE, ORIGIN_PREFIX, RESERVATION_FILE, SALT_FILE, SEARCH_FILE, Stack,
    UNREPORTED_FILE,
};

const INDEXED_FOLDERS: [Folder; 3] = [Folder::Runs, Folder::Launches, Folder::Places];

#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// By path below the stack's folder.
    files: BTreeMap<String, Copied>,
}

#[derive(Serialize, Deserialize)]
struct Copied {
    version: Version,
    text: String,
}

impl Record for Index {
    const FORMAT_VERSION: u32 = 1;
}

impl Index {
    fn location(stack: &Stack) -> Location {
        stack.folder(Folder::Runs).join(INDEX_FILE)
    }

    async fn fetch(storage: &Storage, stack: &Stack) -> Self {
        let stored = storage.get(&Self::location(stack)).await.ok().flatten();
        stored.and_then(|(bytes, _)| Self::unpack(&bytes).ok()).unwrap_or_default()
    }

    fn unpack(bytes: &[u8]) -> Result<Self> {
        let mut json = Vec::new();
        GzDecoder::new(bytes).read_to_end(&mut json)?;
        Self::decode(&json)
    }

    fn pack(&self) -> Result<Vec<u8>> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&self.encode())?;
        Ok(packed.finish()?)
    }
}

/// Any stack's records, as of the listings that were made through it.
pub struct Records<'a> {
    pub storage: &'a Storage,
    pub stack: &'a Stack,
    index: OnceCell<Index>,
    listings: Mutex<Listings>,
}

type Listings = BTreeMap<Folder, Arc<OnceCell<Arc<Listing>>>>;

impl<'a> Records<'a> {
    /// Each read is a request.
    pub fn new(storage: &'a Storage, stack: &'a Stack) -> Self {
        Self { storage, stack, index: Index::default().into(), listings: Mutex::default() }
    }

    /// The index is fetched when the first listed record is read.
    pub fn indexed(storage: &'a Storage, stack: &'a Stack) -> Self {
        Self { index: OnceCell::new(), ..Self::new(storage, stack) }
    }

    /// A folder is listed once.
    pub async fn list(&self, folder: Folder) -> Result<Arc<Listing>> {
        let listing = self.listings().entry(folder).or_default().clone();
        let list = async || self.storage.list(&self.stack.folder(folder)).await.map(Arc::new);
        listing.get_or_try_init(list).await.cloned()
    }

    pub async fn read<R: Record>(&self, at: &Location) -> Result<Option<R>> {
        match self.copy_of(at).await {
            Some(copy) => R::decode(copy.text.as_bytes()).map(Some).with_context(|| format!("cannot read {at}")),
            None => self.storage.read(at).await,
        }
    }

    pub async fn write(&self, at: &Location, record: &impl Record) -> Result<()> {
        self.listings().retain(|&folder, _| !at.is_within(&self.stack.folder(folder)));
        self.storage.write(at, record).await
    }

    /// Of a file in a folder that has been listed.
    pub fn entry(&self, at: &Location) -> Option<Entry> {
        let (name, path) = self.path_of(at)?.split_once('/')?;
        self.listings().iter().find(|(folder, _)| folder.name() == name)?.1.get()?.get(path).cloned()
    }

    pub fn written_at(&self, at: &Location) -> Option<Timestamp> {
        self.entry(at)?.modified
    }

    /// Brings the index up to date. For the holder of the lock, so that no purge is undone.
    pub async fn save_index(self) -> Result<()> {
        let mut listed = BTreeMap::new();
        for folder in INDEXED_FOLDERS {
            let listing = self.list(folder).await?;
            let wanted = listing.iter().filter(|(path, _)| is_indexed(folder, path));
            listed.extend(wanted.map(|(path, entry)| (format!("{}/{path}", folder.name()), entry.version.clone())));
        }
        let Self { storage, stack, index, .. } = self;
        let mut index = match index.into_inner() {
            Some(index) => index,
            None => Index::fetch(storage, stack).await,
        };
        let (count, files) = (index.files.len(), &mut index.files);
        files.retain(|path, copy| listed.get(path) == Some(&copy.version));
        listed.retain(|path, _| !files.contains_key(path));
        if listed.is_empty() && files.len() == count {
            return Ok(());
        }
        let reads = stream::iter(listed.into_keys()).map(async |path| {
            let object = storage.get(&stack.root().join(&path)).await?;
            let copy = |(bytes, version)| Some(Copied { version, text: String::from_utf8(Vec::from(bytes)).ok()? });
            anyhow::Ok(object.and_then(copy).map(|copy| (path, copy)))
        });
        let copies: Vec<_> = reads.buffer_unordered(CONCURRENCY).try_collect().await?;
        index.files.extend(copies.into_iter().flatten());
        storage.put(&Index::location(stack), index.pack()?.into(), Condition::Always).await.map(drop)
    }

    async fn copy_of(&self, at: &Location) -> Option<&Copied> {
        // A server that gives no ETags cannot vouch for a copy.
        let listed = self.entry(at).filter(|entry| !entry.version.is_empty())?;
        let index = self.index.get_or_init(|| Index::fetch(self.storage, self.stack)).await;
        index.files.get(self.path_of(at)?).filter(|copy| copy.version == listed.version)
    }

    fn path_of<'p>(&self, at: &'p Location) -> Option<&'p str> {
        at.path_below(&self.stack.root())?.to_str()
    }

    fn listings(&self) -> MutexGuard<'_, Listings> {
        self.listings.lock().expect("nothing panics while a listing is looked up")
    }
}

fn is_indexed(folder: Folder, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_outcome = || Status::FINAL.iter().any(|status| name.strip_suffix(".json") == Some(&status.to_string()));
    let is_of_a_run = [CLAIM_FILE, VERIFIED_FILE, CURRENT_FILE, SEARCH_FILE, SALT_FILE].contains(&name)
        || name.starts_with(Usage::FILE_PREFIX)
        || is_outcome();
    folder.owns(path)
        && match folder {
            Folder::Runs => is_of_a_run,
            // Those are written again by every apply.
            Folder::Places => {
                ![RESERVATION_FILE, UNREPORTED_FILE].contains(&name)
                    && ![ORIGIN_PREFIX, FILE_SET_PREFIX].iter().any(|start| name.starts_with(start))
            }
            _ => true,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_index_opens() {
        let index = Index::unpack(include_bytes!("../../tests/samples/v1/spend/index.json.gz")).unwrap();
        let (_, copy) = index.files.iter().find(|(path, _)| path.ends_with(CLAIM_FILE)).unwrap();
        assert_eq!(crate::model::run::Claim::decode(copy.text.as_bytes()).unwrap().attempt.job, "app");
    }
}
