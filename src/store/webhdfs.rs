//! One HDFS as a [`StoreBackend`], through its REST interface.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use gpuplan_trainer::webhdfs::{Client, Status};
use indicatif::ProgressBar;
use sha2::{Digest as _, Sha256};
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, OnceCell};

use super::{CONCURRENCY, Condition, Reader, StoreBackend};
use crate::model::artifact::{DRAFT_PREFIX, Entry, Listing, LocalFile, Version};
use crate::util::digest::Digest;

/// Holds `VERSION DIGEST`, so that it vouches for nothing once the file has been appended to.
const DIGEST_ATTRIBUTE: &str = "user.gpuplan-sha256";
const CHUNK_SIZE: u64 = 256 << 10;

pub struct WebHdfs {
    server: String,
    client: OnceCell<Client>,
    /// For each folder that has been written to, the names of the drafts that were there before.
    leftovers: Mutex<HashMap<String, Arc<OnceCell<Vec<String>>>>>,
    /// The paths of this process's own drafts.
    unfinished: Mutex<BTreeSet<String>>,
}

/// What becomes of one that has a new file's name.
#[derive(PartialEq)]
enum EmptyFolder {
    /// It may have been made to upload into.
    Keep,
    /// Deleting an earlier result's files leaves their folders.
    Replace,
}

impl WebHdfs {
    pub fn new(server: &str) -> Self {
        Self {
            server: server.to_owned(),
            client: OnceCell::new(),
            leftovers: Mutex::default(),
            unfinished: Mutex::default(),
        }
    }

    async fn client(&self) -> Result<&Client> {
        Ok(self.client.get_or_try_init(|| async { Client::new(&self.server) }).await?)
    }

    pub async fn save(
        &self,
        content: Reader,
        size: u64,
        key: &str,
        condition: Condition<'_>,
    ) -> Result<Option<Version>> {
        let draft = self.begin(key, EmptyFolder::Replace).await?;
        let digest = self.write(&draft, content, size, &ProgressBar::hidden()).await?;
        // HDFS has no conditional rename, so this is looked at as late as can be.
        let client = self.client().await?;
        let current = client.status(key).await?.map(|status| status.version());
        if condition.expected().is_some_and(|expected| expected != current) {
            client.delete(&draft).await?;
            return Ok(None);
        }
        self.commit(&draft, size, &digest, key).await.map(Some)
    }

    /// The file's last `length` bytes, or all of it.
    pub async fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>> {
        let client = self.client().await?;
        let Some(status) = client.status(key).await? else { return Ok(None) };
        Ok(Some(client.read(key, &status, status.length.saturating_sub(length)..status.length).await?))
    }

    pub async fn read_range(&self, key: &str, range: std::ops::Range<u64>) -> Result<Bytes> {
        let client = self.client().await?;
        let status = client.status(key).await?.ok_or_else(|| anyhow::anyhow!("it is gone"))?;
        Ok(client.read(key, &status, range).await?)
    }

    /// Returns whether it did, which takes a folder with no file at any depth.
    async fn remove_empty_folder(&self, key: &str) -> Result<bool> {
        let client = self.client().await?;
        let (mut unvisited, mut folders) = (vec![key.to_owned()], Vec::new());
        while let Some(folder) = unvisited.pop() {
            let children = client.children(&folder).await?;
            if !children.iter().all(Status::is_folder) {
                return Ok(false);
            }
            unvisited.extend(children.iter().map(|child| join(&folder, &child.path_suffix)));
            folders.push(folder);
        }
        for folder in folders.iter().rev() {
            client.delete(folder).await?;
        }
        Ok(true)
    }

    /// Returns the digest of what was sent.
    async fn write(&self, path: &str, content: Reader, size: u64, progress: &ProgressBar) -> Result<Digest> {
        let mut hasher = Sha256::new();
        let chunks = stream::try_unfold((content, size), |(mut content, left)| async move {
            let length = CHUNK_SIZE.min(left);
            let mut chunk = vec![0; length as usize];
            content.read_exact(&mut chunk).await?;
            std::io::Result::Ok((length > 0).then_some((chunk, (content, left - length))))
        });
        let chunks = chunks.map_ok(|chunk| {
            hasher.update(&chunk);
            progress.inc(chunk.len() as u64);
            chunk
        });
        let chunks = chunks.boxed();
        self.client().await?.create(path, chunks, size).await?;
        Ok(hasher.into())
    }

    /// Names a new draft for `key`, after deleting those that killed uploads of the same file have left.
    async fn begin(&self, key: &str, empty_folder: EmptyFolder) -> Result<String> {
        ensure!(!key.contains(':'), "HDFS allows no `:` in a name: rename the file");
        let client = self.client().await?;
        if client.status(key).await?.is_some_and(|status| status.is_folder()) {
            let is_gone = empty_folder == EmptyFolder::Replace && self.remove_empty_folder(key).await?;
            ensure!(is_gone, "a folder is there: remove it or, to put the file inside, end the URI with a slash");
        }

        // Data nodes of some releases decode a path twice, so a draft's has no `%` or `+`. A rename can go anywhere.
        let folder = parent(key.split(['%', '+']).next().unwrap_or_default());
        if folder != parent(key) {
            client.make_folder(parent(key)).await?;
        }
        let prefix = format!("{DRAFT_PREFIX}{}-", Digest::of(key).short());
        let list_drafts = || async {
            let names = client.children(folder).await?.into_iter().map(|child| child.path_suffix);
            anyhow::Ok(names.filter(|name| name.starts_with(DRAFT_PREFIX)).collect())
        };
        let leftovers = self.leftovers.lock().await.entry(folder.to_owned()).or_default().clone();
        for name in leftovers.get_or_try_init(list_drafts).await?.iter().filter(|name| name.starts_with(&prefix)) {
            client.delete(&join(folder, name)).await?;
        }
        // Under a shared name, one writer could put another's half-written draft in place.
        let draft = join(folder, &format!("{prefix}{:016x}", fastrand::u64(..)));
        self.unfinished.lock().await.insert(draft.clone());
        Ok(draft)
    }

    async fn commit(&self, draft: &str, size: u64, digest: &Digest, key: &str) -> Result<Version> {
        let client = self.client().await?;
        let written = client.status(draft).await?.filter(|status| status.length == size);
        let version = written.context("HDFS does not have all the bytes that it took: apply again")?.version();
        // Attributes can be turned off, and this one only saves sending the file again.
        let _ = client.set_attribute(draft, DIGEST_ATTRIBUTE, &format!("{version} {digest}")).await;
        client.rename(draft, key).await?;
        self.unfinished.lock().await.remove(draft);
        Ok(version)
    }
}

#[async_trait]
impl StoreBackend for WebHdfs {
    async fn exists(&self) -> Result<bool> {
        Ok(true)
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        let client = self.client().await?;
        let Some(status) = client.status(key).await?.filter(|status| !status.is_folder()) else { return Ok(None) };
        let noted = client.attribute(key, DIGEST_ATTRIBUTE).await.unwrap_or_default();
        let digest = noted.and_then(|noted| Some(noted.strip_prefix(&status.version())?.strip_prefix(' ')?.to_owned()));
        Ok(Some(Entry { digest: digest.map(Into::into), ..entry(&status) }))
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        let client = self.client().await?;
        let (mut listing, mut level) = (Listing::new(), vec![String::new()]);
        while !level.is_empty() {
            let reads = stream::iter(std::mem::take(&mut level))
                .map(|inner| async move { anyhow::Ok((client.children(&join(folder, &inner)).await?, inner)) });
            let mut reads = reads.buffer_unordered(CONCURRENCY);
            while let Some((children, inner)) = reads.try_next().await? {
                for child in children.iter().filter(|child| !child.path_suffix.starts_with(DRAFT_PREFIX)) {
                    let path = join(&inner, &child.path_suffix);
                    if child.is_folder() {
                        level.push(path);
                    } else {
                        listing.insert(path, entry(child));
                    }
                }
            }
        }
        Ok(listing)
    }

    /// HDFS has no conditional delete, so a file that changes between these two calls is lost.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let client = self.client().await?;
        let is_meant = |status: Status| !status.is_folder() && version.is_none_or(|meant| meant == status.version());
        if client.status(key).await?.is_some_and(is_meant) {
            client.delete(key).await?;
        }
        Ok(())
    }

    async fn upload(&self, file: &LocalFile, key: &str, progress: &ProgressBar) -> Result<Version> {
        let source = tokio::fs::File::open(&file.path).await;
        let source = source.with_context(|| format!("cannot read {}", file.path.display()))?;
        let draft = self.begin(key, EmptyFolder::Keep).await?;
        let digest = self.write(&draft, Box::pin(source), file.size, progress).await?;
        file.confirm(&digest)?;
        self.commit(&draft, file.size, &digest, key).await
    }

    async fn abandon_uploads(&self) {
        let Some(client) = self.client.get() else { return };
        let drafts = std::mem::take(&mut *self.unfinished.lock().await);
        // This follows another failure, which is the one to report.
        futures::future::join_all(drafts.iter().map(|draft| client.delete(draft))).await;
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() || path.is_empty() { format!("{folder}{path}") } else { format!("{folder}/{path}") }
}

fn entry(status: &Status) -> Entry {
    let modified = jiff::Timestamp::from_millisecond(status.modification_time).ok();
    Entry { size: status.length, version: status.version(), digest: None, modified }
}
