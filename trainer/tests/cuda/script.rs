//! `scripts/gpu_check.py` works, at a size that the emulator can bear. Its timings mean nothing here.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::stand_in::machine;
use crate::support::{Finished, Scratch, TRAINER, in_crate, tier};

fn check(machine: &mut Scratch, python: &str, trainer: &str) -> (Finished, Value) {
    machine.env.push(("PATH", "/usr/bin:/bin".to_owned()));
    let arguments = [trainer, "--rows", "3000", "--rounds=1", "--json=results.json"];
    let finished = machine.execute(Command::new(python).arg(in_crate("../scripts/gpu_check.py")).args(arguments));
    assert!(machine.path("results.json").exists(), "{}", finished.stderr);
    (finished, serde_json::from_str(&machine.read("results.json")).unwrap())
}

#[test]
fn reports_equal_models_and_each_stage() {
    let (Some(mut machine), Some(python)) = (machine(), tier("cuda", "GPUPLAN_BED_PYTHON")) else { return };
    let (finished, results) = check(&mut machine, &python, TRAINER);
    assert!(
        finished.stdout.contains("gpuplan seconds") && !finished.stderr.contains("Traceback"),
        "{}",
        finished.stderr
    );
    assert_eq!(results["card"]["name"], "Emulated GPU 0");
    // Where compute-sanitizer is installed, it has no use for the stand-in.
    let checks = results["checks"].as_object().unwrap().iter();
    let ours: Vec<_> = checks.filter(|(name, _)| name.starts_with("same model") || name.ends_with("rows")).collect();
    assert!(ours.len() == 8 && ours.iter().all(|(_, outcome)| *outcome == "ok"), "{results:#}");
    let figures = &results["timings"]["3000"];
    assert!(figures["  kernel build_histograms"].is_number() && figures["gpuplan AUC"].is_number(), "{figures:#}");
}

#[test]
fn fails_when_the_models_differ() {
    let (Some(mut machine), Some(python)) = (machine(), tier("cuda", "GPUPLAN_BED_PYTHON")) else { return };
    let wrapper =
        "#!/bin/sh\necho '{\"seconds\": {\"bin\": 1, \"train\": 1}, \"metrics\": {\"auc\": 1}}'\necho $2 >model.json\n";
    machine.write("trainer", wrapper);
    fs::set_permissions(machine.path("trainer"), fs::Permissions::from_mode(0o755)).unwrap();
    let (finished, results) = check(&mut machine, &python, "./trainer");
    assert_eq!(finished.code, Some(1));
    let (verdict, kept) = results["checks"]["3,000 rows"].as_str().unwrap().split_once("; both are in ").unwrap();
    assert_eq!(verdict, "FAILED: the model differs from the CPU's");
    assert_eq!(machine.read(&format!("{kept}/cuda.json")), "--device=cuda\n");
}
