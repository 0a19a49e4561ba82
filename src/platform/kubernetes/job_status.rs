//! What a Job and its pods say about an attempt.

use super::manifest::{INTERRUPTIONS, RUNNER_CONTAINER};
use gpuplan_trainer::usage::{IDLE_REASON, IDLE_STATUS};
use jiff::{SignedDuration, Timestamp};

use super::names::Role;
use super::state::{BatchJob, ContainerState, Pod};
use crate::model::blueprint::Duration;
use crate::model::run::{KubernetesPlacement, Outcome, Status};

/// A sidecar can keep a pod alive after the job's own container has ended. By this time, it is taken to.
const SIDECAR_GRACE: SignedDuration = SignedDuration::from_secs(30);
/// The longest that Kubernetes waits before a retry.
const RETRY_PAUSE: SignedDuration = SignedDuration::from_mins(6);

/// Kubernetes counts none of them, though a job can bring them on itself.
const MAX_INTERRUPTIONS: usize = 10;

pub enum Verdict<'a> {
    Running,
    Waiting(Wait<'a>),
    Ended(Outcome),
}

pub struct Wait<'a> {
    /// `None` if a pod has not even been created.
    pub pod: Option<&'a Pod>,
    pub is_overdue: bool,
}

impl Wait<'_> {
    pub fn is_for_an_executor(&self) -> bool {
        self.pod.is_some_and(|pod| pod.role() == Role::Executor)
    }
}

pub struct Evidence<'a> {
    pub job: &'a BatchJob,
    pub pods: &'a [Pod],
    pub placement: &'a KubernetesPlacement,
    pub timeout: Option<Duration>,
    pub now: Timestamp,
}

impl<'a> Evidence<'a> {
    fn own_pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.pods.iter().filter(|pod| pod.role() != Role::Executor)
    }

    fn executors(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.pods.iter().filter(|pod| pod.role() == Role::Executor)
    }

    fn has_passed(&self, length: impl Into<SignedDuration>, since: Option<Timestamp>) -> bool {
        since.is_some_and(|since| self.now.duration_since(since) > length.into())
    }

    fn started_at(&self) -> Option<Timestamp> {
        self.own_pods().filter_map(Pod::started_at).min()
    }

    fn last_exit_at(&self) -> Option<Timestamp> {
        self.own_pods().filter_map(|pod| pod.exit()?.finished_at).max()
    }

    pub fn verdict(&self) -> Verdict<'a> {
        let wanted = self.job.spec.completions.unwrap_or(1) as usize;
        let successes = self.own_pods().filter(|pod| pod.exit().is_some_and(|exit| exit.exit_code == 0)).count();
        let has_lingered = self.has_passed(SIDECAR_GRACE, self.last_exit_at());
        let failure = self.job.condition("Failed");
        if self.job.condition("Complete").is_some() || (successes >= wanted && (has_lingered || failure.is_some())) {
            return Verdict::Ended(Outcome { exit_code: Some(0), reason: None, ..self.outcome(Status::Succeeded, "") });
        }
        if successes >= wanted {
            return Verdict::Running;
        }
        if let Some(failure) = failure.filter(|failure| failure.reason == "DeadlineExceeded") {
            // The deadline deletes the pods that were running, so only the Job may still know when it ran.
            let outcome = self.outcome(Status::TimedOut, "its Job's deadline has passed");
            let (started_at, finished_at) =
                (outcome.started_at.or(self.job.status.start_time), outcome.finished_at.max(failure.since));
            return Verdict::Ended(Outcome { started_at, finished_at, ..outcome });
        }
        let is_late =
            failure.is_none() && self.timeout.is_some_and(|timeout| self.has_passed(timeout, self.started_at()));
        if is_late || self.own_pods().any(|pod| pod.status.reason == "DeadlineExceeded") {
            return Verdict::Ended(self.outcome(Status::TimedOut, "its timeout has passed"));
        }
        if self.own_pods().any(|pod| {
            pod.role() == Role::Worker && pod.exit().is_some_and(|exit| exit.exit_code == i32::from(IDLE_STATUS))
        }) {
            return Verdict::Ended(self.outcome(Status::TimedOut, IDLE_REASON));
        }
        let was_interrupted = |pod: &&Pod| {
            pod.status.reason == "Evicted" || pod.exit().is_some_and(|exit| INTERRUPTIONS.contains(&exit.exit_code))
        };
        if self.own_pods().filter(was_interrupted).count() >= MAX_INTERRUPTIONS * wanted {
            return Verdict::Ended(self.failure("too often"));
        }
        let is_held_by_sidecar =
            |pod: &Pod| pod.status.phase == "Running" && pod.exit().is_some_and(|exit| exit.exit_code != 0);
        if failure.is_some() || (has_lingered && self.own_pods().any(is_held_by_sidecar)) {
            return Verdict::Ended(self.failure(failure.map_or("", |failure| &failure.message)));
        }
        self.wait(wanted - successes).map_or(Verdict::Running, Verdict::Waiting)
    }

    fn wait(&self, unfinished: usize) -> Option<Wait<'a>> {
        let time_limit = SignedDuration::from(self.placement.pending_timeout);
        let is_pending = |pod: &&Pod| {
            !pod.has_started() && pod.status.phase != "Failed" && pod.metadata.deletion_timestamp.is_none()
        };
        let lacks_executors = self.placement.needs_every_executor || !self.executors().any(Pod::is_running);
        let pending = self.own_pods().chain(self.executors().filter(|_| lacks_executors)).filter(is_pending);
        if let Some(pod) = pending.min_by_key(|pod| pod.metadata.creation_timestamp) {
            return Some(Wait {
                pod: Some(pod),
                is_overdue: self.has_passed(time_limit, pod.metadata.creation_timestamp),
            });
        }
        // On a node that cannot be reached, a deleted pod seems to run for ever, and is not replaced.
        let is_alive =
            |pod: &&Pod| pod.is_running() && pod.metadata.deletion_timestamp.is_none_or(|end| end > self.now);
        let is_short = self.own_pods().filter(is_alive).count() < unfinished;
        let since = self.last_exit_at().max(self.job.metadata.creation_timestamp).max(self.job.last_suspension());
        let has_failed = self.job.status.failed > 0 || self.last_exit_at().is_some();
        let time_limit = if has_failed { time_limit + RETRY_PAUSE } else { time_limit };
        is_short.then(|| Wait { pod: None, is_overdue: self.has_passed(time_limit, since) })
    }

    /// A driver that has gone this long with no executor may be refused them, which only its log would show.
    pub fn may_be_refused_executors(&self) -> bool {
        let mut drivers = self.own_pods().filter(|pod| pod.role() == Role::Driver && pod.is_running());
        self.executors().all(|pod| pod.exit().is_some())
            && drivers.any(|driver| self.has_passed(self.placement.pending_timeout, driver.started_at()))
    }

    pub fn outcome(&self, status: Status, reason: impl Into<String>) -> Outcome {
        let tries = self.own_pods().filter(|pod| pod.index().unwrap_or(0) == 0).count();
        let finished_at = if self.own_pods().any(Pod::is_running) { Some(self.now) } else { self.last_exit_at() };
        // Pods go with their node, and then only the Job still knows when it ran.
        let job_alone = Some(self.job).filter(|job| job.is_finished() && self.own_pods().next().is_none());
        Outcome {
            tries: tries.try_into().ok(),
            started_at: job_alone.map_or(self.started_at(), |job| job.status.start_time),
            finished_at: job_alone.map_or(finished_at, BatchJob::finished_at),
            ..Outcome::because(status, reason)
        }
    }

    /// The workers of one try fail together, and the one that was killed is the cause.
    fn failure(&self, of_the_job: &str) -> Outcome {
        let failed = self
            .own_pods()
            .filter(|pod| pod.status.phase == "Failed" || pod.exit().is_some_and(|exit| exit.exit_code != 0));
        let was_killed = |pod: &Pod| pod.exit().is_none_or(|exit| exit.exit_code >= 128);
        let only_lost_another = |pod: &Pod| pod.exit().is_some_and(|exit| exit.exit_code == INTERRUPTIONS[0]);
        let newest_of_its_index = |pod: &&Pod| {
            !self.own_pods().any(|other| {
                other.index() == pod.index() && other.metadata.creation_timestamp > pod.metadata.creation_timestamp
            })
        };
        let Some(pod) = failed
            .filter(newest_of_its_index)
            .max_by_key(|pod| (pod.was_out_of_memory(), !only_lost_another(pod), was_killed(pod)))
        else {
            return self.outcome(Status::Failed, format!("its pod was deleted, evicted or preempted: {of_the_job}"));
        };
        let who = pod.index().map_or(format!("the {}", pod.role().name()), |index| format!("worker {index}"));
        let reason = match pod.exit() {
            _ if pod.was_out_of_memory() => {
                let key = if pod.role() == Role::Driver { "driver.memory_overhead" } else { "worker.memory" };
                format!("{who} ran out of memory, and was killed (OOMKilled): raise `{key}`")
            }
            Some(exit) if exit.reason == "StartError" => format!("{who} could not be started: {}", exit.message),
            None if let Some(exit) = pod.runner_failure() => {
                format!(
                    "`kubernetes.trainer_image` could not give {who} its runner, and may be of another release: {}",
                    exit.message.trim()
                )
            }
            _ if !pod.status.reason.is_empty() => {
                format!("{who}'s pod ended: {}: {}", pod.status.reason, pod.status.message)
            }
            _ => format!("{who} failed, in pod {}", pod.metadata.name),
        };
        Outcome { exit_code: pod.exit().map(|exit| exit.exit_code), ..self.outcome(Status::Failed, reason) }
    }
}

impl Pod {
    fn runner_failure(&self) -> Option<&ContainerState> {
        let own = self.status.init_container_statuses.iter().find(|status| status.name == RUNNER_CONTAINER)?;
        own.state.terminated.as_ref().filter(|exit| exit.exit_code != 0)
    }

    /// Why it has not started, as far as its status says.
    pub fn pending_reason(&self) -> Option<String> {
        let unscheduled = self
            .status
            .conditions
            .iter()
            .find(|condition| condition.kind == "PodScheduled" && condition.status == "False");
        let containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        let waiting =
            containers.filter_map(|status| status.state.waiting.as_ref()).find(|state| !state.message.is_empty());
        unscheduled
            .map(|why| (&why.reason, &why.message))
            .or(waiting.map(|why| (&why.reason, &why.message)))
            .map(|(reason, message)| format!("{reason}: {message}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const EARLIER: &str = "2027-01-15T08:00:00Z";

    fn placement() -> KubernetesPlacement {
        let placement = json!({ "server": "", "namespace": "ml", "name": "a", "pending_timeout": "15m", "needs_every_executor": false });
        from_value(placement).unwrap()
    }

    /// An hour after its Job was created.
    fn verdict_on(pods: Vec<Value>) -> &'static str {
        let job = from_value(json!({ "metadata": { "creationTimestamp": EARLIER } })).unwrap();
        let (pods, placement): (Vec<Pod>, _) = (from_value(pods.into()).unwrap(), placement());
        let now = "2027-01-15T09:00:00Z".parse().unwrap();
        match (Evidence { job: &job, pods: &pods, placement: &placement, timeout: None, now }).verdict() {
            Verdict::Running => "running",
            Verdict::Waiting(wait) => {
                if wait.is_overdue {
                    "overdue"
                } else {
                    "waiting"
                }
            }
            Verdict::Ended(outcome) => {
                if outcome.status == Status::Failed {
                    "failed"
                } else {
                    "ended"
                }
            }
        }
    }

    fn worker(state: Value, deleted: Option<&str>) -> Value {
        json!({ "metadata": { "deletionTimestamp": deleted }, "status": { "containerStatuses": [{ "name": "worker", "state": state }] } })
    }

    #[test]
    fn a_pod_on_a_dead_node_does_not_run_for_ever() {
        let on = |deleted| verdict_on(vec![worker(json!({ "running": {} }), deleted)]);
        assert_eq!([on(None), on(Some("2027-01-15T09:00:20Z")), on(Some(EARLIER))], ["running", "running", "overdue"]);
    }

    #[test]
    fn a_job_whose_deadline_took_its_pods_still_has_a_running_time() {
        let end = "2027-01-15T08:30:00Z";
        let failed =
            json!({ "type": "Failed", "status": "True", "reason": "DeadlineExceeded", "lastTransitionTime": end });
        let job =
            from_value(json!({ "metadata": {}, "status": { "startTime": EARLIER, "conditions": [failed] } })).unwrap();
        // An earlier try's pod has ended, and stays.
        let first_try =
            json!({ "terminated": { "exitCode": 1, "startedAt": EARLIER, "finishedAt": "2027-01-15T08:01:00Z" } });
        for pods in [Vec::new(), vec![worker(first_try, None)]] {
            let pods: Vec<Pod> = from_value(pods.into()).unwrap();
            let evidence =
                Evidence { job: &job, pods: &pods, placement: &placement(), timeout: None, now: Timestamp::MAX };
            let Verdict::Ended(outcome) = evidence.verdict() else { panic!("it has ended") };
            assert_eq!([outcome.started_at, outcome.finished_at], [EARLIER, end].map(|time| time.parse().ok()));
        }
    }

    #[test]
    fn a_finished_job_whose_pods_went_with_their_node_still_has_a_running_time() {
        let end = "2027-01-15T08:30:00Z";
        for kind in ["Complete", "Failed"] {
            let ended = json!({ "type": kind, "status": "True", "lastTransitionTime": end });
            let job = json!({ "metadata": {}, "status": { "startTime": EARLIER, "conditions": [ended] } });
            let (job, placement) = (&from_value(job).unwrap(), &placement());
            let evidence = Evidence { job, pods: &[], placement, timeout: None, now: Timestamp::MAX };
            let Verdict::Ended(outcome) = evidence.verdict() else { panic!("it has ended") };
            assert_eq!([outcome.started_at, outcome.finished_at], [EARLIER, end].map(|time| time.parse().ok()));
        }
    }

    #[test]
    fn a_job_that_keeps_being_interrupted_fails() {
        let after = |count| {
            let ended = vec![worker(json!({ "terminated": { "exitCode": 143 } }), None); count];
            verdict_on([ended, vec![worker(json!({ "running": {} }), None)]].concat())
        };
        assert_eq!([after(9), after(10)], ["running", "failed"]);
    }
}
