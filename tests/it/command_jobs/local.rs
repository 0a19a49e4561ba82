use std::fs;

use serde_json::json;

use super::*;
use crate::conformance;
use crate::support::eventually;

#[test]
fn torch_on_two_workers() {
    if bed_part("GPUPLAN_BED_TORCH").is_some() {
        with_local_target(&local("", &[]), torch_is_killed_and_resumes);
    }
}

#[test]
fn xgboost_with_requirements() {
    if bed_part("GPUPLAN_BED_WHEELS").is_some() {
        with_local_target(&local("", &[]), xgboost_gives_a_model_to_predict_with);
    }
}

#[test]
fn arguments_files_and_secrets() {
    with_local_target(&local("", &[]), workers_get_exactly_what_was_written);
}

#[test]
fn a_failing_worker() {
    with_local_target(&local("", &[]), one_workers_failure_ends_the_others);
}

#[test]
fn it_conforms() {
    conformance::check(|| Some(local("", &[])));
}

#[test]
fn the_starter_runs_under_torchrun_too() {
    let Some(torch) = bed_part("GPUPLAN_BED_TORCH") else { return };
    let project = Project::empty();
    project.run("init pytorch").exits(0);
    assert_eq!(project.run("validate --format json").exits(0).diagnostics(), [""; 0]);
    project.set("jobs/fit/requirements", "");
    project.set("jobs/fit/workers", "2");
    let command = json!([format!("{torch}/bin/torchrun"), "train.py", "--data={{artifacts.flights}}", "--epochs=2"]);
    project.set("jobs/fit/command", &command.to_string());
    project.apply().says("logloss");
}

#[test]
fn only_the_code_and_its_inputs_make_it_run_again() {
    let project =
        local("import os; print(sorted(os.listdir('.'))); open(os.environ['GPUPLAN_OUTPUT'] + '/a', 'w')", &[]);
    fs::rename(project.path("src/app.py"), project.path("app.py")).unwrap();
    project.set("jobs/app/workdir", "'.'");
    project.write(".gitignore", "\u{feff}*.jar\r\n*.csv\r\n!kept.csv\r\nout/\r\n");
    project.write("kept.csv", "");
    project.set("jobs/app/publish", "'out/result'");
    project.apply();
    project.run("logs app").says("['.gitignore', 'app.py', 'kept.csv']");

    for ignored in ["train.csv", "__pycache__/app.pyc", "env/pyvenv.cfg", ".env"] {
        project.write(ignored, "changed");
    }
    project.run("report --out report.html").exits(0);
    project.set("jobs/app/timeout", "'1h'");
    project.set("jobs/app/worker/memory", "'1g'");
    project.assert_settled();
    project.set("jobs/app/workers", "2");
    assert_eq!(project.changes(), ["run jobs.app"]);
    project.set("jobs/app/workers", "1");
    project.write("kept.csv", "changed");
    assert_eq!(project.changes(), ["create artifacts.app.workdir", "run jobs.app"]);
}

#[test]
fn an_input_that_was_changed_in_the_store_is_refused() {
    let project = local("print('it ran')", &["{{artifacts.rows}}"]);
    project.set("artifacts/rows/source", "'train.csv'");
    project
        .set("jobs/first", "{ kind = 'command', command = ['sh', '-c', 'until test -e \"$GO\"; do sleep 0.1; done'] }");
    project.set("jobs/first/env_vars/GO", &json!(project.path("go")).to_string());
    project.set("jobs/app/after", "['first']");
    project.run("apply --yes --detach").exits(0);
    let upload = files_in(&project.path(".gpuplan/x/uploads")).into_iter().find(|file| file.ends_with("train.csv"));
    fs::write(upload.unwrap(), project.read("train.csv").replace("red", "RED")).unwrap();
    project.write("go", "");
    project.await_status("app", "failed");
    assert!(!project.run("logs app").says("train.csv is not what was planned").stdout.contains("it ran"));
}

#[test]
fn outputs_reach_other_jobs_and_publish() {
    let project = local("", &[]);
    project.write(
        "src/run.sh",
        "#!/bin/sh\nmkdir \"$1/sub\"; echo \"$2\" >\"$1/sub/a\"; ln -s sub/a \"$1/b\"; ln -s none \"$1/c\"",
    );
    project.set("jobs/app/command", "['./run.sh', '{{jobs.app.output}}', '{{artifacts.lake}}']");
    project.set("artifacts/lake", "{ source = 'train.csv', download = false }");
    project.set("jobs/nothing", "{ kind = 'command', command = ['true'] }");
    let copy = "'cp', '-r', '{{jobs.app.output}}/.', '{{jobs.nothing.output}}/.', '{{jobs.copy.output}}'";
    project.set("jobs/copy", &format!("{{ kind = 'command', command = [{copy}], publish = 'result' }}"));
    project.apply();
    assert_eq!(files_in(&project.path("result")), ["result/b", "result/sub/a"].map(|file| project.path(file)));
    assert!(project.read("result/b").contains("/.gpuplan/x/uploads/"));
    project.assert_settled();
}

#[test]
fn no_process_outlives_the_job() {
    let script = "
import subprocess, sys
for is_apart in (False, True):
    print('child', subprocess.Popen(['sleep', '3000'], start_new_session=is_apart).pid)
";
    let project = local(script, &[]);
    project.apply();
    let log = project.run("logs app").stdout;
    let children = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("child ")));
    assert_eq!(children.len(), 2);
    for id in children {
        eventually("it has ended", || fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty());
    }
}

#[test]
fn mistakes_are_found_before_anything_runs() {
    let blueprint = r#"
version = 1
name = "x"
[jobs]
unsplit = { kind = "command", command = ["python app.py"] } #! bad-value
empty = { kind = "command", command = [] } #! bad-value
text = { kind = "command", command = "python app.py" } #! wrong-type
no-workdir = { kind = "command", command = ["python", "src/app.py"] } #! missing-file
from-outside = { kind = "command", workdir = "src", command = ["python", "-u", "src/app.py"] } #! missing-file
ignored = { kind = "command", workdir = "src", command = ["./secret.sh"] } #! missing-file
data = { kind = "command", workdir = "src", command = ["python", "app.py", "--data=train.csv"] } #! missing-file
file = { kind = "command", workdir = "src/app.py", command = ["true"] } #! bad-value
shell = { kind = "command", command = ["echo", "$GPUPLAN_OUTPUT"] } #! bad-value
rank = { kind = "command", command = ["true"], env_vars.RANK = 1 } #! conflicting-keys
no-gpu = { kind = "command", command = ["true"], worker.gpus = 0, gpu_idle_timeout = "1m" } #! gpu-idle-timeout
fine = { kind = "command", workdir = "src", command = ["sh", "-c", "python app.py > $GPUPLAN_OUTPUT/a"] }
module = { kind = "command", workdir = "src", command = ["python", "-m", "app", "new.py"] }
"#;
    let project = Project::new(blueprint);
    [("src/app.py", ""), ("src/secret.sh", ""), (".gitignore", "secret*")]
        .iter()
        .for_each(|(name, text)| project.write(name, text));
    assert_eq!(
        project.run("validate --format json").exits(1).diagnostics(),
        fixtures::blueprints::marked_mistakes(blueprint)
    );
}

#[test]
fn the_usual_failures_have_their_causes() {
    let cases = [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.", "gpu-memory"),
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 11040).", "gpu-driver"),
        (
            "INFO ready\n[rank1]:[E ProcessGroupNCCL.cpp:563] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3)",
            "collective-timeout",
        ),
    ];
    for (said, code) in cases {
        let project = local("import sys; sys.exit(sys.argv[1])", &[said]);
        project.run("apply --yes").exits(3).says("Probable cause");
        assert_eq!(project.output("app")["cause"]["code"], code);
    }
    let project = local("", &[]);
    project.set("jobs/app/command", "['no-such-program']");
    project
        .run("apply --yes")
        .exits(3)
        .says("worker 0 could not start the command")
        .says("cannot start `no-such-program`");
    // The statuses that mean an interruption or an idle GPU are gpuplan's own.
    let project = local("raise SystemExit(124)", &[]);
    project.run("apply --yes").exits(3).says("attempt 1 failed").says("worker 0 exited with status 124");
}
