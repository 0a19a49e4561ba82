//! The narrow interface to one bucket, one HDFS, or this machine's disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use indicatif::ProgressBar;
use tokio::io::AsyncRead;

use crate::model::artifact::{Entry, Listing, LocalFile, Version};
use crate::model::location::Location;
use crate::util::digest::copy_and_digest;

pub type Reader = Pin<Box<dyn AsyncRead + Send>>;

pub type PathFilter<'a> = dyn Fn(&str) -> bool + Sync + 'a;

/// Gets the id of a multipart upload before any part is sent.
pub type OnBegin<'a> = dyn Fn(String) -> BoxFuture<'a, Result<()>> + Sync + 'a;

#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Always,
    IfAbsent,
    IfVersion(&'a str),
}

impl<'a> Condition<'a> {
    /// That the file is still as it was seen.
    pub fn unchanged(seen: Option<&'a Entry>) -> Self {
        seen.map_or(Self::IfAbsent, |entry| Self::IfVersion(&entry.version))
    }

    /// The version that the file must have, or that it must be absent. `None` if any will do.
    pub fn expected(self) -> Option<Option<Version>> {
        match self {
            Self::Always => None,
            Self::IfAbsent => Some(None),
            Self::IfVersion(version) => Some(Some(version.to_owned())),
        }
    }
}

/// A place that files can be sent to and listed in. Every write is atomic. A read that fails is an error, never `None`.
#[async_trait]
pub trait StoreBackend: Send + Sync {
    async fn exists(&self) -> Result<bool>;

    async fn stat(&self, key: &str) -> Result<Option<Entry>>;

    async fn list(&self, folder: &str) -> Result<Listing>;

    /// May stop once it has more than `limit` files.
    async fn list_until(&self, folder: &str, _limit: usize) -> Result<Listing> {
        self.list(folder).await
    }

    /// Does nothing if the object is gone, or has another version than the one given.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()>;

    /// Writes nothing unless the bytes still have the file's digest.
    async fn upload(&self, file: &LocalFile, key: &str, progress: &ProgressBar) -> Result<Version>;

    /// Frees what uploads that were cut short have left behind.
    async fn abandon_uploads(&self) {}

    /// `None` if a file of this size goes in one piece.
    fn in_parts(&self, _size: u64) -> Option<&dyn InParts> {
        None
    }

    /// Deletes the half-written files of killed uploads below `folder`, to which nothing may be writing.
    async fn delete_drafts(&self, _folder: &str) -> Result<()> {
        Ok(())
    }
}

/// An upload whose parts outlast the process that sent them, and are billed until it is finished or aborted.
#[async_trait]
pub trait InParts: Sync {
    /// Returns the upload's id.
    async fn begin(&self, file: &LocalFile, key: &str) -> Result<String>;

    /// Sends the parts that it lacks. `None` means that there is no such upload any more.
    async fn finish(&self, file: &LocalFile, key: &str, id: &str, progress: &ProgressBar) -> Result<Option<Version>>;

    async fn abort(&self, key: &str, id: &str) -> Result<()>;

    /// The unfinished uploads below `folder`, whoever began them: each one's relative path and id.
    async fn list(&self, folder: &str) -> Result<Vec<(String, String)>>;
}

/// A backend that can also hold a store, whose lock needs conditional writes.
#[async_trait]
pub trait StoreRoot: StoreBackend {
    /// Creates the backend, private to its owner.
    async fn create(&self) -> Result<()>;

    async fn get(&self, key: &str) -> Result<Option<(Bytes, Version)>>;

    /// The names of the folders directly within one, however many files they hold.
    async fn folders(&self, within: &str) -> Result<BTreeSet<String>>;

    /// The object's last `length` bytes, or all of it.
    async fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>>;

    /// Fewer bytes if the object has become shorter.
    async fn read_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let (bytes, _) = self.get(key).await?.context("it is gone")?;
        Ok(bytes.slice(bytes.len().min(range.start as usize)..bytes.len().min(range.end as usize)))
    }

    async fn open(&self, key: &str) -> Result<Reader>;

    /// Returns whether the condition held.
    async fn put(&self, key: &str, bytes: Bytes, condition: Condition<'_>) -> Result<bool>;

    /// Deletes the files below `folder` whose relative paths are chosen, and the folders that this leaves empty.
    async fn delete_within(&self, folder: &str, is_chosen: &PathFilter<'_>) -> Result<()>;

    /// Copies from a backend of the same kind, or from disk. `None` means that the source is no longer that version, or
    /// that the condition did not hold.
    async fn copy(
        &self,
        source: &Location,
        entry: &Entry,
        key: &str,
        condition: Condition<'_>,
        on_begin: &OnBegin<'_>,
    ) -> Result<Option<Version>>;

    async fn signed_url(&self, _key: &str, _: Signed, _lifetime: Duration) -> Result<String> {
        bail!("only a file in S3 can have one")
    }
}

impl LocalFile {
    pub async fn read(path: PathBuf, progress: ProgressBar) -> Result<Self> {
        tokio::task::spawn_blocking(move || {
            let read = File::open(&path).and_then(|file| copy_and_digest(file, progress.wrap_write(std::io::sink())));
            let (digest, size) = read.with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Self { path, size, digest })
        })
        .await?
    }
}

/// What a signed URL lets its holder do with one file.
#[derive(Clone, Copy)]
pub enum Signed {
    Read,
    Write,
}
