//! Carries out Kubernetes' operations. Any of them can be run again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::api::{Kind, Selector};
use super::client::Client;
use super::logs::Logs;
use super::manifest::{Bundle, Confidential, Manifest};
use super::names::{MARK_LABEL, RUN_LABEL};
use super::observe::Found;
use super::operation::{Operation, keeps_finished_job};
use super::places::Note;
use super::probe::started_marker;
use super::removal::address_of;
use super::state::{BatchJob, Object, Queue};
use crate::model::run::{AttemptRef, KubernetesPlacement, Outcome, Place, Placement, Status};
use crate::platform::World;
use crate::platform::attempts::{claim_all, settle_all};
use crate::platform::plan::NewAttempt;
use crate::platform::traits::{LiveLog, LogSink};
use crate::store::{Condition, Signed, Store, record_outcome, recorded_outcome};
use crate::util::progress::Progress;
use crate::util::retry::Backoff;

const DELETION_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Volcano's controller opens a new Queue within seconds.
const OPENING_TIMEOUT: Duration = Duration::from_secs(60);
/// S3's own limit.
const MAX_SIGNATURE_SECONDS: u64 = 7 * 24 * 3600;

pub async fn perform(world: &World, operation: &Operation, progress: &Progress) -> Result<()> {
    let Store { storage, stack, .. } = &world.store;
    match operation {
        Operation::Note(place, kinds) => Note::write(world, place, kinds).await,
        Operation::KeepLog(attempt, placement) => {
            Logs::new(world, attempt, placement, LogSink::Store(None)).finish().await
        }
        Operation::Remove { address, place, objects, notes } => {
            if !objects.is_empty() {
                let task = progress.start(address, "deleting");
                Namespace::at(world, place).await?.remove(objects).await?;
                task.finish(format!("deleted from {place}"));
            }
            try_join_all(notes.iter().map(|note| note.forget(world))).await.map(drop)
        }
        Operation::Prepare { place, manifests } => {
            let namespace = Namespace::at(world, place).await?;
            for manifest in manifests {
                let task = progress.start(&address_of(manifest.kind), "applying");
                namespace
                    .prepare(manifest)
                    .await
                    .with_context(|| format!("cannot apply the {} {}", manifest.kind, manifest.name()))?;
                task.finish(format!("{} is ready", manifest.name()));
            }
            Ok(())
        }
        Operation::Start { attempt, placement, bundle, .. } => {
            start(world, attempt, placement, bundle).await.with_context(|| attempt.address())
        }
        Operation::Clean { attempt, placement, teardown } => {
            let namespace = Namespace::at(world, &placement.place).await?;
            let has_succeeded = recorded_outcome(storage, stack, attempt)
                .await?
                .is_some_and(|outcome| outcome.status == Status::Succeeded);
            let job: Option<BatchJob> = namespace.client.get(Kind::Job.within(namespace.name), &placement.name).await?;
            if keeps_finished_job(*teardown, has_succeeded) && job.is_some_and(|job| job.is_finished()) {
                let mut objects = namespace.objects_of_run(&placement.name).await?;
                objects.retain(Found::is_in_queue);
                return namespace.remove(&objects).await;
            }
            let task = progress.start(&attempt.address(), "deleting its Job");
            namespace.remove_run(&placement.name).await?;
            task.finish("deleted its Job");
            Ok(())
        }
    }
}

/// Ends an attempt that is still running.
pub async fn stop(world: &World, attempt: &AttemptRef, placement: &KubernetesPlacement) -> Result<()> {
    // Paid compute ends even if its log cannot be kept.
    let _ = Logs::new(world, attempt, placement, LogSink::Store(None)).finish().await;
    let namespace = Namespace::at(world, &placement.place).await?;
    let mut objects = namespace.objects_of_run(&placement.name).await?;
    // A Job that has finished meanwhile is all that knows its outcome.
    if objects.iter().any(Found::is_finished_job) {
        objects.retain(Found::is_in_queue);
    }
    namespace.remove(&objects).await
}

async fn start(world: &World, attempt: &NewAttempt, placement: &KubernetesPlacement, bundle: &Bundle) -> Result<()> {
    let Store { storage, stack, .. } = &world.store;
    let namespace = Namespace::at(world, &placement.place).await?;
    let chosen = settle_all(world, &attempt.needs).await?;
    if let Some(queue) = bundle.pod_group().and_then(|group| group.body["spec"]["queue"].as_str()) {
        namespace.await_opening(queue).await;
    }
    claim_all(world, std::slice::from_ref(attempt), |_| Placement::Kubernetes(placement.clone())).await?;
    let mut bundle = bundle.clone();
    match chosen {
        Ok(chosen) => chosen.iter().for_each(|(need, attempt)| bundle.bind(need, attempt)),
        Err(skipped) => return record_outcome(storage, stack, &attempt.at, skipped).await.map(drop),
    }
    let mut companions = bundle.companions.clone();
    for secret in companions.iter_mut().filter(|object| object.kind == Kind::Secret) {
        for value in &bundle.confidential {
            secret.body["stringData"][value.key()] = disclose(world, value, &bundle.job).await?.into();
        }
    }
    let created = async {
        if let Some(timer) = &bundle.timer {
            let uid = namespace.apply(timer).await?;
            for group in companions.extract_if(.., |object| object.kind == Kind::PodGroup).collect::<Vec<_>>() {
                namespace.apply(&group.owned_by(Kind::Job, timer.name(), &uid)).await?;
            }
        }
        try_join_all(companions.iter().map(|object| namespace.apply(object))).await?;
        namespace.apply(&bundle.job).await
    };
    let uid = match created.await {
        Ok(uid) => uid,
        // Without a refusal, the Job may exist, and the next apply finds out.
        Err(error) if error.is_transient() => return Err(error.into()),
        Err(error) => {
            namespace.remove_run(&placement.name).await?;
            record_outcome(storage, stack, &attempt.at, Outcome::because(Status::Interrupted, error.to_string()))
                .await?;
            return Err(error.into());
        }
    };
    storage.put(&started_marker(&attempt.at, stack), Bytes::new(), Condition::Always).await?;
    // So that they go with the Job, whoever deletes it.
    for object in companions.iter().chain(&bundle.timer) {
        namespace.apply(&object.owned_by(Kind::Job, &placement.name, &uid)).await?;
    }

    Ok(())
}

async fn disclose(world: &World, value: &Confidential, job: &Manifest) -> Result<String> {
    // A queue stops the Job's clock, and a retry downloads again, so the URLs get a day beyond its deadline.
    let deadline = job.body["spec"]["activeDeadlineSeconds"].as_u64();
    let lifetime = Duration::from_secs(
        deadline.map_or(MAX_SIGNATURE_SECONDS, |seconds| MAX_SIGNATURE_SECONDS.min(seconds + 24 * 3600)),
    );
    match value {
        Confidential::EventLog(at) => world.storage.signed_url(at, Signed::Write, lifetime).await,
        Confidential::WorkerKey => {
            let mut key = [0; 32];
            getrandom::fill(&mut key)?;
            Ok(hex::encode(key))
        }
        Confidential::Downloads(files) => {
            let lines = files.iter().map(|(from, to)| async move {
                anyhow::Ok(format!("{} {to}\n", world.storage.signed_url(from, Signed::Read, lifetime).await?))
            });
            Ok(try_join_all(lines).await?.concat())
        }
    }
}

struct Namespace<'a> {
    client: std::sync::Arc<Client>,
    name: &'a str,
    mark: String,
}

impl<'a> Namespace<'a> {
    async fn at(world: &World, place: &'a Place) -> Result<Self> {
        Ok(Self { client: world.kubernetes.of(place).await?, name: &place.namespace, mark: world.stack.mark() })
    }

    async fn apply(&self, manifest: &Manifest) -> super::api::Reply<String> {
        self.client.apply(manifest.kind.within(self.name), &manifest.body).await
    }

    /// The user names a Namespace or a Queue, so one may have appeared since the plan. It must not be marked as the stack's.
    async fn prepare(&self, manifest: &Manifest) -> Result<()> {
        let scope = manifest.kind.within(self.name);
        if scope.namespace.is_none() {
            // Only what is applied can later be taken out again, so it is created bare.
            let mut bare = manifest.body.clone();
            // Volcano's webhook adds its defaults to a Queue's `spec`, and fails without one.
            bare["spec"] = serde_json::json!({});
            match self.client.create(scope, &bare).await {
                Err(error) if error.status != Some(409) => return Err(error.into()),
                _ => {}
            }
            let found: Option<Object> = self.client.get(scope, manifest.name()).await?;
            let is_own = found.is_some_and(|found| found.metadata.label(MARK_LABEL) == Some(&self.mark));
            ensure!(is_own, "someone else has just created it: apply again");
        }
        Ok(self.apply(manifest).await.map(drop)?)
    }

    /// Until a Queue has a state, Volcano refuses its PodGroups. If it cannot be read, that refusal will have to tell.
    async fn await_opening(&self, queue: &str) {
        let backoff = Backoff::between(Duration::from_millis(200), Duration::from_secs(2));
        while let Ok(Some(found)) = self.client.get::<Queue>(Kind::Queue.everywhere(), queue).await
            && found.status.state.is_none()
            && backoff.elapsed() < OPENING_TIMEOUT
        {
            backoff.pause().await;
        }
    }

    async fn remove_run(&self, name: &str) -> Result<()> {
        self.remove(&self.objects_of_run(name).await?).await
    }

    async fn objects_of_run(&self, name: &str) -> Result<Vec<Found>> {
        let mut objects = Vec::new();
        for kind in Kind::OF_A_RUN {
            match self.client.list::<Json>(kind.within(self.name), Selector::Label(RUN_LABEL, name)).await {
                // Then the attempt cannot have made any.
                Err(error) if kind != Kind::Job && (error.is_forbidden() || error.is_not_found()) => {}
                list => objects.extend(list?.into_iter().map(|body| Found::new(kind, body))),
            }
        }
        objects.into_iter().collect()
    }

    /// Jobs go first, and are waited for: their pods need the rest until they have ended.
    async fn remove(&self, objects: &[Found]) -> Result<()> {
        let (jobs, rest): (Vec<_>, Vec<_>) = objects.iter().partition(|found| found.is_attempts_job());
        for batch in [jobs, rest] {
            try_join_all(batch.into_iter().map(|found| self.delete(found))).await?;
        }
        Ok(())
    }

    async fn delete(&self, Found { kind, metadata, .. }: &Found) -> Result<()> {
        let (scope, name) = (kind.within(self.name), &metadata.name);
        self.client
            .delete(scope, name, &metadata.uid)
            .await
            .with_context(|| format!("cannot delete the {kind} {name}"))?;
        if !matches!(kind, Kind::Job | Kind::Namespace) {
            return Ok(());
        }
        let backoff = Backoff::between(Duration::from_millis(200), Duration::from_secs(5));
        loop {
            let is_there =
                self.client.get::<Object>(scope, name).await?.is_some_and(|found| found.metadata.uid == metadata.uid);
            // Executors go only after their driver.
            let pods = async {
                self.client.list::<IgnoredAny>(Kind::Pod.within(self.name), Selector::Label(RUN_LABEL, name)).await
            };
            if !is_there && (*kind != Kind::Job || pods.await?.is_empty()) {
                return Ok(());
            }
            ensure!(
                backoff.elapsed() < DELETION_TIMEOUT,
                "the {kind} {name} is still being deleted: look for finalizers on it and its pods"
            );
            backoff.pause().await;
        }
    }
}
