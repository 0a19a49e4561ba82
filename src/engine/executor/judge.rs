//! Chooses a search's best trial once all have ended, and holds a result to its gate.

use anyhow::Result;

use super::Executor;
use crate::model::blueprint::Trial;
use crate::model::run::{AttemptRef, Current, Leaderboard, Need, Unmet};
use crate::store::{Store, log_tail};

impl Executor<'_> {
    pub(super) async fn judge(&self, need: &Need, leaderboard: Option<&Leaderboard>) -> Result<()> {
        let job = &need.at.job;
        let verdict = need.settle(self.world).await?;
        if let Some(planned) = leaderboard {
            self.rank(job, planned.clone()).await?;
        }
        self.chosen.borrow_mut().insert(job.clone(), verdict.as_ref().ok().cloned());
        let mut summary = self.summary.borrow_mut();
        match verdict {
            // The attempt's own outcome says why.
            Ok(_) | Err(Unmet::Unfinished) => {}
            Err(unmet) => {
                let trials = self.trials.borrow();
                let failure =
                    trials.iter().find(|(claim, outcome)| claim.attempt.job == *job && outcome.is_own_failure());
                let failure = failure.filter(|_| matches!(unmet, Unmet::NoBest(_)));
                summary.outcomes.extend(failure.map(|(claim, outcome)| (claim.attempt.clone(), outcome.clone())));
                summary.refusals.push((job.clone(), unmet));
            }
        }
        Ok(())
    }

    async fn rank(&self, job: &str, mut board: Leaderboard) -> Result<()> {
        let Store { storage, stack, .. } = &self.world.store;
        for (claim, outcome) in self.trials.borrow().iter().filter(|(claim, _)| claim.attempt.job == job) {
            let own = board.trials.iter_mut().filter(|standing| standing.attempt.as_ref() == Some(&claim.attempt.id));
            let is_excused = self.searches[job].excuses(&claim.attempt.id, outcome);
            own.for_each(|standing| standing.conclude(outcome, claim.settings.as_ref().filter(|_| is_excused)));
        }
        board.note_winner();
        storage.write(&Leaderboard::location(stack, job), &board).await?;
        let Some((best, id)) = board.best().and_then(|best| Some((best, best.attempt.clone()?))) else { return Ok(()) };
        let address = AttemptRef { job: job.to_owned(), id: id.clone() }.address();
        let newest = board.trials.iter().filter_map(|standing| Some(standing.attempt.as_ref()?.number)).max();
        let current = Current { attempt: id, newest: newest.unwrap_or_default() };
        storage.write(&Current::location(stack, job), &current).await?;
        if !board.is_finished() {
            return Ok(());
        }
        let name = Trial::name(Some(&best.trial), job);
        self.progress.note(&format!("{address}: of its trials, {}. The best is {name}", board.tally()));
        let failure =
            self.trials.borrow().iter().find(|(claim, end)| claim.attempt.job == job && end.is_own_failure()).cloned();
        if let Some((claim, outcome)) = failure {
            let reason = outcome.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            let tail = log_tail(storage, &claim.attempt.log(stack)).await;
            let ending = format!("{}: {}{reason}{tail}", claim.address(), claim.attempt.id.describe(outcome.status));
            let ending = self.world.secrets.mask_prose(&ending);
            format!("warning: {ending}").lines().for_each(|line| self.progress.note(line));
        }
        Ok(())
    }
}
