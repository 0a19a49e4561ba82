//! `train` jobs.

use std::collections::BTreeMap;

use gpuplan_trainer::{DEFAULT_ROUNDS, Roles, check_holdout, check_roles, check_tune, names_rounds, names_threads};
use serde_json::Value as Json;

use super::trainer::{Flags, check_reading, describe_reading, in_blueprint_words};
use super::workload::{Launch, Metrics, Workload};
use super::{CommandLine, Context};
use crate::model::blueprint::{Device, Holdout, JobResult, Text, Train, Unlabelled};
use crate::model::capabilities::Capabilities;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::run::KeyInputs;
use crate::model::sizing::JobResources;

impl Workload for Train {
    fn launch(&self) -> Launch<'_> {
        Launch::Trainer(&self.spread)
    }

    fn inputs(&self) -> Vec<(&'static str, &Text)> {
        let all = [("data", Some(&self.data)), ("eval", self.eval.as_ref()), ("init_model", self.init_model.as_ref())];
        all.into_iter().filter_map(|(key, input)| Some((key, input?))).collect()
    }

    fn inputs_mut(&mut self) -> Vec<(&'static str, &mut Text)> {
        let all =
            [("data", Some(&mut self.data)), ("eval", self.eval.as_mut()), ("init_model", self.init_model.as_mut())];
        all.into_iter().filter_map(|(key, input)| Some((key, input?))).collect()
    }

    fn result(&self) -> JobResult {
        JobResult::Model
    }

    fn result_extension(&self, file: &str) -> Option<Result<&'static str, gpuplan_trainer::Error>> {
        Some(gpuplan_trainer::model_extension(file))
    }

    fn metrics(&self) -> Metrics {
        if self.eval.is_none() && self.holdout.is_none() && self.folds.is_none() {
            return Metrics::NoneHeldOut("add holdout = 0.2, folds = 5 or eval = \"…\"");
        }
        gpuplan_trainer::reported_metrics(objective(self), &params(self)).map_or(Metrics::Any, Metrics::Known)
    }

    fn run_as_trial(&mut self) {
        self.spread.workers.get_or_insert(1);
    }

    fn has_checkpoints(&self) -> bool {
        true
    }

    fn check(&self, job: &KeyPath, _: &Capabilities) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        for problem in gpuplan_trainer::check_settings(objective(self), &params(self)) {
            let key = problem.param.map_or_else(|| job.child("objective"), |param| job.child("params").child(param));
            findings.push(Diagnostic::error(Code::TrainerSetting, problem.message, problem.help).at(key));
        }
        let is_split = self.tune.is_some() || self.folds.is_some() || matches!(self.holdout, Some(Holdout::Share(_)));
        let against_tune =
            self.tune.map(|_| check_tune(self.early_stopping_rounds.is_some(), self.init_model.is_some()));
        for (key, error) in
            check_roles(roles(self), objective(self), is_split).into_iter().chain(against_tune.into_iter().flatten())
        {
            let [message, help] = [error.parts().0, error.parts().1.unwrap_or_default()].map(in_blueprint_words);
            findings.push(Diagnostic::error(Code::TrainerSetting, message, help).at(job.child(key)));
        }
        let held_out =
            [("eval", self.eval.is_some()), ("holdout", self.holdout.is_some()), ("folds", self.folds.is_some())];
        match Vec::from_iter(held_out.iter().filter(|(_, is_given)| *is_given).map(|(key, _)| *key))[..] {
            [] if self.early_stopping_rounds.is_some() && self.tune.is_none() => {
                let help = "add eval = \"…\", or holdout = 0.2";
                let problem = Diagnostic::error(Code::MissingKey, "early stopping needs a table to watch", help);
                findings.push(problem.at(job.child("early_stopping_rounds")));
            }
            [first, second, ..] => {
                let message = format!("`{first}` and `{second}` both say which rows to measure on");
                findings.push(
                    Diagnostic::error(Code::ConflictingKeys, message, "keep one")
                        .at(job.child(second))
                        .also_at(job.child(first)),
                );
            }
            _ => {}
        }
        if let Some((holdout, help)) =
            self.holdout.as_ref().and_then(|given| Some((given, check_holdout(&given.to_string())?)))
        {
            let help = if let Holdout::Share(_) = holdout { "give a share between 0 and 1" } else { help };
            findings.push(
                Diagnostic::error(Code::BadValue, format!("`{holdout}` cannot be held out"), help)
                    .at(job.child("holdout")),
            );
        }
        if let Some(param) = self.params.keys().find(|name| names_rounds(name)).filter(|_| self.rounds.is_some()) {
            let problem =
                Diagnostic::error(Code::ConflictingKeys, format!("`{param}` is another name for `rounds`"), "keep one");
            findings.push(problem.at(job.child("params").child(param)).also_at(job.child("rounds")));
        }
        findings.extend(check_reading(&self.reading, job));
        if self.features.contains(&self.label) {
            let message = format!("the label `{}` cannot also be a feature", self.label);
            findings.push(
                Diagnostic::error(Code::ConflictingKeys, message, "remove it from `features`")
                    .at(job.child("features")),
            );
        }
        findings
    }

    fn resources(&self, key: KeyPath, _: Option<&BTreeMap<String, String>>, _: &mut Vec<Diagnostic>) -> JobResources {
        JobResources::of_trainer(&self.spread, self.reading.threads, self.device.unwrap_or(Device::Auto), key)
    }

    /// Settings that the trainer refuses are reported on their own.
    fn gpu_memory(&self, rows: u64, features: usize) -> Option<gpuplan_trainer::GpuMemory> {
        gpuplan_trainer::estimate_gpu_memory(rows, features, objective(self), &params(self)).ok()
    }

    fn write_command(&self, command: &mut CommandLine, context: &Context<'_>) {
        let resolve = |text| context.resolve(text);
        let mut flags = Flags(vec!["train".to_owned()]);
        flags
            .add("data", [resolve(&self.data)])
            .add("eval", self.eval.as_ref().map(resolve))
            .add("holdout", &self.holdout)
            .add("folds", self.folds)
            .add("label", [&self.label])
            .add("objective", [objective(self)])
            .add("tune", self.tune.map(|_| "auto"))
            .add("rounds", rounds(self))
            .add("param", params(self).iter().map(|(name, value)| format!("{name}={value}")))
            .add("feature", &self.features)
            .add("exclude", &self.exclude)
            .add("text", &self.text_columns)
            .add("weight", &self.weight)
            .add("group", &self.group)
            .add("positive-class", roles(self).positive_class)
            .add("unlabelled", roles(self).skips_unlabelled.then_some("skip"))
            .add("init-model", self.init_model.as_ref().map(resolve))
            .add("early-stopping-rounds", self.early_stopping_rounds)
            // A GPU that is paid for and does not work is a failure, and no reason to take the CPU.
            .add("device", if context.fit.gpus_each > 0 { Some(Device::Cuda) } else { self.device })
            .add_reading(&self.reading)
            .add_spread(&self.reading, &self.spread, context)
            .add_usage(self.device != Some(Device::Cpu), context)
            .add("checkpoint", [&context.checkpoints])
            .add_result("model", context);
        command.args = flags.0;
    }

    /// The device and the numbers of workers and threads are left out, since the model does not depend on them.
    fn describe(&self, key_inputs: &mut KeyInputs) {
        key_inputs.add("kind", "train");
        key_inputs.add("label", self.label.as_str());
        key_inputs.add("objective", objective(self));
        key_inputs.add("tune", self.tune.map(|_| "auto"));
        key_inputs.add("rounds", rounds(self));
        key_inputs.add("features", self.features.as_slice());
        key_inputs.add("exclude", self.exclude.as_slice());
        key_inputs.add("text_columns", self.text_columns.as_slice());
        describe_reading(&self.reading, key_inputs);
        key_inputs.add("weight", self.weight.as_deref());
        key_inputs.add("early_stopping_rounds", self.early_stopping_rounds);
        key_inputs.add("holdout", self.holdout.as_ref().map(ToString::to_string));
        key_inputs.add("folds", self.folds);
        key_inputs.add("group", self.group.as_deref());
        key_inputs.add("positive_class", roles(self).positive_class);
        key_inputs.add("unlabelled", roles(self).skips_unlabelled.then_some("skip"));
        for (name, text) in params(self).into_iter().filter(|(name, _)| !names_threads(name)) {
            key_inputs.add(format!("params.{name}"), text.parse().map_or(Json::String(text), Json::Number));
        }
    }

    fn canonicalize(&self, key_inputs: &mut KeyInputs) {
        let Some((objective, params)) =
            gpuplan_trainer::canonical_settings(objective(self), &params(self), self.tune.is_some())
        else {
            return;
        };
        key_inputs.0.retain(|path, _| !path.starts_with("params."));
        key_inputs.add("objective", objective);
        for (name, value) in params {
            match value.parse::<u32>() {
                Ok(rounds) if gpuplan_trainer::names_rounds(name) => key_inputs.add("rounds", rounds),
                _ => key_inputs.add(format!("params.{name}"), value),
            }
        }
    }
}

pub fn objective(train: &Train) -> &str {
    train.objective.as_deref().unwrap_or("reg:squarederror")
}

/// `None` if a parameter gives them, or tuning chooses them.
fn rounds(train: &Train) -> Option<u32> {
    let is_default = train.tune.is_none() && !train.params.keys().any(|name| names_rounds(name));
    train.rounds.or(is_default.then_some(DEFAULT_ROUNDS))
}

pub fn roles(train: &Train) -> Roles<'_> {
    Roles {
        label: &train.label,
        weight: train.weight.as_deref(),
        group: train.group.as_deref(),
        features: &train.features,
        exclude: &train.exclude,
        text: &train.text_columns,
        positive_class: train.positive_class.as_ref().map(|class| class.0.as_str()),
        skips_unlabelled: train.unlabelled == Some(Unlabelled::Skip),
    }
}

/// The parameters as the trainer's command line takes them.
pub fn params(train: &Train) -> Vec<(String, String)> {
    train.params.iter().map(|(name, value)| (name.clone(), param_text(value))).collect()
}

fn param_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        // So that `1.0` and `1` are one value.
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Json::Array(items) => items.iter().map(param_text).collect::<Vec<_>>().join(","),
        Json::Object(entries) => {
            let mut entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{key}:{}", param_text(value))).collect();
            entries.sort();
            entries.join(",")
        }
        other => other.to_string(),
    }
}
