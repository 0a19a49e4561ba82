//! `apply --collect` finishes what an earlier apply started. A failure is reported, and is not run again.

use super::jobs::Planner;
use crate::model::desired::Job;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::run::{Attempt, Outcome, Status};
use crate::platform::Operation;

impl Planner<'_> {
    /// Returns whether the job has ended without a result.
    pub fn collect_failure(&mut self, name: &str, job: &Job) -> bool {
        let history = self.history(name);
        let newest = |variant: &Job| {
            let has_key = history.has_key(&self.key_of(name, variant).digest);
            history.attempts.iter().rfind(|attempt| has_key(attempt))
        };
        let newest = Vec::from_iter(job.variants().iter().filter_map(newest));
        if newest.iter().any(|attempt| attempt.status.is_live()) {
            return false;
        }
        // A search does without the trials that failed by themselves.
        let trials = self.actual.results.searches.get(name).map_or(&[][..], |board| &board.trials);
        let has_success = newest.iter().any(|attempt| attempt.status == Status::Succeeded);
        let is_excused = |attempt: &Attempt| {
            let standing = trials.iter().find(|standing| standing.attempt.as_ref() == Some(&attempt.at.id));
            has_success && standing.is_some_and(|standing| standing.failed_under.is_some())
        };
        let has_failed = |attempt: &&Attempt| !matches!(attempt.status, Status::Succeeded | Status::Unknown);
        let Some(failed) = newest.into_iter().filter(has_failed).find(|attempt| !is_excused(attempt)) else {
            return false;
        };
        let unread = || Outcome { reason: None, ..Outcome::because(failed.status, "") };
        self.plan.add(Operation::Collect(failed.at.clone(), failed.outcome.clone().unwrap_or_else(unread)));
        self.runs.failed.push(failed.at.clone());
        true
    }

    /// The runs that would be started or stopped because the blueprint is no longer the one that was applied.
    pub fn objections_to_collecting(&self) -> Vec<Diagnostic> {
        let Self { actual, runs, .. } = self;
        let has_begun = !actual.results.matching.is_empty() || !actual.results.searches.is_empty();
        let may_start = self.desired.capabilities.defers_jobs && has_begun;
        let started = runs.new.iter().filter_map(|new| {
            let (job, history) = (&new.at.job, self.history(&new.at.job));
            let has_key = history.has_key(&new.key);
            match history.attempts.iter().rfind(|attempt| has_key(attempt)) {
                Some(earlier) => Some((job, earlier.out_of_date.as_deref().unwrap_or("it would have to run again"))),
                None => (!may_start).then_some((job, "it was not started with these settings and inputs")),
            }
        });
        let is_stopped = |attempt: &&Attempt| {
            let is_held_back = self.why_stop.contains_key(&attempt.at.job);
            attempt.status.is_live() && !runs.attached.contains(&attempt.at) && !is_held_back
        };
        let stopped = actual.history.attempts().filter(is_stopped);
        let stopped = stopped.map(|attempt| (&attempt.at.job, "its running attempt would be stopped"));
        let mut all = Vec::from_iter(started.chain(stopped));
        all.sort_by_key(|(job, _)| *job);
        all.dedup_by_key(|(job, _)| *job);
        let objection = |(job, why): (&String, &str)| {
            let help = "collect with the blueprint and variables that were applied, or leave out --collect to run it";
            Diagnostic::error(Code::CannotCollect, format!("`{job}` cannot be collected: {why}"), help)
                .at(KeyPath::job(job))
        };
        all.into_iter().map(objection).collect()
    }
}
