//! Writes Kubernetes' objects, exactly as they are sent.

pub mod long_lived;
mod masking;
pub mod pod;
mod spark;
mod volcano;
mod workers;

use gpuplan_trainer::runner::{LOST_WORKER_STATUS, TERMINATED_STATUS};
use gpuplan_trainer::usage::IDLE_STATUS;
use serde::Deserialize;
use serde_json::{Value as Json, json};

pub use self::pod::GPU;
pub use self::spark::{DISCOVERY_SCRIPT, download_path};
pub use self::workers::RUNNER_CONTAINER;
use super::api::Kind;
use super::names::{ATTEMPT_ANNOTATION, RUN_LABEL, Role, ownership, run_name};
use super::spec::Spec;
use super::state::PodSpec;
use super::template::{overlay, without_nulls};
use crate::model::blueprint::Duration;
use crate::model::desired::{Desired, Job};
use crate::model::job::Launch;
use crate::model::location::Location;
use crate::model::run::{AttemptRef, Need};
use crate::platform::plan::NewAttempt;
use crate::util::quantity::{Amounts, largest};

/// Where pods find what gpuplan gives them.
pub const OWN_FOLDER: &str = "/gpuplan";
const KUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// How a worker exits when it has only lost another, and after SIGTERM.
pub const INTERRUPTIONS: [i32; 2] = [LOST_WORKER_STATUS as i32, TERMINATED_STATUS as i32];
const CERTIFICATES: &str = "ca.pem";

#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub body: Json,
}

impl Manifest {
    fn new(kind: Kind, metadata: Json, content: Json) -> Self {
        let mut body = json!({ "apiVersion": kind.api_version(), "kind": kind.to_string(), "metadata": metadata });
        for (key, value) in content.as_object().into_iter().flatten() {
            body[key] = value.clone();
        }
        Self { kind, body }
    }

    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Kubernetes deletes it once its owner is gone.
    pub fn owned_by(&self, kind: Kind, name: &str, uid: &str) -> Self {
        let mut owned = self.clone();
        owned.body["metadata"]["ownerReferences"] =
            json!([{ "apiVersion": kind.api_version(), "kind": kind.to_string(), "name": name, "uid": uid }]);
        owned
    }
}

/// A value of the attempt's Secret. It is made when the attempt starts, so that no plan holds it.
#[derive(Clone, Debug)]
pub enum Confidential {
    /// Signed URLs, each with the path to save it under.
    Downloads(Vec<(Location, String)>),
    /// A signed URL to write Spark's event log to.
    EventLog(Location),
    WorkerKey,
}

impl Confidential {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Downloads(_) => "downloads",
            Self::EventLog(_) => "event-log",
            Self::WorkerKey => "worker-key",
        }
    }

    fn placeholder(&self) -> String {
        match self {
            Self::Downloads(files) => {
                files.iter().map(|(from, to)| format!("(a signed URL for {from}) {to}\n")).collect()
            }
            Self::EventLog(at) => format!("(a signed URL for {at})"),
            Self::WorkerKey => "(a random key)".to_owned(),
        }
    }
}

/// Pods that are alike.
#[derive(Clone, Debug)]
pub struct Pods {
    pub role: Role,
    pub count: u32,
    pub spec: PodSpec,
    /// Its `metadata` and `spec`, whole.
    pub template: Json,
}

/// All that one attempt consists of.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub job: Manifest,
    /// They are created before the Job, and then become its own.
    pub companions: Vec<Manifest>,
    /// It owns the PodGroup, if that reserves resources.
    pub timer: Option<Manifest>,
    pub confidential: Vec<Confidential>,
    pub pods: Vec<Pods>,
    /// It can do nothing until all of its pods run.
    pub is_gang: bool,
}

impl Bundle {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.companions.iter().chain([&self.job]).chain(&self.timer)
    }

    /// With the best trial in the place of its search.
    pub fn bind(&mut self, need: &Need, chosen: &AttemptRef) {
        let mut values = Vec::from_iter(self.companions.iter_mut().chain([&mut self.job]).map(|it| &mut it.body));
        while let Some(value) = values.pop() {
            match value {
                Json::String(text) => need.bind(text, chosen),
                Json::Array(items) => values.extend(items),
                Json::Object(entries) => values.extend(entries.values_mut()),
                _ => {}
            }
        }
        for value in &mut self.confidential {
            let Confidential::Downloads(files) = value else { continue };
            for (from, _) in files {
                let mut key = from.key().to_owned();
                need.bind(&mut key, chosen);
                *from = from.at_key(&key);
            }
        }
    }

    pub fn pod_group(&self) -> Option<&Manifest> {
        self.companions.iter().find(|object| object.kind == Kind::PodGroup)
    }

    /// The most that it holds of its queue.
    pub fn demand(&self) -> Amounts {
        largest([Pods::total(&self.pods, PodSpec::requests), self.min_resources()])
    }

    pub fn min_resources(&self) -> Amounts {
        self.pod_group()
            .and_then(|group| Amounts::deserialize(&group.body["spec"]["minResources"]).ok())
            .unwrap_or_default()
    }
}

/// What a way of launching adds to a bundle.
struct Parts {
    /// The first are the Job's own.
    pods: Vec<(Role, u32, Json)>,
    files: Vec<(&'static str, String)>,
    confidential: Vec<Confidential>,
}

struct Run<'a> {
    spec: &'a Spec,
    desired: &'a Desired,
    job: &'a Job,
    attempt: &'a NewAttempt,
    name: String,
}

pub fn bundle(spec: &Spec, desired: &Desired, attempt: &NewAttempt) -> Bundle {
    let run = Run { spec, desired, job: attempt.job(desired), attempt, name: run_name(&desired.stack, &attempt.at) };
    let Parts { pods, mut files, confidential } = match run.job.definition.work.launch() {
        Launch::Spark(application) => spark::parts(&run, application),
        Launch::Trainer(spread) => workers::parts(&run, &spread.worker),
        Launch::Command(command) => workers::parts(&run, &command.worker.each),
    };
    let (_, own_count, own_pod) = pods[0].clone();
    let typed = |(role, count, pod): (Role, u32, Json)| Pods {
        role,
        count,
        spec: serde_json::from_value(pod["spec"].clone()).expect("a template is checked when it is read"),
        template: pod,
    };
    let pods: Vec<Pods> = pods.into_iter().map(typed).collect();

    let mut companions = Vec::new();
    files.extend(spec.certificates.clone().map(|text| (CERTIFICATES, text)));
    if !files.is_empty() {
        companions.push(run.object(Kind::ConfigMap, json!({ "data": Json::from_iter(files) })));
    }
    if !confidential.is_empty() {
        let values = Json::from_iter(confidential.iter().map(|value| (value.key(), value.placeholder())));
        companions.push(run.object(Kind::Secret, json!({ "stringData": values })));
    }
    if own_count > 1 {
        // Workers must find each other before any of them could be called ready.
        let service =
            json!({ "clusterIP": "None", "publishNotReadyAddresses": true, "selector": { RUN_LABEL: run.name } });
        companions.push(run.object(Kind::Service, json!({ "spec": service })));
    }
    let job = run.kubernetes_job(own_count, own_pod);
    let group = spec.table.volcano.as_ref().map(|settings| volcano::pod_group(&run, settings, &pods));
    let reserves = group.as_ref().is_some_and(|group| group.body["spec"]["minResources"].is_object());
    let timer = reserves.then(|| volcano::timer(&run, &job));
    companions.extend(group);
    Bundle { job, companions, timer, confidential, pods, is_gang: run.job.resources.is_gang }
}

impl Run<'_> {
    fn marks(&self) -> Json {
        let mut metadata = ownership(&self.desired.stack);
        let own = json!({ "labels": { RUN_LABEL: self.name }, "annotations": { ATTEMPT_ANNOTATION: self.attempt.at.to_string() } });
        overlay(&mut metadata, own);
        metadata
    }

    fn object(&self, kind: Kind, content: Json) -> Manifest {
        let mut metadata = json!({ "name": self.name, "namespace": self.spec.table.namespace });
        overlay(&mut metadata, self.marks());
        Manifest::new(kind, metadata, content)
    }

    fn kubernetes_job(&self, count: u32, mut pod: Json) -> Manifest {
        let NewAttempt { timeout, retries, .. } = self.attempt;
        overlay(&mut pod, json!({ "spec": { "activeDeadlineSeconds": self.spec.pod_deadline(*timeout) } }));
        let deadline = self.spec.deadline(*timeout, self.desired.max_runtime).map(Duration::seconds);
        let mut spec = match (count, retries) {
            (1, _) | (_, 0) => json!({ "backoffLimit": retries }),
            // When one worker fails they all do, and that is one try.
            _ => json!({ "backoffLimitPerIndex": retries, "maxFailedIndexes": 0 }),
        };
        // An eviction is no failure of the job's, and Volcano's leaves no condition. Nor is losing a worker, whose own pod
        // tells which it was.
        let codes = if count > 1 { &INTERRUPTIONS[..] } else { &INTERRUPTIONS[1..] };
        let exits = |codes: &[i32]| json!({ "containerName": pod["spec"]["containers"][0]["name"], "operator": "In", "values": codes });
        let mut rules = vec![
            json!({ "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget" }] }),
            json!({ "action": "Ignore", "onExitCodes": exits(codes) }),
        ];
        if self.job.definition.gpu_idle_timeout.is_some() && self.job.resources.has_workers {
            rules.push(json!({ "action": "FailJob", "onExitCodes": exits(&[IDLE_STATUS.into()]) }));
        }
        spec["podFailurePolicy"] = json!({ "rules": rules });
        if count > 1 {
            overlay(&mut spec, json!({ "completionMode": "Indexed", "completions": count, "parallelism": count }));
        }
        overlay(&mut spec, without_nulls(json!({ "activeDeadlineSeconds": deadline })));
        spec["template"] = pod;
        let mut job = self.object(Kind::Job, json!({ "spec": spec }));
        overlay(&mut job.body["metadata"], json!({ "labels": { KUEUE_LABEL: self.spec.table.kueue_queue } }));
        // A preemption restarts the Job's own deadline. Kueue's limit adds up, and leaves the Job a minute to fail first.
        let limit =
            self.spec.table.kueue_queue.as_ref().and(deadline).map(|seconds| (u64::from(seconds) + 60).to_string());
        overlay(&mut job.body["metadata"], json!({ "labels": { "kueue.x-k8s.io/max-exec-time-seconds": limit } }));
        job
    }
}
