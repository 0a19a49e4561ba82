//! Spark's driver and executors, as real pods.

use std::path::Path;

use serde_json::json;

use super::Namespace;
use crate::conformance;
use crate::support::{AWKWARD_ARGUMENTS, Project, echoed_arguments};

#[test]
fn a_jar_runs_with_an_executor_that_holds_a_gpu() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    namespace.kubectl("create secret generic db --from-literal password=hunter-two");
    let own = ["-gpus", "-env=A", "-env=B", "-print===> Benchmark: Accuracy for [x]: 0.5"];
    // As an argument too, A's value is no secret, and the log shows it.
    let args: Vec<&str> = AWKWARD_ARGUMENTS.into_iter().chain(["$(A) $$", "$(B) $$"]).chain(own).collect();
    project.set("jobs/app/args", &json!(args).to_string().replace("{{", r"\\{{"));
    project.set("jobs/app/env_vars", "{ A = '$(B) $$', B = { secret = 'db', key = 'password' } }");
    project.set("jobs/app/executors/gpus", "1");
    project.set("kubernetes/volcano", "{}");
    let plan = project.run("plan").exits(0).says("the nodes' sizes: this account may not read it");

    let apply = project.spawn("apply --yes");
    let executor = "get pods -l gpuplan/role=executor -o jsonpath={.items[*].spec.schedulerName}{.items[*].spec.containers[0].resources.limits}";
    let mut seen = String::new();
    let watcher = std::thread::spawn(|| crate::support::Ran::from(apply.wait_with_output().unwrap()));
    crate::support::eventually("there is an executor", || {
        seen = namespace.kubectl(executor);
        !seen.is_empty() || watcher.is_finished()
    });
    let applied = watcher.join().unwrap().exits(0).says("jobs.app | gpus 0");
    assert_eq!(seen, r#"volcano{"cpu":"1","memory":"896Mi","nvidia.com/gpu":"1"}"#);

    let output = project.output("app");
    let log = namespace.bed.object(&output["log"]);
    assert_eq!(
        (echoed_arguments(&log), &output["metrics"]),
        (args.iter().map(|&arg| arg.to_owned()).collect(), &json!({ "accuracy": 0.5 }))
    );
    assert!(log.contains("env A=$(B) $$\nenv B=***") && !log.contains("Forbidden"), "{log}");
    assert!([plan.stdout, applied.stdout, applied.stderr, log].iter().all(|text| !text.contains("X-Amz-Signature")));

    assert_eq!(namespace.own_kinds(), ["ServiceAccount", "Role", "RoleBinding"]);
    project.assert_settled();
    project.run("destroy --yes").exits(0);
    assert_eq!(namespace.own_kinds(), [""; 0]);
    namespace.kubectl("get secret db");
    project.assert_settled();
}

#[test]
fn a_python_job_gets_its_files() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    let read = "lambda _: [helper.ANSWER, open('notes.txt').read(), os.path.isdir('unpacked/bed')]";
    project.write("main.py", format!("import os, helper, pyspark\nwith pyspark.SparkContext() as spark:\n  print(spark.range(1, numSlices=1).map({read}).first())"));
    project.write("helper.py", "ANSWER = 42");
    project.write("my notes", "shipped");
    for (key, value) in [
        ("application", "'main.py'"),
        ("main_class", ""),
        ("py_files", "['helper.py']"),
        ("files", "['my notes#notes.txt']"),
        ("archives", "['app.jar#unpacked']"),
    ] {
        project.set(&format!("jobs/app/{key}"), value);
    }
    project.apply().says("jobs.app | [42, 'shipped', True]");
}

#[test]
fn a_drivers_failure_is_the_jobs_and_is_named() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    project.set("jobs/app/args", "['-fail=on purpose']");
    project.set("jobs/hungry", "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', driver.memory = '512m', args = ['-allocate=2000'] }");
    project
        .set("jobs/later", "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', after = ['app'] }");
    project
        .run("apply --yes")
        .exits(3)
        .says("failed with exit status 1: the driver failed")
        .says("on purpose")
        .says("the driver ran out of memory");
    assert_eq!(project.output("hungry")["cause"]["keys"][0], "jobs.hungry.driver.memory_overhead");
    assert_eq!(project.output("later")["status"], "skipped");
    assert_eq!(namespace.own_kinds(), ["ServiceAccount", "Role", "RoleBinding"]);
}

#[test]
fn a_saved_plan_has_no_digest_of_a_secret() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("vars/pin", "{ secret = true }");
    project.set("jobs/app/args", "['{{vars.pin}}', '{{jobs.app.output}}']");
    project.set("jobs/app/env_vars/A", "'{{vars.pin}}'");
    project.set("kubernetes/volcano", "{}");
    let [one, other] = ["hunter2", "pa$$word"].map(|secret| {
        project.run(&format!("plan --out plan.json --var 'pin={secret}'")).exits(0);
        project.read("plan.json")
    });
    assert_eq!(one, other);
}

/// The image has no S3 connector, so the job brings the bed's.
fn with_connector(namespace: &Namespace) -> Project {
    let project = namespace.project();
    let connector = Path::new(&std::env::var("GPUPLAN_BED_JAR").unwrap()).with_file_name("emrfs.jar");
    project.write("emrfs.jar", std::fs::read(connector).unwrap());
    project.set("jobs/app/jars", "['emrfs.jar']");
    project.set("jobs/app/conf", "{ 'spark.hadoop.fs.s3.impl' = 'bed.S3FileSystem' }");
    for (name, value) in namespace.bed.env() {
        let value = if name == "AWS_ENDPOINT_URL" { std::env::var("GPUPLAN_BED_POD_URL").unwrap() } else { value };
        project.set(&format!("jobs/app/env_vars/{name}"), &format!("'{value}'"));
    }
    project
}

#[test]
fn attempts_end_as_on_every_platform() {
    conformance::check(|| Some(with_connector(&Namespace::new()?)));
}

#[test]
fn a_result_that_is_deleted_after_a_detach_is_made_again() {
    let Some(namespace) = Namespace::new() else { return };
    crate::results::deleted::of_spark_jobs(&namespace.bed, &with_connector(&namespace));
}

#[test]
fn a_driver_whose_signed_urls_have_expired_uses_its_own_access() {
    let Some(namespace) = Namespace::new() else { return };
    let (project, bed) = (with_connector(&namespace), &namespace.bed);
    // As in an image that has a connector.
    let jar = std::env::var("GPUPLAN_BED_JAR").unwrap();
    let folder = Path::new(&jar).parent().unwrap().display();
    project.set("kubernetes/volumes/jars", &format!("{{ host_path = '{folder}', mount = '/jars', read_only = true }}"));
    project.set("jobs/app/jars", "");
    project.set("jobs/app/conf/spark.driver.extraClassPath", "'/jars/emrfs.jar'");
    project.set("jobs/app/args", "['-gpus']");
    bed.fault(json!({ "operation": "GetObject", "key_contains": "app.jar", "deny": true, "count": 4 }));
    bed.fault(json!({ "operation": "PutObject", "key_contains": "spark-events/", "deny": true }));
    project.apply().says("may have expired").says("cannot upload Spark's event log").says("gpus none");
    let events = project.path("events");
    bed.aws(&format!("s3 sync s3://store/{}/pods/spark-events {}", namespace.name, events.display()));
    let log = events.read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(log).unwrap().contains("SparkListenerApplicationEnd"));
}

#[test]
fn a_job_with_retries_runs_though_spark_cannot_reach_its_output() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    project.write("main.py", "print('it has run')");
    project.set("jobs/app/application", "'main.py'");
    project.set("jobs/app/main_class", "");
    project.set("jobs/app/args", "['{{jobs.app.output}}']");
    project.set("jobs/app/retries", "1");
    project.apply().says("gpuplan: Spark cannot reach s3://store/").says("it has run");
}
