//! "Nothing to do" is true: each result exists, and came from what the blueprint names now.

mod commands;
pub mod deleted;
mod keys;
mod remote;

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

/// The plan's runs, as "JOB: REASON".
#[track_caller]
fn runs(project: &Project) -> Vec<String> {
    let changes = project.plan()["changes"].as_array().unwrap().clone();
    let runs = changes.iter().filter(|change| change["action"] == "run");
    runs.map(|run| format!("{}: {}", &run["address"].as_str().unwrap()[5..], run["reason"].as_str().unwrap())).collect()
}
