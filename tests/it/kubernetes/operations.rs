//! `status`, `logs`, `cancel`, `runs` and `gc`, with no apply following.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::Namespace;
use crate::support::{Project, Ran, eventually};

#[test]
fn a_detached_job_is_followed_and_then_cancelled_by_another_user() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("kubernetes/gpu_hour_usd", "2.5");
    project.set("jobs/app/driver/gpus", "1");
    project.set("jobs/app/args", "['-print=under way', '-sleep=600']");
    project.run("apply --yes --detach").exits(0);

    let mut logs = project.spawn("logs --follow");
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line == "under way").unwrap();
    project.run("logs app").exits(0).says("under way");
    assert!(!namespace.bed.aws("s3 ls --recursive s3://store").contains("log.txt"));
    let status = project.run("status --format json").exits(0).json();
    assert_eq!((&status["hourly_usd"], &status["compute"][0]["kind"]), (&json!(2.5), &json!("job")));
    project.run("status").exits(0).fits_80_columns().says("about $2.50 an hour");
    let gc = format!("gc --namespace {} --grace 0s --delete --yes", namespace.name);
    project.run(&gc).exits(0).fits_80_columns().says("its deadline is").says("Removed: 0");
    project.run("gc --target kubernetes").exits(1).says("name yours with --namespace");
    let context = status["compute"][0]["place"].as_str().unwrap().rsplit(' ').next().unwrap();
    project.run(&format!("{gc} --context {context}")).exits(0).says("its deadline is");
    project.run(&format!("{gc} --context nowhere --context {context}")).exits(1).says("nowhere").says("Staying: 4");

    let admin = namespace.project();
    let tenant = format!("started by system:serviceaccount:{}:bed-user", namespace.name);
    admin.run("cancel").exits(1).says(&tenant).says("Still running, at about $2.50 an hour");
    admin.run("cancel --take-over").exits(0).says("was cancelled").says("Nothing of this stack is running");
    assert!(lines.all(|line| line != "under way"));
    Ran::from(logs.wait_with_output().unwrap()).exits(0).says("was cancelled");
    assert_eq!(namespace.own_kinds(), ["ServiceAccount", "Role", "RoleBinding"]);

    let without_kubeconfig = namespace.bed.host(Project::new(&project.read("gpuplan.toml")));
    without_kubeconfig.run("logs").exits(0).says("under way");
    without_kubeconfig.run("runs").exits(0).says("cancelled");
}

#[test]
fn cancel_takes_away_the_pods_of_a_job_that_is_past_its_timeout() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("jobs/app/timeout", "'1s'");
    project.set("jobs/app/args", "['-sleep=600']");
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "timed_out");
    assert_eq!(project.run("status --format json").exits(0).json()["compute"][0]["state"], "running");
    project.run("cancel").exits(0).says("attempt 1 timed out");
    assert_eq!(namespace.own_kinds(), ["ServiceAccount", "Role", "RoleBinding"]);
    assert_eq!(project.output("app")["status"], "timed_out");
}

#[test]
fn a_job_whose_deadline_deleted_its_pods_has_a_cost() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("max_runtime", "'20s'");
    project.set("kubernetes/gpu_hour_usd", "3600");
    project.set("jobs/app/executors/gpus", "1");
    project.set("jobs/app/args", "['-sleep=600']");
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "timed_out");
    eventually("its pods are gone", || namespace.kubectl("get pods -o name").is_empty());
    let cost = project.run("runs --format json").exits(0).json()["runs"][0]["cost_usd"].take();
    assert!(cost.as_f64() >= Some(19.0), "{cost}");

    project.run("destroy --yes").exits(0);
    let total = project.run("spend --since 2020-01 --format json").exits(0).json()["total"].take();
    assert_eq!([&total["usd"], &total["killed_usd"]], [&cost, &cost]);
}

#[test]
fn a_deleted_job_without_a_deadline_stops_counting_at_the_next_destroy() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("teardown", "'manual'");
    project.set("jobs/app/args", "['-sleep=600']");
    project.run("apply --yes --detach").exits(0);
    namespace.kubectl("delete jobs --all");
    let running = || project.run("spend --format json").exits(0).json()["running"].as_array().unwrap().len();
    assert_eq!(running(), 1);
    project.run("destroy --yes").exits(0);
    assert_eq!(running(), 0);
}

#[test]
fn gc_stores_a_jobs_outcome_and_log_before_it_deletes_it() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.trainers_project();
    project.run("apply --yes --detach").exits(0);
    eventually("the Job is complete", || {
        namespace.kubectl("get jobs -o jsonpath={.items[*].status.conditions[*].type}").contains("Complete")
    });
    let job = namespace.kubectl("get jobs -o name");
    namespace.kubectl(&format!(r#"patch {job} -p '{{"spec": {{"activeDeadlineSeconds": 1}}}}'"#));
    let gc = format!("gc --namespace {} --grace 0s --delete --yes", namespace.name);

    let listed = namespace.project().run("gc --target kubernetes --grace 0s --format json").json();
    let is_own = |item: &&Value| item["place"].as_str().unwrap().contains(&namespace.name);
    let own = Vec::from_iter(listed["resources"].as_array().unwrap().iter().filter(is_own));
    assert_eq!((own.len(), &own[0]["kind"], &own[0]["state"]), (1, &json!("Job"), &json!("expired")));

    namespace.bed.fault(json!({ "operation": "GetObject", "key_contains": "claim.json", "deny": true }));
    project.run(&gc).exits(1).says("its stack's store cannot be read");
    namespace
        .bed
        .fault(json!({ "operation": "GetObject", "key_contains": "claim.json", "code": "NoSuchKey", "status": 404 }));
    project.run(&gc).exits(0).says("the store has no attempt record");
    namespace.bed.fault(json!({ "operation": "PutObject", "key_contains": "succeeded.json", "deny": true }));
    project.run(&gc).exits(1).says("Expired and left: 1");
    assert_eq!(namespace.own_kinds(), ["Job", "Pod"]);

    project.run(&gc).exits(0).says("go into the store first").says("Removed: 1");
    assert_eq!(namespace.own_kinds(), [""; 0]);
    project.assert_settled();
    project.run("logs").exits(0).says("\"device\"");
    assert_eq!(project.run("runs --format json").exits(0).json()["runs"][0]["device"], "cpu");
}

#[test]
fn logs_follow_stays_for_the_jobs_that_an_apply_starts_later() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("jobs/app/args", "['-print=the first']");
    let later = "{ kind = 'spark', application = 'app.jar', after = ['app'], args = ['-print=the second'] }";
    project.set("jobs/later", later);
    project.set("jobs/later/driver", "{ memory = '512m' }");
    project.set("jobs/later/executors", "{ count = 1, memory = '512m' }");
    let apply = project.spawn("apply --yes");
    eventually("it holds the lock", || project.run("status").stdout.contains("Locked by"));
    project.run("logs --follow").exits(0).says("app | the first").says("later | the second");
    Ran::from(apply.wait_with_output().unwrap()).exits(0);
}
