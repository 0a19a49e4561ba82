//! Reads and writes files wherever a [`Location`] points.

pub mod artifact;
mod backend;
mod disk;
mod history;
mod lock;
mod published;
mod records;
mod reservation;
mod stack_store;
pub mod verify;
mod webhdfs;

pub use self::backend::Signed;
use std::collections::{BTreeSet, HashMap, hash_map};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use indicatif::ProgressBar;

pub use self::backend::{Condition, InParts, OnBegin, PathFilter, Reader, StoreBackend, StoreRoot};
use self::disk::Disk;
pub use self::disk::save;
pub use self::history::{log_tail, record_outcome, recorded_outcome};
pub use self::lock::{Lease, Lock, LockHeld, LockLost, Unlockable};
pub use self::records::Records;
pub use self::stack_store::Store;
use self::webhdfs::WebHdfs;
use crate::model::artifact::{Entry, Listing, LocalFile, Version};
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::s3_settings::S3Settings;

/// How many small requests to the store are in flight at once.
pub const CONCURRENCY: usize = 16;

type BucketOpener = Box<dyn Fn(&str) -> Result<Arc<dyn StoreRoot>> + Send + Sync>;

pub struct Storage {
    s3: S3Settings,
    open_bucket: BucketOpener,
    buckets: Opened<dyn StoreRoot>,
    file_systems: Opened<WebHdfs>,
}

impl Storage {
    pub fn new(s3: S3Settings, open_bucket: BucketOpener) -> Self {
        Self { s3, open_bucket, buckets: Opened::new(), file_systems: Opened::new() }
    }

    pub fn s3(&self) -> &S3Settings {
        &self.s3
    }

    pub fn backend(&self, at: &Location) -> Result<Arc<dyn StoreBackend>> {
        Ok(match at {
            Location::WebHdfs { server, .. } => self.hdfs(server)?,
            _ => self.store_root(at)?,
        })
    }

    /// Whether its bucket is there, if it is in one.
    pub async fn bucket_exists(&self, at: &Location) -> Result<bool> {
        self.backend(at)?.exists().await
    }

    fn store_root(&self, at: &Location) -> Result<Arc<dyn StoreRoot>> {
        match at {
            Location::S3 { bucket, .. } => self.bucket(bucket),
            Location::Disk { .. } => Ok(Arc::new(Disk)),
            Location::WebHdfs { .. } => bail!("{at} cannot be part of a store"),
        }
    }

    fn bucket(&self, name: &str) -> Result<Arc<dyn StoreRoot>> {
        self.buckets.get_or_open(name, || (self.open_bucket)(name))
    }

    fn hdfs(&self, server: &str) -> Result<Arc<WebHdfs>> {
        self.file_systems.get_or_open(server, || Ok(WebHdfs::new(server).into()))
    }

    /// Creates the bucket of a store.
    pub async fn create(&self, store: &Location) -> Result<()> {
        self.store_root(store)?.create().await.with_context(|| format!("cannot create the bucket of {store}"))
    }

    pub async fn read<R: Record>(&self, at: &Location) -> Result<Option<R>> {
        Ok(self.read_versioned(at).await?.map(|(record, _)| record))
    }

    pub async fn read_versioned<R: Record>(&self, at: &Location) -> Result<Option<(R, Version)>> {
        let Some((bytes, version)) = self.get(at).await? else { return Ok(None) };
        Ok(Some((R::decode(&bytes).with_context(|| format!("cannot read {at}"))?, version)))
    }

    async fn get(&self, at: &Location) -> Result<Option<(Bytes, Version)>> {
        self.store_root(at)?.get(at.key()).await.with_context(|| format!("cannot read {at}"))
    }

    pub async fn write(&self, at: &Location, record: &impl Record) -> Result<()> {
        self.put(at, record.encode(), Condition::Always).await.map(drop)
    }

    pub async fn put(&self, at: &Location, bytes: Bytes, condition: Condition<'_>) -> Result<bool> {
        self.store_root(at)?.put(at.key(), bytes, condition).await.with_context(|| format!("cannot write {at}"))
    }

    pub async fn tail(&self, at: &Location, length: u64) -> Result<Option<Bytes>> {
        let tail = match at {
            Location::WebHdfs { server, key } => self.hdfs(server)?.tail(key, length).await,
            _ => self.store_root(at)?.tail(at.key(), length).await,
        };
        tail.with_context(|| format!("cannot read {at}"))
    }

    /// `range` is not empty.
    pub async fn read_range(&self, at: &Location, range: std::ops::Range<u64>) -> Result<Bytes> {
        let bytes = match at {
            Location::WebHdfs { server, key } => self.hdfs(server)?.read_range(key, range).await,
            _ => self.store_root(at)?.read_range(at.key(), range).await,
        };
        bytes.with_context(|| format!("cannot read {at}"))
    }

    pub async fn stat(&self, at: &Location) -> Result<Option<Entry>> {
        self.backend(at)?.stat(at.key()).await.with_context(|| format!("cannot read {at}"))
    }

    pub async fn list(&self, folder: &Location) -> Result<Listing> {
        self.backend(folder)?.list(folder.key()).await.with_context(|| format!("cannot list {folder}"))
    }

    /// The names of those directly within it.
    pub async fn folders(&self, within: &Location) -> Result<BTreeSet<String>> {
        self.store_root(within)?.folders(within.key()).await.with_context(|| format!("cannot list {within}"))
    }

    pub async fn list_at_most(&self, folder: &Location, limit: usize) -> Result<Listing> {
        let listing = self.backend(folder)?.list_until(folder.key(), limit).await;
        let listing = listing.with_context(|| format!("cannot list {folder}"))?;
        ensure!(listing.len() <= limit, "{folder} has more than {limit} files");
        Ok(listing)
    }

    /// Lists a folder, or gives a single file under the empty path.
    pub async fn list_as(&self, at: &Location, is_folder: bool) -> Result<Listing> {
        if is_folder {
            return self.list(at).await;
        }
        Ok(self.stat(at).await?.map(|entry| (String::new(), entry)).into_iter().collect())
    }

    pub async fn delete(&self, at: &Location, version: Option<&str>) -> Result<()> {
        self.backend(at)?.delete(at.key(), version).await.with_context(|| format!("cannot delete {at}"))
    }

    pub async fn delete_within(&self, folder: &Location, is_chosen: &PathFilter<'_>) -> Result<()> {
        self.store_root(folder)?
            .delete_within(folder.key(), is_chosen)
            .await
            .with_context(|| format!("cannot delete {folder}"))
    }

    pub async fn upload(&self, file: &LocalFile, to: &Location, progress: &ProgressBar) -> Result<Version> {
        self.backend(to)?.upload(file, to.key(), progress).await.with_context(|| format!("cannot upload to {to}"))
    }

    /// Copies out of a store. `None` means that the condition did not hold or, between near places, that the source is no
    /// longer the version in `entry`.
    async fn copy(
        &self,
        source: &Location,
        entry: &Entry,
        to: &Location,
        condition: Condition<'_>,
        on_begin: &OnBegin<'_>,
    ) -> Result<Option<Version>> {
        let content = || async { self.store_root(source)?.open(source.key()).await };
        let copy = async {
            match to {
                Location::Disk { path } if !source.is_near(to) => {
                    disk::save_if(content().await?, Path::new(path), condition).await
                }
                Location::WebHdfs { server, key } => {
                    self.hdfs(server)?.save(content().await?, entry.size, key, condition).await
                }
                _ => self.store_root(to)?.copy(source, entry, to.key(), condition, on_begin).await,
            }
        };
        copy.await.with_context(|| format!("cannot copy {source} to {to}"))
    }

    /// A secret URL at the jobs' endpoint. It lasts seven days at most, and no longer than the caller's credentials.
    pub async fn signed_url(&self, at: &Location, right: Signed, lifetime: Duration) -> Result<String> {
        let url = self.store_root(at)?.signed_url(at.key(), right, lifetime).await;
        url.with_context(|| format!("cannot sign a URL for {at}"))
    }

    pub async fn abandon_uploads(&self) {
        let buckets = self.buckets.all().into_iter().map(|bucket| bucket as Arc<dyn StoreBackend>);
        let backends: Vec<_> = buckets.chain(self.file_systems.all().into_iter().map(|hdfs| hdfs as _)).collect();
        futures::future::join_all(backends.iter().map(|backend| backend.abandon_uploads())).await;
    }
}

/// The backends of one kind that are in use, by name. Each keeps its connections and its unfinished uploads.
struct Opened<V: ?Sized>(Mutex<HashMap<String, Arc<V>>>);

impl<V: ?Sized> Opened<V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get_or_open(&self, name: &str, open: impl FnOnce() -> Result<Arc<V>>) -> Result<Arc<V>> {
        let mut backends = self.0.lock().expect("nothing panics while opening a backend");
        Ok(match backends.entry(name.to_owned()) {
            hash_map::Entry::Occupied(entry) => entry.get().clone(),
            hash_map::Entry::Vacant(entry) => entry.insert(open()?).clone(),
        })
    }

    fn all(&self) -> Vec<Arc<V>> {
        let backends = self.0.lock().expect("nothing panics while opening a backend");
        backends.values().cloned().collect()
    }
}
