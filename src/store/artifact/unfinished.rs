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

const ANY_SIZE: u64 = u64::MAX;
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

/// Only the holder of the lock may call this, and only while it uploads nothing. Returns the aborts that were refused.
pub async fn abort_unfinished(storage: &Storage, stack: &Stack) -> Result<Vec<anyhow::Error>> {
    let mut refusals = Vec::new();
    let mut abort = async |to: &Location, size: u64, id: &str| {
        let backend = storage.backend(to)?;
        let Some(parts) = backend.in_parts(size) else { return Ok(()) };
        match parts.abort(to.key(), id).await.with_context(|| format!("cannot abort the unfinished upload to {to}")) {
            Err(error) if is_refusal(&error) => refusals.push(error),
            aborted => aborted?,
        }
        anyhow::Ok(())
    };
    let folder = stack.folder(Folder::Unfinished);
    for name in storage.list(&folder).await?.into_keys().filter(|name| Folder::Unfinished.owns(name)) {
        let note = folder.join(name);
        if let Some(Unfinished { destination, size, upload_id }) = storage.read(&note).await? {
            abort(&destination, size, &upload_id).await?;
        }
        storage.delete(&note, None).await?;
    }
    for (to, id) in left_by_jobs(storage, stack).await? {
        abort(&to, ANY_SIZE, &id).await?;
    }
    let uploads = stack.folder(Folder::Uploads);
    storage.backend(&uploads)?.delete_drafts(uploads.key()).await.map(|()| refusals)
}

/// Each upload's place and id, but for those that an attempt may still finish.
async fn left_by_jobs(storage: &Storage, stack: &Stack) -> Result<Vec<(Location, String)>> {
    let (root, backend) = (stack.root(), storage.backend(&stack.store)?);
    let Some(parts) = backend.in_parts(ANY_SIZE) else { return Ok(Vec::new()) };
    let mut uploads = parts.list(root.key()).await.with_context(|| format!("cannot list the uploads to {root}"))?;
    uploads.retain(|(path, _)| WRITTEN_BY_JOBS.iter().any(|folder| folder.owns_below_root(path)));
    if uploads.is_empty() {
        return Ok(Vec::new());
    }
    let mut in_use = Vec::new();
    for attempt in History::open_attempts(&Records::new(storage, stack)).await? {
        let claim: Option<Claim> = storage.read(&attempt.claim(stack)).await?;
        in_use.extend(claim.and_then(|claim| claim.checkpoints));
        // Nothing says whose an event log is.
        in_use.extend([attempt.records(stack), attempt.output(stack), stack.folder(Folder::SparkEvents)]);
    }
    let uploads = uploads.into_iter().map(|(path, id)| (root.join(path), id));
    Ok(uploads.filter(|(to, _)| !in_use.iter().any(|folder| to.is_within(folder))).collect())
}
