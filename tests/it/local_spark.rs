//! Spark jobs on this machine, with real Spark.

use std::fs;

use crate::support::{AWKWARD_ARGUMENTS, Project, echoed_arguments, tier};

const BLUEPRINT: &str = r#"
version = 1
name = "pipeline"
local.spark_master = "local[1]"
artifacts.raw.source = "train.csv"

[jobs.etl]
kind = "spark"
application = "my app.jar"
main_class = "bed.Sample"
"#;

fn project() -> Option<Project> {
    let project = Project::new(BLUEPRINT).with_env("SPARK_HOME", &tier("spark", "GPUPLAN_BED_SPARK_HOME")?);
    project.write("my app.jar", fs::read(tier("spark", "GPUPLAN_BED_JAR")?).unwrap());
    Some(project)
}

#[test]
fn arguments_arrive_byte_for_byte() {
    let Some(project) = project() else { return };
    project.set("jobs/etl/args", &toml::Value::from(AWKWARD_ARGUMENTS.to_vec()).to_string());
    project.apply();
    let log = fs::read_to_string(project.output("etl")["log"].as_str().unwrap()).unwrap();
    assert_eq!(echoed_arguments(&log), AWKWARD_ARGUMENTS);
}

#[test]
fn the_trainer_reads_what_spark_wrote() {
    let Some(project) = project() else { return };
    project.set("jobs/etl/args", "['-copy={{artifacts.raw}},{{jobs.etl.output}}']");
    project.set("jobs/etl/publish", "'clean'");
    project.set("jobs/fit", "{ kind = 'train', data = '{{jobs.etl.output}}', label = 'y', rounds = 2 }");
    project.apply().says("jobs.fit: attempt 1 succeeded");
    assert!(project.path("clean/_SUCCESS").exists());
    project.assert_settled();
}

#[test]
fn a_missing_spark_is_named() {
    let project = Project::new(BLUEPRINT).with_env("PATH", "/nowhere");
    project.write("my app.jar", "jar");
    project.run("apply --yes").exits(3).says("set SPARK_HOME");
}
