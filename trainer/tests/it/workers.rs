//! Workers that an engine starts: how they meet, whom they refuse, and what a lost one does to the rest.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::gang::{Gang, KEY, Worker, all_fail, all_succeed};
use crate::support::{Scratch, TRAINER, table, tier};

const TRAIN: &str = "train --data=small.csv --label=y --model=model.json --format=json";
const ENDLESS: &str = "--rounds=1000000000";

/// With `small.csv`, and the model that one worker makes of it.
fn small() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("small.csv", table("x,y", 300, |row| format!("{},{}", row % 17, row % 5)));
    let model = scratch.model("--data=small.csv --label=y");
    std::fs::remove_file(scratch.path("model.json")).unwrap();
    (scratch, model)
}

#[test]
fn strangers_change_nothing() {
    let (scratch, model) = small();
    let mut gang = Gang::new(&scratch, &format!("{TRAIN} --workers=3"));
    let leader = gang.lead("");

    let connect = || TcpStream::connect(("127.0.0.1", gang.port)).unwrap();
    let _silent: Vec<TcpStream> = (0..20).map(|_| connect()).collect();
    drop(connect());
    let (mut babbler, mut answer) = (connect(), Vec::new());
    // A message of the right length.
    babbler.write_all(&[&[0, 48], &[0xff; 48][..]].concat()).unwrap();
    babbler.read_to_end(&mut answer).unwrap();
    assert_eq!(answer, b"gpuplan2\0\0", "a stranger is given only the greeting and a refusal");
    let of_another_attempt = gang.add("--rank=1", &[("GPUPLAN_WORKER_KEY", &format!("not {KEY}"))]);
    all_fail([of_another_attempt], &["worker 0 at 127.0.0.1:", "has another key"]);

    let others = ["2", "1"].map(|rank| gang.add("", &[("JOB_COMPLETION_INDEX", rank)]));
    assert_eq!(all_succeed([leader].into_iter().chain(others).collect())["workers"], 3);
    assert!(scratch.read("model.json") == model);
}

#[test]
fn a_coordinator_that_is_not_in_dns_yet_is_waited_for() {
    let Some(_) = tier("aws", "GPUPLAN_BED_URL") else { return };
    let (scratch, model) = small();
    scratch.write("hosts", "");
    let arguments = format!("{TRAIN} --workers=2 --coordinator=worker-0.invalid:7431");
    let start = |rank| {
        let script = format!("mount --bind hosts /etc/hosts && exec \"$0\" {arguments} --rank={rank}");
        let mut command = Command::new("unshare");
        Worker::start(&scratch, command.args(["--mount", "sh", "-c", &script, TRAINER]), &[("PATH", env!("PATH"))])
    };
    let mut early = start(1);
    early.wait_until(|log| log.contains("Waiting for worker 0 at worker-0.invalid:7431: failed to lookup"));
    let leader = start(0);
    scratch.write("hosts", "127.0.0.1 worker-0.invalid\n");
    all_succeed(vec![leader, early]);
    assert!(scratch.read("model.json") == model);
}

#[test]
fn workers_that_differ_are_refused() {
    let (scratch, _) = small();
    all_fail(
        Gang::start(&scratch, TRAIN, &["", "", "--param=eta=0.5"]),
        &["--param eta: worker 2 has `0.5`, and worker 0 none"],
    );

    scratch.write("other.csv", "x,y\n1,2\n");
    let workers = Gang::start(&scratch, TRAIN, &["--eval=small.csv", "--eval=other.csv"]);
    all_fail(workers, &["disagree on the files: worker 1 has `8 bytes"]);

    let mut gang = Gang::new(&scratch, TRAIN);
    all_fail([gang.lead("--workers=2"), gang.add("--workers=3 --rank=1", &[])], &["worker 1 expects 3 workers"]);
    let mut gang = Gang::new(&scratch, &format!("{TRAIN} --workers=3"));
    all_fail([gang.lead(""), gang.add("--rank=1", &[]), gang.add("--rank=1", &[])], &["two workers have the rank 1"]);
    assert!(!scratch.path("model.json").exists());
}

#[test]
fn workers_that_never_come_are_named() {
    let (scratch, _) = small();
    let mut gang = Gang::new(&scratch, &format!("{TRAIN} --workers=3 --join-timeout=1"));
    let leader = gang.lead("");
    all_fail([leader], &["workers 1, 2 did not join within 1 s"]);
    // It takes connections, and says the wrong thing.
    let other_service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    gang.port = other_service.local_addr().unwrap().port();
    std::thread::spawn(move || {
        other_service.incoming().for_each(|stream| drop(stream.unwrap().write_all(b"220 ready\n")))
    });
    all_fail([gang.add("--rank=2", &[])], &["worker 2 could not reach worker 0", "is not a worker"]);
}

#[test]
fn a_killed_or_stalled_worker_is_named_by_all_others() {
    let (scratch, _) = small();
    for (victim, signal, timeout, phrase) in [
        (2, "KILL", 60, "lost worker 2: its connection closed"),
        (0, "KILL", 60, "lost worker 0: its connection closed"),
        (1, "STOP", 4, "lost worker 1: it has been silent for 4 s"),
    ] {
        let mut workers = Gang::start(&scratch, &format!("{TRAIN} {ENDLESS} --worker-timeout={timeout}"), &[""; 4]);
        workers.iter_mut().for_each(|worker| worker.wait_until(|log| log.contains("trains on")));
        let victim = workers.remove(victim);
        victim.signal(signal);
        all_fail(workers, &[phrase]);
    }
    assert!(!scratch.path("model.json").exists());
}

#[test]
fn a_failure_on_one_worker_is_every_workers_error() {
    let (scratch, _) = small();
    scratch.write("small.csv", scratch.read("small.csv") + "1,2,3\n");
    all_fail(Gang::start(&scratch, TRAIN, &[""; 3]), &["small.csv, line 302: the row has 3 fields"]);
    all_fail(Gang::start(&scratch, "train --data=small.csv --label=y --model=.", &[""; 3]), &["cannot write ."]);
}

#[test]
fn a_worker_that_cannot_take_part_says_what_it_lacks() {
    let (mut scratch, _) = small();
    let refuses = |scratch: &Scratch, options: &str, phrase| {
        scratch.refuses(&format!("--data=small.csv --label=y --workers=2 {options}"), &[phrase]);
    };
    refuses(&scratch, "--rank=1", "--coordinator");
    refuses(&scratch, "--coordinator=127.0.0.1", "HOST:PORT");
    refuses(&scratch, "--coordinator=127.0.0.1:0", "give --rank, or set JOB_COMPLETION_INDEX");
    refuses(&scratch, "--coordinator=127.0.0.1:0 --rank=2", "no rank 2 with --workers 2");
    refuses(&scratch, "--coordinator=127.0.0.1:0 --rank=0", "--port-file");
    scratch.env.push(("GPUPLAN_WORKER_KEY", "short".into()));
    refuses(&scratch, "--coordinator=127.0.0.1:0 --rank=0 --port-file=port", "at least 16 bytes");
}

#[test]
fn a_missing_number_among_words_is_missing_however_the_rows_are_divided() {
    let scratch = Scratch::new();
    let cell = |row: usize| if row < 100 { format!("word{}", row % 5) } else { "-999.0".to_owned() };
    scratch.write("mixed.csv", table("x,y", 140, |row| format!("{},{}", cell(row), row % 5 + row / 100)));
    let [one, four] =
        [1, 4].map(|workers| scratch.model(&format!("--data=mixed.csv --label=y --na=-999 --workers={workers}")));
    assert_eq!(one, four);
    assert!(one.contains(r#""offsets":[0,5,10,15,20,25],"#), "the five words are not the only categories");
}
