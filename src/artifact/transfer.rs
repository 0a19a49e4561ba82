//! Brings a destination up to date, without sending any bytes that the stack has sent before.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::sync::{Mutex, OnceCell};

use super::receipt::Sent;
use super::unfinished::upload_or_resume;
use super::{Content, Holdings, Receipt};
use crate::digest::Digest;
use crate::stack::{Folder, Stack};
use crate::store::{CONCURRENCY, Entry, LocalFile, Location, Storage, Version};

#[derive(Clone, Debug)]
pub struct Upload {
    pub content: Arc<Content>,
    pub destination: Location,
    pub holdings: Holdings,
}

impl Upload {
    pub fn missing(&self) -> impl Iterator<Item = (&String, &LocalFile)> {
        self.content.files.iter().filter(|(path, file)| self.holdings.matching(path, file).is_none())
    }

    /// Files that an earlier upload put there, and that the source no longer has.
    pub fn obsolete(&self) -> impl Iterator<Item = &str> {
        self.holdings.own_files().map(|(path, _)| path).filter(|path| !self.content.files.contains_key(*path))
    }

    /// Files that are at the destination, and are neither the source's nor gpuplan's.
    pub fn foreign(&self) -> impl Iterator<Item = &String> {
        let is_foreign = |path: &&String| !self.content.files.contains_key(*path) && !self.holdings.is_own(path);
        self.holdings.files.keys().filter(is_foreign)
    }
}

/// Where some bytes may already be. It is locked while they are first sent, so that equal files wait and then copy.
type Copies = Arc<Mutex<Vec<(Location, Entry)>>>;

pub struct Transfers<'a> {
    storage: &'a Storage,
    stack: &'a Stack,
    copies: OnceCell<Mutex<HashMap<Digest, Copies>>>,
}

impl<'a> Transfers<'a> {
    pub fn new(storage: &'a Storage, stack: &'a Stack) -> Self {
        Self { storage, stack, copies: OnceCell::new() }
    }

    pub async fn upload(&self, upload: &Upload, progress: &ProgressBar) -> Result<()> {
        if !upload.holdings.is_addressed_by_content {
            self.announce(&upload.destination, &upload.holdings, upload.missing().map(|(path, _)| path)).await?;
        }
        let sends = stream::iter(&upload.content.files).map(|(path, file)| async move {
            let version = match upload.holdings.matching(path, file) {
                Some(entry) => entry.version.clone(),
                None => {
                    let is_occupied = upload.holdings.files.contains_key(path);
                    self.send(file, &upload.destination.join(path), is_occupied, progress).await?
                }
            };
            anyhow::Ok((path.clone(), Sent { size: file.size, version, digest: Some(file.digest.clone()) }))
        });
        let files = sends.buffer_unordered(CONCURRENCY).try_collect().await?;
        let subject = upload.content.digest.to_string();
        self.conclude(
            Receipt { destination: upload.destination.clone(), subject, files, pending: BTreeSet::new() },
            &upload.holdings,
        )
        .await
    }

    /// Copies a job's result, which is a file or a folder, to its stable place.
    pub async fn publish(
        &self,
        result: &Location,
        is_folder: bool,
        destination: &Location,
        subject: &str,
    ) -> Result<()> {
        let listing = self.storage.list_as(result, is_folder).await?;
        ensure!(!listing.is_empty(), "there is nothing at {result} to publish: have the job write to its own output");
        let holdings = Holdings::observe(self.storage, self.stack, destination, is_folder).await?;
        self.announce(destination, &holdings, listing.keys()).await?;
        let copies = stream::iter(listing).map(|(path, entry)| async move {
            ensure!(!path.split('/').any(|part| part == ".."), "{result}/{path} would land outside {destination}");
            let copied = self.storage.copy(&result.join(&path), &entry, &destination.join(&path)).await?;
            let version =
                copied.with_context(|| format!("{} changed while it was being published", result.join(&path)))?;
            Ok((path, Sent { size: entry.size, version, digest: None }))
        });
        let files: BTreeMap<_, _> = copies.buffer_unordered(CONCURRENCY).try_collect().await?;
        self.conclude(
            Receipt { destination: destination.clone(), subject: subject.to_owned(), files, pending: BTreeSet::new() },
            &holdings,
        )
        .await
    }

    /// Notes what is about to be written, so that it counts as gpuplan's even if the transfer is cut short.
    async fn announce(
        &self,
        destination: &Location,
        before: &Holdings,
        paths: impl Iterator<Item = &String>,
    ) -> Result<()> {
        let (files, mut pending) =
            before.receipt.clone().map(|receipt| (receipt.files, receipt.pending)).unwrap_or_default();
        pending.extend(paths.cloned());
        let receipt = Receipt { destination: destination.clone(), subject: String::new(), files, pending };
        self.storage.write(&Receipt::location(self.stack, destination), &receipt).await
    }

    async fn conclude(&self, receipt: Receipt, before: &Holdings) -> Result<()> {
        let destination = &receipt.destination;
        let obsolete = before.own_files().filter(|(path, _)| !receipt.files.contains_key(*path));
        let delete = |(path, version): (&str, &Version)| {
            let (at, version) = (destination.join(path), version.clone());
            async move { self.storage.delete(&at, Some(&version)).await }
        };
        stream::iter(obsolete).map(delete).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        self.storage.write(&Receipt::location(self.stack, destination), &receipt).await
    }

    async fn send(
        &self,
        file: &LocalFile,
        to: &Location,
        is_occupied: bool,
        progress: &ProgressBar,
    ) -> Result<Version> {
        // An upload that was killed left no receipt, but its objects carry their digests.
        if is_occupied
            && let Some(entry) =
                self.storage.stat(to).await?.filter(|entry| entry.digest.as_ref() == Some(&file.digest))
        {
            progress.inc(file.size);
            return Ok(entry.version);
        }
        let index = self.copies.get_or_try_init(|| self.read_receipts()).await?;
        let copies = index.lock().await.entry(file.digest.clone()).or_default().clone();
        let mut copies = copies.lock().await;
        while let Some(newest) = copies.iter().rposition(|(source, _)| source.is_near(to)) {
            let (source, entry) = &copies[newest];
            // A copy only saves time: if it cannot be made, the upload says what is wrong.
            if let Ok(Some(version)) = self.storage.copy(source, entry, to).await {
                progress.inc(file.size);
                return Ok(version);
            }
            copies.remove(newest);
        }
        let version = upload_or_resume(self.storage, self.stack, file, to, progress).await?;
        let sent =
            Entry { size: file.size, version: version.clone(), digest: Some(file.digest.clone()), modified: None };
        copies.push((to.clone(), sent));
        Ok(version)
    }

    async fn read_receipts(&self) -> Result<Mutex<HashMap<Digest, Copies>>> {
        let folder = &self.stack.folder(Folder::Receipts);
        let names = self.storage.list(folder).await?.into_keys().filter(|name| Folder::Receipts.owns(name));
        let reads =
            stream::iter(names).map(|name| async move { self.storage.read::<Receipt>(&folder.join(name)).await });
        let mut receipts = reads.buffer_unordered(CONCURRENCY);
        let mut index: HashMap<Digest, Vec<_>> = HashMap::new();
        while let Some(receipt) = receipts.try_next().await? {
            let Some(Receipt { destination, files, .. }) = receipt else { continue };
            for (path, Sent { size, version, digest }) in files {
                if let Some(known) = digest.clone() {
                    let entry = Entry { size, version, digest, modified: None };
                    index.entry(known).or_default().push((destination.join(path), entry));
                }
            }
        }
        Ok(Mutex::new(index.into_iter().map(|(digest, copies)| (digest, Arc::new(Mutex::new(copies)))).collect()))
    }
}
