//! Reads and writes the records of attempts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::backend::Condition;
use super::stack_store::Store;
use super::{CONCURRENCY, Records, Storage};
use crate::model::artifact::Listing;
use crate::model::attempt_id::AttemptId;
use crate::model::blueprint::has_format;
use crate::model::cost::Usage;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::{
    Attempt, AttemptRef, CLAIM_FILE, Claim, Current, History, JobHistory, Leaderboard, Need, Outcome, Salt, Span,
    Status, TIMELINE_PREFIX, TRACKED_PREFIX, Timeline, Unmet, VERIFIED_FILE,
};
use crate::model::stack::{CURRENT_FILE, Folder, SALT_FILE, SEARCH_FILE, Stack};
use crate::util::text::printable;

/// One job's files in the listing of `runs/`.
#[derive(Default)]
struct Listed<'a> {
    attempts: BTreeMap<AttemptId, BTreeSet<&'a str>>,
    has_current: bool,
    has_leaderboard: bool,
    has_salt: bool,
}

impl History {
    /// From the store alone: an attempt without a recorded outcome is unknown, and has none.
    pub async fn recorded(storage: &Storage, stack: &Stack) -> Result<Self> {
        Self::of(&Records::new(storage, stack)).await
    }

    pub async fn of(records: &Records<'_>) -> Result<Self> {
        let listing = records.list(Folder::Runs).await?;
        let reads = by_job(&listing)
            .into_iter()
            .map(|(job, listed)| async move { Ok((job.to_owned(), read_job(records, job, listed).await?)) });
        try_join_all(reads).await.map(|jobs| Self(jobs.into_iter().collect()))
    }

    /// Those that have been claimed, and have no outcome on record. This takes only the listing.
    pub async fn open_attempts(records: &Records<'_>) -> Result<Vec<AttemptRef>> {
        let (listing, mut open) = (records.list(Folder::Runs).await?, Vec::new());
        for (job, Listed { mut attempts, .. }) in by_job(&listing) {
            attempts.retain(|_, files| files.contains(CLAIM_FILE) && final_status(|it| files.contains(it)).is_none());
            open.extend(attempts.into_keys().map(|id| AttemptRef { job: job.to_owned(), id }));
        }
        Ok(open)
    }
}

fn by_job(runs: &Listing) -> BTreeMap<&str, Listed<'_>> {
    let mut jobs: BTreeMap<&str, Listed<'_>> = BTreeMap::new();
    for path in runs.keys() {
        match path.split('/').collect::<Vec<_>>()[..] {
            [job, ..] if !has_format("name", job) => {}
            [job, CURRENT_FILE] => jobs.entry(job).or_default().has_current = true,
            [job, SEARCH_FILE] => jobs.entry(job).or_default().has_leaderboard = true,
            [job, SALT_FILE] => jobs.entry(job).or_default().has_salt = true,
            [job, id, file] => {
                let Ok(id) = id.parse() else { continue };
                jobs.entry(job).or_default().attempts.entry(id).or_default().insert(file);
            }
            _ => {}
        }
    }
    jobs
}

impl Attempt {
    /// Reads the records that the history left out.
    pub async fn complete(&mut self, store: &Store) -> Result<()> {
        self.complete_from(&store.records()).await
    }

    pub async fn complete_from(&mut self, records: &Records<'_>) -> Result<()> {
        if self.claim.is_none() {
            self.claim = records.read(&self.at.claim(records.stack)).await?;
        }
        if self.is_recorded && self.outcome.is_none() {
            self.outcome = records.read(&self.at.outcome(records.stack, self.status)).await?;
        }
        Ok(())
    }

    /// Its GPUs' readings. They only inform, so one that cannot be read is left out.
    pub async fn usage(&self, records: &Records<'_>) -> Vec<Usage> {
        let folder = self.at.records(records.stack);
        let reads = stream::iter(&self.usage_files).map(async |name| records.read(&folder.join(name)).await.ok()?);
        reads.buffered(CONCURRENCY).filter_map(std::future::ready).collect().await
    }
}

async fn read_job(records: &Records<'_>, job: &str, listed: Listed<'_>) -> Result<JobHistory> {
    let stack = records.stack;
    let newest = listed.attempts.keys().last().map_or(0, |id| id.number);
    let current: Option<Current> =
        if listed.has_current { records.read(&Current::location(stack, job)).await? } else { None };
    let chosen = current.filter(|current| current.newest == newest).map(|current| current.attempt);

    let leaderboard =
        if listed.has_leaderboard { records.read(&Leaderboard::location(stack, job)).await? } else { None };
    let salt = if listed.has_salt { records.read(&Salt::location(stack, job)).await? } else { None };

    let read = async |(id, files): (AttemptId, BTreeSet<&str>)| {
        let named =
            |prefix| files.iter().filter(|file| file.starts_with(prefix)).map(|&file| file.to_owned()).collect();
        let is_of_interest = id.number == newest || Some(&id) == chosen.as_ref();
        let at = AttemptRef { job: job.to_owned(), id };
        let recorded = final_status(|file| files.contains(file));
        let wants_claim = files.contains(CLAIM_FILE) && (is_of_interest || recorded.is_none());
        let claim: Option<Claim> = if wants_claim { records.read(&at.claim(stack)).await? } else { None };
        let (status, outcome, is_recorded) = match (recorded, &claim) {
            (Some(status), _) if is_of_interest => (status, records.read(&at.outcome(stack, status)).await?, true),
            (Some(status), _) => (status, None, true),

            (None, Some(_)) => (Status::Unknown, None, false),
            (None, None) => {
                (Status::Unknown, Some(Outcome::because(Status::Unknown, "its attempt record is gone")), false)
            }
        };
        anyhow::Ok(Attempt {
            at,
            status,
            is_recorded,
            claim,
            outcome,
            is_verified: files.contains(VERIFIED_FILE),
            usage_files: named(Usage::FILE_PREFIX),
            tracked: named(TRACKED_PREFIX),
            stands_for: None,
            out_of_date: None,
            written_over: Vec::new(),
            is_deleted: false,
        })
    };
    let attempts = stream::iter(listed.attempts).map(read).buffered(CONCURRENCY).try_collect().await?;
    Ok(JobHistory { attempts, chosen, leaderboard, salt })
}

fn final_status(has_file: impl Fn(&str) -> bool) -> Option<Status> {
    Status::FINAL.into_iter().find(|status| has_file(&format!("{status}.json")))
}

pub async fn recorded_outcome(storage: &Storage, stack: &Stack, attempt: &AttemptRef) -> Result<Option<Outcome>> {
    let files = storage.list(&attempt.records(stack)).await?;
    match final_status(|file| files.contains_key(file)) {
        Some(status) => storage.read(&attempt.outcome(stack, status)).await,
        None => Ok(None),
    }
}

impl Need {
    /// By the outcomes that are on record.
    pub async fn settle(&self, Store { storage, stack, .. }: &Store) -> Result<Result<AttemptRef, Unmet>> {
        let reads = stream::iter(self.attempts()).map(async |at| recorded_outcome(storage, stack, &at).await);
        Ok(self.judge(&reads.buffered(CONCURRENCY).try_collect::<Vec<_>>().await?))
    }
}

/// Records `outcome` unless the attempt has one already, and returns the one that stands.
pub async fn record_outcome(
    storage: &Storage,
    stack: &Stack,
    attempt: &AttemptRef,
    outcome: Outcome,
) -> Result<Outcome> {
    if let Some(standing) = recorded_outcome(storage, stack, attempt).await? {
        return Ok(standing);
    }
    storage.put(&attempt.outcome(stack, outcome.status), outcome.encode(), Condition::IfAbsent).await?;
    Ok(outcome)
}

impl Timeline {
    /// From every apply that had a part in the attempt.
    pub async fn spans_of(Store { storage, stack, .. }: &Store, attempt: &AttemptRef) -> Result<Vec<Span>> {
        let folder = attempt.records(stack);
        let names = storage.list(&folder).await?.into_keys().filter(|name| name.starts_with(TIMELINE_PREFIX));
        let files: Vec<Location> = names.map(|name| folder.join(name)).collect();
        let timelines = try_join_all(files.iter().map(|file| storage.read::<Self>(file))).await?;
        Ok(timelines.into_iter().flatten().flat_map(|timeline| timeline.spans).collect())
    }
}

const TAIL_BYTES: u64 = 16 << 10;

const TAIL_LINES: usize = 40;

/// The end of a log, to follow a message on lines of its own. It is empty if there is no log.
pub async fn log_tail(storage: &Storage, log: &Location) -> String {
    let tail = match storage.tail(log, TAIL_BYTES).await {
        Ok(tail) => tail.unwrap_or_default(),
        Err(error) => return format!("\n{error:#}"),
    };
    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<&str> = text.lines().collect();
    let shown = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    let quoted: String = shown.iter().map(|line| format!("\n  | {}", printable(line))).collect();
    if quoted.is_empty() { quoted } else { format!("\nThe end of {log}:{quoted}") }
}
