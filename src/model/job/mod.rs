//! A job on any target: what decides its result, and the command that produces it.

mod canonical;
mod custom_resources;
mod definition;
mod predict;
mod spark;
mod train;
pub mod trainer;
mod workload;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::canonical::canonical;
pub use self::spark::WAIT_FOR_COMPLETION;
pub use self::train::{objective, params, roles};
pub use self::workload::Launch;
use crate::model::blueprint::{JobDefinition, Reference, Text};
use crate::model::capabilities::Capabilities;
use crate::model::location::Location;
use crate::model::run::KeyInputs;
use crate::model::sizing::Sizing;
use crate::util::digest::Digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandLine {
    pub program: Program,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Files to fetch from the store first, each with the path by which `args` names it.
    #[serde(skip)]
    pub downloads: Vec<(Location, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    /// Writes into [`trainer::OUTPUT_FOLDER`], and reports as JSON on its standard output.
    Trainer,
    SparkSubmit,
}

/// What a command depends on, besides its job.
pub struct Context<'a> {
    pub label: String,
    pub capabilities: &'a Capabilities,
    pub fit: &'a Sizing,
    /// The attempt's own folder in the store.
    pub output: Location,
    pub result_file: Option<String>,
    /// Shared by the attempts that may resume from each other.
    pub checkpoints: Location,
    pub uri_of: &'a dyn Fn(&Reference) -> String,
}

impl Context<'_> {
    fn resolve(&self, text: &Text) -> String {
        text.resolve(self.uri_of)
    }
}

/// On a cluster, the flags that say which of the trainer's workers a process is are the target's to add.
pub fn command(job: &JobDefinition, context: &Context<'_>) -> CommandLine {
    let env = job.plain_variables().map(|(name, value)| (name.clone(), context.resolve(value))).collect();
    let mut command = CommandLine { program: job.work.program(), args: Vec::new(), env, downloads: Vec::new() };
    job.work.write_command(&mut command, context);
    command
}

/// The job's own share of its run key, with references left symbolic.
pub fn definition(job: &JobDefinition) -> KeyInputs {
    let mut key_inputs = KeyInputs::default();
    job.work.describe(&mut key_inputs);
    for (key, input) in job.work.inputs() {
        key_inputs.add(key, input.symbolic());
    }
    // Plans are pasted into pull requests, and people do put secrets here.
    for (name, value) in job.plain_variables() {
        key_inputs.add(format!("env_vars.{name}"), Digest::of(value.symbolic()).labelled());
    }
    for (name, secret) in job.secrets() {
        key_inputs.add(format!("env_vars.{name}"), secret.to_string());
    }
    key_inputs.add("format", job.result_format());
    key_inputs.add("rerun_on", job.rerun_on.as_ref().map(|text| text.0.as_str()));
    key_inputs
}

impl CommandLine {
    /// As one would type it into a shell.
    pub fn lines(&self) -> Vec<String> {
        let program = match self.program {
            Program::Trainer => "gpuplan",
            Program::SparkSubmit => "spark-submit",
        };
        let variables: String =
            self.env.iter().map(|(name, value)| format!("{name}={} ", shell_quote(value))).collect();
        let mut lines = vec![variables + program];
        lines.extend(self.args.iter().map(|argument| format!("  {}", shell_quote(argument))));
        lines.iter_mut().rev().skip(1).for_each(|line| line.push_str(" \\"));
        lines
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.lines().join("\n"))
    }
}

pub fn shell_quote(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).expect("neither a blueprint nor a command line can hold a NUL")
}
