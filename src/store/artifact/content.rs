//! Fingerprints an artifact's files.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use super::digest_cache::{DigestCache, Stamp};
use crate::model::artifact::{Content, LocalFile, Selection};
use crate::util::bars;

const BYTES_WORTH_A_BAR: u64 = 256 << 20;

impl Content {
    pub async fn read(selection: &Selection) -> Result<Self> {
        let paths: Vec<_> = selection.files().collect::<Result<_>>()?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let earlier = &DigestCache::load(selection);
        let (mut unread_bytes, mut stamped) = (0, Vec::new());
        for (relative, path) in paths {
            let metadata = fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let stamp = Stamp::of(&metadata);
            let recalled = earlier.recall(&relative, &path, stamp);
            unread_bytes += if recalled.is_none() { metadata.len() } else { 0 };
            stamped.push((relative, stamp, recalled.ok_or(path)));
        }
        let progress = &match unread_bytes {
            ..BYTES_WORTH_A_BAR => ProgressBar::hidden(),
            _ => bars::of_bytes("fingerprinting", unread_bytes),
        };
        let reads = stream::iter(stamped).map(|(relative, stamp, recalled)| async move {
            let file = match recalled {
                Ok(file) => file,
                Err(path) => LocalFile::read(path, progress.clone()).await?,
            };
            anyhow::Ok((relative, stamp, file))
        });
        let (mut reads, mut files, mut known) =
            (reads.buffer_unordered(threads), BTreeMap::new(), DigestCache::default());
        while let Some((relative, stamp, file)) = reads.try_next().await? {
            known.learn(&relative, stamp, &file);
            files.insert(relative, file);
        }
        if known != *earlier {
            known.save(selection).await;
        }
        Ok(Self::of(files))
    }
}
