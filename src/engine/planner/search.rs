//! Which of a search's trials run. Each is an attempt of the job, with a run key of its own.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use serde_json::json;

use super::RunKey;
use super::jobs::{Planner, explain_run, outdated_limits, unknown_outcome};
use crate::model::blueprint::Trial;
use crate::model::change::{Action, Change, Field};
use crate::model::desired::{Job, Search};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, suggest};
use crate::model::run::{
    AttemptId, AttemptRef, Decision, Gate, KeyInputs, Leaderboard, Need, Standing, Status, Unmet, decide, is_input,
};
use crate::platform::{Operation, PendingSearch, Plan};
use crate::util::digest::Digest;
use crate::util::text::counted;

impl Planner<'_> {
    pub fn plan_search(&mut self, name: &str, job: &Job, search: &Search) {
        let (history, first_change) = (self.history(name), self.plan.changes.len());
        let keys = Vec::from_iter(search.trials.iter().map(|trial| self.key_of(name, trial)));
        let (first, varied) = (keys[0].key_inputs.clone(), varied_paths(&keys));
        let lineage = lineage(job, &first);
        // A tracking server is told of it.
        let lineage = self.salt(name).map(|salt| salt.digest(lineage.half())).unwrap_or(lineage);
        self.check_comparable(name, job, &keys);
        let (mut trials, mut by_key) = (Vec::<Standing>::new(), BTreeMap::new());
        for (trial, key) in search.trials.iter().zip(keys) {
            // Values that mean the same, or that do not bear on the result, share an attempt.
            let standing = match by_key.insert(key.digest.clone(), trials.len()) {
                Some(twin) => trials[twin].clone(),
                None => self.plan_trial(name, trial, key, &lineage),
            };
            trials.push(Standing { trial: trial.trial.clone().unwrap_or_default(), ..standing });
        }
        let board = Leaderboard::new(search.objective.clone(), trials, history.leaderboard.as_ref());
        if history.leaderboard.as_ref() != Some(&board) {
            self.plan.add(Operation::Rank(name.to_owned(), board.clone()));
        }
        let at = |id: &AttemptId| AttemptRef { job: name.to_owned(), id: id.clone() };
        if board.is_finished() {
            let Some((best, id)) = board.best().and_then(|best| Some((best, best.attempt.as_ref()?))) else {
                return self.lack_best(at(&board.id), &board);
            };
            self.make_current(&at(id));
            self.plan.diagnostics.extend(failed_trials(name, &board));
            return self.use_result(board.id.clone(), at(id), &best.metrics);
        }

        let to_run = self.runs.new.iter().filter(|new| new.at.job == name).count();
        let pending = to_run + self.runs.attached.iter().filter(|other| other.job == name).count();
        let parallel = search.parallel.map_or(pending, |parallel| pending.min(parallel as usize));
        let address = at(&board.id).address();
        let action = if to_run > 0 { Action::Run } else { Action::Attach };
        let mut fields = explain_run(&at(&board.id), &first, history, None, false).fields;
        fields.retain(|field| to_run > 0 && !varied.contains(&field.path));
        fields.extend(describe(job));
        self.plan.changes.insert(first_change, Change::new(action, &address, "").with(fields));
        let successes = history.attempts.iter().filter(|it| it.status == Status::Succeeded && it.out_of_date.is_none());
        let successes = Vec::from_iter(successes.flat_map(|success| history.spellings(&success.at.id)));
        let is_repeat =
            |id: &&AttemptId| successes.iter().any(|other| other.number < id.number && other.key() == id.key());
        let mut choice = board.choice();
        choice.repeats = choice.among.iter().filter(is_repeat).cloned().collect();
        let (trials, among) = (search.trials.len(), choice.among.clone());
        self.plan.searches.insert(name.to_owned(), PendingSearch { address, trials, to_run, parallel, among });
        self.await_result(at(&board.id), Some((choice, board)));
    }

    fn plan_trial(&mut self, name: &str, job: &Job, key: RunKey, lineage: &Digest) -> Standing {
        let (history, full_name) = (self.history(name), Trial::name(job.trial.as_ref(), name));
        let rerun = self.rerun.contains(name) || self.rerun.contains(&full_name);
        let keeps_failure = !rerun && !self.rerun.contains(&Trial::failed_of(name));
        let decision = decide(history, &key.digest, rerun, |attempt| self.can_go_on(attempt));
        let known = self.actual.results.searches.get(name).map_or(&[][..], |board| &board.trials);
        let standing_of = |id: &AttemptId| known.iter().find(|standing| standing.attempt.as_ref() == Some(id));
        // If nothing has come of any trial, the fault is hardly in their values.
        let has_hope = || known.iter().any(|other| other.status == Some(Status::Succeeded) || other.is_live());
        let ended = match &decision {
            Decision::Done(done) => standing_of(&done.at.id),
            Decision::Run { previous: Some(failed) } if keeps_failure => standing_of(&failed.at.id)
                .filter(|standing| standing.failed_under.as_ref() == Some(&job.settings) && has_hope()),
            _ => None,
        };
        if let Some(standing) = ended {
            return standing.clone();
        }
        let address = format!("jobs.{full_name}");
        let at = match decision {
            Decision::Unknown(lost) => {
                self.note_once(Some(unknown_outcome(lost)));
                lost.at.clone()
            }
            Decision::Done(other) | Decision::Attach(other) => {
                self.plan.changes.push(Change::new(Action::Attach, address, other.at.id.describe(other.status)));
                self.note_once(outdated_limits(other, job));
                self.runs.attached.push(other.at.clone());
                other.at.clone()
            }
            Decision::Run { previous } => {
                let at = self.next_attempt(name, &key.digest);
                let reason = match previous.is_some() || rerun {
                    true => explain_run(&at, &KeyInputs::default(), history, previous, rerun).reason,
                    false => "it has not run yet".to_owned(),
                };
                self.plan.changes.push(Change::new(Action::Run, address, reason));
                let mut attempt = self.new_attempt(job, at.clone(), key, previous, rerun);
                attempt.search = Some(lineage.clone());
                self.runs.new.push(attempt);
                at
            }
        };
        self.plan.add(Operation::Follow(at.clone()));
        Standing::new(Trial::default(), Some(at.id), Some(Status::Pending))
    }

    fn check_comparable(&mut self, name: &str, job: &Job, keys: &[RunKey]) {
        let first = keys[0].key_inputs.evaluation();
        let overlap = keys.iter().find(|key| key.key_inputs.evaluates_on_training_rows());
        overlap.inspect(|key| self.check_held_out(name, &key.key_inputs));
        if job.definition.work.runs_trainer() && keys.iter().any(|key| key.key_inputs.evaluation() != first) {
            let message = "its trials are measured on different rows, so the best may only have had the easiest";
            let help = "measure all on one `eval` table";
            let key = KeyPath::job(name).child("search");
            self.plan.diagnostics.push(Diagnostic::warning(Code::OtherEvaluationData, message, help).at(key));
        }
    }

    fn note_once(&mut self, finding: Option<Diagnostic>) {
        let is_new =
            |new: &Diagnostic| self.plan.diagnostics.iter().all(|it| (it.code, &it.key) != (new.code, &new.key));
        self.plan.diagnostics.extend(finding.filter(is_new));
    }

    /// Its trials have ended, and none has the metric.
    fn lack_best(&mut self, at: AttemptRef, board: &Leaderboard) {
        let (metric, direction) = (&board.objective.metric, board.objective.direction);
        let reported = board.trials.iter().flat_map(|standing| standing.metrics.metrics.keys()).map(String::as_str);
        let reported = IndexSet::<_>::from_iter(reported);
        let help = suggest(metric, reported, "have the job report it");
        let message = Unmet::NoBest(metric.clone()).describe(&at.job);
        let key = KeyPath::job(&at.job).child("search").child(direction);
        self.plan.diagnostics.push(Diagnostic::warning(Code::BadMetric, message, help).at(key));
        let need = Need { at, choice: Some(board.choice()), gate: Gate::default() };
        self.plan.add(Operation::Judge(need.into(), None));
    }
}

fn failed_trials(job: &str, board: &Leaderboard) -> Option<Diagnostic> {
    let first = board.failures().next()?.attempt.as_ref()?.number;
    let message =
        format!("{} of `{job}` failed, and the best is of the rest", counted(board.failures().count(), "trial"));
    let help = format!(
        "see `gpuplan logs {job} --attempt {first}`; to try them again, add --rerun '{}'",
        Trial::failed_of(job)
    );
    Some(Diagnostic::warning(Code::FailedTrials, message, help).at(KeyPath::job(job).child("search")))
}

/// The key inputs in which the trials differ.
fn varied_paths(keys: &[RunKey]) -> BTreeSet<String> {
    let first = &keys[0].key_inputs;
    let differences = keys.iter().flat_map(|key| Field::differences(&first.0, &key.key_inputs.0));
    differences.map(|field| field.path).collect()
}

/// It stays as the search is widened, and changes with the job's settings and inputs.
fn lineage(job: &Job, first: &KeyInputs) -> Digest {
    Digest::of_json(&(&job.settings, Vec::from_iter(first.0.iter().filter(|(path, _)| is_input(path)))))
}

fn describe(job: &Job) -> Vec<Field> {
    let Some(search) = &job.definition.search else { return Vec::new() };
    let space = search.space.iter().map(|(name, values)| Field::set(format!("search.space.{name}"), json!(values)));
    let objective = search.objective().map(|it| Field::set(format!("search.{}", it.direction), it.metric));
    let drawn = search.trials.into_iter().flat_map(|trials| [("search.trials", trials), ("search.seed", search.seed)]);
    space.chain(drawn.map(|(path, value)| Field::set(path, value))).chain(objective).collect()
}

/// Once the platform has said how many trials run at once.
pub fn explain(plan: &mut Plan) {
    for PendingSearch { address, trials, to_run, parallel, .. } in plan.searches.values() {
        let all = counted(*trials, "trial");
        let reason = match to_run {
            0 => format!("some of its {all} are under way"),
            _ if to_run == trials => format!("{all}, {parallel} at a time"),
            _ => format!("{to_run} of its {all}, {parallel} at a time"),
        };
        let is_own = |change: &&mut Change| change.address == *address && change.action != Action::Delete;
        plan.changes.iter_mut().filter(is_own).for_each(|change| change.reason.clone_from(&reason));
    }
}
