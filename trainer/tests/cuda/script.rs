//! `benchmarks/gpu_check.py` works, at a size that the emulator can bear. Its timings mean nothing here.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::stand_in::machine;
use crate::support::{Finished, Scratch, TRAINER, in_crate, tier};

fn check(machine: &mut Scratch, python: &str, trainer: &str, options: &str) -> (Finished, Value) {
    machine.env.push(("PATH", "/usr/bin:/bin".to_owned()));
    let arguments = format!("--rows=3000 --rounds=1 --repeats=1 --json=results.json {options}");
    let mut command = Command::new(python);
    command.arg(in_crate("../benchmarks/gpu_check.py")).arg(trainer).args(arguments.split_whitespace());
    let finished = machine.execute(&mut command);
    assert!(machine.path("results.json").exists(), "{}", finished.stderr);
    (finished, serde_json::from_str(&machine.read("results.json")).unwrap())
}

/// Checks a trainer that writes its device as the model, after running `first`. The check must fail.
fn check_fake(first: &str, options: &str) -> Option<(Scratch, Value)> {
    let (mut machine, python) = (machine()?, tier("cuda", "GPUPLAN_BED_PYTHON")?);
    let script = format!("#!/bin/sh\n{first}\necho '{{\"metrics\": {{}}}}'\necho $4 >\"${{2#--model=}}\"\n");
    machine.write("trainer", script);
    fs::set_permissions(machine.path("trainer"), fs::Permissions::from_mode(0o755)).unwrap();
    let (finished, results) = check(&mut machine, &python, "./trainer", options);
    assert_eq!(finished.code, Some(1), "{}", finished.stderr);
    let mut checks = results["checks"].clone();
    checks.as_object_mut().unwrap().remove("XGBoost");
    Some((machine, checks))
}

#[test]
fn reports_equal_models_and_each_stage() {
    let (Some(mut machine), Some(python)) = (machine(), tier("cuda", "GPUPLAN_BED_PYTHON")) else { return };
    let (finished, results) = check(&mut machine, &python, TRAINER, "--only models csv stop-auc threads");
    assert!(finished.succeeded().stdout.contains("| stop-auc | "));
    assert_eq!(results["machine"]["gpu"], "Emulated GPU 0");
    let passed = results["checks"].as_object().unwrap().values().filter(|outcome| *outcome == "ok");
    assert_eq!(passed.count(), 22, "{results:#}");
    let figures = &results["timings"]["stop-auc"];
    assert!(figures["kernel_ms"]["add_trees"].is_number() && figures["gpuplan"][0]["load"].is_number(), "{figures:#}");
}

#[test]
fn keeps_models_that_differ() {
    let Some((machine, checks)) = check_fake("", "--only models") else { return };
    let (verdict, kept) = checks["same model, deep"].as_str().unwrap().split_once("; both models are in ").unwrap();
    assert_eq!(verdict, "FAILED: the model or its metrics differ from the CPU's");
    assert_eq!(machine.read(&format!("{kept}/cuda.json")), "--device=cuda\n");
}

#[test]
fn stops_when_the_smoke_run_fails_or_a_run_hangs() {
    let names = |checks: &Value| json!(checks.as_object().unwrap().keys().collect::<Vec<_>>());
    let Some((_, checks)) = check_fake("exit 1", "--only models") else { return };
    assert_eq!(names(&checks), json!(["smoke"]));

    let Some((_, checks)) = check_fake("[ $4 = --device=cuda ] || sleep 600", "--timeout=5 --only models") else {
        return;
    };
    assert_eq!(names(&checks), json!(["smoke", "same model, deep"]));
    assert!(checks["same model, deep"].as_str().unwrap().ends_with("did not end in 5 s"), "{checks:#}");
}
