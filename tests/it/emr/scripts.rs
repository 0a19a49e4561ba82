//! The nodes' scripts when reads fail, with folders standing in for S3 and HDFS.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Project, Ran, eventually, repository, tier};

const COMMON: &str = include_str!("../../../src/platform/emr/scripts/common.sh");
const HDFS: &str = include_str!("../../../src/platform/emr/scripts/hdfs.sh");
const ATTEMPT: &str = include_str!("../../../src/platform/emr/scripts/attempt.sh");
const HOLD: &str = include_str!("../../../src/platform/emr/scripts/hold.sh");

/// As the AWS CLI's `ListCommand` and Hadoop's `FsShell` do it: `s3 ls` matches prefixes, and status 1 is both "nothing
/// there" and a crash. The reads from number `FIRST` to `LAST` fail.
const STAND_INS: &str = r#"
read_fails() {
  echo >>"$ROOT/reads"
  local number
  number=$(wc -l <"$ROOT/reads")
  ((FIRST <= number && number <= LAST))
}
aws() {
  [[ $1 != s3api ]] || { [[ $4 != refusing ]] && cat "$ROOT/objects"; return; }
  [[ $2 == ls ]] || { cp "$4" "$ROOT/${5#s3://}"; return; }
  ! read_fails || { echo MemoryError >&2; return 1; }
  local file
  for file in "$ROOT/${3#s3://}"*; do
    [[ -e $file ]] || return 1
    echo "2027-01-15 08:00:00          0 ${file##*/}"
  done
}
hadoop() {
  [[ $2 == -ls || $2 == -test ]] || { echo "$2" >>"$ROOT/hdfs-writes"; return; }
  ! read_fails || { echo "${2#-}: Call From node to namenode:8020 failed on connection exception" >&2; return 1; }
  local path status=0
  for path in "${@:4}"; do
    ls -d "$ROOT/hdfs${path#hdfs:}" 2>/dev/null || { echo "ls: \`$path': No such file or directory" >&2; status=1; }
  done
  return $status
}
env() { touch "$ROOT/ran"; }
timeout() { "${@:2}"; }
exec() { "$@"; }
sleep() { command sleep 0.01; }
"#;

const SETTINGS: &str = "
stay_busy() { :; }
RECORDS=s3://fit NEEDS=(s3://etl/succeeded.json) AWAITS_NEEDS=false MOST_TRIES=1 TIMEOUT_SECONDS=0
RELEASE=s3://hold/released MOST_SECONDS=0
";

struct Node(TempDir);

impl Node {
    fn with(files: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for file in
            ["etl/claim.json", "fit/claim.json", "objects"].iter().chain(files).map(|file| folder.path().join(file))
        {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        Self(folder)
    }

    /// Returns its exit status, which is 124 if it does not end.
    fn run(&self, script: &str, (first, last): (u32, u32)) -> i32 {
        let text = [&format!("FIRST={first} LAST={last}"), STAND_INS, COMMON, HDFS, SETTINGS, script].join("\n");
        let mut bash = Command::new("timeout");
        bash.args(["60", "bash", "-c", &text]).env("ROOT", self.0.path()).output().unwrap().status.code().unwrap()
    }

    fn has(&self, file: &str) -> bool {
        self.0.path().join(file).exists()
    }

    fn outcomes(&self) -> Vec<String> {
        let names = fs::read_dir(self.0.path().join("fit")).unwrap().map(|file| file.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap());
        names.filter(|name| name.ends_with(".json") && !["claim.json", "sizes.json"].contains(&name.as_str())).collect()
    }
}

const FOR_GOOD: u32 = 1_000_000;
const NONE: (u32, u32) = (0, 0);

#[test]
fn a_failed_read_starts_no_attempt_that_is_no_longer_wanted() {
    for (marker, outcome) in
        [("interrupted.json", "interrupted.json"), ("abandoned", "interrupted.json"), ("cancel", "cancelled.json")]
    {
        for failing in [NONE, (1, 2), (1, FOR_GOOD)] {
            let node = Node::with(&["etl/succeeded.json", &format!("fit/{marker}")]);
            assert_eq!((node.run(ATTEMPT, failing), node.has("ran")), (1, false), "{marker} {failing:?}");
            assert!(failing.1 == FOR_GOOD || node.outcomes() == [outcome], "{marker} {failing:?}");
        }
    }
}

#[test]
fn a_failed_read_skips_no_job() {
    for first in 1..=2 {
        let node = Node::with(&["etl/succeeded.json"]);
        assert_eq!((node.run(ATTEMPT, (first, first + 1)), node.outcomes()), (0, vec!["succeeded.json".to_owned()]));
        assert!(node.has("ran") && node.has("fit/started"));

        let node = Node::with(&["etl/succeeded.json"]);
        assert_eq!((node.run(ATTEMPT, (first, FOR_GOOD)), node.outcomes(), node.has("ran")), (1, vec![], false));
        assert!(fs::read_to_string(node.0.path().join("fit/log.txt")).unwrap().contains("cannot reach s3://"));
    }
}

#[test]
fn a_size_is_of_the_place_alone_and_a_failed_read_gives_none() {
    let node = Node::with(&["etl/succeeded.json"]);
    let objects = "1\tout-2/a\n5000000000\tout/a b\n7\tout/c/d\n0\tout_$folder$\n20\tfile\n300\tfile/below\nNone\n";
    fs::write(node.0.path().join("objects"), objects).unwrap();
    let places = "OUTPUT=s3://b/out MEASURED_PLACES=($OUTPUT s3://b/file s3://b/unused s3://refusing/out)";
    assert_eq!(node.run(&[places, ATTEMPT].join("\n"), NONE), 0);
    let record = fs::read_to_string(node.0.path().join("fit/sizes.json")).unwrap();
    assert!(record.contains(r#""sizes": [5000000007, 20, 0, null]"#), "{record}");
}

#[test]
fn a_name_that_only_starts_like_a_marker_is_none() {
    let node = Node::with(&["etl/succeeded.json.bak", "fit/cancel.txt"]);
    assert_eq!((node.run(ATTEMPT, NONE), node.outcomes()), (1, vec!["skipped.json".to_owned()]));
}

#[test]
fn a_failed_read_holds_no_cluster_that_is_free_to_end() {
    for reason in ["etl/succeeded.json", "etl/abandoned", "hold/released"] {
        assert_eq!(Node::with(&[reason]).run(HOLD, (1, 10)), 0, "{reason}");
    }
}

#[test]
fn a_failed_read_deletes_nothing_in_hdfs() {
    const COPY: &str = "copy_into_hdfs s3://data /data own/new";
    for (files, status) in [(&["hdfs/data"][..], 1), (&["hdfs/data", "hdfs/tmp/.gpuplan/own/new"], 0)] {
        for failing in [NONE, (1, 1), (2, 2), (3, 3), (1, FOR_GOOD)] {
            let node = Node::with(files);
            assert!(node.run(COPY, failing) == status || failing.1 == FOR_GOOD, "{files:?} {failing:?}");
            assert!(!node.has("hdfs-writes"), "{files:?} {failing:?}");
        }
    }
    for files in [&[][..], &["hdfs/data", "hdfs/tmp/.gpuplan/own/old"]] {
        let node = Node::with(files);
        assert_eq!((node.run(COPY, NONE), node.has("hdfs-writes")), (0, true), "{files:?}");
    }
}

#[test]
fn the_deadline_shuts_down_again_and_again_and_after_a_reboot() {
    let folder = Project::empty();
    // No real sudo is on the path. The watchdog's fourth minute is its last.
    let stubs = [
        ("sudo", r#"echo "$*" >>"$ROOT/calls"; [[ $1 != tee ]] || cat >"$ROOT/${2##*/}""#),
        ("sleep", r#"[[ $1 != 60 ]] || (($(grep -c now "$ROOT/calls") < 3)) || { touch "$ROOT/over"; kill $PPID; }"#),
    ];
    for (name, script) in stubs {
        folder.write(&format!("bin/{name}"), format!("#!/bin/bash\n{script}"));
        std::fs::set_permissions(
            folder.path(&format!("bin/{name}")),
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    for tool in ["bash", "cat", "date", "grep", "nohup", "touch"] {
        std::os::unix::fs::symlink(format!("/usr/bin/{tool}"), folder.path(&format!("bin/{tool}"))).unwrap();
    }
    let mut script = Command::new("/bin/bash");
    script.arg(repository("src/platform/emr/scripts/deadline.sh")).env_clear().env("MINUTES", "0");
    assert!(script.env("PATH", folder.path("bin")).env("ROOT", folder.path("")).status().unwrap().success());
    eventually("it has shut down three times", || folder.path("over").exists());
    assert!(folder.read("calls").contains("systemctl enable gpuplan-deadline.service"));
    assert!(folder.read("gpuplan-deadline.sh").contains("shutdown -h now"));
}

/// Prints how many workers a job starts with, if the cluster is this old and three more nodes join at 12 minutes.
const WAITING: &str = r#"
import sys, tempfile, types
from unittest import mock
import launcher

clock = [float(sys.argv[1])]
launcher.time = types.SimpleNamespace(monotonic=lambda: clock[0], sleep=lambda _: clock.append(clock.pop() + 1))
size = lambda: 4 if 720 <= clock[0] < 3600 else 1
spark = types.SimpleNamespace(_jsc=mock.Mock(**{"sc.return_value.getExecutorIds.return_value.size": size}))
task = {"workers": 4, "follows_cluster": True, "has_neighbours": False, "nodes_due_seconds": int(sys.argv[2])}
print(launcher.worker_count(spark, task, tempfile.TemporaryFile()), int(clock[0]) - int(sys.argv[1]))
"#;

#[test]
fn the_trainer_waits_for_task_nodes_that_fall_back_but_only_on_a_new_cluster() {
    let Some(python) = tier("aws", "GPUPLAN_BED_PYTHON") else { return };
    let rendered = Project::example("emr-spot.toml").run("render").exits(0);
    rendered.says(r#""nodes_due_seconds":1200"#).says("maxConcurrentTasksCheck.maxFailures=80");
    for (age, expected) in [("300", "4 420\n"), ("7200", "1 301\n")] {
        let mut command = Command::new(&python);
        command.args(["-B", "-c", WAITING, age, "1200"]).current_dir(repository("src/platform/emr/scripts"));
        assert_eq!(Ran::from(command.output().unwrap()).exits(0).stdout, expected);
    }
}
