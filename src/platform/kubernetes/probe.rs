//! Asks Kubernetes what became of a claim.

use anyhow::{Context, Result};
use futures::StreamExt;
use gpuplan_trainer::runner::REPORT_START;
use jiff::SignedDuration;
use std::time::Duration;

use super::api::{Error, Kind, Reply, Selector};
use super::client::Client;
use super::job_status::{Evidence, Verdict, Wait};
use super::names::{RUN_LABEL, Role};
use super::state::{BatchJob, Pod};
use crate::model::location::Location;
use crate::model::run::{AttemptRef, Claim, KubernetesPlacement, Outcome, Probe, Status, benchmarks};
use crate::model::stack::Stack;
use crate::platform::World;
use crate::store::Store;

pub const RECENTLY: SignedDuration = SignedDuration::from_secs(90);
/// How the one line that the trainer or the runner prints starts.
pub const REPORTS: [&str; 3] = [r#"{"device":"#, r#"{"out":"#, REPORT_START];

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
    let overdue = |why: String| {
        let reason = format!("it did not start within its pending_timeout of {}: {why}", placement.pending_timeout);
        // A pod may only just have lost its node, or been given its turn.
        let seconds = placement.pending_timeout.seconds();
        Probe::Overdue {
            why,
            patience: Duration::from_secs(seconds.into()),
            outcome: evidence.outcome(Status::Failed, reason),
        }
    };
    Ok(match evidence.verdict() {
        Verdict::Ended(outcome) => Probe::Ended(run.complete(outcome, &pods, world).await?),
        // It is only starting.
        Verdict::Waiting(Wait { pod: Some(pod), is_overdue: false })
            if pod.role() == Role::Executor && pod.pending_reason().is_none() =>
        {
            Probe::Running
        }
        Verdict::Waiting(wait) => {
            let ahead = run.job_ahead(&job, &wait, &world.stack).await;
            let why = run.explain(&job, &wait, evidence.now).await;
            match ahead {
                Some(other) => Probe::Queued(format!("{why}, while {other} runs")),
                None if wait.is_overdue => overdue(why),
                None => Probe::Pending(why),
            }
        }
        Verdict::Running if evidence.may_be_refused_executors() => {
            // Spark keeps asking, so a refusal that still holds is a recent one. An old one may have passed long ago.
            let is_recent = |line: &&String| {
                line.split(' ')
                    .next()
                    .and_then(|stamp| stamp.parse().ok())
                    .is_some_and(|time| evidence.now.duration_since(time) < RECENTLY)
            };
            let lines = run.lines_with(&pods, &["is forbidden: ", "Registered executor"]).await.unwrap_or_default();
            let refusal = lines.last().filter(is_recent).and_then(|line| line.split_once("is forbidden: "));
            refusal.map_or(Probe::Running, |(_, why)| overdue(format!("its executors are refused: {why}")))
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

    /// Adds what the job itself reported.
    async fn complete(&self, mut outcome: Outcome, pods: &[Pod], world: &World) -> Result<Outcome> {
        let report = |line: &String| {
            serde_json::from_str(&line[REPORTS.iter().filter_map(|start| line.find(start)).min()?..]).ok()
        };
        if outcome.status == Status::Succeeded {
            let lines = self.lines_with(pods, &[&[benchmarks::MARK][..], &REPORTS].concat()).await;
            // The metrics are nowhere else, so a read that may work next time is no word on them.
            let is_recent = outcome.finished_at.is_some_and(|end| world.clock.now().duration_since(end) < RECENTLY);
            let may_pass = |error: &Error| match error.status {
                None | Some(401 | 429) => true,
                Some(403) => self.placement.is_judged,
                // A node that has gone takes its logs with it.
                Some(_) => is_recent && error.is_transient(),
            };
            let lines = lines.or_else(|error| if may_pass(&error) { Err(error) } else { Ok(Vec::new()) });
            let lines = lines.context("cannot read its metrics from its log")?;
            match pods.iter().any(|pod| pod.role() == Role::Driver) {
                true => outcome.benchmarks = benchmarks_of(pods, &lines.join("\n")),
                false => outcome.set_report(lines.iter().rev().find_map(report), &world.secrets.in_stored_logs()),
            }
        } else if self.placement.saves_log
            && outcome.status == Status::Failed
            && !pods.iter().any(Pod::was_out_of_memory)
        {
            // The first worker's pod fails for whichever worker has.
            let said = self.lines_with(pods, &[REPORT_START]).await.unwrap_or_default().last().and_then(report);
            outcome.reason = said.as_ref().and_then(Outcome::failure_in).or(outcome.reason);
        } else if !self.lines_with(pods, &["termination reason: OOMKilled"]).await.unwrap_or_default().is_empty() {
            // Spark deletes a dead executor's pod, and only quotes its status.
            let cause = "an executor ran out of memory, and was killed (OOMKilled): raise `executors.memory_overhead`";
            outcome.reason = Some(format!("{}; {cause}", outcome.reason.unwrap_or_default()));
        }
        Ok(outcome)
    }

    /// The lines with one of `texts`, from the latest driver or first worker.
    async fn lines_with(&self, pods: &[Pod], texts: &[&str]) -> Reply<Vec<String>> {
        let is_leader = |pod: &&Pod| pod.role() != Role::Executor && pod.index().unwrap_or(0) == 0 && pod.has_started();
        let Some(leader) = pods.iter().rfind(is_leader) else {
            return Ok(Vec::new());
        };
        let mut lines = self.client.log(&self.placement.place.namespace, leader, false).await?;
        let mut found = Vec::new();
        while let Some(line) = lines.next().await.transpose()? {
            found.extend(
                Some(String::from_utf8_lossy(&line))
                    .filter(|line| texts.iter().any(|text| line.contains(text)))
                    .map(|line| line.trim_end().to_owned()),
            );
        }
        Ok(found)
    }
}

/// Written once the Job exists. It tells a Job that was deleted from one that was never created.
pub fn started_marker(attempt: &AttemptRef, stack: &Stack) -> Location {
    attempt.records(stack).join("started")
}

/// kubelet rotates a long log, so a driver also leaves its last few kilobytes of these lines as its termination message.
fn benchmarks_of(pods: &[Pod], log: &str) -> Vec<String> {
    let exit = pods.iter().rfind(|pod| pod.role() == Role::Driver).and_then(Pod::exit);
    let [in_log, in_message] = [log, exit.map_or("", |exit| &exit.message)].map(benchmarks::lines_of);
    if in_log.len() >= in_message.len() { in_log } else { in_message }
}
