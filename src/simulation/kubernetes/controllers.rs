//! What the cluster does by itself: it runs a Job's pod, holds it to its deadline, and collects garbage.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::{Key, Objects, mark_of};
use crate::platform::kubernetes::interface::{ATTEMPT_ANNOTATION, Kind};
use crate::simulation::cloud::{Cloud, Safeguard};
use crate::simulation::fault_rates::{JobOutcome, chance, seconds};
use crate::simulation::identity::{Identity, Run};
use crate::simulation::ledger::Life;
use crate::simulation::work::Work;

const FIRST_BACKOFF: Duration = Duration::from_secs(10);

pub fn start_job(cloud: &Arc<Cloud>, objects: &mut Objects, key: Key) {
    objects.all.get_mut(&key).unwrap()["status"] = json!({ "startTime": cloud.now() });
    let (job, prefix) = (objects.all[&key].clone(), format!("{}-{}-", key.2, objects.created));
    let (mark, pods) = (run_of(&job).identity.mark(), prefix.clone());
    cloud.watch(format!("the Job {}", key.2), Duration::ZERO, move |state| {
        state.kubernetes.busy_pods(mark).any(|busy| busy.starts_with(&pods))
    });
    let (cloud, own) = (cloud.clone(), key.clone());
    let controller = tokio::spawn(async move {
        let limit = job["spec"]["activeDeadlineSeconds"].as_u64().filter(|_| cloud.has(Safeguard::Deadline));
        let tries = async {
            let mut life = None;
            for failures in 0..=job["spec"]["backoffLimit"].as_u64().unwrap() as u32 {
                sleep(FIRST_BACKOFF * failures).await;
                let pod = (Kind::Pod, own.1.clone(), format!("{prefix}{failures}"));
                if run_pod(&cloud, &job, &pod, &mut life).await {
                    return true;
                }
                cloud.state().kubernetes.all.get_mut(&own).unwrap()["status"]["failed"] = json!(failures + 1);
            }
            false
        };
        let (condition, reason) = tokio::select! {
            biased;
            () = sleep(limit.map_or(Duration::from_hours(24 * 365), Duration::from_secs)) => {
                cloud.state().kubernetes.all.retain(|(kind, _, name), _| *kind != Kind::Pod || !name.starts_with(&prefix));
                ("Failed", "DeadlineExceeded")
            }
            has_succeeded = tries => {
                sleep(seconds(0..2)).await;
                if has_succeeded { complete(&cloud, &job) } else { ("Failed", "BackoffLimitExceeded") }
            }
        };
        cloud.trace(format_args!("the Job {} is {condition}", own.2));
        let conditions = json!([{ "type": condition, "status": "True", "reason": reason }]);
        cloud.state().kubernetes.all.get_mut(&own).unwrap()["status"]["conditions"] = conditions;
    });
    objects.controllers.insert(key, controller.abort_handle());
}

pub fn run_of(job: &Json) -> Run {
    let identity = mark_of(job).and_then(Identity::marked).unwrap();
    Run::of(identity, job["metadata"]["annotations"][ATTEMPT_ANNOTATION].as_str().unwrap()).unwrap()
}

fn complete(cloud: &Cloud, job: &Json) -> (&'static str, &'static str) {
    let (run, mut state) = (run_of(job), cloud.state());
    if state.recorded_status(&run).is_none() {
        state.ledger.finish(&run);
    }
    ("Complete", "")
}

/// Returns whether it succeeded.
async fn run_pod(cloud: &Arc<Cloud>, job: &Json, key: &Key, life: &mut Option<Life>) -> bool {
    let (run, template) = (run_of(job), &job["spec"]["template"]);
    let mut metadata = template["metadata"].clone();
    (metadata["name"], metadata["creationTimestamp"]) = (json!(key.2), json!(cloud.now()));
    metadata["ownerReferences"] = json!([{ "uid": job["metadata"]["uid"] }]);
    let container = &template["spec"]["containers"][0];
    let report = |phase: &str, state: Json| {
        let status = json!({ "phase": phase, "containerStatuses": [{ "name": container["name"], "state": state }] });
        cloud.state().kubernetes.all.insert(key.clone(), json!({ "metadata": metadata, "status": status }));
    };
    report("Pending", json!({}));
    if chance(cloud.state().fault_rates.hung_start) {
        pending::<()>().await;
    }
    sleep(seconds(1..8)).await;

    // A pod cannot ask the store, so a Job that arrives after it was given up on runs until an apply deletes it.
    let is_given_up = cloud.state().recorded_status(&run).is_some();
    let ((fate, length), started_at) = (cloud.state().fault_rates.fate(), cloud.now());
    cloud.trace(format_args!("{run} starts in {}, and {fate:?}", key.1));
    if !is_given_up {
        life.get_or_insert_with(|| cloud.start(&run));
    }
    let work =
        Work::begin(&mut cloud.state(), &run, &container.to_string(), "").filter(|_| fate == JobOutcome::Succeeds);
    report("Running", json!({ "running": { "startedAt": started_at } }));
    sleep(length).await;
    let exit =
        |code: u8| json!({ "terminated": { "exitCode": code, "startedAt": started_at, "finishedAt": cloud.now() } });
    match &work {
        Some(work) => {
            work.write(&mut cloud.state());
            report("Succeeded", exit(0));
            cloud.state().kubernetes.all.get_mut(key).unwrap()["log"] = json!(work.report());
        }
        None if fate == JobOutcome::LosesItsNode => drop(cloud.state().kubernetes.all.remove(key)),
        None => report("Failed", exit(1)),
    }
    work.is_some()
}

/// In the foreground: a Job or a namespace stays until what it holds has gone.
pub fn delete(cloud: &Arc<Cloud>, objects: &mut Objects, key: Key) {
    if !matches!(key.0, Kind::Job | Kind::Namespace) {
        return drop(objects.all.remove(&key));
    }
    let metadata = &mut objects.all.get_mut(&key).unwrap()["metadata"];
    if !metadata["deletionTimestamp"].is_null() {
        return;
    }
    metadata["deletionTimestamp"] = json!(cloud.now());
    let (cloud, uid, own) = (cloud.clone(), metadata["uid"].clone(), key.clone());
    let is_within = move |other: &Key| own.0 == Kind::Namespace && other.1 == own.2;
    objects.controllers.iter().filter(|(job, _)| **job == key || is_within(job)).for_each(|(_, task)| task.abort());
    tokio::spawn(async move {
        sleep(seconds(0..10)).await;
        let goes = |other: &Key, metadata: &Json| {
            metadata["uid"] == uid || metadata["ownerReferences"][0]["uid"] == uid || is_within(other)
        };
        cloud.state().kubernetes.all.retain(|other, object| !goes(other, &object["metadata"]));
    });
}
