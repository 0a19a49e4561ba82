//! What a job waits for of another: a success or the best of several trials, which passes that job's gate.

use serde::{Deserialize, Serialize};

use super::{AttemptId, AttemptRef, Gate, Outcome, Status, Verdict};
use crate::model::blueprint::Objective;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    /// For a search, this names no attempt. In a command it stands for the best trial, until that is known.
    #[serde(flatten)]
    pub at: AttemptRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    #[serde(default, skip_serializing_if = "Gate::is_open")]
    pub gate: Gate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    #[serde(flatten)]
    pub objective: Objective,
    /// The trials that may yet be best, in their search's order.
    pub among: Vec<AttemptId>,
    /// Those that repeat a success. If one fails that success stands again, so no other may be chosen meanwhile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repeats: Vec<AttemptId>,
}

#[derive(Debug)]
pub enum Unmet {
    /// An attempt did not succeed, or a trial did not get to its end.
    Unfinished,
    /// No trial has this metric.
    NoBest(String),
    Gate(Verdict),
}

impl Choice {
    /// A trial that fails by itself holds nothing back.
    pub fn excuses(&self, attempt: &AttemptId, outcome: &Outcome) -> bool {
        outcome.is_own_failure() && !self.repeats.contains(attempt)
    }
}

impl Need {
    /// Those that must have ended.
    pub fn attempts(&self) -> Vec<AttemptRef> {
        let ids = self.choice.as_ref().map_or(std::slice::from_ref(&self.at.id), |choice| &choice.among);
        ids.iter().map(|id| AttemptRef { job: self.at.job.clone(), id: id.clone() }).collect()
    }

    /// Whether a success is all that it takes.
    pub fn is_plain(&self) -> bool {
        self.choice.is_none() && self.gate.is_open()
    }

    /// For each of the outcomes of [`Self::attempts`] that is known.
    pub fn can_do_with(&self, outcomes: &[Option<Outcome>]) -> impl Iterator<Item = Option<bool>> {
        self.attempts().into_iter().zip(outcomes).map(|(at, outcome)| {
            let outcome = outcome.as_ref()?;
            Some(
                outcome.status == Status::Succeeded
                    || self.choice.as_ref().is_some_and(|it| it.excuses(&at.id, outcome)),
            )
        })
    }

    /// The attempt whose result stands, given the outcomes of [`Self::attempts`]. `scripts/needs.py` does the same on EMR.
    pub fn judge(&self, outcomes: &[Option<Outcome>]) -> Result<AttemptRef, Unmet> {
        if !self.can_do_with(outcomes).all(|will_do| will_do == Some(true)) {
            return Err(Unmet::Unfinished);
        }
        let ended = self.attempts().into_iter().zip(outcomes.iter().flatten());
        let mut successes = ended.filter(|(_, it)| it.status == Status::Succeeded).map(|(at, it)| (at, it.measured()));
        let (at, metrics) = match &self.choice {
            None => successes.next().ok_or(Unmet::Unfinished)?,
            Some(Choice { objective, .. }) => {
                let ranked = successes.filter_map(|success| Some((success.1.rank(objective)?, success)));
                let best = ranked.min_by(|(one, _), (other, _)| one.total_cmp(other));
                best.ok_or_else(|| Unmet::NoBest(objective.metric.clone()))?.1
            }
        };
        let verdict = self.gate.judge(&at, &metrics);
        if verdict.passed { Ok(at) } else { Err(Unmet::Gate(verdict)) }
    }

    /// Puts the attempt that was chosen into a part of a command.
    pub fn bind(&self, text: &mut String, chosen: &AttemptRef) {
        if self.choice.is_some() {
            *text = text.replace(&self.at.id.to_string(), &chosen.id.to_string());
        }
    }
}

impl Unmet {
    pub fn describe(&self, job: &str) -> String {
        match self {
            Self::Unfinished => format!("`{job}` did not succeed"),
            Self::NoBest(metric) => format!("no trial of `{job}` succeeded and reported `{metric}`"),
            Self::Gate(verdict) => format!("`{job}` did not pass its gate: {}", verdict.failures()),
        }
    }
}
