//! One S3 bucket as a [`StoreBackend`].

mod create;
mod settings;
mod sign;
mod transfer;

use crate::store::Signed;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{Builder, Region, RequestChecksumCalculation};
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{ChecksumAlgorithm, Delete, ObjectIdentifier};
use bytes::Bytes;
use indicatif::ProgressBar;
use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::{Aws, During, answered_within};
use crate::model::artifact::{Entry, Listing, LocalFile, Version};
use crate::model::location::Location;
use crate::model::s3_settings::S3Settings;
use crate::store::{Condition, InParts, OnBegin, PathFilter, Reader, StoreBackend, StoreRoot};
use crate::util::aws_error::ApiError;

/// The object metadata that holds the whole content's SHA-256, which a multipart upload's checksum is not.
const DIGEST_METADATA: &str = "gpuplan-sha256";
const MAX_KEYS_PER_DELETE: usize = 1000;
/// A request that has no answer by then is sent again. A download has only to begin in this time.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// The same for one that carries or copies data. It allows for sixteen parts sharing a megabit a second.
const TRANSFER_TIMEOUT: Duration = Duration::from_mins(20);
const MAX_SMALL_BODY_BYTES: usize = 64 << 10;
/// Rights over one prefix do not reach the bucket itself, but only a bucket that exists can refuse.
const FORBIDDEN: u16 = 403;

pub struct Bucket {
    aws: Aws,
    settings: S3Settings,
    name: String,
    clients: OnceCell<Clients>,
    transfers: transfer::Transfers,
}

struct Clients {
    quick: Client,
    patient: Client,
    /// Asking for the bucket's region showed that it exists.
    has_found_bucket: bool,
}

impl Bucket {
    pub fn new(aws: Aws, settings: S3Settings, name: &str) -> Self {
        Self { aws, settings, name: name.to_owned(), clients: OnceCell::new(), transfers: Default::default() }
    }

    async fn client(&self) -> Result<&Client> {
        Ok(&self.clients().await?.quick)
    }

    async fn transfer_client(&self) -> Result<&Client> {
        Ok(&self.clients().await?.patient)
    }

    async fn client_for(&self, body_bytes: usize) -> Result<&Client> {
        if body_bytes > MAX_SMALL_BODY_BYTES { self.transfer_client().await } else { self.client().await }
    }

    /// For the bucket's own region, which need not be the cluster's.
    async fn clients(&self) -> Result<&Clients> {
        let connect = || async {
            let mut config = Builder::from(self.aws.config().await)
                .retry_config(RetryConfig::standard().with_max_attempts(5).with_max_backoff(Duration::from_secs(5)))
                // Uploads state their own checksum, which spares them the chunked encoding.
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
            settings::configure(&self.settings, &mut config)?;
            let client = |config: &Builder, limit| {
                Client::from_conf(config.clone().timeout_config(answered_within(limit)).build())
            };
            let head = client(&config, RESPONSE_TIMEOUT).head_bucket().bucket(&self.name).send().await;
            let has_found_bucket = head.as_ref().map_or_else(
                |error| error.raw_response().is_some_and(|reply| reply.status().as_u16() == FORBIDDEN),
                |_| true,
            );
            let region = match head {
                Ok(found) => found.bucket_region,
                Err(error) => {
                    error.raw_response().and_then(|reply| reply.headers().get("x-amz-bucket-region")).map(Into::into)
                }
            };
            // A server without regions may name an empty one.
            if let Some(region) = region.filter(|region: &String| !region.is_empty()) {
                config = config.region(Region::new(region));
            }
            let [quick, patient] = [RESPONSE_TIMEOUT, TRANSFER_TIMEOUT].map(|limit| client(&config, limit));
            Ok(Clients { quick, patient, has_found_bucket })
        };
        self.clients.get_or_try_init(connect).await
    }

    async fn list_keys(&self, prefix: &str, is_chosen: &PathFilter<'_>, limit: usize) -> Result<Listing> {
        let mut pages =
            self.client().await?.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let mut listing = Listing::new();
        while listing.len() <= limit
            && let Some(page) = if_present(pages.try_next().await.during("ListObjectsV2"))?.flatten()
        {
            for object in page.contents.unwrap_or_default() {
                let path = object.key().and_then(|key| key.strip_prefix(prefix)).filter(|path| is_chosen(path));
                let Some(path) = path.map(str::to_owned) else { continue };
                listing.insert(path, entry(object.size, object.e_tag, object.last_modified));
            }
        }
        Ok(listing)
    }
}

#[async_trait]
impl StoreBackend for Bucket {
    async fn exists(&self) -> Result<bool> {
        if self.clients().await?.has_found_bucket {
            return Ok(true);
        }
        match self.client().await?.head_bucket().bucket(&self.name).send().await.during("HeadBucket") {
            Err(error) if error.status == Some(FORBIDDEN) => Ok(true),
            Err(error)
                if error.status.is_none()
                    && let Some(endpoint) = &self.settings.endpoint =>
            {
                Err(anyhow::Error::from(error).context(endpoint.clone()))
            }
            result => Ok(if_present(result)?.is_some()),
        }
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        let request = self.client().await?.head_object().bucket(&self.name).key(key);
        Ok(if_present(request.send().await.during("HeadObject"))?.map(|head| Entry {
            digest: head.metadata().and_then(|metadata| metadata.get(DIGEST_METADATA)).cloned().map(Into::into),
            ..entry(head.content_length, head.e_tag, head.last_modified)
        }))
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        self.list_until(folder, usize::MAX).await
    }

    async fn list_until(&self, folder: &str, limit: usize) -> Result<Listing> {
        // Consoles and Hadoop mark folders with empty objects.
        let is_file = |path: &str| !path.is_empty() && !path.ends_with('/') && !path.ends_with("_$folder$");
        self.list_keys(&prefix_of(folder), &is_file, limit).await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let request = self.client().await?.delete_object().bucket(&self.name).key(key);
        match request.set_if_match(version.map(str::to_owned)).send().await.during("DeleteObject") {
            Err(error) if !is_lost_race(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn upload(&self, file: &LocalFile, key: &str, progress: &ProgressBar) -> Result<Version> {
        self.send_file(file, key, Condition::Always, progress, &|_| Box::pin(async { Ok(()) })).await
    }

    async fn abandon_uploads(&self) {
        self.abort_unfinished().await;
    }

    fn in_parts(&self, size: u64) -> Option<&dyn InParts> {
        (size > transfer::UPLOAD_PART_SIZE).then_some(self)
    }
}

#[async_trait]
impl StoreRoot for Bucket {
    async fn create(&self) -> Result<()> {
        let client = self.client().await?;
        create::bucket(client, &self.name).await?;
        let safeguards =
            [create::block_public_access(client, &self.name).await, create::expire_uploads(client, &self.name).await];
        // Other servers lack these calls, and each refuses them in its own way. Their new buckets are private.
        safeguards.into_iter().filter(|_| self.settings.endpoint.is_none()).collect()
    }

    async fn get(&self, key: &str) -> Result<Option<(Bytes, Version)>> {
        let request = self.client().await?.get_object().bucket(&self.name).key(key);
        let Some(object) = if_present(request.send().await.during("GetObject"))? else { return Ok(None) };
        Ok(Some((object.body.collect().await?.into_bytes(), object.e_tag.unwrap_or_default())))
    }

    async fn folders(&self, within: &str) -> Result<BTreeSet<String>> {
        let prefix = prefix_of(within);
        let request = self.client().await?.list_objects_v2().bucket(&self.name).prefix(&prefix).delimiter("/");
        let (mut pages, mut names) = (request.into_paginator().send(), BTreeSet::new());
        while let Some(page) = if_present(pages.try_next().await.during("ListObjectsV2"))?.flatten() {
            let found = page.common_prefixes().iter().filter_map(|folder| folder.prefix()?.strip_prefix(&prefix));
            names.extend(found.map(|name| name.trim_end_matches('/').to_owned()));
        }
        Ok(names)
    }

    async fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>> {
        let request = self.client().await?.get_object().bucket(&self.name).key(key).range(format!("bytes=-{length}"));
        match if_present(request.send().await.during("GetObject")) {
            Ok(Some(object)) => Ok(Some(object.body.collect().await?.into_bytes())),
            Ok(None) => Ok(None),
            // An empty object has no last bytes.
            Err(error) if error.status == Some(416) => Ok(Some(Bytes::new())),
            Err(error) => Err(error.into()),
        }
    }

    async fn read_range(&self, key: &str, range: std::ops::Range<u64>) -> Result<Bytes> {
        let request = self.client().await?.get_object().bucket(&self.name).key(key);
        let object =
            request.range(format!("bytes={}-{}", range.start, range.end - 1)).send().await.during("GetObject")?;
        Ok(object.body.collect().await?.into_bytes())
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition<'_>) -> Result<bool> {
        let request = self.client_for(bytes.len()).await?.put_object().bucket(&self.name).key(key);
        let request = request.checksum_sha256(transfer::checksum(&bytes)).body(bytes.clone().into());
        let request = match condition {
            Condition::Always => return Ok(request.send().await.during("PutObject").map(|_| true)?),
            Condition::IfAbsent => request.if_none_match("*"),
            Condition::IfVersion(version) => request.if_match(version),
        };
        match request.send().await.during("PutObject") {
            Ok(_) => Ok(true),
            // If the first reply was lost, the SDK's retry collides with this very write.
            Err(error) if is_lost_race(&error) => Ok(self.get(key).await?.is_some_and(|(stored, _)| stored == bytes)),
            Err(error) => Err(error.into()),
        }
    }

    async fn delete_within(&self, folder: &str, is_chosen: &PathFilter<'_>) -> Result<()> {
        let prefix = prefix_of(folder);
        let paths: Vec<String> = self.list_keys(&prefix, is_chosen, usize::MAX).await?.into_keys().collect();
        for batch in paths.chunks(MAX_KEYS_PER_DELETE) {
            let objects = batch.iter().map(|path| ObjectIdentifier::builder().key(format!("{prefix}{path}")).build());
            let objects =
                Delete::builder().set_objects(Some(objects.collect::<Result<_, _>>()?)).quiet(true).build()?;
            let request = self.client().await?.delete_objects().bucket(&self.name).delete(objects);
            let reply = request.checksum_algorithm(ChecksumAlgorithm::Crc32).send().await.during("DeleteObjects")?;
            if let Some(refused) = reply.errors().first() {
                bail!("{}: {}", refused.key().unwrap_or_default(), refused.message().unwrap_or_default());
            }
        }
        Ok(())
    }

    async fn copy(
        &self,
        source: &Location,
        entry: &Entry,
        key: &str,
        condition: Condition<'_>,
        on_begin: &OnBegin<'_>,
    ) -> Result<Option<Version>> {
        let copied = match source {
            Location::Disk { path } => {
                let file = LocalFile::read(path.into(), ProgressBar::hidden()).await?;
                self.send_file(&file, key, condition, &ProgressBar::hidden(), on_begin).await
            }
            _ => self.copy_object(source, entry, key, condition, on_begin).await,
        };
        match copied {
            Err(error) if error.downcast_ref().is_some_and(is_lost_race) => Ok(None),
            result => result.map(Some),
        }
    }

    async fn open(&self, key: &str) -> Result<Reader> {
        let object = self.client().await?.get_object().bucket(&self.name).key(key).send().await.during("GetObject")?;
        Ok(Box::pin(object.body.into_async_read()))
    }

    async fn signed_url(&self, key: &str, right: Signed, lifetime: Duration) -> Result<String> {
        self.sign(key, right, lifetime).await
    }
}

fn prefix_of(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

fn entry(size: Option<i64>, e_tag: Option<String>, modified: Option<DateTime>) -> Entry {
    // A listing may give fractions of a second, which a header does not.
    let modified = modified.and_then(|time| Timestamp::from_second(time.secs()).ok());
    Entry { size: size.unwrap_or_default().unsigned_abs(), version: e_tag.unwrap_or_default(), digest: None, modified }
}

fn if_present<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.status == Some(404) => Ok(None),
        result => result.map(Some),
    }
}

/// The object is not, or no longer, what a conditional request expected.
fn is_lost_race(error: &ApiError) -> bool {
    matches!(error.status, Some(409 | 412)) || error.code == "NoSuchKey"
}
