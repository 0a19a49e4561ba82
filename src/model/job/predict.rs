//! `predict` jobs.

use std::collections::BTreeMap;

use super::trainer::{Flags, check_reading, describe_reading};
use super::workload::{Launch, Metrics, Workload};
use super::{CommandLine, Context};
use crate::model::blueprint::{Device, JobResult, Predict, Text};
use crate::model::capabilities::Capabilities;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::run::KeyInputs;
use crate::model::sizing::JobResources;

impl Workload for Predict {
    fn launch(&self) -> Launch<'_> {
        Launch::Trainer(&self.spread)
    }

    fn inputs(&self) -> Vec<(&'static str, &Text)> {
        vec![("model", &self.model), ("data", &self.data)]
    }

    fn inputs_mut(&mut self) -> Vec<(&'static str, &mut Text)> {
        vec![("model", &mut self.model), ("data", &mut self.data)]
    }

    fn result(&self) -> JobResult {
        JobResult::Predictions
    }

    fn result_extension(&self, file: &str) -> Option<Result<&'static str, gpuplan_trainer::Error>> {
        Some(gpuplan_trainer::predictions_extension(file))
    }

    fn metrics(&self) -> Metrics {
        if self.label.is_some() { Metrics::Any } else { Metrics::NoneHeldOut("add label = \"…\"") }
    }

    fn run_as_trial(&mut self) {
        self.spread.workers.get_or_insert(1);
    }

    fn check(&self, job: &KeyPath, _: &Capabilities) -> Vec<Diagnostic> {
        let given = [("weight", &self.weight), ("group", &self.group)].into_iter().filter(|(_, name)| name.is_some());
        let needs_label = |(key, _): (&str, _)| {
            let message = format!("`{key}` is for the metrics, which need the true values");
            Diagnostic::error(Code::MissingKey, message, "add label = \"…\"").at(job.child(key))
        };
        given.filter(|_| self.label.is_none()).map(needs_label).chain(check_reading(&self.reading, job)).collect()
    }

    fn resources(&self, key: KeyPath, _: Option<&BTreeMap<String, String>>, _: &mut Vec<Diagnostic>) -> JobResources {
        JobResources::of_trainer(&self.spread, self.reading.threads, Device::Cpu, key)
    }

    fn write_command(&self, command: &mut CommandLine, context: &Context<'_>) {
        let resolve = |text| context.resolve(text);
        let mut flags = Flags(vec!["predict".to_owned()]);
        flags
            .add("model", [resolve(&self.model)])
            .add("data", [resolve(&self.data)])
            .add("keep", &self.keep)
            .add_switch("contributions", self.contributions)
            .add("label", &self.label)
            .add("weight", &self.weight)
            .add("group", &self.group)
            .add_switch("category-codes", self.category_codes)
            .add_reading(&self.reading)
            .add_spread(&self.reading, &self.spread, context)
            .add_result("out", context);
        command.args = flags.0;
    }

    fn describe(&self, key_inputs: &mut KeyInputs) {
        key_inputs.add("kind", "predict");
        key_inputs.add("keep", self.keep.as_slice());
        key_inputs.add("contributions", self.contributions.then_some(true));
        key_inputs.add("label", self.label.as_deref());
        key_inputs.add("weight", self.weight.as_deref());
        key_inputs.add("group", self.group.as_deref());
        key_inputs.add("category_codes", self.category_codes.then_some(true));
        describe_reading(&self.reading, key_inputs);
    }
}
