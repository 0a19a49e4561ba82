//! `command` jobs.

use std::collections::BTreeMap;

use gpuplan_trainer::runner::Input;
use serde_json::{Value as Json, json};

use super::trainer::{Flags, OUTPUT_FOLDER};
use super::workload::{Launch, Workload};
use super::{CommandLine, Context};
use crate::model::blueprint::{Command, Duration, JobResult, Reference, Text};
use crate::model::capabilities::Capabilities;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::run::KeyInputs;
use crate::model::sizing::JobResources;

const OPERATORS: [&str; 7] = ["&&", "||", "|", ">", ">>", "2>&1", ";"];

impl Workload for Command {
    fn launch(&self) -> Launch<'_> {
        Launch::Command(self)
    }

    fn inputs(&self) -> Vec<(&'static str, &Text)> {
        let all = [("workdir", &self.workdir), ("requirements", &self.requirements)];
        all.into_iter().filter_map(|(key, input)| Some((key, input.as_ref()?))).collect()
    }

    fn inputs_mut(&mut self) -> Vec<(&'static str, &mut Text)> {
        let all = [("workdir", &mut self.workdir), ("requirements", &mut self.requirements)];
        all.into_iter().filter_map(|(key, input)| Some((key, input.as_mut()?))).collect()
    }

    fn arguments(&self) -> (&'static str, &[Text]) {
        ("command", &self.command)
    }

    fn result(&self) -> JobResult {
        JobResult::Output
    }

    fn has_checkpoints(&self) -> bool {
        true
    }

    fn check(&self, job: &KeyPath, _: &Capabilities) -> Vec<Diagnostic> {
        let (key, in_a_shell) = (job.child("command"), r#"["sh", "-c", "…"]"#);
        let refuse = |message: &str, help: String| Diagnostic::error(Code::BadValue, message, help);
        let program = self.command.first().map(Text::symbolic).unwrap_or_default();
        let mut findings = Vec::new();
        if program.trim().is_empty() {
            findings.push(
                refuse("`command` names no program", r#"write it like ["python", "train.py"]"#.to_owned())
                    .at(key.clone()),
            );
        } else if program.split_once(' ').is_some_and(|(first, _)| !first.contains('/') || self.command.len() == 1) {
            let help = format!(r#"write each word by itself, as in ["python", "train.py"], or use {in_a_shell}"#);
            findings.push(refuse("no shell splits this into a program and its arguments", help).at(key.child(0)));
        } else if program.contains('=') && !program.contains('/') {
            findings
                .push(refuse("no shell reads this as a variable", "move it to `env_vars`".to_owned()).at(key.child(0)));
        }
        for (index, word) in self.command.iter().enumerate().filter_map(|(index, word)| Some((index, word.literal()?)))
        {
            let is_script = index > 0
                && self.command[index - 1].literal().is_some_and(|flag| flag.starts_with('-') && flag.ends_with('c'));
            if !is_script && (OPERATORS.contains(&word) || word.contains("$GPUPLAN_") || word.contains("${GPUPLAN_")) {
                let help = format!("use {in_a_shell}; the output folder is also {{{{{job}.output}}}}");
                let message = format!("no shell reads the command, so the program gets `{word}` as it is");
                findings.push(Diagnostic::warning(Code::BadValue, message, help).at(key.child(index)));
            }
        }
        findings
    }

    fn resources(&self, key: KeyPath, _: Option<&BTreeMap<String, String>>, _: &mut Vec<Diagnostic>) -> JobResources {
        JobResources::of_command(self, key)
    }

    fn write_command(&self, command: &mut CommandLine, context: &Context<'_>) {
        let Context { job, attempt, capabilities, fit, .. } = context;
        let texts = || self.command.iter().chain(&self.workdir).chain(job.plain_variables().map(|(_, text)| text));
        let folder = placeholder(&Vec::from_iter(texts().flat_map(Text::literals)));
        let input_of =
            |reference: &Reference| (!reference.is_output_of(&attempt.job)).then(|| (context.input_of)(reference))?;
        let resolve = |text: &Text| {
            text.resolve(|reference| match input_of(reference) {
                Some(Input { to, .. }) => format!("{folder}/{to}"),
                None if reference.is_output_of(&attempt.job) => format!("{folder}/output"),
                None => (context.uri_of)(reference),
            })
        };
        let inputs = BTreeMap::from_iter(
            texts().flat_map(Text::references).filter_map(input_of).map(|it| (it.to.clone(), json!(it))),
        );
        // Without `workdir`, an image's own folder may be where the code is.
        let workdir =
            self.workdir.as_ref().map(resolve).or(capabilities.image.is_none().then(|| format!("{folder}/workdir")));
        let (is_here, worker) = (capabilities.trainer.starts_workers, &self.worker);

        let mut flags = Flags(vec!["runner".to_owned()]);
        flags
            .add("run", [&attempt.id])
            .add("output", [&context.output])
            .add("unsent-output", (is_here && !context.output.is_on_disk()).then_some(OUTPUT_FOLDER))
            .add("checkpoints", [&context.checkpoints])
            .add("placeholder", [&folder])
            .add("input", inputs.values())
            .add("workdir", workdir)
            .add("requirements", self.requirements.as_ref().map(|file| json!(context.environment(file))))
            .add("gpus", Some(fit.gpus_each).filter(|&gpus| gpus > 0))
            .add("assign-gpus", is_here.then(|| worker.gpus.map_or("auto".to_owned(), |gpus| gpus.to_string())))
            .add("cores", fit.executor.as_ref().map(|each| each.cores).or(worker.each.cores))
            .add_usage(worker.gpus != Some(0), context)
            .add("worker-timeout", worker.each.timeout.map(Duration::seconds))
            .add("workers", fit.workers.filter(|_| is_here));
        command.args = flags.0.into_iter().chain(["--".to_owned()]).chain(self.command.iter().map(resolve)).collect();
        command.env = job.plain_variables().map(|(name, text)| (name.clone(), resolve(text))).collect();
    }

    /// A script's result may depend on how many workers and GPUs share its work.
    fn describe(&self, key_inputs: &mut KeyInputs) {
        key_inputs.add("kind", "command");
        key_inputs.add("command", self.command.iter().map(Text::symbolic).collect::<Json>());
        key_inputs.add("workers", self.workers.filter(|&workers| workers > 1));
        key_inputs.add("worker.gpus", self.worker.gpus);
    }
}

/// What stands for the worker's folder until the runner knows it. None of the user's own text may look the same.
fn placeholder(literals: &[&str]) -> String {
    let mut candidates = (0..).map(|number: usize| format!("<worker{}>", "_".repeat(number)));
    candidates.find(|candidate| literals.iter().all(|text| !text.contains(candidate))).expect("the texts are finite")
}
