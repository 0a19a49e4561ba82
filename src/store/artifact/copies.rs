//! Tells which published files are copies of a result in the store, so that replacing them loses nothing.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use crate::model::artifact::{Entry, Listing, LocalFile};
use crate::model::location::Location;
use crate::model::stack::{Folder, Stack};
use crate::store::{CONCURRENCY, Storage};
use crate::util::digest::Digest;

/// A plan must not download a whole table. Beyond this much, remote files of the same name and size are compared by
/// their ends, where Parquet and ORC describe all that comes before.
const MAX_BYTES_COMPARED: u64 = 64 << 20;
const MIN_BYTES_COMPARED_PER_FILE: u64 = 64 << 10;

/// The paths of those `files` at `destination` that any attempt's output has too.
pub async fn copies_of_results(
    storage: &Storage,
    stack: &Stack,
    destination: &Location,
    files: &Listing,
) -> Result<Vec<String>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let stored = storage.list(&stack.folder(Folder::Outputs)).await?;
    let (originals, length) = (by_name_and_size(&stored, stack, files), compared_length(files));
    let candidates =
        files.iter().filter_map(|(path, entry)| Some((path, entry, originals.get(&(path.as_str(), entry.size))?)));
    let comparisons = stream::iter(candidates).map(|(path, entry, originals)| async move {
        let is_copy = is_copy(storage, &destination.join(path), entry, originals, length).await?;
        anyhow::Ok(is_copy.then(|| path.clone()))
    });
    let copies: Vec<_> = comparisons.buffer_unordered(CONCURRENCY).try_collect().await?;
    Ok(copies.into_iter().flatten().collect())
}

/// The attempts whose outputs have every one of `files`, as `JOB/ATTEMPT`.
pub async fn attempts_with(
    storage: &Storage,
    stack: &Stack,
    destination: &Location,
    files: &Listing,
) -> Result<BTreeSet<String>> {
    let outputs = stack.folder(Folder::Outputs);
    let stored = storage.list(&outputs).await?;
    let (originals, length) = (by_name_and_size(&stored, stack, files), compared_length(files));
    let attempt_of =
        |file: &Location| Some(Vec::from_iter(file.path_below(&outputs)?.to_str()?.split('/').take(2)).join("/"));
    // The small ones rule most attempts out cheaply.
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|(_, entry)| entry.size);
    let mut left: Option<BTreeSet<String>> = None;
    for (path, entry) in files {
        let alike = originals.get(&(path.as_str(), entry.size)).into_iter().flatten();
        let alike = alike.filter_map(|original| Some((attempt_of(&original.0)?, original)));
        let alike = alike.filter(|(attempt, _)| left.as_ref().is_none_or(|left| left.contains(attempt)));
        let comparisons = stream::iter(alike).map(async |(attempt, original)| {
            let is_copy =
                is_copy(storage, &destination.join(path), entry, std::slice::from_ref(original), length).await?;
            anyhow::Ok(is_copy.then_some(attempt))
        });
        let found: Vec<_> = comparisons.buffer_unordered(CONCURRENCY).try_collect().await?;
        left = Some(found.into_iter().flatten().collect());
    }
    Ok(left.unwrap_or_default())
}

/// `stored` lists the stack's outputs.
fn by_name_and_size<'a>(
    stored: &'a Listing,
    stack: &Stack,
    files: &Listing,
) -> HashMap<(&'a str, u64), Vec<(Location, &'a Entry)>> {
    // A single file has the empty path, and is published under any name.
    let (outputs, is_folder) = (stack.folder(Folder::Outputs), !files.contains_key(""));
    let mut originals: HashMap<_, Vec<_>> = HashMap::new();
    for (path, entry) in stored.iter().filter(|(path, _)| Folder::Outputs.owns(path)) {
        if let Some(within_attempt) = path.splitn(3, '/').nth(2) {
            let name = if is_folder { within_attempt } else { "" };
            originals.entry((name, entry.size)).or_default().push((outputs.join(path), entry));
        }
    }
    originals
}

fn compared_length(files: &Listing) -> u64 {
    MIN_BYTES_COMPARED_PER_FILE.max(MAX_BYTES_COMPARED / files.len().max(1) as u64)
}

/// `originals` have the same size as the file.
pub async fn is_copy(
    storage: &Storage,
    at: &Location,
    entry: &Entry,
    originals: &[(Location, &Entry)],
    length: u64,
) -> Result<bool> {
    let has_same_etag = |(_, original): &(Location, &Entry)| original.version == entry.version;
    if entry.size == 0 || (at.bucket().is_some() && originals.iter().any(has_same_etag)) {
        return Ok(true);
    }
    let is_local = at.is_on_disk() && originals.iter().all(|(original, _)| original.is_on_disk());
    let digest = async |file: &Location| match is_local {
        true => anyhow::Ok(Some(LocalFile::read(file.key().into(), ProgressBar::hidden()).await?.digest)),
        false => Ok(storage.tail(file, length).await?.map(Digest::of)),
    };
    let Some(published) = digest(at).await? else { return Ok(false) };
    for (original, _) in originals {
        if digest(original).await?.as_ref() == Some(&published) {
            return Ok(true);
        }
    }
    Ok(false)
}
