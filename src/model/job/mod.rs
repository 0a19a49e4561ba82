//! A job on any target: what decides its result, and the command that produces it.

mod canonical;
mod command;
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

use gpuplan_trainer::runner::{Environment, INSTALLER, INSTALLER_FILE, INSTALLER_SETTINGS_FILE, Input};
use serde::{Deserialize, Serialize};

pub use self::canonical::canonical;
pub use self::spark::WAIT_FOR_COMPLETION;
pub use self::train::{objective, params, roles};
pub use self::workload::{Launch, Metrics};
use crate::model::blueprint::{JobDefinition, Reference, Text};
use crate::model::capabilities::Capabilities;
use crate::model::location::Location;
use crate::model::run::{AttemptRef, KeyInputs};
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
    /// A Spark job's. The platform saves them with their installer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requirements: Option<Environment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    /// Writes into [`trainer::OUTPUT_FOLDER`], and reports as JSON on its standard output.
    Trainer,
    /// Runs a user's command, saves its output itself, and reports as the trainer does.
    Runner,
    SparkSubmit,
}

impl Program {
    /// Whether it is a part of `gpuplan-trainer`, which nodes then need.
    pub fn is_ours(self) -> bool {
        self != Self::SparkSubmit
    }
}

/// What a command depends on, besides its job.
pub struct Context<'a> {
    pub job: &'a JobDefinition,
    pub attempt: &'a AttemptRef,
    pub label: String,
    pub capabilities: &'a Capabilities,
    pub fit: &'a Sizing,
    /// The attempt's own folder in the store.
    pub output: Location,
    pub records: Location,
    pub result_file: Option<String>,
    /// Shared by the attempts that may resume from each other.
    pub checkpoints: Location,
    pub uri_of: &'a dyn Fn(&Reference) -> String,
    /// `None` for what a worker gets no copy of.
    pub input_of: &'a dyn Fn(&Reference) -> Option<Input>,
    /// The paths within a local artifact.
    pub files_of: &'a dyn Fn(&Reference) -> Vec<String>,
}

impl Context<'_> {
    fn resolve(&self, text: &Text) -> String {
        text.resolve(self.uri_of)
    }

    /// `file` is a path within an artifact of its own, which has all that the file names.
    fn environment(&self, file: &Text) -> Environment {
        let (input, path) =
            file.split_reference().map(|(folder, path)| ((self.input_of)(folder), path)).unwrap_or_default();
        let (from, digest) = input.map(|input| (input.from, input.digest.unwrap_or_default())).unwrap_or_default();
        Environment {
            from,
            digest,
            file: path.trim_start_matches('/').to_owned(),
            cache: self.capabilities.requirements_cache.clone(),
            image: self.capabilities.image.as_ref().map(|image| self.job.image.as_ref().unwrap_or(image).clone()),
            ..Environment::default()
        }
    }
}

/// On a cluster, the flags that say which worker a process is are the target's to add.
pub fn command(context: &Context<'_>) -> CommandLine {
    let job = context.job;
    let env = job.plain_variables().map(|(name, value)| (name.clone(), context.resolve(value))).collect();
    let mut command =
        CommandLine { program: job.work.program(), args: Vec::new(), env, downloads: Vec::new(), requirements: None };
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
    /// The files that stand in for Python, by name, if the job has requirements.
    pub fn installer(&self) -> Vec<(&'static str, String)> {
        let files = |settings| {
            [(INSTALLER_FILE, INSTALLER.to_owned()), (INSTALLER_SETTINGS_FILE, serde_json::json!(settings).to_string())]
        };
        self.requirements.iter().flat_map(files).collect()
    }

    /// With a platform's own `options` after the subcommand, since the arguments may end in a user's command.
    pub fn args_with(&self, options: Vec<String>) -> Vec<String> {
        [&self.args[..1], &options, &self.args[1..]].concat()
    }

    /// As one would type it into a shell.
    pub fn lines(&self) -> Vec<String> {
        let program = match self.program {
            Program::Trainer | Program::Runner => "gpuplan",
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
