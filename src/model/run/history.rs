//! Every attempt of every job, with its status.

use std::collections::BTreeMap;

use super::{AttemptId, AttemptRef, Before, Claim, Leaderboard, Outcome, Salt, Status};
use crate::model::artifact::RemoteFiles;
use crate::model::location::Location;
use crate::util::digest::Digest;

/// What a platform says about a claim.
#[derive(Clone, Debug)]
pub enum Probe {
    Pending(String),
    /// It waits for room that another of the stack's jobs holds, which no time limit counts.
    Queued(String),
    /// It has waited too long, and may still start. An apply that has itself waited for `patience` gives it up.
    Overdue {
        why: String,
        patience: std::time::Duration,
        outcome: Outcome,
    },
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
    /// The names of the markers that say which tracking servers have it.
    pub tracked: Vec<String>,
    /// The names of its GPUs' readings, among its records.
    pub usage_files: Vec<String>,
    /// The run key that it stands for, where that need not be the one in its name.
    pub stands_for: Option<Digest>,
    /// Why it no longer stands for its key, although it has succeeded or is still running.
    pub out_of_date: Option<String>,
    /// The URIs that it names, which had other files before it and were written while it ran, by it or by anyone.
    pub written_over: Vec<Location>,
    /// Some or all of its output is gone.
    pub is_deleted: bool,
}

impl Attempt {
    /// How these files were when it was claimed, if its claim has been read and watches them.
    pub fn before(&self, files: &RemoteFiles) -> Option<&Before> {
        self.claim.as_ref()?.watched.iter().find(|before| before.watch.files.is_same_place(files))
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobHistory {
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// The earlier attempt that the blueprint has gone back to.
    pub chosen: Option<AttemptId>,
    /// Of the last search that was applied.
    pub leaderboard: Option<Leaderboard>,
    pub salt: Option<Salt>,
}

impl JobHistory {
    /// The id, and what it becomes with the job's salt. Attempts from before the job had one keep their plain names.
    pub fn spellings(&self, id: &AttemptId) -> Vec<AttemptId> {
        [id.clone()].into_iter().chain(self.salt.as_ref().map(|salt| salt.name(id))).collect()
    }

    /// A test of attempts, which hashes once however many it is given.
    pub fn has_key(&self, key: &Digest) -> impl Fn(&Attempt) -> bool + use<> {
        let (names, key) = (self.spellings(&AttemptId::new(0, key)), key.clone());
        move |attempt| match &attempt.stands_for {
            Some(own) => *own == key,
            None => names.iter().any(|name| name.key() == attempt.at.id.key()),
        }
    }

    pub fn have_same_key(&self, one: &AttemptId, other: &AttemptId) -> bool {
        self.spellings(one.min(other)).iter().any(|name| name.key() == one.max(other).key())
    }

    pub fn get(&self, id: &AttemptId) -> Option<&Attempt> {
        self.attempts.binary_search_by(|attempt| attempt.at.id.cmp(id)).ok().map(|index| &self.attempts[index])
    }

    /// The first of a search's trials that has yet to end. They start in that order.
    pub fn open_trial(&self) -> Option<&Attempt> {
        let is_trial = |attempt: &&Attempt| self.leaderboard.as_ref().is_some_and(|board| board.has(&attempt.at.id));
        self.attempts.iter().filter(|attempt| !attempt.is_recorded).find(is_trial)
    }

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

impl History {
    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.0.values().flat_map(|job| &job.attempts)
    }

    /// Of the attempts that have no recorded outcome.
    pub fn open_claims(&self) -> impl Iterator<Item = &Claim> {
        self.attempts().filter(|attempt| !attempt.is_recorded).filter_map(|attempt| attempt.claim.as_ref())
    }
}
