//! Large uploads that outlast a killed apply. The next one resumes those that it still wants, and aborts the rest.
//!
//! Each is noted in the store, because S3 cannot say which of a key's unfinished uploads is this stack's.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use crate::model::artifact::{LocalFile, Version};
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::stack::{Folder, Stack};
use crate::store::Storage;
use crate::util::digest::Digest;

#[derive(Serialize, Deserialize)]
struct Unfinished {
    destination: Location,
    size: u64,
    upload_id: String,
}

impl Record for Unfinished {
    const FORMAT_VERSION: u32 = 1;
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
    let note = stack.folder(Folder::Unfinished).join(format!("{}.json", Digest::of_json(&(to, &file.digest)).half()));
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

/// Only the holder of the lock may call this, and only while it uploads nothing.
pub async fn abort_unfinished(storage: &Storage, stack: &Stack) -> Result<()> {
    let folder = stack.folder(Folder::Unfinished);
    for name in storage.list(&folder).await?.into_keys().filter(|name| Folder::Unfinished.owns(name)) {
        let note = folder.join(name);
        if let Some(Unfinished { destination, size, upload_id }) = storage.read(&note).await?
            && let Some(parts) = storage.backend(&destination)?.in_parts(size)
        {
            let aborted = parts.abort(destination.key(), &upload_id).await;
            aborted.with_context(|| format!("cannot abort the unfinished upload to {destination}"))?;
        }
        storage.delete(&note, None).await?;
    }
    let uploads = stack.folder(Folder::Uploads);
    storage.backend(&uploads)?.delete_drafts(uploads.key()).await
}
