//! `train` and `predict` jobs.

use std::sync::LazyLock;

use gpuplan_trainer::{DEFAULT_ROUNDS, Roles, names_rounds, names_threads};
use regex_lite::{Captures, Regex};
use serde_json::Value as Json;

use super::Context;
use crate::blueprint::{Duration, Predict, Reading, Train, Unlabelled, Workers};
use crate::desired::Target;
use crate::run::KeyInputs;

/// Relative to the trainer's working folder. The target moves it to the attempt's output.
pub const OUTPUT_FOLDER: &str = "output";

pub fn objective(train: &Train) -> &str {
    train.objective.as_deref().unwrap_or("reg:squarederror")
}

/// `None` if a parameter gives them.
fn rounds(train: &Train) -> Option<u32> {
    train.rounds.or((!train.params.keys().any(|name| names_rounds(name))).then_some(DEFAULT_ROUNDS))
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

/// A message of the trainer's, with a job's keys in place of its flags. What it quotes stays as it is.
pub fn in_blueprint_words(message: &str) -> String {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        let flags = "category-codes|column|date-format|decimal|eval|exclude|feature|folds|group|holdout|init-model|keep|\
                     label|na|objective|positive-class|rounds|text|threads|unlabelled|weight|workers";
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

/// Builds `--flag=value` arguments, the one form in which any value stays a value.
struct Flags(Vec<String>);

impl Flags {
    fn add<T: std::fmt::Display>(&mut self, flag: &str, values: impl IntoIterator<Item = T>) -> &mut Self {
        self.0.extend(values.into_iter().map(|value| format!("--{flag}={value}")));
        self
    }

    fn add_switch(&mut self, flag: &str, is_on: bool) -> &mut Self {
        self.0.extend(is_on.then(|| format!("--{flag}")));
        self
    }

    fn add_reading(&mut self, Reading { columns, na_values, decimal, date_format, .. }: &Reading) -> &mut Self {
        self.add("column", columns)
            .add("na", na_values.iter().map(|word| &word.0))
            .add("decimal", decimal.map(|mark| mark.name()))
            .add("date-format", date_format)
    }

    /// A pod has nothing beside the trainer that could move its result, so there it goes straight to the store.
    fn add_result(&mut self, flag: &str, file: Option<String>, context: &Context<'_>) -> &mut Self {
        let folder = if let Target::Kubernetes(_) = context.target {
            context.output.to_string()
        } else {
            OUTPUT_FOLDER.to_owned()
        };
        self.add(flag, file.map(|file| format!("{folder}/{file}"))).add("format", ["json"])
    }

    fn add_spread(
        &mut self,
        reading: &Reading,
        spread: &Workers,
        Context { target, fit, .. }: &Context<'_>,
    ) -> &mut Self {
        // YARN does not hold a worker to its cores, and several may share a node. A pod's limit speaks for itself.
        let on_yarn = matches!(target, Target::Emr(_) | Target::Existing(_));
        let cores = fit.executor.as_ref().map(|worker| worker.cores).filter(|_| on_yarn);
        self.add("threads", reading.threads.or(cores))
            .add("worker-timeout", spread.worker.timeout.map(Duration::seconds))
            .add("workers", fit.workers.filter(|_| matches!(target, Target::Local { .. })))
    }
}

pub fn train_args(train: &Train, result_file: Option<String>, context: &Context<'_>) -> Vec<String> {
    let resolve = |text| context.resolve(text);
    let mut flags = Flags(vec!["train".to_owned()]);
    flags
        .add("data", [resolve(&train.data)])
        .add("eval", train.eval.as_ref().map(resolve))
        .add("holdout", &train.holdout)
        .add("folds", train.folds)
        .add("label", [&train.label])
        .add("objective", [objective(train)])
        .add("rounds", rounds(train))
        .add("param", params(train).iter().map(|(name, value)| format!("{name}={value}")))
        .add("feature", &train.features)
        .add("exclude", &train.exclude)
        .add("text", &train.text_columns)
        .add("weight", &train.weight)
        .add("group", &train.group)
        .add("positive-class", roles(train).positive_class)
        .add("unlabelled", roles(train).skips_unlabelled.then_some("skip"))
        .add("init-model", train.init_model.as_ref().map(resolve))
        .add("early-stopping-rounds", train.early_stopping_rounds)
        .add("device", train.device)
        .add_reading(&train.reading)
        .add_spread(&train.reading, &train.spread, context)
        .add("checkpoint", [&context.checkpoints])
        .add_result("model", result_file, context);
    flags.0
}

pub fn predict_args(predict: &Predict, result_file: Option<String>, context: &Context<'_>) -> Vec<String> {
    let resolve = |text| context.resolve(text);
    let mut flags = Flags(vec!["predict".to_owned()]);
    flags
        .add("model", [resolve(&predict.model)])
        .add("data", [resolve(&predict.data)])
        .add("keep", &predict.keep)
        .add_switch("contributions", predict.contributions)
        .add("label", &predict.label)
        .add("weight", &predict.weight)
        .add("group", &predict.group)
        .add_switch("category-codes", predict.category_codes)
        .add_reading(&predict.reading)
        .add_spread(&predict.reading, &predict.spread, context)
        .add_result("out", result_file, context);
    flags.0
}

/// The device and the numbers of workers and threads are left out, since the model does not depend on them.
pub fn describe_train(train: &Train, key_inputs: &mut KeyInputs) {
    key_inputs.add("kind", "train");
    key_inputs.add("label", train.label.as_str());
    key_inputs.add("objective", objective(train));
    key_inputs.add("rounds", rounds(train));
    key_inputs.add("features", train.features.as_slice());
    key_inputs.add("exclude", train.exclude.as_slice());
    key_inputs.add("text_columns", train.text_columns.as_slice());
    describe_reading(&train.reading, key_inputs);
    key_inputs.add("weight", train.weight.as_deref());
    key_inputs.add("early_stopping_rounds", train.early_stopping_rounds);
    key_inputs.add("holdout", train.holdout.as_ref().map(ToString::to_string));
    key_inputs.add("folds", train.folds);
    key_inputs.add("group", train.group.as_deref());
    key_inputs.add("positive_class", roles(train).positive_class);
    key_inputs.add("unlabelled", roles(train).skips_unlabelled.then_some("skip"));
    for (name, text) in params(train).into_iter().filter(|(name, _)| !names_threads(name)) {
        key_inputs.add(format!("params.{name}"), text.parse().map_or(Json::String(text), Json::Number));
    }
}

pub fn describe_predict(predict: &Predict, key_inputs: &mut KeyInputs) {
    key_inputs.add("kind", "predict");
    key_inputs.add("keep", predict.keep.as_slice());
    key_inputs.add("contributions", predict.contributions.then_some(true));
    key_inputs.add("label", predict.label.as_deref());
    key_inputs.add("weight", predict.weight.as_deref());
    key_inputs.add("group", predict.group.as_deref());
    key_inputs.add("category_codes", predict.category_codes.then_some(true));
    describe_reading(&predict.reading, key_inputs);
}

pub fn runtime(algorithm: u32) -> String {
    format!("trainer algorithm {algorithm}")
}

fn describe_reading(reading: &Reading, key_inputs: &mut KeyInputs) {
    key_inputs.add("runtime", runtime(gpuplan_trainer::ALGORITHM_VERSION));
    key_inputs.add("columns", reading.columns.as_slice());
    key_inputs.add("na_values", reading.na_values.iter().map(|word| word.0.as_str()).collect::<Json>());
    key_inputs.add("decimal", reading.decimal.map(|mark| mark.name()));
    key_inputs.add("date_format", reading.date_format.as_deref());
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
