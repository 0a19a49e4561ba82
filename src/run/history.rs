//! Reads every attempt's status: from its records if it has ended, and from its platform if it may not have.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::id::{CLAIM_FILE, VERIFIED_FILE};
use super::{AttemptId, AttemptRef, Claim, Current, Outcome, Status};
use crate::blueprint::has_format;
use crate::digest::Digest;
use crate::stack::{CURRENT_FILE, Folder, Stack};
use crate::store::{Condition, Record, Storage};
use crate::world::World;

/// What a platform says about a claim.
#[derive(Clone, Debug)]
pub enum Probe {
    Pending(String),
    Running,
    Ended(Outcome),
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub at: AttemptRef,
    pub status: Status,
    /// The status is on record, rather than the platform's word.
    pub is_recorded: bool,
    /// Read only for attempts that are the newest, the current one, or not yet recorded.
    pub claim: Option<Claim>,
    pub outcome: Option<Outcome>,
    pub is_verified: bool,
    /// The run key that it stands for, where that need not be the one in its name.
    pub stands_for: Option<Digest>,
    /// Why it no longer stands for its key, although it has succeeded or is still running.
    pub out_of_date: Option<String>,
    /// Some or all of its output is gone.
    pub is_deleted: bool,
}

impl Attempt {
    pub fn has_key(&self, key: &Digest) -> bool {
        self.stands_for.as_ref().map_or_else(|| self.at.id.has_key(key), |own| own == key)
    }

    /// Reads the records that the history left out.
    pub async fn complete(&mut self, World { storage, stack, .. }: &World) -> Result<()> {
        if self.claim.is_none() {
            self.claim = storage.read(&self.at.claim(stack)).await?;
        }
        if self.is_recorded && self.outcome.is_none() {
            self.outcome = storage.read(&self.at.outcome(stack, self.status)).await?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobHistory {
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    chosen: Option<AttemptId>,
}

impl JobHistory {
    pub fn newest_number(&self) -> u32 {
        self.attempts.last().map_or(0, |newest| newest.at.id.number)
    }

    /// The attempt that the last apply stood on: the newest, unless the blueprint has gone back to an earlier one.
    pub fn current(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| Some(&attempt.at.id) == self.chosen.as_ref()).or(self.attempts.last())
    }
}

#[derive(Clone, Debug, Default)]
pub struct History(pub BTreeMap<String, JobHistory>);

/// One job's files in the listing of `runs/`.
#[derive(Default)]
struct Listed<'a> {
    attempts: BTreeMap<AttemptId, BTreeSet<&'a str>>,
    has_current: bool,
}

impl History {
    pub async fn read(world: &World) -> Result<Self> {
        Self::read_asking(&world.storage, &world.stack, Some(world)).await
    }

    /// From the store alone: an attempt without a recorded outcome is unknown, and has none.
    pub async fn recorded(storage: &Storage, stack: &Stack) -> Result<Self> {
        Self::read_asking(storage, stack, None).await
    }

    async fn read_asking(storage: &Storage, stack: &Stack, platforms: Option<&World>) -> Result<Self> {
        let listing = storage.list(&stack.folder(Folder::Runs)).await?;
        let mut jobs: BTreeMap<&str, Listed<'_>> = BTreeMap::new();
        for path in listing.keys() {
            match path.split('/').collect::<Vec<_>>()[..] {
                [job, ..] if !has_format("name", job) => {}
                [job, CURRENT_FILE] => jobs.entry(job).or_default().has_current = true,
                [job, id, file] => {
                    let Ok(id) = id.parse() else { continue };
                    jobs.entry(job).or_default().attempts.entry(id).or_default().insert(file);
                }
                _ => {}
            }
        }
        let reads = jobs.into_iter().map(|(job, listed)| async move {
            Ok((job.to_owned(), read_job(storage, stack, job, listed, platforms).await?))
        });
        try_join_all(reads).await.map(|jobs| Self(jobs.into_iter().collect()))
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.0.values().flat_map(|job| &job.attempts)
    }

    /// Of the attempts that have no recorded outcome.
    pub fn open_claims(&self) -> impl Iterator<Item = &Claim> {
        self.attempts().filter(|attempt| !attempt.is_recorded).filter_map(|attempt| attempt.claim.as_ref())
    }
}

async fn read_job(
    storage: &Storage,
    stack: &Stack,
    job: &str,
    listed: Listed<'_>,
    platforms: Option<&World>,
) -> Result<JobHistory> {
    let newest = listed.attempts.keys().last().map_or(0, |id| id.number);
    let current: Option<Current> =
        if listed.has_current { storage.read(&Current::location(stack, job)).await? } else { None };
    let chosen = current.filter(|current| current.newest == newest).map(|current| current.attempt);

    let mut attempts = Vec::new();
    for (id, files) in listed.attempts {
        let is_of_interest = id.number == newest || Some(&id) == chosen.as_ref();
        let at = AttemptRef { job: job.to_owned(), id };
        let recorded = final_status(|file| files.contains(file));
        let wants_claim = files.contains(CLAIM_FILE) && (is_of_interest || recorded.is_none());
        let claim: Option<Claim> = if wants_claim { storage.read(&at.claim(stack)).await? } else { None };
        let (status, outcome, is_recorded) = match (recorded, &claim) {
            (Some(status), _) if is_of_interest => (status, storage.read(&at.outcome(stack, status)).await?, true),
            (Some(status), _) => (status, None, true),
            (None, Some(claim)) if let Some(world) = platforms => ask_platform(world, claim).await?,
            (None, Some(_)) => (Status::Unknown, None, false),
            (None, None) => {
                (Status::Unknown, Some(Outcome::because(Status::Unknown, "its attempt record is gone")), false)
            }
        };
        attempts.push(Attempt {
            at,
            status,
            is_recorded,
            claim,
            outcome,
            is_verified: files.contains(VERIFIED_FILE),
            stands_for: None,
            out_of_date: None,
            is_deleted: false,
        });
    }
    Ok(JobHistory { attempts, chosen })
}

async fn ask_platform(world: &World, claim: &Claim) -> Result<(Status, Option<Outcome>, bool)> {
    let probe = world.probe(claim).await.with_context(|| format!("cannot tell what became of {}", claim.attempt))?;
    let inferred = match probe {
        Probe::Pending(_) => return Ok((Status::Pending, None, false)),
        Probe::Running => return Ok((Status::Running, None, false)),
        Probe::Ended(outcome) => outcome,
        Probe::Unknown(reason) => Outcome::because(Status::Unknown, reason),
    };
    // It may have ended, and said how, since the listing was made.
    Ok(match recorded_outcome(&world.storage, &world.stack, &claim.attempt).await? {
        Some(outcome) => (outcome.status, Some(outcome), true),
        None => (inferred.status, Some(inferred), false),
    })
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
