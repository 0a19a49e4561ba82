//! The attempts that `output`, `status` and `report` answer with: those of the blueprint and variables that were given.

use indexmap::IndexMap;

use super::input::Checked;
use crate::engine::observe::Actual;
use crate::model::diagnostic::Diagnostic;
use crate::model::run::{Attempt, History, JobHistory, Leaderboard, Standing, Status};
use crate::platform::World;
use crate::util::text::counted;

#[derive(Default)]
pub struct Current {
    /// The blueprint's jobs, then those that have left it.
    pub attempts: IndexMap<String, Attempt>,
    /// Of those that have a search. Its attempt is its best trial, unless another has yet to end.
    pub searches: IndexMap<String, Leaderboard>,
    /// The blueprint's jobs that have no attempt with these settings.
    pub not_run: Vec<String>,
}

impl Current {
    /// What the last apply stood on.
    pub fn after_apply(checked: &Checked, history: &History) -> Self {
        let mut current = Self::default();
        for (name, job, history) in
            checked.desired.jobs.iter().filter_map(|(name, job)| Some((name, job, history.0.get(name)?)))
        {
            let board = history.leaderboard.clone().filter(|_| job.search.is_some());
            let attempt = board.as_ref().and_then(|board| stand_in(board, history)).or(history.current().cloned());
            current.attempts.extend(attempt.map(|attempt| (name.clone(), attempt)));
            current.searches.extend(board.map(|board| (name.clone(), board)));
        }
        current
    }

    /// Where it cannot tell which attempt is the blueprint's, it gives the last one, and says why that may be out of date.
    pub async fn read(checked: &Checked, world: &World, history: History) -> Self {
        let desired = &checked.desired;
        let mistake = checked.loaded.diagnostics.iter().find(|found| found.is_error());
        let (actual, doubt) = match mistake {
            _ if history.0.is_empty() => (Actual::default(), None),
            Some(Diagnostic { message, .. }) => (Actual { history, ..Actual::default() }, Some(message.clone())),
            None => match Actual::observe_results(world, desired, &checked.target, history.clone()).await {
                Ok(actual) => (actual, None),
                Err(error) => (Actual { history, ..Actual::default() }, Some(format!("{error:#}"))),
            },
        };
        let doubt = doubt.map(|why| format!("it was not compared with the blueprint: {why}"));
        let mut current = Self::default();
        let gone = actual.history.0.keys().filter(|name| !desired.jobs.contains_key(*name));
        for name in desired.jobs.keys().chain(gone) {
            match current.choose(name, checked, &actual, doubt.as_deref(), mistake.is_some()) {
                Some(mut attempt) => {
                    attempt.out_of_date = attempt.out_of_date.map(|why| desired.secrets.mask_prose(&why));
                    let last = actual.history.0[name].leaderboard.as_ref().filter(|board| board.has(&attempt.at.id));
                    let board = actual.results.searches.get(name).or(last.filter(|_| attempt.out_of_date.is_some()));
                    current.searches.extend(board.map(|board| (name.clone(), board.clone())));
                    current.attempts.insert(name.clone(), attempt);
                }
                None => current.not_run.push(name.clone()),
            }
        }
        current
    }

    fn choose(
        &self,
        name: &str,
        checked: &Checked,
        actual: &Actual,
        doubt: Option<&str>,
        is_broken: bool,
    ) -> Option<Attempt> {
        let history = actual.history.0.get(name)?;
        let last = history.current()?;
        let outdated = |why: &str| Some(Attempt { out_of_date: Some(doubt.unwrap_or(why).to_owned()), ..last.clone() });
        let Some(job) = checked.desired.jobs.get(name).filter(|_| !is_broken) else {
            return outdated("the job has left the blueprint");
        };
        let settings = last.claim.as_ref().and_then(|claim| claim.settings.as_ref());
        let Some(id) = actual.results.matching.get(name) else {
            return match settings {
                Some(settings) if *settings == job.settings => outdated("an input has changed since, or is missing"),
                None => outdated("its settings or inputs were other ones"),
                _ if last.status.is_live() || last.status == Status::Unknown => outdated("it has other settings"),
                _ => None,
            };
        };
        // After a `--rerun` that failed, the news is the failure, although the earlier success still counts.
        let upstream = Vec::from_iter(job.upstream.iter().filter_map(|need| self.attempts.get(need)));
        let mut single = upstream.iter().filter(|need| !self.searches.contains_key(&need.at.job));
        let follows_a_rerun = single.any(|need| actual.results.matching.get(&need.at.job) != Some(&need.at.id));
        let is_last = history.have_same_key(&last.at.id, id) || (follows_a_rerun && settings == Some(&job.settings));
        let mut attempt = match actual.results.searches.get(name) {
            Some(board) => stand_in(board, history)?,
            None => history.get(id).filter(|_| !is_last).unwrap_or(last).clone(),
        };
        if let Some(need) = upstream.iter().find(|need| need.out_of_date.is_some()) {
            attempt.out_of_date.get_or_insert(format!("`{}` is out of date", need.at.job));
        }
        Some(attempt)
    }
}

/// The trial that a search is shown by: one that is under way or was cut short, or else the best.
fn stand_in(board: &Leaderboard, history: &JobHistory) -> Option<Attempt> {
    let attempt_of = |standing: &Standing| history.get(standing.attempt.as_ref()?);
    let unfinished = || board.trials.iter().filter(|standing| !standing.is_finished()).filter_map(attempt_of);
    let attempt = unfinished().min_by_key(|attempt| (attempt.status != Status::Running, !attempt.status.is_live()));
    let mut attempt = attempt.or_else(|| board.ranked().into_iter().find_map(attempt_of))?.clone();
    let not_run = board.trials.iter().filter(|standing| standing.attempt.is_none()).count();
    if not_run > 0 {
        attempt.out_of_date.get_or_insert(format!("its search has {} still to run", counted(not_run, "trial")));
    }
    Some(attempt)
}

/// What the platforms say, or what the store knows if one of them cannot be asked.
pub async fn read_history(world: &World) -> anyhow::Result<History> {
    match History::read(world).await {
        Ok(history) => Ok(history),
        Err(_) => History::recorded(&world.storage, &world.stack).await,
    }
}
