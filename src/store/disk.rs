//! This machine's files as a [`StoreBackend`]. Keys are absolute paths.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use indicatif::ProgressBar;
use tempfile::NamedTempFile;

use super::{Condition, OnBegin, PathFilter, Reader, StoreBackend, StoreRoot};
use crate::model::artifact::{DRAFT_PREFIX, Entry, Listing, LocalFile, Version};
use crate::model::location::Location;
use crate::util::digest::copy_and_digest;

pub struct Disk;

#[async_trait]
impl StoreBackend for Disk {
    async fn exists(&self) -> Result<bool> {
        Ok(true)
    }

    async fn stat(&self, key: &str) -> Result<Option<Entry>> {
        blocking(key, |path| Ok(if_present(fs::metadata(path))?.filter(Metadata::is_file).as_ref().map(entry))).await
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        blocking(folder, |folder| {
            let mut listing = Listing::new();
            for found in walkdir::WalkDir::new(folder).min_depth(1) {
                // A running job renames its drafts while they are being listed.
                let Some(found) = if_present(found.map_err(io::Error::from))? else { continue };
                let Some(metadata) = if_present(fs::metadata(found.path()))?.filter(Metadata::is_file) else {
                    continue;
                };
                if !is_draft(&found) {
                    listing.insert(found.path().strip_prefix(folder)?.to_string_lossy().into_owned(), entry(&metadata));
                }
            }
            Ok(listing)
        })
        .await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let expected = version.map(str::to_owned);
        blocking(key, move |path| {
            let Some(_turn) = if_present(take_turn(path))? else { return Ok(()) };
            if expected.is_none() || expected == current_version(path)? {
                if_present(fs::remove_file(path))?;
            }
            Ok(())
        })
        .await
    }

    async fn upload(&self, file: &LocalFile, key: &str, progress: &ProgressBar) -> Result<Version> {
        let (file, progress) = (file.clone(), progress.clone());
        blocking(key, move |path| {
            let mut draft = draft_for(path)?;
            let source = File::open(&file.path).with_context(|| format!("cannot read {}", file.path.display()))?;
            file.confirm(&copy_and_digest(progress.wrap_read(source), &mut draft)?.0)?;
            commit(draft, path)
        })
        .await
    }

    async fn delete_drafts(&self, folder: &str) -> Result<()> {
        blocking(folder, |folder| {
            let mut drafts = walkdir::WalkDir::new(folder).into_iter().flatten().filter(is_draft);
            Ok(drafts.try_for_each(|draft| fs::remove_file(draft.path()))?)
        })
        .await
    }
}

#[async_trait]
impl StoreRoot for Disk {
    async fn open(&self, key: &str) -> Result<Reader> {
        Ok(Box::pin(tokio::fs::File::open(key).await?))
    }

    async fn create(&self) -> Result<()> {
        Ok(())
    }

    async fn get(&self, key: &str) -> Result<Option<(Bytes, Version)>> {
        blocking(key, |path| {
            let Some(mut file) = if_present(File::open(path))? else { return Ok(None) };
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(Some((bytes.into(), version(&file.metadata()?))))
        })
        .await
    }

    async fn folders(&self, within: &str) -> Result<BTreeSet<String>> {
        blocking(within, |within| {
            let entries: Vec<_> = if_present(fs::read_dir(within))?.into_iter().flatten().collect::<io::Result<_>>()?;
            let folders = entries.iter().filter(|entry| entry.path().is_dir());
            Ok(folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
        })
        .await
    }

    async fn tail(&self, key: &str, length: u64) -> Result<Option<Bytes>> {
        blocking(key, move |path| {
            let Some(mut file) = if_present(File::open(path))? else { return Ok(None) };
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(length)))?;
            let mut bytes = Vec::new();
            file.take(length).read_to_end(&mut bytes)?;
            Ok(Some(bytes.into()))
        })
        .await
    }

    async fn put(&self, key: &str, bytes: Bytes, condition: Condition<'_>) -> Result<bool> {
        let expected = condition.expected();
        blocking(key, move |path| {
            let mut draft = draft_for(path)?;
            draft.write_all(&bytes)?;
            Ok(commit_if(draft, path, expected)?.is_some())
        })
        .await
    }

    async fn delete_within(&self, folder: &str, is_chosen: &PathFilter<'_>) -> Result<()> {
        let chosen: Vec<String> = self.list(folder).await?.into_keys().filter(|path| is_chosen(path)).collect();
        blocking(folder, move |folder| {
            for path in chosen {
                if_present(fs::remove_file(folder.join(path)))?;
            }
            remove_empty_folders(folder);
            Ok(())
        })
        .await
    }

    async fn copy(
        &self,
        source: &Location,
        entry: &Entry,
        key: &str,
        condition: Condition<'_>,
        _: &OnBegin<'_>,
    ) -> Result<Option<Version>> {
        let (source, expected, replaced) = (PathBuf::from(source.key()), entry.version.clone(), condition.expected());
        blocking(key, move |path| {
            let Some(mut source) = if_present(File::open(source))? else { return Ok(None) };
            if version(&source.metadata()?) != expected {
                return Ok(None);
            }
            let mut draft = draft_for(path)?;
            io::copy(&mut source, draft.as_file_mut())?;
            commit_if(draft, path, replaced)
        })
        .await
    }
}

/// Writes a stream to `path`, atomically.
pub async fn save(content: Reader, path: &Path) -> Result<()> {
    save_if(content, path, Condition::Always).await.map(drop)
}

pub async fn save_if(mut content: Reader, path: &Path, condition: Condition<'_>) -> Result<Option<Version>> {
    let draft = draft_for(path)?;
    tokio::io::copy(&mut content, &mut tokio::fs::File::from_std(draft.reopen()?)).await?;
    commit_if(draft, path, condition.expected())
}

/// Gives a file a second name, atomically. `None` means that it is no longer that version.
pub async fn link(source: &str, expected: &str, key: &str) -> Result<Option<Version>> {
    let (source, expected) = (PathBuf::from(source), expected.to_owned());
    blocking(key, move |path| {
        fs::create_dir_all(folder_of(path))?;
        let link = |draft: &Path| fs::hard_link(&source, draft);
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder_of(path), link)?;
        if version(&fs::metadata(draft.path())?) != expected {
            return Ok(None);
        }
        draft.into_temp_path().persist(path)?;
        Ok(Some(expected))
    })
    .await
}

async fn blocking<T: Send + 'static>(key: &str, work: impl FnOnce(&Path) -> Result<T> + Send + 'static) -> Result<T> {
    let path = PathBuf::from(key);
    tokio::task::spawn_blocking(move || work(&path)).await?
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn version(metadata: &Metadata) -> Version {
    format!("{}-{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

fn current_version(path: &Path) -> io::Result<Option<Version>> {
    Ok(if_present(fs::metadata(path))?.as_ref().map(version))
}

fn entry(metadata: &Metadata) -> Entry {
    let modified = metadata.modified().ok().and_then(|time| time.try_into().ok());
    Entry { size: metadata.len(), version: version(metadata), digest: None, modified }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Locks the folder, so that looking at a file and replacing it are one step among processes.
fn take_turn(path: &Path) -> io::Result<File> {
    let folder = File::open(folder_of(path))?;
    folder.lock()?;
    Ok(folder)
}

fn is_draft(found: &walkdir::DirEntry) -> bool {
    found.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
}

fn draft_for(path: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder_of(path))?;
    // The umask narrows this, as it does for any new file.
    let permissions = fs::Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(permissions).tempfile_in(folder_of(path))
}

fn remove_empty_folders(root: &Path) {
    for found in walkdir::WalkDir::new(root).contents_first(true).into_iter().flatten() {
        // This fails for whatever is not an empty folder.
        let _ = fs::remove_dir(found.path());
    }
}

fn commit_if(draft: NamedTempFile, path: &Path, expected: Option<Option<Version>>) -> Result<Option<Version>> {
    let _turn = take_turn(path)?;
    let current = if_present(fs::metadata(path))?.filter(Metadata::is_file).as_ref().map(version);
    expected.is_none_or(|expected| expected == current).then(|| commit(draft, path)).transpose()
}

fn commit(draft: NamedTempFile, path: &Path) -> Result<Version> {
    draft.as_file().sync_all()?;
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        remove_empty_folders(path);
    }
    Ok(version(&draft.persist(path)?.metadata()?))
}
