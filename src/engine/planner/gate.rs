//! What becomes of a job's result: it is held to its gate, and then published and given to later jobs.

use super::jobs::Planner;
use super::publish;
use crate::model::change::Field;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::run::{
    AttemptId, AttemptRef, Choice, Gate, KeyInputs, Leaderboard, Metrics, Need, OTHER_DATA, Published, Unmet,
};
use crate::platform::Operation;

impl Planner<'_> {
    fn published(&self, job: &str) -> &Published {
        self.actual.published.get(job).unwrap_or(&Published::Nothing)
    }

    fn gate_of(&self, job: &str) -> Gate {
        Gate::new(&self.desired.jobs[job].definition.require, self.published(job))
    }

    /// For a result that is there. Later jobs' run keys know it by `id`.
    pub fn use_result(&mut self, id: AttemptId, at: AttemptRef, metrics: &Metrics) {
        let gate = self.gate_of(&at.job);
        let verdict = gate.judge(&at, metrics);
        let claim = self.history(&at.job).get(&at.id).and_then(|attempt| attempt.claim.as_ref());
        let verdict = verdict.noting_data(claim, self.published(&at.job));
        if !verdict.passed {
            let help =
                "it is kept, and neither published nor used: improve the job or loosen this, which runs nothing again";
            let message = Unmet::Gate(verdict).describe(&at.job);
            self.plan.diagnostics.push(Diagnostic::warning(Code::GateFailed, message, help).at(key_of(&at.job)));
            return self.plan.add(Operation::Judge(Need { at, choice: None, gate }.into(), None));
        }
        if gate.published.as_ref() != Some(&at) {
            self.plan.diagnostics.extend(claim.and_then(|claim| self.other_data(&at.job, &claim.key_inputs, &gate)));
        }
        self.chosen.insert(at.job.clone(), id);
        self.results.insert(at.job.clone(), at.id.clone());
        publish::plan_if_outdated(&mut self.plan, self.desired, at, self.actual);
    }

    /// For a result that is to come. The job's change must be in the plan.
    pub fn await_result(&mut self, at: AttemptRef, search: Option<(Choice, Leaderboard)>) {
        let (choice, leaderboard) = search.unzip();
        let (name, gate) = (&at.job, self.gate_of(&at.job));
        for limit in gate.unknown_limits() {
            let message = match self.published(name).incumbent() {
                Some(incumbent) => {
                    format!("the published result, {}, has no held-out `{}`", incumbent.at, limit.metric)
                }
                None => "what is at `publish` is no one result of this stack, so its metrics are not known".to_owned(),
            };
            let help = "apply once with a number in place of `published`, or move what is there";
            self.plan
                .diagnostics
                .push(Diagnostic::error(Code::UnknownPublished, message, help).at(key_of(name).child(&limit.metric)));
        }
        let new = self.runs.new.iter().find(|new| new.at.job == *name);
        self.plan.diagnostics.extend(new.and_then(|new| self.other_data(name, &new.key_inputs, &gate)));
        if let Some(change) = self.plan.changes.iter_mut().rfind(|change| change.address == at.address()) {
            change.fields.extend(gate.limits.iter().map(|limit| {
                let published = limit.published.map(|value| format!(" (published is {value:.5})")).unwrap_or_default();
                Field::set(format!("require.{}", limit.metric), format!("{}{published}", limit.require))
            }));
        }
        let need = Need { at: at.clone(), choice, gate };
        self.plan.add_all((!need.is_plain()).then(|| Operation::Judge(need.clone().into(), leaderboard)));
        self.chosen.insert(name.clone(), at.id.clone());
        self.results.insert(name.clone(), at.id.clone());
        self.needs.insert(name.clone(), need);
        publish::plan(&mut self.plan, self.desired, at, self.actual);
    }

    /// Only their digests show that two tables are one.
    pub fn check_held_out(&mut self, name: &str, key_inputs: &KeyInputs) {
        let job = &self.desired.jobs[name];
        if (job.search.is_some() || !job.definition.require.is_empty()) && key_inputs.evaluates_on_training_rows() {
            let message = "`eval` has the same rows as `data`, so its metrics would favour overfitting";
            let help = "give `eval` other rows, or use holdout = 0.2 in its place";
            self.plan
                .diagnostics
                .push(Diagnostic::error(Code::BadMetric, message, help).at(KeyPath::job(name).child("eval")));
        }
    }

    fn other_data(&self, job: &str, own: &KeyInputs, gate: &Gate) -> Option<Diagnostic> {
        let theirs = self.published(job).incumbent().filter(|_| gate.published.is_some())?.claim.as_ref()?;
        let help = "a difference may come from the rows: measure every model on one `eval` table that stays as it is";
        let is_other = KeyInputs(theirs.key_inputs_beside(own)).evaluation() != own.evaluation();
        is_other.then(|| Diagnostic::warning(Code::OtherEvaluationData, OTHER_DATA, help).at(key_of(job)))
    }
}

fn key_of(job: &str) -> KeyPath {
    KeyPath::job(job).child("require")
}
