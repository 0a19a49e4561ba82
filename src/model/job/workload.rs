//! What a kind of job comes down to. Platforms and the planner see only this.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use super::{CommandLine, Context, Program};
use crate::model::blueprint::{Command, JobResult, Spark, Text, Work, Workers};
use crate::model::capabilities::Capabilities;
use crate::model::diagnostic::{Diagnostic, KeyPath};
use crate::model::run::KeyInputs;
use crate::model::sizing::JobResources;

/// Each kind's table implements this, in the file of its name.
pub trait Workload {
    fn launch(&self) -> Launch<'_>;

    /// The keys that name a file to read, with their values.
    fn inputs(&self) -> Vec<(&'static str, &Text)>;

    fn inputs_mut(&mut self) -> Vec<(&'static str, &mut Text)>;

    /// What the user's own code is given, with its key.
    fn arguments(&self) -> (&'static str, &[Text]) {
        ("", &[])
    }

    /// What the job is run for.
    fn result(&self) -> JobResult;

    /// The format that a file's name asks for. `None` if the result is a folder.
    fn result_extension(&self, _file: &str) -> Option<Result<&'static str, gpuplan_trainer::Error>> {
        None
    }

    /// Which metrics a search or a gate can go by.
    fn metrics(&self) -> Metrics {
        Metrics::Any
    }

    /// Leaves room for other trials, where the default would be to take the whole cluster.
    fn run_as_trial(&mut self) {}

    /// Whether it saves its progress, for a retry or a later attempt to go on from.
    fn has_checkpoints(&self) -> bool {
        false
    }

    /// The rules that hold on any target.
    fn check(&self, key: &KeyPath, capabilities: &Capabilities) -> Vec<Diagnostic>;

    /// What each role asks for. `defaults` are the cluster's `spark-defaults`.
    fn resources(
        &self,
        key: KeyPath,
        defaults: Option<&BTreeMap<String, String>>,
        findings: &mut Vec<Diagnostic>,
    ) -> JobResources;

    /// What a worker needs of its GPU for its share of a table, if that can be estimated.
    fn gpu_memory(&self, _rows: u64, _features: usize) -> Option<gpuplan_trainer::GpuMemory> {
        None
    }

    /// Fills in the arguments and the downloads.
    fn write_command(&self, command: &mut CommandLine, context: &Context<'_>);

    /// Adds its share of the run key, as the blueprint spells it.
    fn describe(&self, key_inputs: &mut KeyInputs);

    /// Gives that share one spelling for each meaning.
    fn canonicalize(&self, _key_inputs: &mut KeyInputs) {}
}

pub enum Metrics {
    /// Only a run tells.
    Any,
    /// Each with whether higher is better.
    Known(Vec<(String, bool)>),
    /// None is of rows that the model has not learnt from. This says how to get some.
    NoneHeldOut(&'static str),
}

pub enum Launch<'a> {
    /// One spark-submit.
    Spark(&'a Spark),
    /// Workers of the trainer, which all run at once.
    Trainer(&'a Workers),
    /// Workers of the user's command, likewise.
    Command(&'a Command),
}

impl Deref for Work {
    type Target = dyn Workload;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Train(train) => &**train,
            Self::Predict(predict) => &**predict,
            Self::Spark(spark) => &**spark,
            Self::Command(command) => &**command,
        }
    }
}

impl DerefMut for Work {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Train(train) => &mut **train,
            Self::Predict(predict) => &mut **predict,
            Self::Spark(spark) => &mut **spark,
            Self::Command(command) => &mut **command,
        }
    }
}

impl dyn Workload {
    pub fn spark(&self) -> Option<&Spark> {
        if let Launch::Spark(spark) = self.launch() { Some(spark) } else { None }
    }

    pub fn program(&self) -> Program {
        match self.launch() {
            Launch::Spark(_) => Program::SparkSubmit,
            Launch::Trainer(_) => Program::Trainer,
            Launch::Command(_) => Program::Runner,
        }
    }

    pub fn runs_trainer(&self) -> bool {
        self.program() == Program::Trainer
    }

    /// Then whatever is installed where it runs can change its result.
    pub fn runs_users_code(&self) -> bool {
        !self.runs_trainer()
    }

    /// The files that its pods start from, by the table that names each.
    pub fn pod_templates(&self) -> Vec<(&'static str, &String)> {
        let roles = match self.launch() {
            Launch::Spark(spark) => {
                vec![("driver", &spark.driver.pod_template), ("executors", &spark.executors.each.pod_template)]
            }
            Launch::Trainer(spread) => vec![("worker", &spread.worker.pod_template)],
            Launch::Command(command) => vec![("worker", &command.worker.each.pod_template)],
        };
        roles.into_iter().filter_map(|(table, path)| Some((table, path.as_ref()?))).collect()
    }
}
