//! gpuplan, run inside a user's folder.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Output, Stdio};

use fixtures::Folder;
use serde_json::Value;

pub struct Project {
    folder: Folder,
    env: Vec<(String, String)>,
}

impl Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: Folder::empty(), env: Vec::new() }
    }

    pub fn new(blueprint: &str) -> Self {
        Self { folder: Folder::new(blueprint), env: Vec::new() }
    }

    pub fn example(name: &str) -> Self {
        Self { folder: Folder::example(name), env: Vec::new() }
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Its `spark-submit` is this shell script.
    pub fn with_spark_submit(self, script: &str) -> Self {
        self.write("spark/bin/spark-submit", format!("#!/bin/bash\n{script}"));
        fs::set_permissions(self.path("spark/bin/spark-submit"), fs::Permissions::from_mode(0o755)).unwrap();
        let home = self.path("spark");
        self.with_env("SPARK_HOME", home.to_str().unwrap())
    }

    /// Its `spark-submit` prints its arguments, and runs the application as a shell script.
    pub fn with_shell_for_spark(self) -> Self {
        self.with_spark_submit("echo \"$*\"\nwhile [[ $1 == --* ]]; do shift 2; done\nexec bash \"$@\"\n")
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpuplan"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.path("")).stdin(Stdio::null());
        // Without the bed's settings, a test that reaches for AWS finds no credentials.
        command
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("HOME", self.path("home"))
            .env("LC_ALL", "C.UTF-8")
            .env("CUDA_VISIBLE_DEVICES", "");
        // Reading this machine's authorities would take a seventh of each command's time.
        command.env("SSL_CERT_FILE", fixtures::repository("tests/it/support/unused-authority.pem"));
        for name in ["PATH", "JAVA_HOME", "PYSPARK_PYTHON", "SPARK_LOCAL_IP"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    pub fn apply(&self) -> Ran {
        self.run("apply --yes").exits(0)
    }

    #[track_caller]
    pub fn plan(&self) -> Value {
        self.run("plan --format json").exits(0).json()
    }

    /// The plan as "ACTION ADDRESS" lines.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        self.run("plan --format json").exits(0).changes()
    }

    #[track_caller]
    pub fn assert_settled(&self) {
        assert_eq!(self.plan()["changes"], serde_json::json!([]));
    }

    #[track_caller]
    pub fn output(&self, job: &str) -> Value {
        self.run("output --format json").exits(0).json()["jobs"][job].clone()
    }

    pub fn await_status(&self, job: &str, status: &str) {
        super::eventually(&format!("{job} is {status}"), || self.output(job)["status"] == status);
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// Sends a signal to a gpuplan that the test started, and waits for it.
    pub fn after_signal(child: Child, signal: rustix::process::Signal) -> Self {
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal).unwrap();
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Wherever its lines were broken.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let all = format!("{}\n{}", self.stdout, self.stderr);
        let is_layout = text.contains('\n') || text.trim() != text;
        assert!(all.contains(text) || (!is_layout && words(&all).contains(&words(text))), "no {text:?} in\n{all}");
        self
    }

    #[track_caller]
    pub fn fits_80_columns(self) -> Self {
        // A link or a command that is broken cannot be pasted.
        let is_to_paste =
            |line: &str| ["console ", "shell ", "Spark UI "].iter().any(|label| line.trim_start().starts_with(label));
        assert!(self.stdout.lines().all(|line| line.chars().count() <= 80 || is_to_paste(line)), "\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    pub fn changes(&self) -> Vec<String> {
        self.each("changes", |change| {
            format!("{} {}", change["action"].as_str().unwrap(), change["address"].as_str().unwrap())
        })
    }

    /// The diagnostics as "LINE CODE".
    pub fn diagnostics(&self) -> Vec<String> {
        self.each("diagnostics", |diagnostic| {
            format!("{} {}", diagnostic["line"], diagnostic["code"].as_str().unwrap())
        })
    }

    fn each(&self, list: &str, describe: impl Fn(&Value) -> String) -> Vec<String> {
        self.json()[list].as_array().unwrap().iter().map(describe).collect()
    }
}
