//! The store's bucket: strongly consistent, with conditional writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use indicatif::ProgressBar;

use super::call;
use crate::simulation::blueprint::{NAME, PUBLISHED};
use crate::simulation::cloud::{Safeguard, State};
use crate::simulation::link::Class::{Read, Write};
use crate::simulation::link::Link;
use crate::store::{Condition, Entry, Listing, LocalFile, Location, PathFilter, Reader, StoreVolume, Version, Volume};

#[derive(Default)]
pub struct Bucket {
    exists: bool,
    objects: BTreeMap<String, (Bytes, Version)>,
    foreign: BTreeSet<String>,
    writes: u64,
}

impl Bucket {
    /// With other people's files, beside the stack's and among them.
    pub fn shared() -> Self {
        let foreign = [
            format!("gpuplan/{NAME}2/lock.json"),
            format!("gpuplan/{NAME}/runs/notes"),
            format!("{PUBLISHED}/.git/HEAD"),
        ];
        let mut bucket = Self { exists: true, foreign: foreign.clone().into(), ..Self::default() };
        foreign.iter().for_each(|key| drop(bucket.write(key, "theirs".into())));
        bucket
    }

    pub fn has(&self, at: &Location) -> bool {
        self.objects.contains_key(at.key())
    }

    pub fn text(&self, at: &Location) -> Option<String> {
        Some(String::from_utf8_lossy(&self.objects.get(at.key())?.0).into_owned())
    }

    pub fn write(&mut self, key: &str, bytes: Bytes) -> Version {
        self.writes += 1;
        self.objects.insert(key.to_owned(), (bytes, self.writes.to_string()));
        self.writes.to_string()
    }

    pub fn list(&self, folder: &str) -> Listing {
        let (prefix, end) = (format!("{folder}/"), format!("{folder}0"));
        self.objects
            .range(prefix.clone()..end)
            .map(|(key, object)| (key[prefix.len()..].to_owned(), entry(object)))
            .collect()
    }

    fn version(&self, key: &str) -> Option<&str> {
        self.objects.get(key).map(|(_, version)| version.as_str())
    }
}

fn entry((bytes, version): &(Bytes, Version)) -> Entry {
    Entry { size: bytes.len() as u64, version: version.clone(), digest: None, modified: None }
}

/// The bucket, once `key` is known to be the stack's to change.
fn changing<'a>(state: &'a mut State, key: &str) -> super::Answer<&'a mut Bucket> {
    let is_in_reach = key.starts_with(&format!("gpuplan/{NAME}/")) || key.starts_with(PUBLISHED);
    state.ledger.touch(is_in_reach && !state.s3.foreign.contains(key), || format!("the object {key} was changed"));
    if state.s3.exists { Ok(&mut state.s3) } else { Err("NoSuchBucket") }
}

/// What is left once the SDK's retries have been used up.
pub struct S3(pub Arc<Link>);

#[async_trait]
impl Volume for S3 {
    async fn exists(&self) -> Result<bool> {
        Ok(call(&self.0, ("HeadBucket", Read), "", |state| Ok(state.s3.exists)).await?)
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        Ok(call(&self.0, ("HeadObject", Read), key, |state| Ok(state.s3.objects.get(key).map(entry))).await?)
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        Ok(call(&self.0, ("ListObjectsV2", Read), folder, |state| Ok(state.s3.list(folder))).await?)
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let delete = |state: &mut State| {
            let bucket = changing(state, key)?;
            if version.is_none() || version == bucket.version(key) {
                bucket.objects.remove(key);
            }
            Ok(())
        };
        Ok(call(&self.0, ("DeleteObject", Write), key, delete).await?)
    }

    async fn upload(&self, file: &LocalFile, key: &str, _: &ProgressBar) -> Result<Version> {
        let bytes = std::fs::read(&file.path)?.into();
        Ok(call(&self.0, ("PutObject", Write), key, |state| Ok(changing(state, key)?.write(key, bytes))).await?)
    }
}

#[async_trait]
impl StoreVolume for S3 {
    async fn create(&self) -> Result<()> {
        let create = |state: &mut State| {
            state.s3.exists = true;
            Ok(())
        };
        Ok(call(&self.0, ("CreateBucket", Write), "", create).await?)
    }

    async fn get(&self, key: &str) -> Result<Option<(Bytes, Version)>> {
        Ok(call(&self.0, ("GetObject", Read), key, |state| Ok(state.s3.objects.get(key).cloned())).await?)
    }

    async fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>> {
        Ok(self.get(key).await?.map(|(bytes, _)| bytes.slice(bytes.len().saturating_sub(length as usize)..)))
    }

    async fn open(&self, key: &str) -> Result<Reader> {
        Ok(Box::pin(std::io::Cursor::new(self.get(key).await?.unwrap_or_default().0)))
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition<'_>) -> Result<bool> {
        let put = |state: &mut State| {
            let bucket = changing(state, key)?;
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

    async fn copy(&self, source: &Location, entry: &Entry, key: &str) -> Result<Option<Version>> {
        let copy = |state: &mut State| {
            let bucket = changing(state, key)?;
            let source = bucket.objects.get(source.key()).filter(|(_, version)| *version == entry.version).cloned();
            Ok(source.map(|(bytes, _)| bucket.write(key, bytes)))
        };
        Ok(call(&self.0, ("CopyObject", Write), key, copy).await?)
    }

    async fn signed_url(&self, key: &str, _: Duration) -> Result<String> {
        Ok(format!("https://store.example/{key}"))
    }
}
