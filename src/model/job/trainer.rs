//! What the kinds of job that run the trainer share.

use std::sync::LazyLock;

use gpuplan_trainer::check_date_format;
use regex_lite::{Captures, Regex};
use serde_json::Value as Json;

use super::Context;
use crate::model::blueprint::{Duration, Reading, Workers};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::run::KeyInputs;

/// Relative to the trainer's working folder. The target moves it to the attempt's output.
pub const OUTPUT_FOLDER: &str = "output";

/// A message of the trainer's, with a job's keys in place of its flags. What it quotes stays as it is.
pub fn in_blueprint_words(message: &str) -> String {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        let flags = "category-codes|column|date-format|decimal|eval|exclude|feature|folds|group|holdout|init-model|keep|\
                     early-stopping-rounds|label|na|objective|positive-class|rounds|text|threads|tune|unlabelled|\
                     weight|workers";
        Regex::new(&format!(r"`[^`]*`|\B--({flags})\b(?: (skip|point|comma|%[%/a-zA-Z]+))?"))
            .expect("the pattern is valid")
    });
    let reword = |found: &Captures<'_>| {
        let key = match found.get(1).map(|flag| flag.as_str()) {
            None => return found[0].to_owned(),
            Some("column") => "columns".to_owned(),
            Some("feature") => "features".to_owned(),
            Some("na") => "na_values".to_owned(),
            Some("text") => "text_columns".to_owned(),
            Some(flag) => flag.replace('-', "_"),
        };
        found.get(2).map_or(format!("`{key}`"), |value| format!("`{key} = \"{}\"`", value.as_str()))
    };
    FLAG.replace_all(message, reword).into_owned()
}

/// Builds `--flag=value` arguments, the one form in which any value stays a value.
pub struct Flags(pub Vec<String>);

impl Flags {
    pub fn add<T: std::fmt::Display>(&mut self, flag: &str, values: impl IntoIterator<Item = T>) -> &mut Self {
        self.0.extend(values.into_iter().map(|value| format!("--{flag}={value}")));
        self
    }

    pub fn add_switch(&mut self, flag: &str, is_on: bool) -> &mut Self {
        self.0.extend(is_on.then(|| format!("--{flag}")));
        self
    }

    pub fn add_reading(&mut self, Reading { columns, na_values, decimal, date_format, .. }: &Reading) -> &mut Self {
        self.add("column", columns)
            .add("na", na_values.iter().map(|word| &word.0))
            .add("decimal", decimal.map(|mark| mark.name()))
            .add("date-format", date_format)
    }

    /// On this machine, only the worker itself can tell whether it has a GPU.
    pub fn add_usage(&mut self, may_take_gpus: bool, context: &Context<'_>) -> &mut Self {
        if context.fit.gpus_each > 0 || (may_take_gpus && context.capabilities.is_local) {
            self.add("gpu-usage", [&context.records])
                .add("gpu-idle-timeout", context.job.gpu_idle_timeout.map(Duration::seconds));
        }
        self
    }

    pub fn add_result(&mut self, flag: &str, context: &Context<'_>) -> &mut Self {
        let folder = if context.capabilities.trainer.writes_to_store {
            context.output.to_string()
        } else {
            OUTPUT_FOLDER.to_owned()
        };
        self.add(flag, context.result_file.as_ref().map(|file| format!("{folder}/{file}"))).add("format", ["json"])
    }

    pub fn add_spread(
        &mut self,
        reading: &Reading,
        spread: &Workers,
        Context { capabilities, fit, .. }: &Context<'_>,
    ) -> &mut Self {
        let cores = fit.executor.as_ref().map(|worker| worker.cores).filter(|_| capabilities.trainer.limits_threads);
        self.add("threads", reading.threads.or(cores))
            .add("worker-timeout", spread.worker.timeout.map(Duration::seconds))
            .add("workers", fit.workers.filter(|_| capabilities.trainer.starts_workers))
    }
}

pub fn runtime(algorithm: u32) -> String {
    format!("trainer algorithm {algorithm}")
}

pub fn describe_reading(reading: &Reading, key_inputs: &mut KeyInputs) {
    key_inputs.add("runtime", runtime(gpuplan_trainer::ALGORITHM_VERSION));
    key_inputs.add("columns", reading.columns.as_slice());
    key_inputs.add("na_values", reading.na_values.iter().map(|word| word.0.as_str()).collect::<Json>());
    key_inputs.add("decimal", reading.decimal.map(|mark| mark.name()));
    key_inputs.add("date_format", reading.date_format.as_deref());
}

pub fn check_reading(reading: &Reading, job: &KeyPath) -> Option<Diagnostic> {
    let format = reading.date_format.as_ref()?;
    let message = format!("`{format}` gives no order of day, month and year");
    Some(Diagnostic::error(Code::BadValue, message, check_date_format(format)?).at(job.child("date_format")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_keys_but_not_within_names_or_values() {
        assert_eq!(
            in_blueprint_words(
                "a--na.csv: `--text`; give it to --na, --unlabelled skip or --date-format %d/%m/%Y or so"
            ),
            "a--na.csv: `--text`; give it to `na_values`, `unlabelled = \"skip\"` or `date_format = \"%d/%m/%Y\"` or so"
        );
    }
}
