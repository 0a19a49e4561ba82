//! Finds the Jobs in a blueprint's namespace that it started for a stack which it no longer names.

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::api::{Kind, Selector};
use super::client::decode;
use super::devices::{gpus_in, uncounted_request};
use super::names::{MANAGER_LABEL, RUN_LABEL};
use super::observe::{Actual, Found, Site};
use super::spec::Spec;
use super::state::{Job, PodSpec, Resources};
use super::sweep::owner_of;
use crate::blueprint::Duration;
use crate::stranded::{Search, Stranded};

pub async fn find_stranded(search: &Search<'_>, spec: &Spec) -> Result<Vec<Stranded>> {
    let world = search.world;
    let place = world.kubernetes.locate(spec.table.context.as_deref(), &spec.table.namespace)?;
    let client = world.kubernetes.of(&place).await?;
    let jobs =
        client.list::<Json>(Kind::Job.within(&place.namespace), Selector::Label(MANAGER_LABEL.0, MANAGER_LABEL.1));
    let mut found = Vec::new();
    for body in jobs.await.with_context(|| format!("cannot list the Jobs of {place}"))? {
        let job: Job = decode(body.clone())?;
        let owner = owner_of(&job.metadata).filter(|owner| owner.mark != world.stack.mark() && !job.is_finished());
        let Some(stack) = owner.and_then(|owner| owner.stack()) else { continue };
        let Some(relation) = search.relation(&stack).await else { continue };

        // A Job that is queued has no pods yet, and Spark's executors are not in its template.
        let pods =
            client.list::<Json>(Kind::Pod.within(&place.namespace), Selector::Label(RUN_LABEL, &job.metadata.name));
        let is_live = |pod: &&Json| !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let held: Option<f64> = pods.await.ok().and_then(|pods| pods.iter().filter(is_live).map(gpus_of).sum());
        let count = body["spec"]["parallelism"].as_f64().unwrap_or(1.0);
        let gpus = held.zip(gpus_of(&body["spec"]["template"])).map(|(held, each)| held.max(each * count));

        let max_runtime =
            job.spec.active_deadline_seconds.and_then(|limit| limit.try_into().ok()).map(Duration::from_seconds);
        let left = job.deadline().map(|end| end.duration_since(world.clock.now())).or(max_runtime.map(Into::into));
        let hours_left = left.map(|left| left.as_secs_f64().max(0.0) / 3600.0);
        let site = Site { place: place.clone(), objects: vec![Found::new(Kind::Job, body)?], ..Site::default() };
        for mut compute in (Actual { here: Some(site), ..Actual::default() }).live() {
            compute.hourly_usd = gpus.zip(spec.table.gpu_hour_usd).map(|(gpus, price)| gpus * price);
            found.push(Stranded { gpus, max_runtime, hours_left, ..search.found(stack.clone(), relation, compute) });
        }
    }
    Ok(found)
}

/// `None` if it asks for something that cannot be counted.
fn gpus_of(pod: &Json) -> Option<f64> {
    let spec: PodSpec = decode(pod["spec"].clone()).ok().filter(|_| uncounted_request(pod).is_none())?;
    gpus_in(&spec.total(Resources::most)).ok()
}
