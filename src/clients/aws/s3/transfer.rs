//! Large writes: checksummed uploads and server-side copies, in parallel parts.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, Part};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest as _, Sha256};
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::{Bucket, DIGEST_METADATA, FORBIDDEN, if_present, prefix_of};
use crate::clients::aws::During;
use crate::model::artifact::{Entry, LocalFile, Version};
use crate::model::location::Location;
use crate::store::{Condition, InParts, OnBegin};
use crate::util::digest::Digest;

pub const UPLOAD_PART_SIZE: u64 = 8 << 20;
const COPY_PART_SIZE: u64 = 1 << 30;
const MAX_PARTS: u64 = 10_000;
const NOT_IMPLEMENTED: u16 = 501;
const PARTS_IN_FLIGHT: usize = 16;
const RESERVED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub struct Transfers {
    /// One permit for each part held in memory, across all of the bucket's uploads.
    buffers: Arc<Semaphore>,
    /// The keys of unfinished multipart uploads, by upload id.
    unfinished: Mutex<BTreeMap<String, String>>,
}

impl Default for Transfers {
    fn default() -> Self {
        Self { buffers: Semaphore::new(PARTS_IN_FLIGHT).into(), unfinished: Mutex::default() }
    }
}

pub fn checksum(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Sha256::digest(bytes))
}

/// Numbered byte ranges that cover `size`.
fn parts(size: u64, least_part_size: u64) -> impl Iterator<Item = (i32, Range<u64>)> {
    let part_size = least_part_size.max(size.div_ceil(MAX_PARTS));
    (1..).zip((0..size.div_ceil(part_size)).map(move |index| index * part_size..size.min((index + 1) * part_size)))
}

/// `If-Match` and `If-None-Match`.
fn headers(condition: Condition<'_>) -> (Option<String>, Option<String>) {
    (condition.expected().flatten(), matches!(condition, Condition::IfAbsent).then(|| "*".to_owned()))
}

async fn open(file: &LocalFile) -> Result<tokio::fs::File> {
    tokio::fs::File::open(&file.path).await.with_context(|| format!("cannot read {}", file.path.display()))
}

#[async_trait]
impl InParts for Bucket {
    async fn begin(&self, file: &LocalFile, key: &str) -> Result<String> {
        self.create_upload(key, Some(&file.digest), Some(ChecksumAlgorithm::Sha256)).await
    }

    async fn finish(&self, file: &LocalFile, key: &str, id: &str, progress: &ProgressBar) -> Result<Option<Version>> {
        let Some(stored) = self.stored_parts(key, id).await? else { return Ok(None) };
        self.transfers.unfinished.lock().await.insert(id.to_owned(), key.to_owned());
        self.send_parts(file, key, id, &stored, Condition::Always, progress).await.map(Some)
    }

    async fn abort(&self, key: &str, id: &str) -> Result<()> {
        let request = self.client().await?.abort_multipart_upload().bucket(&self.name).key(key).upload_id(id);
        if_present(request.send().await.during("AbortMultipartUpload"))?;
        self.transfers.unfinished.lock().await.remove(id);
        Ok(())
    }

    /// One page, which is a thousand. The next apply sees any more.
    async fn list(&self, folder: &str) -> Result<Vec<(String, String)>> {
        let prefix = prefix_of(folder);
        let request = self.client().await?.list_multipart_uploads().bucket(&self.name).prefix(&prefix);
        let page = match request.send().await.during("ListMultipartUploads") {
            // This right cannot be held to a prefix, so a shared bucket's owner may keep it, and tidy up by a rule.
            Err(error) if matches!(error.status, Some(FORBIDDEN | NOT_IMPLEMENTED)) => None,
            listed => if_present(listed)?,
        };
        let uploads = page.and_then(|page| page.uploads).into_iter().flatten();
        Ok(uploads.filter_map(|it| Some((it.key?.strip_prefix(&prefix)?.to_owned(), it.upload_id?))).collect())
    }
}

impl Bucket {
    pub(super) async fn send_file(
        &self,
        file: &LocalFile,
        key: &str,
        condition: Condition<'_>,
        progress: &ProgressBar,
        on_begin: &OnBegin<'_>,
    ) -> Result<Version> {
        if file.size > UPLOAD_PART_SIZE {
            let id = self.begin(file, key).await?;
            on_begin(id.clone()).await?;
            return self.send_parts(file, key, &id, &BTreeMap::new(), condition, progress).await;
        }
        let (bytes, _buffer) = self.read_part(&mut open(file).await?, file.size).await?;
        file.confirm(&Digest::of(&bytes))?;
        let request = self.client_for(bytes.len()).await?.put_object().bucket(&self.name).key(key);
        let (if_match, if_none_match) = headers(condition);
        let request = request
            .set_if_match(if_match)
            .set_if_none_match(if_none_match)
            .checksum_sha256(checksum(&bytes))
            .metadata(DIGEST_METADATA, file.digest.to_string())
            .body(bytes.into());
        let stored = request.send().await.during("PutObject")?;
        progress.inc(file.size);
        Ok(stored.e_tag.unwrap_or_default())
    }

    /// By their numbers, or `None` if the upload is gone.
    async fn stored_parts(&self, key: &str, id: &str) -> Result<Option<BTreeMap<i32, Part>>> {
        let request = self.client().await?.list_parts().bucket(&self.name).key(key).upload_id(id);
        let parts = match request.into_paginator().items().send().try_collect().await.during("ListParts") {
            // Without this right, every part is sent again.
            Err(error) if error.status == Some(FORBIDDEN) => Some(Vec::new()),
            listed => if_present(listed)?,
        };
        Ok(parts.map(|parts| parts.into_iter().filter_map(|part| Some((part.part_number?, part))).collect()))
    }

    async fn send_parts(
        &self,
        file: &LocalFile,
        key: &str,
        id: &str,
        stored: &BTreeMap<i32, Part>,
        condition: Condition<'_>,
        progress: &ProgressBar,
    ) -> Result<Version> {
        let client = self.transfer_client().await?;
        // Parts are read in order, so that one pass also proves the whole file's digest.
        let reading = &Mutex::new((open(file).await?, Sha256::new()));
        let read = stream::iter(parts(file.size, UPLOAD_PART_SIZE)).then(|(number, range)| async move {
            let (source, hasher) = &mut *reading.lock().await;
            let (bytes, buffer) = self.read_part(source, range.end - range.start).await?;
            hasher.update(&bytes);
            anyhow::Ok((number, bytes, buffer))
        });
        let sent = read.boxed().map_ok(|(number, bytes, buffer)| async move {
            let (length, checksum) = (bytes.len() as u64, checksum(&bytes));
            let e_tag = match stored.get(&number).filter(|part| part.checksum_sha256() == Some(&checksum)) {
                Some(part) => part.e_tag.clone(),
                None => {
                    let request = client.upload_part().bucket(&self.name).key(key).upload_id(id).part_number(number);
                    request.checksum_sha256(&checksum).body(bytes.into()).send().await.during("UploadPart")?.e_tag
                }
            };
            drop(buffer);
            progress.inc(length);
            Ok(CompletedPart::builder().part_number(number).set_e_tag(e_tag).checksum_sha256(checksum).build())
        });
        let parts = sent.boxed().try_buffer_unordered(PARTS_IN_FLIGHT).try_collect().await?;
        file.confirm(&reading.lock().await.1.clone().into())?;
        self.complete(key, id, parts, condition).await
    }

    async fn read_part(&self, source: &mut tokio::fs::File, length: u64) -> Result<(Vec<u8>, OwnedSemaphorePermit)> {
        let buffer = self.transfers.buffers.clone().acquire_owned().await?;
        let mut bytes = Vec::with_capacity(length.try_into()?);
        source.take(length).read_to_end(&mut bytes).await?;
        Ok((bytes, buffer))
    }

    pub(super) async fn copy_object(
        &self,
        source: &Location,
        entry: &Entry,
        key: &str,
        condition: Condition<'_>,
        on_begin: &OnBegin<'_>,
    ) -> Result<Version> {
        let client = self.transfer_client().await?;
        let source = format!("{}/{}", source.bucket().unwrap_or_default(), source.key());
        let source = &utf8_percent_encode(&source, RESERVED_IN_KEYS).to_string();
        if entry.size <= COPY_PART_SIZE {
            let request = client.copy_object().bucket(&self.name).key(key).copy_source(source);
            let (if_match, if_none_match) = headers(condition);
            let request = request.set_if_match(if_match).set_if_none_match(if_none_match);
            let copied = request.copy_source_if_match(&entry.version).send().await.during("CopyObject")?;
            return Ok(copied.copy_object_result.and_then(|result| result.e_tag).unwrap_or_default());
        }
        let upload_id = &self.create_upload(key, entry.digest.as_ref(), None).await?;
        on_begin(upload_id.clone()).await?;
        let copies = stream::iter(parts(entry.size, COPY_PART_SIZE)).map(|(number, range)| async move {
            let request =
                client.upload_part_copy().bucket(&self.name).key(key).upload_id(upload_id).part_number(number);
            let request = request.copy_source(source).copy_source_if_match(&entry.version);
            let request = request.copy_source_range(format!("bytes={}-{}", range.start, range.end - 1));
            let e_tag = request.send().await.during("UploadPartCopy")?.copy_part_result.and_then(|part| part.e_tag);
            anyhow::Ok(CompletedPart::builder().part_number(number).set_e_tag(e_tag).build())
        });
        self.complete(key, upload_id, copies.buffer_unordered(PARTS_IN_FLIGHT).try_collect().await?, condition).await
    }

    async fn create_upload(
        &self,
        key: &str,
        digest: Option<&Digest>,
        algorithm: Option<ChecksumAlgorithm>,
    ) -> Result<String> {
        let metadata = digest.map(|digest| [(DIGEST_METADATA.to_owned(), digest.to_string())].into());
        let request = self.client().await?.create_multipart_upload().bucket(&self.name).key(key).set_metadata(metadata);
        let begun = request.set_checksum_algorithm(algorithm).send().await.during("CreateMultipartUpload")?;
        let upload_id = begun.upload_id.context("S3 gave the upload no id")?;
        self.transfers.unfinished.lock().await.insert(upload_id.clone(), key.to_owned());
        Ok(upload_id)
    }

    async fn complete(
        &self,
        key: &str,
        upload_id: &str,
        mut parts: Vec<CompletedPart>,
        condition: Condition<'_>,
    ) -> Result<Version> {
        parts.sort_by_key(CompletedPart::part_number);
        let request =
            self.transfer_client().await?.complete_multipart_upload().bucket(&self.name).key(key).upload_id(upload_id);
        let request = request.multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build());
        let (if_match, if_none_match) = headers(condition);
        let request = request.set_if_match(if_match).set_if_none_match(if_none_match);
        let stored = request.send().await.during("CompleteMultipartUpload")?;
        self.transfers.unfinished.lock().await.remove(upload_id);
        Ok(stored.e_tag.unwrap_or_default())
    }

    pub(super) async fn abort_unfinished(&self) {
        let unfinished = self.transfers.unfinished.lock().await.clone();
        for (id, key) in unfinished {
            // This follows another failure, which is the one to report.
            let _ = self.abort(&key, &id).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_the_file_within_s3s_limit() {
        assert_eq!(parts(17, 8).collect::<Vec<_>>(), [(1, 0..8), (2, 8..16), (3, 16..17)]);
        let terabyte = 1 << 40;
        let (number, last) = parts(terabyte, UPLOAD_PART_SIZE).last().unwrap();
        assert_eq!((number, last.end), (10_000, terabyte));
    }
}
