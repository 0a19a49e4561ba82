//! What goes with a Spark job, with steps that really run.

use serde_json::json;

use super::fleeting;
use crate::support::Bed;

const APPLICATION: &str = r#"
import os, sys
import helper
from pyspark import SparkContext, SparkFiles, TaskContext

def look(_):
    return [helper.ANSWER, open(SparkFiles.get("notes.txt")).read(), os.environ["TOKEN"][::-1], len(TaskContext.get().resources()["gpu"].addresses)]

with SparkContext() as spark:
    print("executor", spark.parallelize([0], 1).map(look).first())
print("driver", os.environ["TOKEN"], os.environ["AWKWARD"], os.environ["AWKWARD"][::-1])
print("==> Benchmark: Elapsed time for [Mortgage GPU train csv \"stub\"]: 23.48s")
print("==> Benchmark: Accuracy for [Mortgage GPU Accuracy csv]: 0.98")
"#;

#[test]
fn files_secrets_and_a_gpu_reach_the_job_and_no_secret_is_kept() {
    let Some(bed) = Bed::executing() else { return };
    bed.aws(r#"secretsmanager create-secret --name prod/db --secret-string '{"password": "hunter-two"}'"#);
    bed.aws(r#"ssm put-parameter --name /awkward --type SecureString --value 'pa$$ "word'"#);
    let project = fleeting(&bed);
    project.write("main.py", APPLICATION);
    project.write("helper.py", "ANSWER = 42");
    project.write("notes.txt", "shipped");
    project.set("emr/core", "{ instance_type = 'g4dn.xlarge' }");
    project.set(
        "jobs/app",
        "{ kind = 'spark', application = 'main.py', py_files = ['helper.py'], files = ['notes.txt'], jars = ['app.jar'], \
           packages = ['org.example:lib:1'], queue = 'nightly', executors.gpus = 1, \
           env_vars = { TOKEN = { secrets_manager = 'prod/db', key = 'password' }, AWKWARD.ssm = '/awkward' } }",
    );
    let applied = project.apply();

    let output = project.output("app");
    assert_eq!(output["metrics"], json!({ "train_seconds": 23.48, "accuracy": 0.98 }));
    let log = bed.object(&output["log"]);
    assert!(
        log.contains("executor [42, 'shipped', 'owt-retnuh', 1]") && log.contains(r#"driver *** *** drow" $$ap"#),
        "{log}"
    );
    let cluster = bed.clusters().pop().unwrap();
    assert_eq!(cluster["spark_applications"][0]["queue"], "nightly");

    bed.aws(&format!("s3 sync s3://store {}", project.path("copy").display()));
    let files = walkdir::WalkDir::new(project.path("copy"))
        .into_iter()
        .filter_map(|file| std::fs::read(file.ok()?.path()).ok());
    let shown = [applied.stdout, applied.stderr, cluster["request"].to_string(), cluster["steps"].to_string()];
    for text in files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain(shown) {
        assert!(!text.contains("hunter-two") && !text.contains("pa$$"), "{text}");
    }
}

#[test]
fn a_cluster_keeps_its_gpu_set_up_when_its_last_gpu_job_goes() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.set("teardown", "'manual'");
    project.set("emr/core", "{ instance_type = 'g4dn.xlarge' }");
    project.set("jobs/app/rapids", "true");
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    project.set(
        "jobs/other",
        "{ kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', env_vars.A.ssm = '/a' }",
    );
    project.run("plan").exits(1).says("restarts YARN or HDFS, under jobs.app");
    project.set("jobs", "");
    assert_eq!(project.changes(), ["delete jobs.app"]);
}

#[test]
fn growing_a_cluster_for_a_quick_job_is_pointed_out() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("teardown", "'manual'");
    project.set("emr/core", "{ instance_type = 'm5.xlarge' }");
    project.apply();
    project.set("emr/core/count", "3");
    assert_eq!(project.run("plan --format json").diagnostics(), [""; 0]);
    project.set("jobs/app/args", "['again']");
    project.run("plan").exits(0).says("warning[late-nodes]").says("would be over before new nodes arrive");
}

#[test]
fn what_aws_says_overrides_the_catalogue() {
    let Some(bed) = Bed::inert() else { return };
    let novel = json!({ "vcpus": 8, "memory_mib": 32768, "gpus": 2, "gpu_memory_mib": 49152 });
    bed.configure(json!({ "extra_instance_types": { "g99.xlarge": novel }, "extra_releases": { "emr-7.99.0": { "Spark": "3.5.9" } } }));
    let project = fleeting(&bed);
    project.set("emr/release", "'emr-7.99.0'");
    project.set("emr/core", "{ instance_type = 'g99.xlarge', count = 2 }");
    project.set("jobs/app/executors/gpus", "1");
    project.run("validate").exits(0).says("warning[unknown-instance-type]").says("warning[unknown-release]");
    let plan = project.plan();
    assert_eq!((&plan["diagnostics"], &plan["fit"][0]["executors"]), (&json!([]), &json!(4)));

    project.set("emr/core/instance_type", "'g4dn.xlrage'");
    project.run("plan").exits(1).says("did you mean `g4dn.xlarge`?");
}

const FAILING: &str = r#"
import os, sys
from pyspark import SparkContext

def fail(_):
    print("last words,", os.environ["TOKEN"], file=sys.stderr, flush=True)
    raise ValueError(os.environ["TOKEN"])

with SparkContext() as spark:
    spark.parallelize([0], 1).map(fail).collect()
"#;

#[test]
fn the_event_log_and_the_executors_logs_of_a_failure_are_kept_without_its_secrets() {
    let Some(bed) = Bed::executing() else { return };
    bed.configure(json!({ "event_logs": true }));
    bed.aws("ssm put-parameter --name /token --type SecureString --value hunter-two");
    let project = fleeting(&bed);
    project.write("main.py", FAILING);
    project.set("jobs/app", "{ kind = 'spark', application = 'main.py', env_vars.TOKEN.ssm = '/token' }");
    project.run("apply --yes").exits(3).says("The executors' logs are in s3://store/");

    let log = project.output("app")["log"].as_str().unwrap().replace("log.txt", "executors.txt");
    assert!(bed.object(&json!(log)).contains("last words, ***"));
    let folder = "s3://store/gpuplan/fleeting/spark-events";
    let application = bed.clusters()[0]["spark_applications"][0]["id"].as_str().unwrap().to_owned();
    let events = bed.object(&json!(format!("{folder}/{application}")));
    assert!(events.lines().all(|event| event.parse::<serde_json::Value>().is_ok()) && !events.contains("hunter-two"));
    assert!(events.contains("SparkListenerTaskEnd") && events.contains("ValueError: ***"), "{events}");
    project.run("destroy --yes --purge").exits(0);
    assert!(!bed.aws("s3api list-objects-v2 --bucket store").contains("spark-events"));
}

#[test]
fn status_shows_the_ways_into_the_cluster() {
    let Some(bed) = Bed::inert() else { return };
    let project = super::standing(&bed);
    let link =
        format!("https://console.aws.amazon.com/emr/home?region=us-east-1#/clusterDetails/{}", bed.newest_cluster_id());
    project.run("status").exits(0).says(&link).says("--document-name AWS-StartPortForwardingSession");
    let shell = project.run("status --format json").json()["compute"][0]["shell"].take();
    let lookup = shell.as_str().unwrap().split_once("$(aws ").unwrap().1.trim_end_matches(")\"");
    assert!(bed.aws(lookup).starts_with("i-"));

    bed.aws("ec2 create-key-pair --key-name 'ml team'");
    project.set("emr/key_name", "'ml team'");
    project.apply();
    project.run("status").exits(0).says("ssh -i 'ml team.pem' -N -L 18080:localhost:18080 hadoop@primary.invalid");
}

#[test]
fn a_result_that_is_deleted_after_a_detach_is_made_again() {
    let Some(bed) = Bed::executing() else { return };
    crate::results::deleted::of_spark_jobs(&bed, &fleeting(&bed));
}

#[test]
fn a_job_that_only_read_a_table_does_not_account_for_its_deletion() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    bed.aws("s3 mb s3://lake");
    bed.aws(&format!("s3 cp {} s3://lake/rows.csv", project.path("train.csv").display()));
    project.set("jobs/app/args", "['-copy=s3://lake/rows.csv,s3://lake/table']");
    let reader = "kind = 'spark', application = 'app.jar', main_class = 'bed.Sample', args = ['s3://lake/table']";
    project.set("jobs/reader", &format!("{{ {reader}, after = ['app'] }}"));
    project.run("apply --yes --detach").exits(0);
    project.await_status("reader", "succeeded");
    bed.aws("s3 rm --recursive s3://lake/table/");
    project.run("plan").exits(0).says("run jobs.app: s3://lake/table changed after attempt 1");
}
