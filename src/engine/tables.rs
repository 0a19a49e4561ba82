//! The tables in S3 and HDFS, by ranged reads.
//!
//! The trainer's reader blocks, and the store is asynchronous. So the checks run on the blocks that have been fetched
//! and note which others they wanted, and run again once those are there.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use futures::{StreamExt, stream};
use gpuplan_trainer::{Error, Files, HostFile, check_plain_file};
use indexmap::IndexMap;

use crate::engine::planner::sources::is_written_first;
use crate::model::artifact::{Entry, Globs, RemoteFiles};
use crate::model::blueprint::{Reference, Text};
use crate::model::desired::tables::{Checked, MAX_MODEL_BYTES, check_job, local_files};
use crate::model::desired::{Desired, Source, split_glob};
use crate::model::diagnostic::Unchecked;
use crate::model::inputs::Inputs;
use crate::model::location::Location;
use crate::platform::Plan;
use crate::store::{CONCURRENCY, Storage};

const BLOCK_BYTES: u64 = 512 << 10;
/// For one job. They are far more than the start of a table takes.
const MAX_ROUNDS: usize = 40;
const MAX_BLOCKS: usize = 128;
const NAMES_LOOKED_AT: usize = 20;

#[derive(Default)]
struct Blocks {
    /// By file and first byte.
    fetched: BTreeMap<(Location, u64), Bytes>,
    /// With the byte after the last.
    wanted: BTreeSet<(Location, u64, u64)>,
    /// Some of the names in each folder that was asked about. `None` until it has been listed.
    folders: BTreeMap<Location, Option<Vec<String>>>,
}

#[derive(Clone, Default)]
struct Cache(Arc<Mutex<Blocks>>);

/// For the jobs that `plan` starts. A table that cannot be read here may be for the nodes' role alone, and is noted.
pub async fn check_remote(plan: &mut Plan, desired: &Desired, inputs: &Inputs, storage: &Storage) {
    let starting = plan.attempts().map(|new| (new.at.job.clone(), new.job(desired)));
    let starting = IndexMap::<_, _>::from_iter(starting.map(|(name, job)| ((name, job.files_digest()), job)));
    let cache = Cache::default();
    for ((name, _), job) in starting.iter().filter(|_| !inputs.listings.is_empty()) {
        let open = |job: &str, key: &str, input: &Text| {
            local_files(desired, input).or_else(|| cache.files(desired, inputs, job, input, key.ends_with("model")))
        };
        let (mut rounds, mut blocks) = (0, 0);
        let checked = loop {
            let checked = check_job(desired, name, job, &open);
            let wanted = std::mem::take(&mut cache.blocks().wanted);
            (rounds, blocks) = (rounds + 1, blocks + wanted.len());
            if !cache.list_folders(storage).await && wanted.is_empty() {
                break Ok(checked);
            } else if rounds > MAX_ROUNDS || blocks > MAX_BLOCKS {
                break Err(anyhow::anyhow!("that would take too long a read"));
            } else if let Err(error) = cache.fetch(wanted, storage).await {
                break Err(error);
            }
        };
        match checked {
            Ok(Checked { findings, unchecked, .. }) => {
                plan.diagnostics.extend(findings);
                plan.unchecked.extend(unchecked.into_iter().filter(|found| !desired.unchecked.contains(found)));
            }
            Err(error) => {
                let reason = format!("the tables that `{name}` reads were not looked into: {error:#}");
                plan.unchecked.push(Unchecked { code: "columns", reason });
            }
        }
    }
}

impl Cache {
    fn blocks(&self) -> MutexGuard<'_, Blocks> {
        self.0.lock().expect("nothing panics with the blocks in hand")
    }

    /// `None` unless the input is remote, and will be as it is now when `job` starts.
    fn files(
        &self,
        desired: &Desired,
        inputs: &Inputs,
        job: &str,
        input: &Text,
        is_model: bool,
    ) -> Option<Result<Files, Error>> {
        let is_below = |(_, inner): &(_, &str)| inner.is_empty() || inner.starts_with('/');
        let (Reference::Artifact(name), inner) = input.split_reference().filter(is_below)? else { return None };
        let (artifact, listing) = (desired.artifacts.get(name)?, inputs.listings.get(name)?);
        let Source::Remote(root, included) = &artifact.source else { return None };
        if is_written_first(&RemoteFiles::new(root.clone(), Vec::new()), &desired.jobs[job], desired) {
            return None;
        }
        let (base, include) = if inner.is_empty() { ("", Vec::new()) } else { split_glob(inner) };
        let (base, globs) = (base.trim_matches('/'), Globs::new(&include).ok()?);
        let file = |(path, entry): (&String, &Entry)| {
            let rest =
                path.strip_prefix(base).filter(|rest| base.is_empty() || rest.is_empty() || rest.starts_with('/'))?;
            let (below, at, cache, size) =
                (rest.trim_start_matches('/').to_owned(), root.join(path), self.clone(), entry.size);
            let name = at.to_string();
            let read = Arc::new(move |range: Range<u64>| {
                // A model is read to its end, so all of it is asked for at once.
                let ahead = if is_model && size <= MAX_MODEL_BYTES { size } else { range.end };
                cache.read(&at, size, range, ahead)
            });
            globs.choose(below.as_ref()).then_some(HostFile { name, below, size, read })
        };
        let files = Vec::from_iter(listing.iter().filter_map(file));
        // The listing shows neither what a glob left out, nor what is above it. A file that is named is read as it is.
        let first = files.iter().find(|file| !file.below.is_empty()).map(|file| root.join(base).join(&file.below));
        let plain =
            first.map_or(Ok(()), |file| check_plain_file(file.key(), |folder| self.names_in(file.at_key(folder))));
        // An empty artifact has been reported. The trainer has its own rules for globs, and a Spark job may add files.
        let follows_spark =
            desired.jobs[job].upstream.iter().any(|job| desired.jobs[job].definition.work.runs_users_code());
        let is_all_listed = !listing.is_empty() && included.written.is_empty() && include.is_empty() && !follows_spark;
        (is_all_listed || !files.is_empty())
            .then(|| plain.and_then(|()| Files::of_host(&format!("{root}{inner}"), files)))
    }

    fn names_in(&self, folder: Location) -> Option<Vec<String>> {
        self.blocks().folders.entry(folder).or_default().clone().filter(|names| !names.is_empty())
    }

    /// Returns whether any was wanted. One that cannot be listed counts as empty: a policy often grants only the data's.
    async fn list_folders(&self, storage: &Storage) -> bool {
        let wanted =
            Vec::from_iter(self.blocks().folders.iter().filter(|(_, names)| names.is_none()).map(|(at, _)| at.clone()));
        let list = async |folder: Location| {
            let listing = async { storage.backend(&folder)?.list_until(folder.key(), NAMES_LOOKED_AT).await }
                .await
                .unwrap_or_default();
            (folder, Some(listing.into_keys().collect()))
        };
        let listed: Vec<_> = stream::iter(wanted).map(list).buffer_unordered(CONCURRENCY).collect().await;
        let was_wanted = !listed.is_empty();
        self.blocks().folders.extend(listed);
        was_wanted
    }

    /// Fails unless all blocks up to `ahead` are there.
    fn read(&self, at: &Location, size: u64, range: Range<u64>, ahead: u64) -> io::Result<Bytes> {
        let (mut blocks, mut bytes) = (self.blocks(), Vec::new());
        for start in (range.start - range.start % BLOCK_BYTES..ahead.min(size)).step_by(BLOCK_BYTES as usize) {
            let within = |offset: u64, block: &Bytes| (offset.saturating_sub(start) as usize).min(block.len());
            match blocks.fetched.get(&(at.clone(), start)) {
                Some(block) => bytes.extend_from_slice(&block[within(range.start, block)..within(range.end, block)]),
                None => drop(blocks.wanted.insert((at.clone(), start, size.min(start + BLOCK_BYTES)))),
            }
        }
        let is_whole = bytes.len() as u64 == range.end - range.start;
        is_whole.then(|| bytes.into()).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    async fn fetch(&self, wanted: BTreeSet<(Location, u64, u64)>, storage: &Storage) -> anyhow::Result<()> {
        let read = async |(at, start, end): (Location, u64, u64)| {
            let block = storage.read_range(&at, start..end).await?;
            anyhow::ensure!(block.len() as u64 == end - start, "{at} has just changed");
            Ok(((at, start), block))
        };
        let mut reads = stream::iter(wanted).map(read).buffer_unordered(CONCURRENCY);
        while let Some((place, block)) = reads.next().await.transpose()? {
            self.blocks().fetched.insert(place, block);
        }
        Ok(())
    }
}
