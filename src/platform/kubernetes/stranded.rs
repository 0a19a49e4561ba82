//! Finds the Jobs in a blueprint's namespace that it started for a stack which it no longer names.

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::api::{Kind, Selector};
use super::client::decode;
use super::devices::{gpus_in, uncounted_request};
use super::footprint::grace_seconds;
use super::gc::owner_of;
use super::names::{MANAGER_LABEL, ROLE_LABEL, RUN_LABEL, Role};
use super::observe::{Actual, Found, Site};
use super::spec::Spec;
use super::state::{BatchJob, PodSpec, Resources};
use crate::model::blueprint::Duration;
use crate::model::compute::Stranded;
use crate::platform::stranded::Search;
use crate::util::unread::Unread;

pub async fn find_stranded(search: &Search<'_>, spec: &Spec, unread: &mut Unread) -> Result<Vec<Stranded>> {
    let world = search.world;
    let place = world.kubernetes.locate(spec.table.context.as_deref(), &spec.table.namespace)?;
    let client = world.kubernetes.of(&place).await?;
    let jobs =
        client.list::<Json>(Kind::Job.within(&place.namespace), Selector::Label(MANAGER_LABEL.0, MANAGER_LABEL.1));
    let mut found = Vec::new();
    for body in jobs.await.with_context(|| format!("cannot list the Jobs of {place}"))? {
        let job: BatchJob = decode(body.clone())?;
        let owner = owner_of(&job.metadata).filter(|owner| owner.mark != world.stack.mark() && !job.is_finished());
        let Some(stack) = owner.and_then(|owner| owner.stack()) else { continue };
        let Some(relation) = search.relation(&stack, unread).await else { continue };

        // A Job that is queued has no pods yet, and Spark's executors are not in its template.
        let pods =
            client.list::<Json>(Kind::Pod.within(&place.namespace), Selector::Label(RUN_LABEL, &job.metadata.name));
        let is_live = |pod: &&Json| !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let pods = pods.await.ok();
        let held: Option<f64> = pods.as_ref().and_then(|pods| pods.iter().filter(is_live).map(gpus_of).sum());
        let count = body["spec"]["parallelism"].as_f64().unwrap_or(1.0);
        let gpus = held.zip(gpus_of(&body["spec"]["template"])).map(|(held, each)| held.max(each * count));

        let max_runtime =
            job.spec.active_deadline_seconds.and_then(|limit| limit.try_into().ok()).map(Duration::from_seconds);
        let left = job.deadline().map(|end| end.duration_since(world.clock.now())).or(max_runtime.map(Into::into));
        let stopping = seconds_to_stop(&body["spec"]["template"], pods.iter().flatten().filter(is_live));
        let hours_left = left.map(|left| (left.as_secs_f64().max(0.0) + stopping) / 3600.0);
        let site = Site { place: place.clone(), objects: vec![Found::new(Kind::Job, body)?], ..Site::default() };
        for mut compute in (Actual { here: Some(site), ..Actual::default() }).live() {
            compute.hourly_usd = gpus.zip(spec.table.gpu_hour_usd).map(|(gpus, price)| gpus * price);
            found.push(Stranded { gpus, max_runtime, hours_left, ..search.found(stack.clone(), relation, compute) });
        }
    }
    Ok(found)
}

/// Executors may be told to stop only once their driver has gone.
fn seconds_to_stop<'a>(template: &Json, pods: impl Iterator<Item = &'a Json>) -> f64 {
    let executors = pods.filter(|pod| pod["metadata"]["labels"][ROLE_LABEL] == Role::Executor.name());
    grace_seconds(template) + executors.map(grace_seconds).fold(0.0, f64::max)
}

/// `None` if it asks for something that cannot be counted.
fn gpus_of(pod: &Json) -> Option<f64> {
    let spec: PodSpec = decode(pod["spec"].clone()).ok().filter(|_| uncounted_request(pod).is_none())?;
    gpus_in(&spec.total(Resources::most)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_takes_its_drivers_grace_period_to_stop_and_then_its_executors() {
        let pod = |role: &str, grace: Option<u32>| {
            let spec = json!({ "terminationGracePeriodSeconds": grace });
            json!({ "metadata": { "labels": { ROLE_LABEL: role } }, "spec": spec })
        };
        let pods = [pod("driver", Some(3600)), pod("executor", None), pod("executor", None)];
        assert_eq!(seconds_to_stop(&pods[0], pods.iter()), 3630.0);
    }
}
