//! Finds each trial's attempt. What the last apply wrote down of it is believed, and only the best is looked into.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Checker, Found};
use crate::engine::planner::RunKey;
use crate::model::desired::Search;
use crate::model::run::{Attempt, JobHistory, Leaderboard, Standing, Status, decide};
use crate::platform::Operation;
use crate::store::CONCURRENCY;

impl Checker<'_> {
    /// `keys` are the trials'.
    pub(super) async fn check_search(&self, name: &str, search: &Search, keys: Vec<RunKey>) -> Result<Found> {
        let known = &self.actual.history.0[name];
        let written = known.leaderboard.iter().flat_map(|board| &board.trials).filter(|it| it.is_finished());
        let written = BTreeMap::from_iter(written.filter_map(|standing| Some((standing.attempt.as_ref()?, standing))));
        let recall = |key: &RunKey| {
            let attempt = self.attempt_for(known, key)?;
            written.get(&attempt.at.id).filter(|it| it.status == Some(attempt.status)).map(|it| (*it).clone())
        };
        let recalled = Vec::from_iter(keys.iter().map(recall));
        let (mut history, mut records) = (known.clone(), Vec::new());
        let mut unchecked = Vec::from_iter((0..keys.len()).filter(|&index| recalled[index].is_none()));
        let mut believed = Vec::from_iter((0..keys.len()).filter(|&index| recalled[index].is_some()));
        let mut trials = Vec::from_iter(recalled.into_iter().map(Option::unwrap_or_default));
        let mut has_doubts = false;
        loop {
            let checks = stream::iter(&unchecked).map(|&index| self.check_trial(known, &keys[index]));
            let checked: Vec<_> = checks.buffered(CONCURRENCY).try_collect().await?;
            for (&index, (attempts, standing, record)) in unchecked.iter().zip(checked) {
                for attempt in attempts {
                    has_doubts |= attempt.out_of_date.is_some() && !attempt.is_deleted;
                    history.attempts.iter_mut().filter(|it| it.at == attempt.at).for_each(|it| *it = attempt.clone());
                }
                trials[index] = standing;
                records.extend(record);
            }
            let rank = |index: &usize| Some((trials[*index].metrics.rank(&search.objective)?, *index));
            let best = (0..keys.len()).filter_map(|index| rank(&index)).min_by(|one, other| one.0.total_cmp(&other.0));
            // What has changed under one trial may have changed under all.
            unchecked =
                believed.extract_if(.., |index| has_doubts || best.is_some_and(|(_, best)| best == *index)).collect();
            if unchecked.is_empty() {
                break;
            }
        }
        for (standing, job) in trials.iter_mut().zip(&search.trials) {
            standing.trial = job.trial.clone().unwrap_or_default();
        }
        let board = Leaderboard::new(search.objective.clone(), trials, known.leaderboard.as_ref());
        let leaderboard = board.trials.iter().any(|standing| standing.attempt.is_some()).then_some(board);
        Ok(Found { history, id: leaderboard.as_ref().map(|board| board.id.clone()), leaderboard, records })
    }

    fn attempt_for<'h>(&self, history: &'h JobHistory, key: &RunKey) -> Option<&'h Attempt> {
        decide(history, &key.digest, false, |attempt| self.actual.can_go_on(attempt, self.target)).attempt()
    }

    /// Also returns its attempts as they were found.
    async fn check_trial(&self, known: &JobHistory, key: &RunKey) -> Result<(Vec<Attempt>, Standing, Vec<Operation>)> {
        let has_key = known.has_key(&key.digest);
        let attempts = known.attempts.iter().filter(|attempt| has_key(attempt)).cloned().collect();
        let (mut own, mut records) =
            (JobHistory { attempts, salt: known.salt.clone(), ..JobHistory::default() }, Vec::new());
        for attempt in own.attempts.iter_mut().rev() {
            attempt.complete_from(self.records).await?;
            if attempt.status.is_live() {
                attempt.out_of_date = self.changed_under(attempt).await?;
            } else if attempt.status == Status::Succeeded {
                let verified = self.identify(attempt, key).await?;
                records.extend(self.check_success(attempt, verified, key).await?);
                if attempt.status == Status::Succeeded {
                    break;
                }
            }
        }
        let mut standing = Standing::default();
        if let Some(attempt) = self.attempt_for(&own, key).filter(|attempt| attempt.out_of_date.is_none()) {
            (standing.attempt, standing.status) = (Some(attempt.at.id.clone()), Some(attempt.status));
            let settings = attempt.claim.as_ref().and_then(|claim| claim.settings.as_ref());
            attempt.outcome.iter().for_each(|outcome| standing.conclude(outcome, settings));
        }
        Ok((own.attempts, standing, records))
    }
}
