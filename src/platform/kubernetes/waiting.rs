//! Why an attempt waits. Events outlive their causes, and healthy starts have some too, so its state says which count.

use jiff::Timestamp;

use super::api::{Kind, Selector};
use super::job_status::Wait;
use super::names::{ATTEMPT_ANNOTATION, MARK_LABEL, RUN_LABEL, Role};
use super::probe::{RECENTLY, Run};
use super::state::{BatchJob, Event, Pod, PodGroup, Workload};
use crate::model::stack::Stack;

/// On a Workload. It names the Job or the pod that waits.
const JOB_UID_LABEL: &str = "kueue.x-k8s.io/job-uid";

impl Run<'_> {
    /// These only add to an explanation, so they may be out of reach.
    async fn all<T: serde::de::DeserializeOwned>(&self, kind: Kind, selector: Selector<'_>) -> Vec<T> {
        self.client.list(kind.within(&self.placement.place.namespace), selector).await.unwrap_or_default()
    }

    async fn latest_event(&self, kind: Kind, name: &str, fields: &str) -> Option<Event> {
        let about = format!("involvedObject.kind={kind},involvedObject.name={name},{fields}");
        self.all(Kind::Event, Selector::Fields(&about)).await.into_iter().max_by_key(Event::time)
    }

    pub async fn explain(&self, job: &BatchJob, wait: &Wait<'_>, now: Timestamp) -> String {
        let why = match wait.pod {
            _ if job.spec.suspend => Some(self.kueues_reason(&job.metadata.uid).await),
            None => self.latest_event(Kind::Job, &job.metadata.name, "type=Warning").await.map(|it| it.to_string()),
            Some(pod) if pod.is_held_by_kueue() => Some(self.kueues_reason(&pod.metadata.uid).await),
            Some(pod) if pod.spec.node_name.is_none() => self.volcanos_reason(now).await.or(pod.pending_reason()),
            Some(pod) => {
                let mut reasons = Vec::from_iter(pod.pending_reason());
                if wait.is_overdue {
                    let fields = "type=Warning,reason!=FailedScheduling";
                    let warning = self.latest_event(Kind::Pod, &pod.metadata.name, fields).await;
                    let is_new = |new: &Event| !reasons.iter().any(|old| old.contains(&new.message));
                    reasons.extend(warning.filter(is_new).map(|event| event.to_string()));
                }
                (!reasons.is_empty()).then(|| reasons.join("; "))
            }
        };
        let why = why.unwrap_or_else(|| "waiting for its pods".to_owned());
        if wait.is_for_an_executor() { format!("an executor is waiting: {why}") } else { why }
    }

    async fn kueues_reason(&self, uid: &str) -> String {
        let workloads: Vec<Workload> = self.all(Kind::Workload, Selector::Label(JOB_UID_LABEL, uid)).await;
        let mut conditions = workloads.iter().flat_map(|workload| &workload.status.conditions);
        let unmet = conditions.find(|it| ["QuotaReserved", "Admitted"].contains(&&*it.kind) && it.status == "False");
        let detail = unmet.map(|unmet| format!(": {}", unmet.message)).unwrap_or_default();
        format!("its queue has not admitted it{detail}")
    }

    /// Volcano says why a Queue holds a group back in a Normal event. Its Warnings say only that the gang is not ready.
    async fn volcanos_reason(&self, now: Timestamp) -> Option<String> {
        let name = &self.placement.name;
        let group: PodGroup = self.all(Kind::PodGroup, Selector::Label(RUN_LABEL, name)).await.pop()?;
        let event = self.latest_event(Kind::PodGroup, name, "type=Normal,reason=Unschedulable").await?;
        let is_recent = event.time().is_some_and(|time| now.duration_since(time) < RECENTLY);
        (group.status.phase == "Pending" || is_recent).then(|| event.to_string())
    }

    /// Another of the stack's jobs that runs while this one waits for room.
    pub async fn job_ahead(&self, job: &BatchJob, wait: &Wait<'_>, stack: &Stack) -> Option<String> {
        if wait.pod.is_some_and(|pod| pod.spec.node_name.is_some()) {
            return None;
        }
        let pods: Vec<Pod> = self.all(Kind::Pod, Selector::Label(MARK_LABEL, &stack.mark())).await;

        let is_ahead = |pod: &&Pod| {
            let run = pod.metadata.label(RUN_LABEL);
            // Two jobs that both wait for executors may be waiting for each other.
            let has_all = pod.role() != Role::Driver
                && pods.iter().all(|other| other.metadata.label(RUN_LABEL) != run || other.spec.node_name.is_some());
            pod.is_running() && run != Some(&job.metadata.name) && (has_all || !wait.is_for_an_executor())
        };
        let attempt = pods.iter().find(is_ahead)?.metadata.annotations.get(ATTEMPT_ANNOTATION)?;
        Some(format!("jobs.{}", attempt.split('/').next()?))
    }
}
