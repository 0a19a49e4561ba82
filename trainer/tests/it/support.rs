//! Runs the real binary in a scratch folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const TRAINER: &str = env!("CARGO_BIN_EXE_gpuplan-trainer");

/// The options that train on [`Scratch::with_flights`].
pub const FLIGHTS: &str = "--data=train.csv --label=late --objective=binary:logistic";

pub fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The value of one of the test bed's variables. Without it the test is skipped, which CI does not allow.
pub fn tier(name: &str, variable: &str) -> Option<String> {
    let value = std::env::var(variable).ok();
    if value.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI may not skip the {name} tier: {variable} is not set");
        // Not `eprintln!`, which the test harness captures.
        std::io::stderr().write_all(format!("SKIPPED tier {name}: {variable} is not set\n").as_bytes()).unwrap();
    }
    value
}

pub struct Scratch {
    folder: TempDir,
    pub env: Vec<(&'static str, String)>,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    /// With the flights data as `train.csv` and `test.csv`.
    pub fn with_flights() -> Self {
        let scratch = Self::new();
        for name in ["train.csv", "test.csv"] {
            scratch.write(name, fs::read(in_crate("../data/flights").join(name)).unwrap());
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` is split at spaces.
    pub fn run(&self, arguments: &str) -> Finished {
        self.execute(Command::new(TRAINER).args(arguments.split_whitespace()))
    }

    pub fn prepare<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.current_dir(self.folder.path()).env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        command.envs(self.env.iter().cloned())
    }

    pub fn execute(&self, command: &mut Command) -> Finished {
        let output = self.prepare(command).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Trains `model.json`, and returns the summary.
    #[track_caller]
    pub fn train(&self, arguments: &str) -> Value {
        let finished = self.run(&format!("train --model=model.json --format=json {arguments}"));
        serde_json::from_str(&finished.succeeded().stdout).unwrap()
    }

    /// Trains, and returns the model file.
    #[track_caller]
    pub fn model(&self, arguments: &str) -> String {
        self.train(arguments);
        self.read("model.json")
    }

    /// Trains on `content` as `t.csv`, which must give one model for one worker and for three.
    #[track_caller]
    pub fn model_of(&self, content: impl AsRef<[u8]>, arguments: &str) -> String {
        self.write("t.csv", content);
        let [three, one] = [3, 1].map(|workers| self.model(&format!("--data=t.csv {arguments} --workers={workers}")));
        assert!(one == three, "three workers give another model with {arguments}");
        one
    }

    /// Those of `model.json`.
    pub fn feature_names(&self) -> Vec<String> {
        let mut model: Value = serde_json::from_str(&self.read("model.json")).unwrap();
        serde_json::from_value(model["learner"]["feature_names"].take()).unwrap()
    }

    /// Predicts with `model.json`, and returns the output file.
    #[track_caller]
    pub fn predict(&self, arguments: &str) -> String {
        self.run(&format!("predict --model=model.json --out=out.csv {arguments}")).succeeded();
        self.read("out.csv")
    }

    #[track_caller]
    pub fn predictions(&self, data: &str) -> Vec<f64> {
        self.predict(&format!("--data={data}")).lines().skip(1).map(|line| line.parse().unwrap()).collect()
    }

    /// Training must fail with all `phrases` in its message, and write no model.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, phrases: &[&str]) {
        self.run(&format!("train --model=refused.json {arguments}")).failed_with(phrases);
        assert!(!self.path("refused.json").exists());
    }
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn failed_with(self, phrases: &[&str]) {
        assert_eq!((self.code, &self.stdout[..]), (Some(1), ""), "expected {phrases:?}, got: {}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in: {}", self.stderr);
        }
    }
}

pub fn metric(summary: &Value, name: &str) -> f64 {
    summary["metrics"][name].as_f64().unwrap()
}

#[track_caller]
pub fn assert_noted(summary: &Value, phrase: &str) {
    assert!(summary["notes"].to_string().contains(phrase), "no {phrase:?} in {}", summary["notes"]);
}

/// A CSV file whose rows are made from their number.
pub fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..rows).map(row)).map(|line| line + "\n").collect()
}
