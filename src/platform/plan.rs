//! A plan: changes for people, and for the executor steps with the edges between them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::dispatch::PlatformOperation;
use crate::model::artifact::{Listing, LocalFile};
use crate::model::blueprint::{Duration, JobResult, Trial};
use crate::model::change::Change;
use crate::model::desired::{Desired, Job};
use crate::model::diagnostic::{Diagnostic, Unchecked};
use crate::model::job::CommandLine;
use crate::model::location::Location;
use crate::model::run::{
    AttemptId, AttemptRef, Claim, Current, KeyInputs, Leaderboard, Need, Outcome, Planned, Salt, Verified, Watch,
};
use crate::model::sizing::Sizing;
use crate::model::stack::Stack;
use crate::store::artifact::Upload;
use crate::util::digest::Digest;

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// May be there without any change: an outcome to write down is no change to anything.
    pub steps: Vec<Step>,
    pub diagnostics: Vec<Diagnostic>,
    pub unchecked: Vec<Unchecked>,
    /// Of the jobs that are to run.
    pub fits: Vec<Sizing>,
    /// Those with trials to run or to follow, by job.
    pub searches: BTreeMap<String, PendingSearch>,
    /// For the trainer's notes: each input's URI as a job sees it, and its source as the user knows it.
    pub input_names: Vec<(String, String)>,
}

/// Its JSON form is public.
#[derive(Clone, Debug, Serialize)]
pub struct PendingSearch {
    pub address: String,
    pub trials: usize,
    pub to_run: usize,
    /// The most that run at once.
    pub parallel: usize,
    /// Its pending trials, and the best of the rest.
    #[serde(skip)]
    pub among: Vec<AttemptId>,
}

/// The jobs that a plan runs or follows, each with its number of attempts.
pub type PendingJobs = BTreeMap<String, usize>;

#[derive(Clone, Debug)]
pub struct Step {
    pub id: StepId,
    pub operation: Operation,
    /// It starts once all of these have succeeded.
    pub after: BTreeSet<StepId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId(usize);

#[derive(Clone, Debug)]
pub enum Operation {
    /// Writes down an outcome that only the platform knew.
    Record(AttemptRef, Outcome),
    /// Writes down what a success is held to.
    Verify(AttemptRef, Verified),
    /// Writes down that a success does not count.
    Reject(AttemptRef, Outcome),
    /// For `--collect`: an attempt that did not succeed counts as if this apply had followed it.
    Collect(AttemptRef, Outcome),
    Choose {
        job: String,
        current: Current,
    },
    /// Writes down how a job's trials stand.
    Rank(String, Leaderboard),
    /// Stores what a job's new attempts are named with. They could not be found again without it.
    Salt(String, Salt),
    /// With `is_run_again`, a new attempt has the same key, and must not start if this one turns out to have succeeded.
    Stop {
        claim: Box<Claim>,
        is_run_again: bool,
    },
    Upload {
        address: String,
        upload: Upload,
    },
    Platform(PlatformOperation),
    Follow(AttemptRef),
    /// Once a job's attempts have ended: chooses the best of its trials, and holds the result to its gate.
    Judge(Box<Need>, Option<Leaderboard>),
    Publish {
        /// Unless the job is judged first, which tells.
        attempt: AttemptRef,
        result: JobResult,
        format: Option<&'static str>,
        to: Location,
        /// The files there that the stack did not write, and that the plan names.
        taken_over: Listing,
    },
    Purge,
}

#[derive(Clone, Debug)]
pub struct NewAttempt {
    pub at: AttemptRef,
    pub key: Digest,
    pub key_inputs: KeyInputs,
    pub settings: Digest,
    pub watches: Vec<(Watch, Option<Planned>)>,
    /// The folders in `uploads/` that it reads.
    pub uploads: BTreeSet<String>,
    pub command: CommandLine,
    pub fit: Sizing,
    pub checkpoints: Option<Location>,
    /// Of the jobs that have yet to succeed before this one starts.
    pub needs: Vec<Need>,
    pub trial: Option<Trial>,
    pub search: Option<Digest>,
    pub timeout: Option<Duration>,
    pub retries: u32,
    /// Of its compute's price, where other jobs run beside it.
    pub share: Option<f64>,
}

/// The jobs that are pending: what the compute is for.
#[derive(Debug, Default)]
pub struct Runs {
    /// Each comes after those that it needs.
    pub new: Vec<NewAttempt>,
    pub attached: Vec<AttemptRef>,
    /// For `--collect`, which starts no compute.
    pub is_collecting: bool,
    /// Those whose failure `--collect` reports.
    pub failed: Vec<AttemptRef>,
    /// Whether an attempt is to be stopped on compute that is staying.
    pub stops_any: bool,
}

impl NewAttempt {
    pub fn address(&self) -> String {
        format!("jobs.{}", Trial::name(self.trial.as_ref(), &self.at.job))
    }

    pub fn watched(&self) -> impl Iterator<Item = &Watch> {
        self.watches.iter().map(|(watch, _)| watch)
    }

    /// The places of its [`Sizes`](crate::model::run::Sizes).
    pub fn measured_places(&self, stack: &Stack) -> Vec<String> {
        let named = self.watched().filter(|watch| watch.is_measured()).map(|watch| watch.files.location.to_string());
        [self.at.output(stack).to_string()].into_iter().chain(named).collect()
    }

    pub fn job<'a>(&self, desired: &'a Desired) -> &'a Job {
        desired.variant(&self.at.job, self.trial.as_ref())
    }
}

impl Runs {
    /// Each job's new attempts: one, or its trials.
    pub fn by_job(&self) -> impl Iterator<Item = &[NewAttempt]> {
        self.new.chunk_by(|one, other| one.at.job == other.at.job)
    }

    /// The pending attempts of the jobs that `new` needs.
    pub fn needed_by<'a>(&'a self, new: &'a NewAttempt) -> impl Iterator<Item = &'a AttemptRef> {
        self.pending().filter(|other| new.needs.iter().any(|need| need.at.job == other.job))
    }

    /// The trial whose place `attempt` takes, if no more than `parallel` run at once.
    pub fn trial_ahead_of(&self, attempt: &AttemptRef, parallel: usize) -> Option<&AttemptRef> {
        let earlier = self.pending().filter(|other| other.job == attempt.job).take_while(|other| *other != attempt);
        Vec::from_iter(earlier).into_iter().nth_back(parallel.saturating_sub(1))
    }

    pub fn pending(&self) -> impl Iterator<Item = &AttemptRef> {
        self.attached.iter().chain(self.new.iter().map(|attempt| &attempt.at))
    }
}

/// The steps that are alike on every platform, for a platform to order its own by.
pub struct CommonSteps {
    /// They write down what the plan found, and fail if that has stopped being true.
    pub records: Vec<StepId>,
    /// Into the store, where nothing is overwritten.
    pub uploads: Vec<StepId>,
    pub stops: Vec<StepId>,
    /// To a named destination, which a running job may be reading.
    pub overwrites: Vec<StepId>,
    /// Of every platform.
    pub removals: Vec<StepId>,
    pub follows: BTreeMap<AttemptRef, StepId>,
    pub judgements: Vec<StepId>,
}

impl CommonSteps {
    /// All that a job's start waits for.
    pub fn before_start(&self) -> Vec<StepId> {
        [&self.records[..], &self.uploads, &self.stops, &self.overwrites, &self.removals].concat()
    }
}

impl Operation {
    /// Those that it starts.
    pub fn attempts(&self) -> &[NewAttempt] {
        self.platform().map_or(&[], |operation| operation.attempts())
    }

    pub fn platform(&self) -> Option<&PlatformOperation> {
        if let Self::Platform(operation) = self { Some(operation) } else { None }
    }
}

impl Plan {
    pub fn add(&mut self, operation: impl Into<Operation>) {
        self.steps.push(Step { id: StepId(self.steps.len()), operation: operation.into(), after: BTreeSet::new() });
    }

    pub fn add_all(&mut self, operations: impl IntoIterator<Item = impl Into<Operation>>) {
        operations.into_iter().for_each(|operation| self.add(operation));
    }

    pub fn find(&self, is_chosen: impl Fn(&Operation) -> bool) -> Vec<StepId> {
        self.steps.iter().filter(|step| is_chosen(&step.operation)).map(|step| step.id).collect()
    }

    /// Has each of `steps` wait for all of `earlier`.
    pub fn order(&mut self, steps: &[StepId], earlier: &[&[StepId]]) {
        let steps = BTreeSet::from_iter(steps);
        for step in self.steps.iter_mut().filter(|step| steps.contains(&step.id)) {
            step.after.extend(earlier.iter().copied().flatten());
        }
    }

    /// Has the first of each pair wait for the second.
    pub fn order_pairs(&mut self, edges: impl IntoIterator<Item = (StepId, StepId)>) {
        let places = BTreeMap::from_iter(self.steps.iter().enumerate().map(|(index, step)| (step.id, index)));
        for (step, earlier) in edges {
            self.steps[places[&step]].after.insert(earlier);
        }
    }

    /// Puts each step after those that it waits for.
    pub fn sort(&mut self) {
        let (mut rest, mut placed) = (std::mem::take(&mut self.steps), BTreeSet::new());
        while !rest.is_empty() {
            let next = rest.iter().position(|step| step.after.is_subset(&placed)).expect("the edges form no cycle");
            placed.insert(rest[next].id);
            self.steps.push(rest.remove(next));
        }
    }

    /// For `--detach`: takes out the steps that wait, and all that comes after those. The plan must be sorted.
    pub fn detach(&mut self) -> Vec<Step> {
        let mut left_out = BTreeSet::new();
        let needs_watching = |step: &mut Step| {
            let is_wait = matches!(step.operation, Operation::Follow(_))
                || step.operation.platform().is_some_and(|own| own.is_wait());
            (is_wait || !step.after.is_disjoint(&left_out)) && left_out.insert(step.id)
        };
        self.steps.extract_if(.., needs_watching).collect()
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.steps.iter().map(|step| &step.operation)
    }

    /// Those that it starts.
    pub fn attempts(&self) -> impl Iterator<Item = &NewAttempt> {
        self.operations().flat_map(Operation::attempts)
    }

    /// Says whether there is room for an attempt at this moment.
    pub fn advise(&mut self, attempt: &AttemptRef, now: &str) {
        self.fits
            .iter_mut()
            .filter(|fit| fit.address == attempt.address())
            .for_each(|fit| fit.now = Some(now.to_owned()));
    }

    /// How many of a job's trials run at once. Another job is one.
    pub fn parallel(&self, job: &str) -> usize {
        self.searches.get(job).map_or(1, |search| search.parallel)
    }

    /// Says how many of a job's trials run at once, and returns that. Another job is one.
    pub fn limit_trials(&mut self, job: &str, most: usize) -> usize {
        self.searches.get_mut(job).map_or(1, |search| {
            search.parallel = search.parallel.min(most).max(1);
            search.parallel
        })
    }

    pub fn pending_jobs(&self) -> PendingJobs {
        let mut jobs = PendingJobs::new();
        for operation in self.operations() {
            if let Operation::Follow(at) = operation {
                *jobs.entry(at.job.clone()).or_default() += 1;
            }
        }
        jobs
    }

    /// The file that it is to upload to `place`.
    pub fn upload_to(&self, place: &Location) -> Option<&LocalFile> {
        self.operations().find_map(|operation| {
            let Operation::Upload { upload, .. } = operation else { return None };
            upload.missing().find(|(path, _)| upload.destination.join(path) == *place).map(|(_, file)| file)
        })
    }
}
