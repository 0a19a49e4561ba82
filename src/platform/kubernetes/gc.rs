//! `gc` on Kubernetes: the objects of every stack. Only Jobs expire, and none goes before its outcome is stored.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures::future::join_all;
use jiff::SignedDuration;
use serde_json::Value as Json;

use super::api::{Kind, Selector};
use super::apply::perform;
use super::client::{Clusters, decode};
use super::logs::Logs;
use super::names::{ATTEMPT_ANNOTATION, MANAGER_LABEL, MARK_LABEL, STACK_ANNOTATION, STORE_ANNOTATION};
use super::observe::Found;
use super::operation::Operation;
use super::probe::probe;
use super::state::{BatchJob, Metadata};
use crate::model::blueprint::check_name;
use crate::model::run::{AttemptRef, Claim, KubernetesPlacement, Outcome, Place, Placement, Probe, Status};
use crate::platform::World;
use crate::platform::gc::{Findings, Leftover, Owner, Resource, Verdict};
use crate::platform::traits::{LiveLog, LogSink};
use crate::store::{Store, record_outcome, recorded_outcome};
use crate::util::progress::Progress;

struct Object {
    place: Place,
    found: Found,
}

/// Of one context or the current one, and without `namespaces` of all. Fails only if nothing at all can be read.
pub async fn find_leftovers(
    clusters: &Clusters,
    context: Option<&str>,
    namespaces: &[String],
    findings: &mut Findings,
) -> Result<()> {
    let server = clusters.locate(context, "")?;
    let name = server.context.clone().unwrap_or_else(|| server.server.clone());
    let client = match clusters.of(&server).await {
        Ok(client) => client,
        Err(error) => {
            findings.unread.push(format!("cannot connect to {name}: {}", error.root_cause()));
            return Ok(());
        }
    };
    let namespaced = || Kind::OF_A_RUN.into_iter().chain(Kind::OF_THE_ACCOUNT);
    let places: Vec<(String, Vec<_>)> = match namespaces {
        [] => {
            let kinds = namespaced().chain([Kind::Queue, Kind::Namespace]);
            vec![(format!("every namespace of {name}"), kinds.map(Kind::everywhere).collect())]
        }
        _ => Vec::from_iter(namespaces.iter().map(|namespace| {
            (format!("namespace {namespace} of {name}"), namespaced().map(|kind| kind.within(namespace)).collect())
        })),
    };
    for (place, scopes) in places {
        let selector = Selector::Label(MANAGER_LABEL.0, MANAGER_LABEL.1);
        let lists = join_all(scopes.iter().map(|&scope| client.list::<Json>(scope, selector))).await;
        let mut failures = Vec::new();
        for (scope, list) in scopes.iter().zip(lists) {
            match list {
                Err(error) if error.is_not_found() && matches!(scope.kind, Kind::PodGroup | Kind::Queue) => {}
                Err(error) => failures.push((scope.kind, error)),
                Ok(bodies) => {
                    for body in bodies {
                        findings.resources.extend(resource(&server, &name, Found::new(scope.kind, body)?));
                    }
                }
            }
        }
        if failures.iter().all(|(kind, _)| *kind != Kind::Job) {
            findings.looked_in.push(place.clone());
        }
        if let Some((_, error)) = failures.first() {
            let kinds = Vec::from_iter(failures.iter().map(|(kind, _)| format!("{kind}s"))).join(", ");
            let fix = if error.is_forbidden() && namespaces.is_empty() { " (name yours with --namespace)" } else { "" };
            findings.unread.push(format!("cannot list the {kinds} of {place}{fix}: {error}"));
        }
    }
    Ok(())
}

/// What has an owner goes with it, and is not listed.
fn resource(server: &Place, cluster: &str, found: Found) -> Option<Resource> {
    let metadata = Some(&found.metadata).filter(|metadata| metadata.owner_references.is_empty())?;
    let place = Place { namespace: metadata.namespace.clone().unwrap_or_default(), ..server.clone() };
    let job = found.is_attempts_job().then(|| decode::<BatchJob>(found.body.clone()).ok()).flatten();
    Some(Resource {
        owner: owner_of(metadata)?,
        kind: found.kind.to_string(),
        ids: vec![metadata.name.clone()],
        place: if found.kind.is_namespaced() { place.to_string() } else { cluster.to_owned() },
        deadline: job.and_then(|job| job.deadline()),
        leftover: Box::new(Object { place, found }),
    })
}

pub(super) fn owner_of(metadata: &Metadata) -> Option<Owner> {
    let mut label = metadata.annotations.get(STACK_ANNOTATION).into_iter().flat_map(|label| label.splitn(2, '.'));
    Some(Owner {
        name: label.next().map(str::to_owned),
        environment: label.next().map(str::to_owned),
        store: metadata.annotations.get(STORE_ANNOTATION).cloned(),
        mark: metadata.label(MARK_LABEL)?.to_owned(),
    })
}

#[async_trait(?Send)]
impl Leftover for Object {
    async fn verdict(&self, world: &World, grace: SignedDuration) -> Result<Verdict> {
        if self.found.is_in_queue() {
            return Ok(Verdict::stays("it may hold a place in a Queue, and goes with the next `apply` or `destroy`"));
        }
        if self.found.kind != Kind::Job {
            return Ok(Verdict::stays("it costs nothing, and goes with `gpuplan destroy`"));
        }
        let job: BatchJob = decode(self.found.body.clone())?;
        let why = match job.deadline().map(|deadline| Verdict::by_deadline(world, "its", deadline, grace)) {
            Some(Verdict::Expired(why)) => why,
            Some(stays) => return Ok(stays),
            None if job.spec.suspend => return Ok(Verdict::stays("it waits in a queue")),
            None => return Ok(Verdict::stays("it has no deadline")),
        };
        let Some((claim, _)) = self.claim(world).await? else {
            return Ok(Verdict::Stays(format!("{why}, but the store has no attempt record to keep its outcome with")));
        };
        Ok(Verdict::Expired(match recorded_outcome(&world.storage, &world.stack, &claim.attempt).await? {
            Some(_) => format!("{why}, and its outcome is in the store"),
            None => format!("{why}; its outcome and log go into the store first"),
        }))
    }

    async fn remove(&self, world: &World, progress: &Progress) -> Result<()> {
        let Store { storage, stack, .. } = &world.store;
        let (claim, placement) = self.claim(world).await?.context("its attempt record is gone")?;
        if recorded_outcome(storage, stack, &claim.attempt).await?.is_none() {
            let outcome = match probe(world, &claim, &placement).await? {
                Probe::Ended(outcome) => outcome,
                Probe::Unknown(reason) => bail!("cannot tell how it ended: {reason}"),
                _ => Outcome::because(Status::TimedOut, "its Job's deadline has passed"),
            };
            Logs::new(world, &claim.attempt, &placement, LogSink::Store(None)).finish().await?;
            record_outcome(storage, stack, &claim.attempt, outcome).await?;
        }
        let (address, objects) = (claim.attempt.address(), vec![self.found.clone()]);
        let removal = Operation::Remove { address, place: self.place.clone(), objects, notes: Vec::new() };
        perform(world, &removal, progress).await
    }
}

impl Object {
    /// The Job's claim, and its placement as this machine reaches it.
    async fn claim(&self, world: &World) -> Result<Option<(Claim, KubernetesPlacement)>> {
        let Metadata { name, annotations, .. } = &self.found.metadata;
        let attempt = annotations.get(ATTEMPT_ANNOTATION).and_then(|attempt| {
            let (job, id) = attempt.split_once('/').filter(|(job, _)| check_name("a job", job).is_none())?;
            Some(AttemptRef { job: job.to_owned(), id: id.parse().ok()? })
        });
        let Some(attempt) = attempt else { return Ok(None) };
        let claim: Option<Claim> = world.storage.read(&attempt.claim(&world.stack)).await?;
        Ok(claim.and_then(|claim| match claim.placement.clone() {
            Placement::Kubernetes(sent) if sent.name == *name && sent.place.namespace == self.place.namespace => {
                Some((claim, KubernetesPlacement { place: self.place.clone(), ..sent }))
            }
            _ => None,
        }))
    }
}
