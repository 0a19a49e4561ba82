//! Brings a destination up to date, without sending any bytes that the stack has sent before.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::sync::Mutex;

use super::copies::is_copy;
use super::receipt::{Sending, Sent};
use super::remote_state::ensure_planned;
use super::unfinished::{copy_file, upload_or_resume};
use super::{Receipt, RemoteState, SentBefore};
use crate::model::artifact::{Content, Entry, Listing, LocalFile, Version, is_clutter, is_marker};
use crate::model::location::Location;
use crate::model::stack::Stack;
use crate::store::{CONCURRENCY, Condition, Storage, disk};
use crate::util::digest::Digest;

#[derive(Clone, Debug)]
pub struct Upload {
    pub content: Arc<Content>,
    pub destination: Location,
    pub remote_state: RemoteState,
    pub sent_before: SentBefore,
}

impl Upload {
    pub fn missing(&self) -> impl Iterator<Item = (&String, &LocalFile)> {
        self.remote_state.missing(&self.content)
    }

    /// The missing files whose bytes leave this machine. The rest are copies of one that was sent before, by one of the
    /// plan's `earlier` uploads, or by this one.
    pub fn to_send<'a>(&'a self, earlier: impl Iterator<Item = &'a Self>) -> Vec<&'a LocalFile> {
        let to = &self.destination;
        let near = earlier.filter(|other| other.destination.is_near(to)).flat_map(Self::missing);
        let mut sent = HashSet::<_>::from_iter(near.map(|(_, file)| &file.digest));
        let files = self.missing().filter(|(path, _)| self.sent_before.original_of(&to.join(path)).is_none());
        files.map(|(_, file)| file).filter(|file| !to.is_near(to) || sent.insert(&file.digest)).collect()
    }

    /// Files that an earlier upload put there, and that the source no longer has.
    pub fn obsolete(&self) -> impl Iterator<Item = &String> {
        self.remote_state.own_files().map(|(path, _)| path).filter(|path| !self.content.files.contains_key(*path))
    }

    /// Files that are at the destination, and are neither the source's nor gpuplan's.
    pub fn foreign(&self) -> impl Iterator<Item = &String> {
        self.remote_state.foreign_files().map(|(path, _)| path).filter(|path| !self.content.files.contains_key(*path))
    }

    /// Files that the stack did not write, and that the source has others for. The plan names them.
    pub fn taken_over(&self) -> Listing {
        let is_named = !self.remote_state.is_addressed_by_content;
        let clashes =
            self.remote_state.foreign_files().filter(|(path, _)| is_named && self.content.files.contains_key(*path));
        clashes.map(|(path, entry)| (path.clone(), entry.clone())).collect()
    }
}

/// Where this apply has put some bytes. It is locked while they are first sent, so that equal files wait and then copy.
type Copies = Arc<Mutex<Vec<(Location, Entry)>>>;

pub struct Transfers<'a> {
    storage: &'a Storage,
    stack: &'a Stack,
    copies: Mutex<HashMap<Digest, Copies>>,
}

impl<'a> Transfers<'a> {
    pub fn new(storage: &'a Storage, stack: &'a Stack) -> Self {
        Self { storage, stack, copies: Mutex::default() }
    }

    pub async fn upload(&self, planned: &Upload, progress: &ProgressBar) -> Result<()> {
        let Upload { content, destination, remote_state, .. } = planned;
        if remote_state.is_addressed_by_content {
            self.announce(planned).await?;
            return self.send_all(planned, progress).await;
        }
        let remote_state = RemoteState::observe(self.storage, self.stack, destination, content.is_folder()).await?;
        let upload = Upload { remote_state, ..planned.clone() };
        ensure_planned(destination, &upload.taken_over(), &planned.taken_over())?;
        self.announce(&upload).await?;
        self.send_all(&upload, progress).await
    }

    async fn send_all(&self, upload: &Upload, progress: &ProgressBar) -> Result<()> {
        let sends = stream::iter(&upload.content.files).map(|(path, file)| async move {
            let version = match upload.remote_state.matching(path, file) {
                Some(entry) => entry.version.clone(),
                None => self.send(upload, path, file, progress).await?,
            };
            anyhow::Ok((path.clone(), Sent { size: file.size, version, digest: Some(file.digest.clone()) }))
        });
        let files = sends.buffer_unordered(CONCURRENCY).try_collect().await?;
        let receipt = Receipt::new(&upload.destination, upload.content.digest.to_string(), files);
        self.conclude(receipt, upload.remote_state.own_files()).await
    }

    /// Makes a job's result, which is a file or a folder, all that its stable place holds. Of the files there that the
    /// stack did not write, only those in `taken_over` may go.
    pub async fn publish(
        &self,
        result: &Location,
        is_folder: bool,
        destination: &Location,
        subject: &str,
        taken_over: &Listing,
    ) -> Result<()> {
        let mut listing = self.storage.list_as(result, is_folder).await?;
        listing.retain(|path, _| !is_clutter(path));
        ensure!(!listing.is_empty(), "there is nothing at {result} to publish: have the job write to its own output");
        let mut remote_state = RemoteState::observe(self.storage, self.stack, destination, is_folder).await?;
        remote_state.recognize_results(self.storage, self.stack, destination).await?;
        let foreign = remote_state.foreign_data();
        ensure_planned(destination, &foreign, taken_over)?;
        for path in listing.keys() {
            ensure!(!path.split('/').any(|part| part == ".."), "{result}/{path} would land outside {destination}");
            // A listing does not look into a linked folder.
            if let Some(folder) = path.rsplit_once('/').map(|(folder, _)| remote_state.resolved.join(folder)) {
                ensure!(folder.resolved() == folder, "{folder} leads through a symbolic link: remove the link");
            }
        }
        let replaced = || remote_state.own_files().chain(&foreign);
        // Only in S3 can one name be both a file's and a folder's.
        let in_the_way = |(path, _): &(&String, &Entry)| destination.bucket().is_none() && clashes(path, &listing);
        let stays = |(path, _): &(&String, &Entry)| !foreign.contains_key(*path);
        if let Some((path, _)) = remote_state.foreign_files().filter(in_the_way).find(stays) {
            bail!("{} is in the way of the result, so nothing was changed there: move it", destination.join(path));
        }
        self.delete_all(destination, replaced().filter(in_the_way)).await?;
        let obsolete = Vec::from_iter(replaced().filter(|file| !in_the_way(file)));
        let copy = async |(path, entry): (String, Entry)| {
            let (source, to) = (result.join(&path), destination.join(&path));
            let unchanged = Condition::unchanged(remote_state.files.get(&path));
            let version = match copy_file(self.storage, self.stack, &source, &entry, &to, unchanged).await? {
                Some(version) => version,
                None => self.confirm_copy(source, &entry, &to).await?,
            };
            anyhow::Ok((path, Sent { size: entry.size, version, digest: None }))
        };
        // The first goes alone, so that of two publishers one gives way before it has changed anything. Markers go last,
        // since readers take `_SUCCESS` to mean that the parts are there.
        let (markers, mut first): (Vec<_>, Vec<_>) = listing.into_iter().partition(|(path, _)| is_marker(path));
        let (rest, mut files) = (first.split_off(first.len().min(1)), BTreeMap::new());
        for batch in [first, rest, markers] {
            files.extend(stream::iter(batch).map(copy).buffer_unordered(CONCURRENCY).try_collect::<Vec<_>>().await?);
        }
        let replaced = remote_state.last_subject().filter(|earlier| *earlier != subject).or(remote_state.replaced());
        let receipt =
            Receipt { replaced: replaced.map(str::to_owned), ..Receipt::new(destination, subject.to_owned(), files) };
        self.conclude(receipt, obsolete.into_iter()).await
    }

    /// If a reply is lost, the request that is sent again collides with this very write.
    async fn confirm_copy(&self, source: Location, entry: &Entry, to: &Location) -> Result<Version> {
        if let Some(found) = self.storage.stat(to).await?.filter(|found| found.size == entry.size)
            && is_copy(self.storage, to, &found, &[(source.clone(), entry)], entry.size).await?
        {
            return Ok(found.version);
        }
        bail!("someone else has just changed {to}, or {source}, so it was not replaced: plan again")
    }

    /// Notes what is about to be written, so that whatever arrives is known as gpuplan's even if the upload is cut short.
    async fn announce(&self, upload: &Upload) -> Result<()> {
        let Upload { content, destination, remote_state, .. } = upload;
        let own = remote_state.own_files().map(|(path, entry)| (path, entry, entry.digest.as_ref()));
        let arrived = (content.files.iter())
            .filter_map(|(path, file)| Some((path, remote_state.matching(path, file)?, Some(&file.digest))));
        let files = own.chain(arrived).map(|(path, entry, digest)| {
            (path.clone(), Sent { size: entry.size, version: entry.version.clone(), digest: digest.cloned() })
        });
        let sending = upload.missing().map(|(path, file)| {
            let replaces = remote_state.files.get(path).map(|entry| entry.version.clone());
            (path.clone(), Sending { digest: file.digest.clone(), replaces })
        });
        let receipt =
            Receipt { sending: sending.collect(), ..Receipt::new(destination, String::new(), files.collect()) };
        self.storage.write(&Receipt::location(self.stack, destination), &receipt).await
    }

    /// Once all the receipt's files have arrived, deletes those of `replaced` that are not among them.
    async fn conclude(&self, receipt: Receipt, replaced: impl Iterator<Item = (&String, &Entry)>) -> Result<()> {
        let destination = &receipt.destination;
        self.delete_all(destination, replaced.filter(|(path, _)| !receipt.files.contains_key(*path))).await?;
        self.storage.write(&Receipt::location(self.stack, destination), &receipt).await
    }

    async fn delete_all(&self, folder: &Location, files: impl Iterator<Item = (&String, &Entry)>) -> Result<()> {
        let deletions = stream::iter(files)
            .map(|(path, entry)| async move { self.storage.delete(&folder.join(path), Some(&entry.version)).await });
        deletions.buffer_unordered(CONCURRENCY).try_collect().await
    }

    async fn send(&self, upload: &Upload, path: &str, file: &LocalFile, progress: &ProgressBar) -> Result<Version> {
        let to = &upload.destination.join(path);
        // Objects carry their digests, so one that has lost its receipt, or is another stack's, is not sent again.
        if upload.remote_state.files.contains_key(path)
            && let Some(entry) =
                self.storage.stat(to).await?.filter(|entry| entry.digest.as_ref() == Some(&file.digest))
        {
            progress.inc(file.size);
            return Ok(entry.version);
        }
        let copies = self.copies.lock().await.entry(file.digest.clone()).or_default().clone();
        let mut copies = copies.lock().await;
        let near = copies.iter().filter(|(source, _)| source.is_near(to));
        for (source, entry) in near.chain(upload.sent_before.original_of(to)) {
            // A copy only saves time: if it cannot be made, the upload says what is wrong.
            if let Some(version) = self.duplicate(source, entry, to).await {
                progress.inc(file.size);
                return Ok(version);
            }
        }
        let version = upload_or_resume(self.storage, self.stack, file, to, progress).await?;
        let sent =
            Entry { size: file.size, version: version.clone(), digest: Some(file.digest.clone()), modified: None };
        copies.push((to.clone(), sent));
        Ok(version)
    }

    async fn duplicate(&self, source: &Location, entry: &Entry, to: &Location) -> Option<Version> {
        // No file in `uploads/` is ever edited, so two of them can share their bytes.
        let may_share = |place: &Location| place.is_on_disk() && self.stack.upload_holding(place).is_some();
        if may_share(source)
            && may_share(to)
            && let Ok(linked) = disk::link(source.key(), &entry.version, to.key()).await
        {
            return linked;
        }
        copy_file(self.storage, self.stack, source, entry, to, Condition::Always).await.ok()?
    }
}

/// Whether `files` have a folder of this file's name, or a file of the name of one of its folders.
fn clashes(file: &str, files: &Listing) -> bool {
    let as_folder = format!("{file}/");
    files.range(as_folder.clone()..).next().is_some_and(|(next, _)| next.starts_with(&as_folder))
        || file.match_indices('/').any(|(end, _)| files.contains_key(&file[..end]))
}
