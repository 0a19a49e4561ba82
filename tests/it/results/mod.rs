//! "Nothing to do" is true: each result exists, and came from what the blueprint names now.

mod commands;
mod keys;
mod remote;

use std::os::unix::fs::PermissionsExt;

use crate::support::Project;

const FIT: &str = r#"
version = 1
name = "s"

[jobs.fit]
kind = "train"
data = "train.csv"
label = "y"
rounds = 2
threads = 1
"#;

/// Its `spark-submit` runs each application as a shell script.
fn with_shell_for_spark(blueprint: &str) -> Project {
    let project = Project::new(blueprint);
    project.write("bin/spark-submit", "#!/bin/bash\nwhile [[ $1 == --* ]]; do shift 2; done\nexec bash \"$@\"\n");
    std::fs::set_permissions(project.path("bin/spark-submit"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let home = project.path("");
    project.with_env("SPARK_HOME", home.to_str().unwrap())
}

/// The plan's runs, as "JOB: REASON".
#[track_caller]
fn runs(project: &Project) -> Vec<String> {
    let changes = project.plan()["changes"].as_array().unwrap().clone();
    let runs = changes.iter().filter(|change| change["action"] == "run");
    runs.map(|run| format!("{}: {}", &run["address"].as_str().unwrap()[5..], run["reason"].as_str().unwrap())).collect()
}
