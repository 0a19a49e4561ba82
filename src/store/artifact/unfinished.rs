//! Multipart uploads that outlast a kill. The next apply resumes those that it still wants, and aborts the rest.
//!
//! An apply notes its own in the store, because S3 cannot say which of a key's unfinished uploads is this stack's. Those
//! of jobs are known by their place.

use std::sync::OnceLock;

use anyhow::{Context, Result};
use futures::FutureExt;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use crate::model::artifact::{Entry, LocalFile, Version};
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::{Claim, History};
use crate::model::stack::{Folder, Stack};
use crate::store::{Condition, Records, Storage};
use crate::util::aws_error::is_refusal;
use crate::util::digest::Digest;

const WRITTEN_BY_JOBS: [Folder; 4] = [Folder::Runs, Folder::Outputs, Folder::Checkpoints, Folder::SparkEvents];

#[derive(Serialize, Deserialize)]
struct Unfinished {
    destination: Location,
    size: u64,
    upload_id: String,
}

impl Record for Unfinished {
    const FORMAT_VERSION: u32 = 1;
}

fn note_of(stack: &Stack, upload: &impl Serialize) -> Location {
    stack.folder(Folder::Unfinished).join(format!("{}.json", Digest::of_json(upload).half()))
}

pub async fn upload_or_resume(
    storage: &Storage,
    stack: &Stack,
    file: &LocalFile,
    to: &Location,
    progress: &ProgressBar,
) -> Result<Version> {
    let backend = storage.backend(to)?;
    let Some(parts) = backend.in_parts(file.size) else { return storage.upload(file, to, progress).await };
    let note = note_of(stack, &(to, &file.digest));
    let upload = async {
        if let Some(Unfinished { upload_id, .. }) = storage.read(&note).await?
            && let Some(version) = parts.finish(file, to.key(), &upload_id, progress).await?
        {
            return Ok(version);
        }
        // A kill before the note is written leaves an upload without parts, which costs nothing.
        let begun =
            Unfinished { destination: to.clone(), size: file.size, upload_id: parts.begin(file, to.key()).await? };
        storage.write(&note, &begun).await?;
        parts.finish(file, to.key(), &begun.upload_id, progress).await?.context("someone has aborted the upload")
    };
    let version = upload.await.with_context(|| format!("cannot upload to {to}"))?;
    storage.delete(&note, None).await?;
    Ok(version)
}

/// As [`Storage::copy`].
pub async fn copy_file(
    storage: &Storage,
    stack: &Stack,
    source: &Location,
    entry: &Entry,
    to: &Location,
    condition: Condition<'_>,
) -> Result<Option<Version>> {
    let note = OnceLock::new();
    let on_begin = |upload_id: String| {
        let note = note.get_or_init(|| note_of(stack, &upload_id));
        let begun = Unfinished { destination: to.clone(), size: entry.size, upload_id };
        async move { storage.write(note, &begun).await }.boxed()
    };
    let version = storage.copy(source, entry, to, condition, &on_begin).await?;
    if let Some(note) = note.get().filter(|_| version.is_some()) {
        storage.delete(note, None).await?;
    }
    Ok(version)
}

/// Only the holder of the lock may call this, and only while it uploads nothing.
pub async fn abort_unfinished(storage: &Storage, stack: &Stack) -> Result<()> {
    let uploads = stack.folder(Folder::Uploads);
    let of_applies = abort_noted(storage, stack).await;
    abort_those_of_jobs(storage, stack).await?;
    storage.backend(&uploads)?.delete_drafts(uploads.key()).await.and(of_applies)
}

async fn abort_noted(storage: &Storage, stack: &Stack) -> Result<()> {
    let (folder, mut refusal) = (stack.folder(Folder::Unfinished), Ok(()));
    for name in storage.list(&folder).await?.into_keys().filter(|name| Folder::Unfinished.owns(name)) {
        let note = folder.join(name);
        if let Some(Unfinished { destination, size, upload_id }) = storage.read(&note).await?
            && let Some(parts) = storage.backend(&destination)?.in_parts(size)
        {
            let aborted = parts.abort(destination.key(), &upload_id).await;
            match aborted.with_context(|| format!("cannot abort the unfinished upload to {destination}")) {
                // It is said once. The next apply would be refused too.
                Err(error) if is_refusal(&error) => refusal = Err(error),
                aborted => aborted?,
            }
        }
        storage.delete(&note, None).await?;
    }
    refusal
}

/// But for those that an attempt may still finish.
async fn abort_those_of_jobs(storage: &Storage, stack: &Stack) -> Result<()> {
    let (root, backend) = (stack.root(), storage.backend(&stack.store)?);
    let Some(parts) = backend.in_parts(u64::MAX) else { return Ok(()) };
    let mut uploads = parts.list(root.key()).await.with_context(|| format!("cannot list the uploads to {root}"))?;
    uploads.retain(|(path, _)| WRITTEN_BY_JOBS.iter().any(|folder| folder.owns_below_root(path)));
    if uploads.is_empty() {
        return Ok(());
    }
    let mut in_use = Vec::new();
    for attempt in History::open_attempts(&Records::new(storage, stack)).await? {
        let claim: Option<Claim> = storage.read(&attempt.claim(stack)).await?;
        in_use.extend(claim.and_then(|claim| claim.checkpoints));
        // Nothing says whose an event log is.
        in_use.extend([attempt.records(stack), attempt.output(stack), stack.folder(Folder::SparkEvents)]);
    }
    for (to, id) in uploads.into_iter().map(|(path, id)| (root.join(path), id)) {
        if !in_use.iter().any(|folder| to.is_within(folder)) {
            parts.abort(to.key(), &id).await.with_context(|| format!("cannot abort the unfinished upload to {to}"))?;
        }
    }
    Ok(())
}
