//! Tells which published files are copies of a result in the store, so that replacing them loses nothing.

use std::collections::HashMap;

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

/// The paths of those `files` at `destination` that any attempt's output has too, each with that attempt.
pub async fn copies_of_results(
    storage: &Storage,
    stack: &Stack,
    destination: &Location,
    files: &Listing,
) -> Result<Vec<(String, String)>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let outputs = &stack.folder(Folder::Outputs);
    let stored = storage.list(&outputs).await?;
    // A single file has the empty path, and is published under any name.
    let is_folder = !files.contains_key("");
    let mut originals: HashMap<_, Vec<_>> = HashMap::new();
    for (path, entry) in stored.iter().filter(|(path, _)| Folder::Outputs.owns(path)) {
        if let Some(within_attempt) = path.splitn(3, '/').nth(2) {
            let name = if is_folder { within_attempt } else { "" };
            originals.entry((name, entry.size)).or_default().push((outputs.join(path), entry));
        }
    }
    let length = MIN_BYTES_COMPARED_PER_FILE.max(MAX_BYTES_COMPARED / files.len() as u64);
    let candidates =
        files.iter().filter_map(|(path, entry)| Some((path, entry, originals.get(&(path.as_str(), entry.size))?)));
    let comparisons = stream::iter(candidates).map(|(path, entry, originals)| async move {
        let original = original_of(storage, &destination.join(path), entry, originals, length).await?;
        let attempt = original
            .and_then(|it| Some(Vec::from_iter(it.path_below(outputs)?.to_str()?.split('/').take(2)).join("/")));
        anyhow::Ok(attempt.map(|attempt| (path.clone(), attempt)))
    });
    let copies: Vec<_> = comparisons.buffer_unordered(CONCURRENCY).try_collect().await?;
    Ok(copies.into_iter().flatten().collect())
}

/// `originals` have the same size as the file.
pub async fn original_of<'a>(
    storage: &Storage,
    at: &Location,
    entry: &Entry,
    originals: &'a [(Location, &Entry)],
    length: u64,
) -> Result<Option<&'a Location>> {
    let has_same_etag = |original: &Entry| at.bucket().is_some() && original.version == entry.version;
    if let Some((original, _)) = originals.iter().find(|(_, original)| entry.size == 0 || has_same_etag(original)) {
        return Ok(Some(original));
    }
    let is_local = at.is_on_disk() && originals.iter().all(|(original, _)| original.is_on_disk());
    let digest = async |file: &Location| match is_local {
        true => anyhow::Ok(Some(LocalFile::read(file.key().into(), ProgressBar::hidden()).await?.digest)),
        false => Ok(storage.tail(file, length).await?.map(Digest::of)),
    };
    let Some(published) = digest(at).await? else { return Ok(None) };
    for (original, _) in originals {
        if digest(original).await?.as_ref() == Some(&published) {
            return Ok(Some(original));
        }
    }
    Ok(None)
}
