//! Asks Kubernetes what became of a claim.

use anyhow::{Context, Result};
use futures::StreamExt;
use jiff::SignedDuration;

use super::api::{Kind, Selector};
use super::client::Client;
use super::job_status::{Evidence, Verdict, Wait};
use super::names::{RUN_LABEL, Role};
use super::state::{BatchJob, Event, Pod};
use crate::model::location::Location;
use crate::model::masking::Masker;
use crate::model::run::{AttemptRef, Claim, KubernetesPlacement, Outcome, Probe, Status, benchmarks};
use crate::model::stack::Stack;
use crate::platform::World;
use crate::store::Store;

const RECENTLY: SignedDuration = SignedDuration::from_secs(90);
/// How the one line that the trainer prints starts.
pub const TRAINER_REPORTS: [&str; 2] = [r#"{"device":"#, r#"{"out":"#];

pub async fn probe(world: &World, claim: &Claim, placement: &KubernetesPlacement) -> Result<Probe> {
    let KubernetesPlacement { place, name, .. } = placement;
    if world.kubernetes.recognise(place).is_none() {
        return Ok(Probe::Unknown(format!("it was started in {place}, which this kubeconfig does not lead to")));
    }
    let run = Run { client: &*world.kubernetes.of(place).await?, placement };
    // The Job comes first: once it has finished, the pods read after it are final.
    let job = run.client.get::<BatchJob>(Kind::Job.within(&place.namespace), name).await;
    let job =
        job.with_context(|| format!("cannot read {place} (if that cluster is gone, take it out of the kubeconfig)"))?;
    let Some(job) = job.filter(|job| job.metadata.deletion_timestamp.is_none() || job.is_finished()) else {
        return without_job(world, claim, name).await;
    };
    let pods = run.pods().await?;
    let evidence = Evidence { job: &job, pods: &pods, placement, timeout: claim.timeout, now: world.clock.now() };
    let never_started = |why: String| {
        let reason = format!("it did not start within its pending_timeout of {}: {why}", placement.pending_timeout);
        Probe::Ended(evidence.outcome(Status::Failed, reason))
    };
    Ok(match evidence.verdict() {
        Verdict::Ended(outcome) => Probe::Ended(run.complete(outcome, &pods, &world.secrets.in_stored_logs()).await),
        Verdict::Waiting(wait) if wait.is_overdue => never_started(run.explain(&job, &wait).await),
        Verdict::Waiting(Wait { pod: Some(pod), .. })
            if pod.role() == Role::Executor && pod.pending_reason().is_none() =>
        {
            Probe::Running
        }
        Verdict::Waiting(wait) => Probe::Pending(run.explain(&job, &wait).await),
        Verdict::Running if evidence.may_be_refused_executors() => {
            // Spark keeps asking, so a refusal that still holds is a recent one. An old one may have passed long ago.
            let is_recent = |line: &&String| {
                line.split(' ')
                    .next()
                    .and_then(|stamp| stamp.parse().ok())
                    .is_some_and(|time| evidence.now.duration_since(time) < RECENTLY)
            };
            let lines = run.lines_with(&pods, &["is forbidden: ", "Registered executor"]).await;
            let refusal = lines.last().filter(is_recent).and_then(|line| line.split_once("is forbidden: "));
            refusal.map_or(Probe::Running, |(_, why)| never_started(format!("its executors are refused: {why}")))
        }
        Verdict::Running => Probe::Running,
    })
}

/// Only its pods know when an attempt started and how often it was tried, and stopping it deletes them.
pub async fn note_stopping(world: &World, claim: &Claim, placement: &KubernetesPlacement) -> Result<()> {
    let run = Run { client: &*world.kubernetes.of(&placement.place).await?, placement };
    let job = run.client.get::<BatchJob>(Kind::Job.within(&placement.place.namespace), &placement.name).await?;
    let Some(job) = job else { return Ok(()) };
    let evidence = Evidence { job: &job, pods: &run.pods().await?, placement, timeout: None, now: world.clock.now() };
    let outcome = Outcome { reason: Outcome::cancelled().reason, ..evidence.outcome(Status::Cancelled, "") };
    world.storage.write(&stopping_record(&claim.attempt, &world.stack), &outcome).await
}

fn stopping_record(attempt: &AttemptRef, stack: &Stack) -> Location {
    attempt.records(stack).join("stopping.json")
}

async fn without_job(Store { storage, stack, .. }: &Store, Claim { attempt, .. }: &Claim, name: &str) -> Result<Probe> {
    Ok(if storage.stat(&attempt.cancel_marker(stack)).await?.is_some() {
        let noted = storage.read(&stopping_record(attempt, stack)).await?;
        Probe::Ended(noted.unwrap_or_else(Outcome::cancelled))
    } else if storage.stat(&started_marker(attempt, stack)).await?.is_some() {
        Probe::Unknown(format!("its Job {name} has been deleted"))
    } else {
        Probe::Ended(Outcome::because(Status::Interrupted, "its Job was never created"))
    })
}

pub struct Run<'a> {
    pub client: &'a Client,
    pub placement: &'a KubernetesPlacement,
}

impl Run<'_> {
    /// Oldest first.
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let KubernetesPlacement { place, name, .. } = self.placement;
        let mut pods: Vec<Pod> =
            self.client.list(Kind::Pod.within(&place.namespace), Selector::Label(RUN_LABEL, name)).await?;
        pods.sort_by_key(|pod| (pod.metadata.creation_timestamp, pod.index()));
        Ok(pods)
    }

    async fn explain(&self, job: &BatchJob, wait: &Wait<'_>) -> String {
        let why = match wait.pod.and_then(Pod::pending_reason) {
            None if job.spec.suspend => "its queue has not admitted it".to_owned(),
            Some(pending_reason) if !wait.is_overdue => pending_reason,
            // A PodGroup has its Job's name, so this finds the queue's word as well as a quota's.
            pending_reason => {
                let mut reasons = Vec::from_iter(pending_reason);
                for name in wait.pod.map(|pod| &pod.metadata.name).into_iter().chain([&self.placement.name]) {
                    let warning = self.latest_warning(name).await;
                    reasons.extend(
                        warning
                            .filter(|new| !reasons.iter().any(|old| old.contains(&new.message)))
                            .map(|event| format!("{}: {}", event.reason, event.message)),
                    );
                }
                if reasons.is_empty() { "waiting for its pods".to_owned() } else { reasons.join("; ") }
            }
        };
        if wait.pod.is_some_and(|pod| pod.role() == Role::Executor) {
            format!("an executor is waiting: {why}")
        } else {
            why
        }
    }

    /// Events only add to an explanation, so they may be out of reach.
    async fn latest_warning(&self, name: &str) -> Option<Event> {
        let about = format!("involvedObject.name={name},type=Warning");
        let events: Vec<Event> = self
            .client
            .list(Kind::Event.within(&self.placement.place.namespace), Selector::Fields(&about))
            .await
            .ok()?;
        events.into_iter().max_by_key(|event| event.last_timestamp.or(event.metadata.creation_timestamp))
    }

    /// Adds what the job itself reported.
    async fn complete(&self, mut outcome: Outcome, pods: &[Pod], masker: &Masker) -> Outcome {
        if outcome.status == Status::Succeeded {
            let lines = self.lines_with(pods, &[&[benchmarks::MARK][..], &TRAINER_REPORTS].concat()).await;
            let report = |line: &String| {
                serde_json::from_str(&line[TRAINER_REPORTS.iter().filter_map(|start| line.find(start)).min()?..]).ok()
            };
            match pods.iter().any(|pod| pod.role() == Role::Driver) {
                true => outcome.benchmarks = benchmarks::lines_of(&lines.join("\n")),
                false => outcome.set_report(lines.iter().rev().find_map(report), masker),
            }
        } else if !self.lines_with(pods, &["termination reason: OOMKilled"]).await.is_empty() {
            // Spark deletes a dead executor's pod, and only quotes its status.
            let cause = "an executor ran out of memory, and was killed (OOMKilled): raise `executors.memory_overhead`";
            outcome.reason = Some(format!("{}; {cause}", outcome.reason.unwrap_or_default()));
        }
        outcome
    }

    /// The lines with one of `texts`, from the latest driver or first worker. A node that has gone takes its logs with it.
    async fn lines_with(&self, pods: &[Pod], texts: &[&str]) -> Vec<String> {
        let is_leader = |pod: &&Pod| pod.role() != Role::Executor && pod.index().unwrap_or(0) == 0 && pod.has_started();
        let Some(leader) = pods.iter().rfind(is_leader) else {
            return Vec::new();
        };
        let Ok(mut lines) = self.client.log(&self.placement.place.namespace, leader, false).await else {
            return Vec::new();
        };
        let mut found = Vec::new();
        while let Some(Ok(line)) = lines.next().await {
            found.extend(
                Some(String::from_utf8_lossy(&line))
                    .filter(|line| texts.iter().any(|text| line.contains(text)))
                    .map(|line| line.trim_end().to_owned()),
            );
        }
        found
    }
}

/// Written once the Job exists. It tells a Job that was deleted from one that was never created.
pub fn started_marker(attempt: &AttemptRef, stack: &Stack) -> Location {
    attempt.records(stack).join("started")
}
