//! The command line's own contract.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::local::TRAIN;
use crate::support::{Project, Ran};

#[test]
fn exit_statuses() {
    let project = Project::new(TRAIN);
    project.run("--help").exits(0).says("Example:");
    project.run("plan --no-such-flag").exits(1);
    project.run("plan").exits(0);
    project.run("plan --detailed-exitcode").exits(2);
    project.apply();
    project.run("plan --detailed-exitcode").exits(0).says("Nothing to do");
    project.run("apply --yes --rerun fti").exits(1).says("did you mean `fit`?");
}

#[test]
fn reading_commands_write_nothing() {
    let project = Project::new(TRAIN);
    for command in ["validate", "plan", "plan --destroy", "render --live", "output"] {
        project.run(command).exits(0);
        assert!(!project.path(".gpuplan").exists(), "{command}");
    }
}

#[test]
fn without_a_terminal_nothing_asks() {
    let project = Project::new(TRAIN);
    project.run("apply").exits(1).says("> run jobs.fit").says("--yes");
    assert_eq!(project.changes(), ["create artifacts.fit.data", "run jobs.fit"]);
    project.apply();
    project.run("apply").exits(0).says("Nothing to do");
    project.run("destroy --purge").exits(1).says("--yes");
    project.assert_settled();
}

#[test]
fn on_a_terminal_only_a_yes_goes_ahead() {
    let Some(python) = crate::support::tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let project = Project::new(TRAIN);
    for (answer, status) in [("\n", 1), ("y\n", 0)] {
        let script = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut terminal = Command::new(&python);
        terminal.args(["-c", script, env!("CARGO_BIN_EXE_gpuplan"), "apply"]).current_dir(project.path(""));
        let terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        terminal.stdin.as_ref().unwrap().write_all(answer.as_bytes()).unwrap();
        Ran::from(terminal.wait_with_output().unwrap()).exits(status).says("Apply this plan? [y/N]");
        assert_eq!(project.changes().is_empty(), status == 0);
    }
}

#[test]
fn the_trainer_runs_without_a_blueprint() {
    let project = Project::new("");
    let trained =
        project.run("train --data train.csv --label y --objective binary:logistic --model m.json --format json");
    assert_eq!(trained.exits(0).json()["device"], "cpu");
    project.run("predict --model m.json --data train.csv --out p.csv --keep size").exits(0);
    assert!(project.read("p.csv").starts_with("prediction,size\n"));
    project.run("train --data train.csv --label nope --model m.json").exits(1).says("nope");
}

#[test]
fn missing_credentials_are_an_error_with_a_fix() {
    let ran = Project::example("emr-train.toml").run("plan --format json").exits(1).says("AWS_PROFILE");
    assert_eq!((ran.diagnostics(), ran.changes()), (vec!["null read-failed".to_owned()], vec![]));
}
