//! How jobs share this machine, and that they leave nothing on it. Each test has a home, and so a queue, of its own.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, eventually};

/// A stack whose `spark-submit` is this script.
fn stack(name: &str, script: &str) -> Project {
    let job = "jobs.app = { kind = 'spark', application = 'app.jar', main_class = 'bed.Sample' }";
    Project::new(&format!("version = 1\nname = '{name}'\nmax_runtime = '10m'\n{job}")).with_spark_submit(script)
}

fn beside(other: &Project, name: &str) -> Project {
    stack(name, "true").with_env("HOME", other.path("home").to_str().unwrap())
}

/// Writes down its supervisor, a child that ignores SIGTERM and has no variables, and one that leaves its group.
const SPAWN: &str = r#"
(trap '' TERM; exec env -i /bin/sleep 900) & deaf=$!
set -m; sleep 900 & echo $PPID $deaf $! >pids.new; mv pids.new pids
"#;

fn pids(project: &Project) -> Vec<i32> {
    eventually("the job has started", || project.path("pids").exists());
    project.read("pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn await_end_of(pids: &[i32]) {
    for pid in pids {
        eventually(&format!("process {pid} has ended"), || {
            let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
            matches!(state.trim_ascii().first(), None | Some(b'Z'))
        });
    }
}

fn await_reason(project: &Project, reason: &str) {
    let words = |text: String| Vec::from_iter(text.split_whitespace()).join(" ");
    eventually(reason, || words(project.run("status").exits(0).stdout).contains(reason));
}

#[test]
fn no_process_outlives_a_job_that_ends_or_is_cancelled() {
    let project = stack("ends", SPAWN);
    project.apply();
    await_end_of(&pids(&project));

    let project = stack("cancelled", &format!("{SPAWN}wait"));
    project.run("apply --yes --detach").exits(0);
    let pids = pids(&project);
    project.run("cancel").exits(0);
    await_end_of(&pids);
}

#[test]
fn a_killed_supervisor_leaves_no_process_and_frees_the_machine() {
    let killed = stack("killed", &format!("{SPAWN}wait"));
    killed.run("apply --yes --detach").exits(0);
    let (pids, next) = (pids(&killed), beside(&killed, "next"));
    next.run("apply --yes --detach").exits(0);
    await_reason(&next, "which runs jobs.app of killed");

    kill_process(Pid::from_raw(pids[0]).unwrap(), Signal::KILL).unwrap();
    await_end_of(&pids);
    next.await_status("app", "succeeded");
    assert_eq!(killed.output("app")["status"], "interrupted");
}

#[test]
fn a_waiting_job_says_why_can_be_cancelled_and_keeps_its_timeout() {
    let busy = stack("busy", "sleep 900");
    busy.run("apply --yes --detach").exits(0);
    busy.await_status("app", "running");

    let patient = beside(&busy, "patient");
    patient.set("jobs/app/timeout", "'5s'");
    patient.set("jobs/last", "{ kind = 'train', data = 'train.csv', label = 'y', rounds = 1, after = ['app'] }");
    let apply = patient.spawn("apply --yes");
    await_reason(&patient, "which runs jobs.app of busy");
    await_reason(&patient, "waiting for jobs.app");

    let cancelled = beside(&busy, "cancelled");
    cancelled.run("apply --yes --detach").exits(0);
    await_reason(&cancelled, "behind other jobs");
    cancelled.run("cancel").exits(0).says("attempt 1 was cancelled");

    // This one's deadline passes in the queue, and by then so would have the other's timeout.
    let late = beside(&busy, "late");
    late.set("max_runtime", "'6s'");
    late.run("apply --yes").exits(3).says("max_runtime has passed");

    busy.run("cancel").exits(0);
    crate::support::Ran::from(apply.wait_with_output().unwrap()).exits(0).says("jobs.last: attempt 1 succeeded");
}

#[test]
fn a_job_runs_where_there_is_no_home_for_a_queue() {
    let project = stack("homeless", "true").with_env("HOME", "/dev/null");
    project.apply();
    project.run("logs app").exits(0).says("does not wait for others");
}
