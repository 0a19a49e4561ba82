//! `scripts/live_check.py`, with the bed in place of AWS.

use std::process::Command;

use serde_json::json;

use crate::support::{Bed, Project, Ran, repository};

fn live_check(bed: &Bed, more: &[&str]) -> Ran {
    let (variable, home) = (|name| std::env::var(name).unwrap(), Project::empty());
    let mut command = Command::new(variable("GPUPLAN_BED_PYTHON"));
    command.arg(repository("scripts/live_check.py")).args(["--bucket", "live", "--deadline-minutes", "1"]).args(more);
    command.args(["--gpuplan", env!("CARGO_BIN_EXE_gpuplan"), "--aws", &variable("GPUPLAN_BED_AWS")]);
    command.envs(bed.env()).env("HOME", home.path("")).output().unwrap().into()
}

#[test]
fn the_live_check_confirms_each_assumption_and_leaves_nothing() {
    let Some(bed) = Bed::executing() else { return };
    bed.configure(json!({ "event_logs": true }));
    live_check(&bed, &[]).exits(1).says("This can cost at most $").says("--yes");
    assert!(bed.clusters().is_empty());

    let table = live_check(&bed, &["--yes"]).exits(0).stdout;
    assert_eq!(table.matches("| confirmed |").count(), 9, "{table}");
    assert_eq!(bed.states().iter().filter(|state| state.starts_with("TERMINATED")).count(), 3);
}

#[test]
fn the_live_check_says_what_failed_and_still_leaves_nothing() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "has_cleanup_role": false, "may_create_cleanup_role": false }));
    let table = live_check(&bed, &["--yes"]).exits(1).stdout;
    let confirmed = Vec::from_iter(table.lines().filter(|row| row.contains("| confirmed |")));
    assert!(matches!(confirmed[..], [only] if only.contains("Nothing is left")), "{table}");
}
