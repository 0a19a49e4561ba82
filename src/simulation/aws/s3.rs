//! The store's bucket: strongly consistent, with conditional writes.

use crate::store::Signed;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::call;
use crate::model::artifact::{Entry, Listing, LocalFile, Version};
use crate::model::location::Location;
use crate::simulation::blueprint::{BOOTSTRAP, INPUT, PUBLISHED};
use crate::simulation::cloud::{Safeguard, State};
use crate::simulation::identity::{Identity, NAME};
use crate::simulation::link::Class::{Read, Write};
use crate::simulation::link::{Link, TAKE_OVER};
use crate::simulation::work::read_result;
use crate::store::{Condition, OnBegin, PathFilter, Reader, StoreBackend, StoreRoot};
use crate::util::digest::Digest;

#[derive(Default)]
pub struct Bucket {
    pub exists: bool,
    objects: BTreeMap<String, (Bytes, Entry)>,
    foreign: BTreeSet<String>,
    clock: Option<Box<dyn Fn() -> Timestamp + Send>>,
}

impl Bucket {
    /// The blueprint's inputs are there from long before.
    pub fn new(clock: impl Fn() -> Timestamp + Send + 'static) -> Self {
        let mut bucket = Self::default();
        for (uri, text) in [(INPUT, "rows-0"), (BOOTSTRAP, "bootstrap-0")] {
            bucket.write(uri.parse::<Location>().unwrap().key(), text.into());
        }
        Self { clock: Some(Box::new(clock)), ..bucket }
    }

    /// Adds other people's files, beside the stack's and among them.
    pub fn share(&mut self) {
        let foreign =
            [format!("gpuplan/{NAME}2/lock.json"), format!("gpuplan/{NAME}/runs/notes"), format!("{PUBLISHED}/README")];
        foreign.iter().for_each(|key| drop(self.write(key, "theirs".into())));
        (self.exists, self.foreign) = (true, foreign.into());
    }

    pub fn has(&self, at: &Location) -> bool {
        self.objects.contains_key(at.key())
    }

    pub fn text(&self, at: &Location) -> Option<String> {
        Some(String::from_utf8_lossy(&self.objects.get(at.key())?.0).into_owned())
    }

    /// Of a file, or of all that a folder holds.
    pub fn texts(&self, at: &Location) -> Vec<String> {
        let within = self.list(at.key()).into_keys().map(|path| at.join(path));
        within.chain([at.clone()]).filter_map(|file| self.text(&file)).collect()
    }

    /// As in S3, the same bytes get the same ETag, and times are in whole seconds.
    pub fn write(&mut self, key: &str, bytes: Bytes) -> Version {
        let second = self.clock.as_ref().map_or(0, |now| now().as_second());
        let (version, modified) = (Digest::of(&bytes).half().to_owned(), Timestamp::from_second(second).ok());
        let entry = Entry { size: bytes.len() as u64, version: version.clone(), digest: None, modified };
        self.objects.insert(key.to_owned(), (bytes, entry));
        version
    }

    /// Returns whether the folder held anything.
    pub fn remove_all(&mut self, folder: &Location) -> bool {
        let paths = self.list(folder.key()).into_keys();
        paths.filter_map(|path| self.objects.remove(folder.join(path).key())).count() > 0
    }

    pub fn list(&self, folder: &str) -> Listing {
        let (prefix, end) = (format!("{folder}/"), format!("{folder}0"));
        self.objects
            .range(prefix.clone()..end)
            .map(|(key, (_, entry))| (key[prefix.len()..].to_owned(), entry.clone()))
            .collect()
    }

    fn version(&self, key: &str) -> Option<&str> {
        self.objects.get(key).map(|(_, entry)| entry.version.as_str())
    }
}

impl S3 {
    /// The bucket, once `key` is known to be the stack's to change.
    fn changing<'a>(&self, state: &'a mut State, key: &str) -> super::Answer<&'a mut Bucket> {
        let is_own_result = |(bytes, _): &(Bytes, Entry)| {
            read_result(&String::from_utf8_lossy(bytes)).0.identity == self.0.identity || self.0.name == TAKE_OVER
        };
        let is_in_reach = match key.starts_with(PUBLISHED) {
            true => state.s3.foreign.contains(key) || state.s3.objects.get(key).is_none_or(is_own_result),
            false => self.0.owns(Identity::holding(key).map(Identity::mark)),
        };
        state.ledger.touch(is_in_reach && !state.s3.foreign.contains(key), || format!("the object {key} was changed"));
        if state.s3.exists { Ok(&mut state.s3) } else { Err("NoSuchBucket") }
    }
}

/// What is left once the SDK's retries have been used up.
pub struct S3(pub Arc<Link>);

#[async_trait]
impl StoreBackend for S3 {
    async fn exists(&self) -> Result<bool> {
        Ok(call(&self.0, ("HeadBucket", Read), "", |state| Ok(state.s3.exists)).await?)
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        Ok(call(&self.0, ("HeadObject", Read), key, |state| {
            Ok(state.s3.objects.get(key).map(|(_, entry)| entry.clone()))
        })
        .await?)
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        Ok(call(&self.0, ("ListObjectsV2", Read), folder, |state| Ok(state.s3.list(folder))).await?)
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let delete = |state: &mut State| {
            let bucket = self.changing(state, key)?;
            if version.is_none() || version == bucket.version(key) {
                bucket.objects.remove(key);
            }
            Ok(())
        };
        Ok(call(&self.0, ("DeleteObject", Write), key, delete).await?)
    }

    async fn upload(&self, file: &LocalFile, key: &str, _: &ProgressBar) -> Result<Version> {
        let bytes = std::fs::read(&file.path)?.into();
        Ok(call(&self.0, ("PutObject", Write), key, |state| Ok(self.changing(state, key)?.write(key, bytes))).await?)
    }
}

#[async_trait]
impl StoreRoot for S3 {
    async fn create(&self) -> Result<()> {
        let create = |state: &mut State| {
            state.s3.exists = true;
            Ok(())
        };
        Ok(call(&self.0, ("CreateBucket", Write), "", create).await?)
    }

    async fn get(&self, key: &str) -> Result<Option<(Bytes, Version)>> {
        let get =
            |state: &mut State| Ok(state.s3.objects.get(key).cloned().map(|(bytes, entry)| (bytes, entry.version)));
        Ok(call(&self.0, ("GetObject", Read), key, get).await?)
    }

    async fn folders(&self, within: &str) -> Result<BTreeSet<String>> {
        Ok(self.list(within).await?.keys().filter_map(|path| Some(path.split_once('/')?.0.to_owned())).collect())
    }

    async fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>> {
        Ok(self.get(key).await?.map(|(bytes, _)| bytes.slice(bytes.len().saturating_sub(length as usize)..)))
    }

    async fn open(&self, key: &str) -> Result<Reader> {
        Ok(Box::pin(std::io::Cursor::new(self.get(key).await?.unwrap_or_default().0)))
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition<'_>) -> Result<bool> {
        let put = |state: &mut State| {
            let bucket = self.changing(state, key)?;
            let holds = match condition {
                Condition::IfAbsent if self.0.cloud.has(Safeguard::ConditionalWrites) => bucket.version(key).is_none(),
                Condition::IfVersion(version) if self.0.cloud.has(Safeguard::ConditionalWrites) => {
                    bucket.version(key) == Some(version)
                }
                _ => true,
            };
            Ok(holds.then(|| bucket.write(key, bytes)).is_some())
        };
        Ok(call(&self.0, ("PutObject", Write), key, put).await?)
    }

    async fn delete_within(&self, folder: &str, is_chosen: &PathFilter<'_>) -> Result<()> {
        for path in self.list(folder).await?.into_keys().filter(|path| is_chosen(path)) {
            self.delete(&format!("{folder}/{path}"), None).await?;
        }
        Ok(())
    }

    async fn copy(
        &self,
        source: &Location,
        entry: &Entry,
        key: &str,
        condition: Condition<'_>,
        _: &OnBegin<'_>,
    ) -> Result<Option<Version>> {
        let copy = |state: &mut State| {
            let bucket = self.changing(state, key)?;
            let source = bucket.objects.get(source.key()).filter(|(_, found)| found.version == entry.version).cloned();
            let holds = condition.expected().is_none_or(|expected| expected.as_deref() == bucket.version(key));
            let Some((bytes, _)) = source.filter(|_| holds) else { return Ok(None) };
            if key.starts_with(PUBLISHED) {
                state.check_publication(key, &String::from_utf8_lossy(&bytes));
            }
            Ok(Some(state.s3.write(key, bytes)))
        };
        Ok(call(&self.0, ("CopyObject", Write), key, copy).await?)
    }

    async fn signed_url(&self, key: &str, _: Signed, _: Duration) -> Result<String> {
        Ok(format!("https://store.example/{key}"))
    }
}
