//! Which jobs run, go on or stop, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::RunKey;
use crate::engine::observe::Actual;
use crate::model::blueprint::Trial;
use crate::model::change::{Action, Change, Field, Values, changed};
use crate::model::desired::{Desired, Job};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::inputs::Inputs;
use crate::model::run::{
    Attempt, AttemptId, AttemptRef, Current, Decision, History, JobHistory, KeyInputs, Need, Outcome, Status, decide,
};
use crate::platform::{NewAttempt, Operation, Plan, Runs, Step, Target};
use crate::util::text::counted;

pub fn plan(
    plan: &mut Plan,
    desired: &Desired,
    target: &Target,
    inputs: &Inputs,
    actual: &Actual,
    rerun: &BTreeSet<String>,
) -> Runs {
    let can_go_on = |attempt: &Attempt| actual.can_go_on(attempt, target);
    let mut planner = Planner {
        desired,
        target,
        inputs,
        actual,
        plan: Plan::default(),
        runs: Runs { is_collecting: actual.is_collecting, ..Runs::default() },
        rerun,
        chosen: BTreeMap::new(),
        results: BTreeMap::new(),
        needs: BTreeMap::new(),
        why_stop: BTreeMap::new(),
    };
    for (name, job) in &desired.jobs {
        planner.plan_job(name, job);
    }
    if actual.is_collecting {
        plan.diagnostics.extend(planner.objections_to_collecting());
    }
    let Planner { plan: starts, mut runs, why_stop, .. } = planner;

    let is_unwanted = |attempt: &Attempt| attempt.status.is_live() && !runs.attached.contains(&attempt.at);
    let stops_any = actual.history.attempts().any(|attempt| is_unwanted(attempt) && can_go_on(attempt));
    close_attempts(plan, &actual.history, |attempt| {
        is_unwanted(attempt).then_some(match () {
            _ if !desired.jobs.contains_key(&attempt.at.job) => "the job has left the blueprint",
            _ if !can_go_on(attempt) => "its compute is going away",
            _ => why_stop.get(&attempt.at.job).copied().unwrap_or("its result is no longer wanted"),
        })
    });
    runs.stops_any = stops_any;
    plan.add_all(actual.results.records.iter().cloned());
    let starting = runs.by_job().map(|attempts| &attempts[0].at.job);
    let unsalted = starting.filter(|job| actual.history.0.get(*job).is_none_or(|history| history.salt.is_none()));
    plan.add_all(unsalted.filter_map(|job| Some(Operation::Salt(job.clone(), actual.new_salt.clone()?))));
    for Step { operation, .. } in &mut plan.steps {
        if let Operation::Stop { claim, is_run_again } = operation {
            let has_same_key = |new: &NewAttempt| new.at.job == claim.attempt.job && new.key == claim.key;
            let names = [claim.attempt.job.clone(), Trial::name(claim.trial.as_ref(), &claim.attempt.job)];
            *is_run_again = !names.iter().any(|name| rerun.contains(name)) && runs.new.iter().any(has_same_key);
        }
    }
    plan.searches = starts.searches;
    plan.changes.extend(starts.changes);
    plan.diagnostics.extend(starts.diagnostics);
    plan.add_all(starts.steps.into_iter().map(|step| step.operation));
    runs
}

/// Records the outcomes that only a platform knows, and stops the live attempts that `why_stop` gives a reason for.
pub fn close_attempts(plan: &mut Plan, history: &History, why_stop: impl Fn(&Attempt) -> Option<&'static str>) {
    let mut trials: BTreeMap<_, usize> = BTreeMap::new();
    for attempt in history.attempts().filter(|attempt| !attempt.is_recorded) {
        match (&attempt.claim, &attempt.outcome, why_stop(attempt)) {
            (Some(claim), None, Some(reason)) => {
                if claim.trial.is_some() {
                    *trials.entry((attempt.at.address(), reason)).or_default() += 1;
                } else {
                    let reason = format!("stop attempt {}: {reason}", attempt.at.id.number);
                    plan.changes.push(Change::new(Action::Delete, attempt.at.address(), reason));
                }
                plan.add(Operation::Stop { claim: Box::new(claim.clone()), is_run_again: false });
            }
            (_, Some(outcome), _) if outcome.status != Status::Unknown => {
                plan.add(Operation::Record(attempt.at.clone(), outcome.clone()));
            }
            _ => {}
        }
    }
    for ((address, reason), count) in trials {
        plan.changes.push(Change::new(Action::Delete, address, format!("stop {}: {reason}", counted(count, "trial"))));
    }
}

pub(super) struct Planner<'a> {
    pub desired: &'a Desired,
    pub target: &'a Target,
    pub inputs: &'a Inputs,
    pub actual: &'a Actual,
    pub rerun: &'a BTreeSet<String>,
    pub plan: Plan,
    pub runs: Runs,
    /// What run keys know each job by. One that a gate holds back is not here.
    pub chosen: BTreeMap<String, AttemptId>,
    /// The attempt with each job's result. That of a search is not known until its trials have ended.
    pub results: BTreeMap<String, AttemptId>,
    /// What there is to wait for, of each job that is pending.
    pub needs: BTreeMap<String, Need>,
    /// Of the live attempts that are not followed, where there is more to say than that they are not wanted.
    pub why_stop: BTreeMap<String, &'static str>,
}

impl<'a> Planner<'a> {
    pub fn history(&self, job: &str) -> &'a JobHistory {
        static NEVER_RUN: JobHistory = JobHistory { attempts: Vec::new(), chosen: None, leaderboard: None, salt: None };
        self.actual.history.0.get(job).unwrap_or(&NEVER_RUN)
    }

    /// A waiting attempt has the gates that it was planned with, so it gives way when one changes.
    pub fn can_go_on(&self, attempt: &Attempt) -> bool {
        let mut needs = attempt.claim.iter().flat_map(|claim| &claim.needs);
        let has_same_gate = |need: &Need| self.needs.get(&need.at.job).is_none_or(|now| now.gate == need.gate);
        self.actual.can_go_on(attempt, self.target) && needs.all(has_same_gate)
    }

    pub fn key_of(&self, name: &str, job: &Job) -> RunKey {
        RunKey::of(name, job, self.desired, self.target, self.inputs, self.actual, &self.chosen)
    }

    fn plan_job(&mut self, name: &str, job: &Job) {
        if self.runs.failed.iter().any(|failed| job.upstream.contains(&failed.job)) {
            self.why_stop.insert(name.to_owned(), "a job that it needs did not succeed");
        } else if job.upstream.iter().any(|need| !self.chosen.contains_key(need)) {
            self.why_stop.insert(name.to_owned(), "a gate holds it back");
        } else if self.actual.is_collecting && self.collect_failure(name, job) {
            // It is left out of `chosen`, which holds its dependents back.
        } else if let Some(search) = &job.search {
            self.plan_search(name, job, search);
        } else {
            self.plan_single(name, job);
        }
    }

    fn plan_single(&mut self, name: &str, job: &Job) {
        let (history, key, rerun) = (self.history(name), self.key_of(name, job), self.rerun.contains(name));
        self.check_held_out(name, &key.key_inputs);
        let decision = decide(history, &key.digest, rerun, |attempt| self.can_go_on(attempt));
        let at = match decision {
            Decision::Run { .. } => self.next_attempt(name, &key.digest),
            Decision::Done(attempt) | Decision::Attach(attempt) | Decision::Unknown(attempt) => attempt.at.clone(),
        };
        if let Decision::Done(_) | Decision::Attach(_) = decision {
            self.make_current(&at);
        }
        match decision {
            // What would stop its rerun is said as well.
            Decision::Unknown(lost) => self.plan.diagnostics.push(unknown_outcome(lost)),
            Decision::Done(done) => {
                let metrics = done.outcome.as_ref().map(Outcome::measured).unwrap_or_default();
                return self.use_result(at.id.clone(), at, &metrics);
            }
            Decision::Attach(live) => {
                let reason = at.id.describe(live.status);
                self.plan.changes.push(Change::new(Action::Attach, at.address(), reason));
                self.plan.diagnostics.extend(outdated_limits(live, job));
                self.runs.attached.push(at.clone());
            }
            Decision::Run { previous } => {
                self.plan.changes.push(explain_run(&at, &key.key_inputs, history, previous, rerun));
                let attempt = self.new_attempt(job, at.clone(), key, previous, rerun);
                self.runs.new.push(attempt);
            }
        }
        self.plan.add(Operation::Follow(at.clone()));
        self.await_result(at, None);
    }

    pub fn make_current(&mut self, at: &AttemptRef) {
        let history = self.history(&at.job);
        if history.current().is_some_and(|current| current.at != *at) {
            let current = Current { attempt: at.id.clone(), newest: history.newest_number() };
            self.plan.add(Operation::Choose { job: at.job.clone(), current });
        }
    }
}

pub fn explain_run(
    at: &AttemptRef,
    now: &KeyInputs,
    history: &JobHistory,
    previous: Option<&Attempt>,
    rerun: bool,
) -> Change {
    let before = history.current().and_then(|current| current.claim.as_ref()).map(|claim| claim.key_inputs_beside(now));
    let fields = Field::differences(before.as_ref().unwrap_or(&Values::new()), &now.0);
    let reason = match previous {
        _ if rerun => "asked for with --rerun".to_owned(),
        Some(Attempt { out_of_date: Some(why), .. }) => why.clone(),
        Some(live) if live.status.is_live() => format!("attempt {} cannot go on", live.at.id.number),
        Some(ended) => ended.at.id.describe(ended.status),
        None if before.is_none() => "it has not run yet".to_owned(),
        None => changed(&fields),
    };
    Change::new(Action::Run, at.address(), reason).with(fields)
}

pub fn outdated_limits(live: &Attempt, Job { definition, .. }: &Job) -> Option<Diagnostic> {
    let (claim, job) = (live.claim.as_ref()?, &live.at.job);
    let key = [("timeout", claim.timeout != definition.timeout), ("retries", claim.retries != definition.retries)];
    let (key, _) = key.into_iter().find(|(_, differs)| *differs)?;
    let message = format!("attempt {} keeps the `{key}` that it was started with", live.at.id.number);
    let help = format!("the new value counts from the next attempt, which `--rerun {job}` starts now");
    Some(Diagnostic::warning(Code::AttemptUnderWay, message, help).at(KeyPath::job(job).child(key)))
}

pub fn unknown_outcome(lost: &Attempt) -> Diagnostic {
    let AttemptRef { job, id } = &lost.at;
    let why = lost.outcome.as_ref().and_then(|outcome| outcome.reason.as_deref()).unwrap_or_default();
    let message = format!("attempt {} of `{job}` left no outcome, and {why}", id.number);
    let help = format!("if it is safe to run twice, use: gpuplan apply --rerun {job}");
    Diagnostic::error(Code::UnknownOutcome, message, help).at(KeyPath::job(job))
}
