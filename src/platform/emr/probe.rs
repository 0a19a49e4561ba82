//! Asks EMR what became of a claim.

use anyhow::Result;
use jiff::SignedDuration;
use tokio::time::Instant;

use super::arrival::{has_arrived, job_start, trial_start};
use super::client::{Client, backoff, look_for};
use super::observe::cluster_of;
use super::records::{Answer, Launch};
use super::script::step_name;
use super::state::{Cluster, Phase, Step, StepState};
use crate::model::run::{Claim, ClusterRef, EmrPlacement, Outcome, Probe, Status};
use crate::platform::World;
use crate::util::retry::Backoff;

/// EMR lists an ended cluster for two months.
pub const MIN_RETENTION: SignedDuration = SignedDuration::from_hours(55 * 24);
/// A step that has arrived and is unlisted for longer has dropped out of its cluster's listing.
const MAX_UNLISTED_TIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone)]
pub struct StepObservation {
    cluster: Cluster,
    steps: Vec<Step>,
    seen_at: Instant,
    backoff: Backoff,
}

pub enum Found {
    Step(Box<Cluster>, Step),
    Verdict(Probe),
}

pub async fn probe(world: &World, claim: &Claim, placement: &EmrPlacement) -> Result<Probe> {
    let (mut found, is_trial) = (find_step(world, claim, placement).await?, placement.shared_step.is_some());
    if let Found::Step(cluster, step) = &mut found
        && let Some(start) = step.started_at.filter(|_| cluster.step_concurrency > 1 || is_trial)
    {
        step.started_at = match is_trial {
            true => trial_start(world, &claim.attempt).await?,
            false => job_start(world, &claim.attempt, start).await?,
        };
        match step.state {
            StepState::Running if step.started_at.is_none() => step.state = StepState::Pending,
            // How a search's step ended says nothing of a trial that has left no outcome.
            StepState::Completed | StepState::Failed(_) if is_trial => step.state = StepState::Interrupted,
            _ => {}
        }
    }
    Ok(match found {
        Found::Step(cluster, step)
            if cluster.is_alive() && !step.state.is_active() && step.state != StepState::Completed =>
        {
            // The cluster was read first, and its end may be what has ended the step since.
            let afresh = world.emr.of(&placement.region).cluster(&cluster.id).await?;
            status_of(afresh.as_ref().unwrap_or(&cluster), &step)
        }
        Found::Step(cluster, step) => status_of(&cluster, &step),
        Found::Verdict(probe) => probe,
    })
}

pub async fn find_step(world: &World, claim: &Claim, placement: &EmrPlacement) -> Result<Found> {
    let unknown = |reason: String| Ok(Found::Verdict(Probe::Unknown(reason)));
    let never_started =
        |reason: String| Ok(Found::Verdict(Probe::Ended(Outcome::because(Status::Interrupted, reason))));
    let client = world.emr.of(&placement.region);
    if *client.account().await? != placement.account {
        return unknown(format!(
            "it was started in account {}, which these credentials are not for",
            placement.account
        ));
    }
    let age = world.clock.now().duration_since(claim.claimed_at);
    let unlisted = |what: String| match age < MAX_UNLISTED_TIME {
        true => Ok(Found::Verdict(Probe::Pending(format!("EMR does not list {what} yet")))),
        false => unknown(format!("EMR does not list {what}")),
    };
    let id = match &placement.cluster {
        ClusterRef::Id(id) => id.clone(),
        ClusterRef::Launch(token) => {
            let Some(launch) = world.storage.read::<Launch>(&Launch::location(&world.stack, token)).await? else {
                return unknown("the record of its cluster's launch is gone".to_owned());
            };
            match (cluster_of(world, &launch).await?, launch.answer) {
                (Some(id), _) => id,
                (None, Some(Answer::Refused(reason))) => return never_started(reason),
                _ if age >= MIN_RETENTION => return unknown("EMR no longer lists clusters that old".to_owned()),
                _ if has_arrived(world, &claim.attempt).await? => return unlisted("its cluster".to_owned()),
                _ => return never_started("its cluster was never created".to_owned()),
            }
        }
    };
    let name =
        placement.shared_step.clone().unwrap_or_else(|| step_name(&claim.attempt, placement.step_suffix.as_deref()));
    let observe_step = || client.observe_step(&id, &name, placement.previous_step.as_ref());
    if let Some((cluster, step)) = look_for(&*world.clock, claim.claimed_at, observe_step).await? {
        return Ok(Found::Step(Box::new(cluster), step));
    }
    let came_with_cluster = matches!(placement.cluster, ClusterRef::Launch(_));
    match client.cluster(&id).await? {
        Some(_) if came_with_cluster || has_arrived(world, &claim.attempt).await? => {
            unlisted(format!("its step on {id}"))
        }
        Some(_) => never_started(format!("its step never reached cluster {id}")),
        None => unknown(format!("EMR has forgotten cluster {id}")),
    }
}

impl Client {
    /// The newest step of this name since `previous`, and its cluster, as they were a moment ago.
    async fn observe_step(&self, id: &str, name: &str, previous: Option<&String>) -> Result<Option<(Cluster, Step)>> {
        let is_previous = |step: &Step| Some(&step.id) == previous;
        let named =
            |steps: &[Step]| steps.iter().take_while(|step| !is_previous(step)).find(|step| step.name == name).cloned();
        let mut step_observations = self.step_observations.lock().await;
        let is_fresh =
            |last: &StepObservation| last.seen_at.elapsed() < last.backoff.interval() && named(&last.steps).is_some();
        if !step_observations.get(id).is_some_and(is_fresh) {
            // The cluster comes first: once it has ended, the steps read after it are final.
            let Some(cluster) = self.cluster(id).await? else { return Ok(None) };
            let steps = self.steps(id, |steps| named(steps).is_some() || steps.iter().any(is_previous)).await?;
            let backoff = step_observations.get(id).map_or_else(backoff, |last| last.backoff);
            step_observations
                .insert(id.to_owned(), StepObservation { cluster, steps, seen_at: Instant::now(), backoff });
        }
        Ok(named(&step_observations[id].steps).map(|step| (step_observations[id].cluster.clone(), step)))
    }
}

fn status_of(cluster: &Cluster, step: &Step) -> Probe {
    let Cluster { id, reason, .. } = cluster;
    let ended = |status, reason: String| {
        let finished_at = step.started_at.and(step.ended_at.or(cluster.ended_at));
        Probe::Ended(Outcome { started_at: step.started_at, finished_at, ..Outcome::because(status, reason) })
    };
    match (&step.state, cluster.phase) {
        (StepState::Completed, _) => Probe::Ended(Outcome {
            started_at: step.started_at,
            finished_at: step.ended_at,
            ..Outcome::because(Status::Succeeded, format!("step {} completed", step.id))
        }),
        (StepState::Pending, Phase::Starting) => Probe::Pending(format!("cluster {id} is starting")),
        (StepState::Pending, Phase::Ready) => Probe::Pending(format!("waiting for its turn on {id}")),
        (StepState::Running, Phase::Starting | Phase::Ready) => Probe::Running,
        (StepState::Failed(why), _) if cluster.is_alive() || reason.contains("ALL_STEPS_COMPLETED") => {
            let logs = cluster.fixed.log_uri.as_deref().unwrap_or_default().trim_end_matches('/');
            ended(Status::Failed, format!("{why}; EMR puts its own logs in {logs}/{id}/steps/{}/", step.id))
        }
        (StepState::Cancelled, _) if cluster.is_alive() => {
            ended(Status::Cancelled, format!("step {} was cancelled", step.id))
        }
        _ if cluster.is_alive() => ended(Status::Interrupted, format!("step {} was interrupted", step.id)),
        // Whether the deadline was the cause is known only once the cluster has ended.
        (_, Phase::Ending) => Probe::Pending(format!("cluster {id} is ending")),
        _ if cluster.ended_at.zip(cluster.earliest_deadline()).is_some_and(|(end, deadline)| end >= deadline) => {
            ended(Status::TimedOut, format!("cluster {id} ended after its max_runtime had passed: {reason}"))
        }
        _ => ended(Status::Interrupted, format!("cluster {id} ended: {reason}")),
    }
}
