//! The attempts that `output`, `status` and `report` answer with: those of the blueprint and variables that were given.

use indexmap::IndexMap;

use super::input::Checked;
use crate::engine::observe::Actual;
use crate::model::diagnostic::Diagnostic;
use crate::model::location::Location;
use crate::model::run::{Attempt, History, Status};
use crate::platform::World;
use crate::store::artifact::RemoteState;

pub struct Current {
    /// The blueprint's jobs, then those that have left it.
    pub attempts: IndexMap<String, Attempt>,
    /// The blueprint's jobs that have no attempt with these settings.
    pub not_run: Vec<String>,
}

impl Current {
    /// What the last apply stood on.
    pub fn after_apply(checked: &Checked, history: &History) -> Self {
        let last = |name: &String| Some((name.clone(), history.0.get(name)?.current()?.clone()));
        Self { attempts: checked.desired.jobs.keys().filter_map(last).collect(), not_run: Vec::new() }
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
        let mut current = Self { attempts: IndexMap::new(), not_run: Vec::new() };
        let gone = actual.history.0.keys().filter(|name| !desired.jobs.contains_key(*name));
        for name in desired.jobs.keys().chain(gone) {
            match current.choose(name, checked, &actual, doubt.as_deref(), mistake.is_some()) {
                Some(mut attempt) => {
                    attempt.out_of_date = attempt.out_of_date.map(|why| desired.secrets.mask_prose(&why));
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
        let follows_a_rerun =
            upstream.iter().any(|need| actual.results.matching.get(&need.at.job) != Some(&need.at.id));
        let is_last = last.at.id.has_same_key(id) || (follows_a_rerun && settings == Some(&job.settings));
        let mut attempt =
            history.attempts.iter().find(|attempt| attempt.at.id == *id).filter(|_| !is_last).unwrap_or(last).clone();
        if let Some(need) = upstream.iter().find(|need| need.out_of_date.is_some()) {
            attempt.out_of_date.get_or_insert(format!("`{}` is out of date", need.at.job));
        }
        Some(attempt)
    }
}

/// Where a job's result is published, and whether it is this attempt's that is there. That is unknown if the read fails.
pub async fn publication(checked: &Checked, world: &World, attempt: &Attempt) -> Option<(Location, Option<bool>)> {
    let job = checked.desired.jobs.get(&attempt.at.job)?;
    let (to, is_folder) = (job.publish.clone()?, job.definition.work.result().is_folder());
    if attempt.status != Status::Succeeded {
        return Some((to, Some(false)));
    }
    let remote_state = RemoteState::observe(&world.storage, &world.stack, &to, is_folder).await.ok();
    Some((to, remote_state.map(|remote_state| remote_state.is_intact_copy_of(&attempt.at.to_string()))))
}

/// For people, about a job that has succeeded.
pub fn describe_publication(to: &Location, is_published: Option<bool>) -> String {
    match is_published {
        Some(true) => to.to_string(),
        Some(false) => format!("not yet: the next apply copies it to {to}"),
        None => format!("unknown: {to} cannot be read"),
    }
}

/// What the platforms say, or what the store knows if one of them cannot be asked.
pub async fn read_history(world: &World) -> anyhow::Result<History> {
    match History::read(world).await {
        Ok(history) => Ok(history),
        Err(_) => History::recorded(&world.storage, &world.stack).await,
    }
}
