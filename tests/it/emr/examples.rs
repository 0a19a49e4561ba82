//! The example blueprints, from nothing to a result, with steps that really run.

use std::fs;

use serde_json::json;

use super::default_subnet;
use crate::support::{Bed, Project, jar_running};

#[test]
fn emr_train_goes_from_nothing_to_a_model_and_an_ended_cluster() {
    let Some(bed) = Bed::executing() else { return };
    bed.configure(json!({ "rate_limits": true }));
    let project = bed.host(Project::example("emr-train.toml"));
    let mut rendered = project.run("render --format json").exits(0).json()["requests"][0]["body"].take();
    project.apply();

    let cluster = bed.clusters().pop().unwrap();
    assert_eq!((bed.states(), &cluster["shutdown_minutes"]), (vec!["TERMINATED".to_owned()], &json!(120)));
    assert_eq!(cluster["request"]["Instances"]["KeepJobFlowAliveWhenNoSteps"], false);
    assert_eq!(cluster["steps"][0]["exit_code"], 0);
    assert_eq!(rendered["Tags"][1]["Key"], "gpuplan:launch");
    rendered["Tags"][1] = cluster["request"]["Tags"][1].clone();
    assert_eq!(rendered, cluster["request"]);

    let fit = project.output("fit");
    assert!(fit["metrics"]["auc"].as_f64().unwrap() >= 0.70, "{fit}");
    let record = bed.object(&json!(fit["log"].as_str().unwrap().replace("log.txt", "succeeded.json")));
    assert_eq!(record.parse::<serde_json::Value>().unwrap()["report"]["workers"], 2);
    let page = crate::report::page(&project, "");
    let phases = ["emr.cluster provisioning", "jobs.fit waiting for the cluster", "emr.cluster teardown", "ROC"];
    crate::report::assert_has(&page, &phases);
    let local = Project::example("local.toml");
    local.apply();
    let local_model = fs::read_to_string(local.output("fit")["model"].as_str().unwrap()).unwrap();
    assert!(bed.object(&fit["model"]) == local_model.trim_end());
    project.assert_settled();

    project.set("emr/core/count", "4");
    project.assert_settled();
}

#[test]
fn a_workers_error_reaches_the_log() {
    let Some(bed) = Bed::executing() else { return };
    let project = bed.host(Project::example("emr-train.toml"));
    // Only training reads a feature's values.
    project.write("stray.csv", "x,late\n1,0\n2,1\n3,0\noops,1\n");
    project.set("jobs/fit/data", "'stray.csv'");
    project.set("jobs/fit/eval", "'stray.csv'");
    project
        .run("apply --yes")
        .exits(3)
        .says("stray.csv, line 5, column `x`: `oops` is not a number")
        .says("gpuplan: worker");
}

#[test]
fn emr_spark_runs_a_jar_on_data_in_hdfs() {
    let Some(bed) = Bed::executing() else { return };
    bed.aws("ec2 create-key-pair --key-name ml-team");
    let project = bed.host(Project::example("emr-spark.toml"));
    project.set("vars/subnet", &format!("'{}'", default_subnet(&bed, 0)));
    project.set("vars/main_class", "'bed.Sample'");
    project.set("vars/jar", "'app.jar'");
    let jar = fs::read(std::env::var("GPUPLAN_BED_JAR").unwrap()).unwrap();
    project.write("app.jar", &jar);
    project.write("data/mortgage/csv/train/mortgage_train_merged.csv", "1\n2\n3\n");
    project.write("data/mortgage/csv/test/mortgage_eval_merged.csv", "1\n2\n");
    project.apply();
    let log = bed.object(&project.output("mortgage")["log"]);
    assert!(
        log.contains("lines hdfs:/tmp/xgboost4j_spark/data/mortgage/csv/train/mortgage_train_merged.csv 3"),
        "{log}"
    );
    assert!(log.contains("mortgage_eval_merged.csv 2"), "{log}");
    project.assert_settled();

    bed.take_writes();
    project.set("jobs/mortgage/args", "['-numRound=5']");
    assert_eq!(project.changes(), ["run jobs.mortgage"]);
    project.apply();
    // A zip file may be preceded by anything.
    project.write("app.jar", [b"new bytes", &jar[..]].concat());
    assert_eq!(project.changes(), ["create artifacts.app", "update artifacts.app.hdfs", "run jobs.mortgage"]);
    project.apply();
    assert_eq!(bed.take_writes(), ["AddJobFlowSteps", "AddJobFlowSteps"]);

    // Its class is only a head, which nothing but Java can tell.
    project.write("app.jar", jar_running("bed.Sample"));
    project.run("apply --yes").exits(3).says("ClassFormatError");
    project.write("app.jar", &jar);
    project.set("vars/nodes", "3");
    project.apply();
    assert_eq!(bed.take_writes(), ["AddJobFlowSteps", "ModifyInstanceGroups", "AddJobFlowSteps"]);
    assert_eq!(bed.states(), ["WAITING"]);
    project.assert_settled();
}

#[test]
fn everything_that_the_walk_throughs_command_sets_can_be_said() {
    let project = Project::example("emr-spark.toml");
    for (key, value) in [
        ("max_runtime", ""),
        ("emr/termination_protected", "true"),
        ("emr/auto_scaling_role", "'EMR_AutoScaling_DefaultRole'"),
        ("emr/scale_down_behavior", "'TERMINATE_AT_TASK_COMPLETION'"),
        ("emr/security_groups", "{ primary = 'sg-1', core = 'sg-2' }"),
        ("emr/primary/name", "'Master - 1'"),
        ("emr/core/name", "'Core - 2'"),
        ("emr/core/ebs", "{ size_gb = 32, type = 'gp2', count = 4 }"),
        ("jobs", ""),
        ("artifacts", ""),
    ] {
        project.set(key, value);
    }
    snapbox::assert_data_eq!(project.run("render").exits(0).stdout, snapbox::file!["../snapshots/run-job-flow.txt"]);
}

#[test]
fn a_trainer_that_the_nodes_cannot_run_is_refused_beforehand() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::example("emr-train.toml"));
    let foreign_type = if cfg!(target_arch = "aarch64") { "'m5.xlarge'" } else { "'m7g.xlarge'" };
    project.set("emr/core/instance_type", foreign_type);
    project.run("apply --yes").exits(1).says("error[no-trainer]").says("it is built for");

    let project = bed.host(Project::example("emr-train.toml"));
    project.set("emr/release", "'emr-6.15.0'");
    project.run("apply --yes").exits(1).says("the nodes have glibc 2.26").says("unknown-linux-gnu.2.17");
    assert_eq!((bed.clusters().len(), bed.aws("s3 ls")), (0, String::new()));
}

#[test]
fn a_named_trainer_that_is_none_is_passed_over_aloud() {
    let plan = |trainer| Project::example("emr-train.toml").with_env("GPUPLAN_TRAINER", trainer).run("plan --offline");
    plan("/bin/sh").exits(0).says("warning[trainer-passed-over]").says("/bin/sh: it is not the trainer of gpuplan");
    plan("mistyped").exits(0).says("warning[trainer-passed-over]").says("mistyped: No such file");
    let own = plan(env!("CARGO_BIN_EXE_gpuplan")).exits(0);
    assert!(!(own.stdout + &own.stderr).contains("trainer-passed-over"));
}
