//! How a search's trials stand. The store keeps the last apply's, so that a plan need not read each trial's records.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::{AttemptId, Choice, Metrics, Outcome, Status};
use crate::model::blueprint::{Objective, Trial};
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::stack::{Folder, SEARCH_FILE, Stack};
use crate::util::digest::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaderboard {
    /// What the run keys of later jobs know the search by. They are made before the best trial is known.
    pub id: AttemptId,
    #[serde(flatten)]
    pub objective: Objective,
    /// In the search's order.
    pub trials: Vec<Standing>,
    /// The best trial behind each id that the search has had, by which a later job's result is traced to it.
    #[serde(default)]
    pub winners: BTreeMap<AttemptId, AttemptId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub trial: Trial,
    /// `None` if it has not run.
    pub attempt: Option<AttemptId>,
    pub status: Option<Status>,
    #[serde(flatten)]
    pub metrics: Metrics,
    /// The job's settings, if it failed by itself under them. It is not run again until they change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_under: Option<Digest>,
}

impl Record for Leaderboard {
    const FORMAT_VERSION: u32 = 1;
}

impl Standing {
    pub fn new(trial: Trial, attempt: Option<AttemptId>, status: Option<Status>) -> Self {
        Self { trial, attempt, status, metrics: Metrics::default(), failed_under: None }
    }

    pub fn conclude(&mut self, outcome: &Outcome, settings: Option<&Digest>) {
        self.status = Some(outcome.status);
        self.metrics = if outcome.status == Status::Succeeded { outcome.measured() } else { Metrics::default() };
        self.failed_under = settings.filter(|_| outcome.is_own_failure()).cloned();
    }

    /// It has said all that it can of its values.
    pub fn is_finished(&self) -> bool {
        self.status == Some(Status::Succeeded) || self.failed_under.is_some()
    }

    pub fn is_live(&self) -> bool {
        self.status.is_some_and(Status::is_live)
    }
}

impl Leaderboard {
    /// It keeps the id of the `earlier` one if it has the same attempts or the same best, so that no later job runs again.
    pub fn new(objective: Objective, trials: Vec<Standing>, earlier: Option<&Self>) -> Self {
        let digest = |objective, trials: &[Standing]| {
            Digest::of_json(&(objective, Vec::from_iter(trials.iter().map(|standing| &standing.attempt))))
        };
        let own = digest(objective.clone(), &trials);
        let winners = earlier.map(|earlier| earlier.winners.clone()).unwrap_or_default();
        let mut board = Self { id: AttemptId::new(0, &own), objective, trials, winners };
        let is_alike = |earlier: &&Self| {
            digest(earlier.objective.clone(), &earlier.trials) == own
                || earlier.winner().is_some_and(|it| Some(it) == board.winner())
        };
        if let Some(earlier) = earlier.filter(is_alike) {
            board.id = earlier.id.clone();
        }
        board.note_winner();
        board
    }

    fn winner(&self) -> Option<&AttemptId> {
        self.best().filter(|_| self.is_finished())?.attempt.as_ref()
    }

    pub fn note_winner(&mut self) {
        self.winners.extend(self.winner().map(|winner| (self.id.clone(), winner.clone())));
    }

    pub fn location(stack: &Stack, job: &str) -> Location {
        stack.folder(Folder::Runs).join(job).join(SEARCH_FILE)
    }

    pub fn is_finished(&self) -> bool {
        self.trials.iter().all(Standing::is_finished)
    }

    /// Those that failed by themselves.
    pub fn failures(&self) -> impl Iterator<Item = &Standing> {
        self.trials.iter().filter(|standing| standing.failed_under.is_some())
    }

    pub fn has(&self, attempt: &AttemptId) -> bool {
        self.trials.iter().any(|standing| standing.attempt.as_ref() == Some(attempt))
    }

    pub fn value_of(&self, standing: &Standing) -> Option<f64> {
        standing.metrics.held_out(&self.objective.metric)
    }

    /// The best first, and those without the metric last. Equals keep their order.
    pub fn ranked(&self) -> Vec<&Standing> {
        let rank = |standing: &Standing| standing.metrics.rank(&self.objective).unwrap_or(f64::INFINITY);
        let mut ranked = Vec::from_iter(&self.trials);
        ranked.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
        ranked
    }

    /// So far.
    pub fn best(&self) -> Option<&Standing> {
        self.ranked().into_iter().next().filter(|first| self.value_of(first).is_some())
    }

    /// Among those that have yet to end, and the best of the rest.
    pub fn choice(&self) -> Choice {
        let best = self.best();
        let open = self.trials.iter().filter(|standing| !standing.is_finished() || Some(*standing) == best);
        let among = IndexSet::<_>::from_iter(open.filter_map(|standing| standing.attempt.clone()));
        Choice { objective: self.objective.clone(), among: among.into_iter().collect(), repeats: Vec::new() }
    }

    /// Such as "10 succeeded, 2 failed".
    pub fn tally(&self) -> String {
        let mut counts = IndexMap::new();
        for standing in self.ranked() {
            *counts
                .entry(standing.status.map_or("not run".to_owned(), |it| it.to_string().replace('_', " ")))
                .or_insert(0) += 1;
        }
        Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {status}"))).join(", ")
    }
}
