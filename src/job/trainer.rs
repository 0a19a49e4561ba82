//! `train` and `predict` jobs.

use serde_json::Value as Json;

use super::Context;
use crate::blueprint::{Duration, JobResult, Predict, Reading, Train, Workers};
use crate::desired::Target;
use crate::run::Ingredients;

/// Relative to the trainer's working folder. The target moves it to the attempt's output.
pub const OUTPUT_FOLDER: &str = "output";

pub fn objective(train: &Train) -> &str {
    train.objective.as_deref().unwrap_or("reg:squarederror")
}

fn rounds(train: &Train) -> u32 {
    train.rounds.unwrap_or(100)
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

    fn add_reading(&mut self, Reading { columns, na_values, decimal, .. }: &Reading) -> &mut Self {
        self.add("column", columns)
            .add("na", na_values.iter().map(|word| &word.0))
            .add("decimal", decimal.map(|mark| mark.name()))
    }

    /// A pod has nothing beside the trainer that could move its result, so there it goes straight to the store.
    fn add_result(&mut self, flag: &str, result: JobResult, context: &Context<'_>) -> &mut Self {
        let folder = if let Target::Kubernetes(_) = context.target {
            context.output.to_string()
        } else {
            OUTPUT_FOLDER.to_owned()
        };
        self.add(flag, result.file().map(|file| format!("{folder}/{file}")))
    }

    fn add_spread(
        &mut self,
        reading: &Reading,
        spread: &Workers,
        Context { target, fit, .. }: &Context<'_>,
    ) -> &mut Self {
        // YARN does not hold a worker to its cores, and several may share a node. A pod's limit speaks for itself.
        let on_yarn = matches!(target, Target::Emr(_) | Target::Borrowed(_));
        let cores = fit.executor.as_ref().map(|worker| worker.cores).filter(|_| on_yarn);
        self.add("threads", reading.threads.or(cores))
            .add("worker-timeout", spread.worker.timeout.map(Duration::seconds))
            .add("workers", fit.workers.filter(|_| matches!(target, Target::Local { .. })))
    }
}

pub fn train_args(train: &Train, context: &Context<'_>) -> Vec<String> {
    let resolve = |text| context.resolve(text);
    let mut flags = Flags(vec!["train".to_owned()]);
    flags
        .add("data", [resolve(&train.data)])
        .add("eval", train.eval.as_ref().map(resolve))
        .add("label", [&train.label])
        .add("objective", [objective(train)])
        .add("rounds", [rounds(train)])
        .add("param", params(train).iter().map(|(name, value)| format!("{name}={value}")))
        .add("feature", &train.features)
        .add("exclude", &train.exclude)
        .add("text", &train.text_columns)
        .add("weight", &train.weight)
        .add("early-stopping-rounds", train.early_stopping_rounds)
        .add("device", train.device)
        .add_reading(&train.reading)
        .add_spread(&train.reading, &train.spread, context)
        .add("checkpoint", [&context.checkpoints])
        .add_result("model", JobResult::Model, context)
        .add("format", ["json"]);
    flags.0
}

pub fn predict_args(predict: &Predict, context: &Context<'_>) -> Vec<String> {
    let resolve = |text| context.resolve(text);
    let mut flags = Flags(vec!["predict".to_owned()]);
    flags
        .add("model", [resolve(&predict.model)])
        .add("data", [resolve(&predict.data)])
        .add("keep", &predict.keep)
        .add_reading(&predict.reading)
        .add_spread(&predict.reading, &predict.spread, context)
        .add_result("out", JobResult::Predictions, context);
    flags.0
}

/// The device and the numbers of workers and threads are left out, since the model does not depend on them.
pub fn describe_train(train: &Train, ingredients: &mut Ingredients) {
    ingredients.add("kind", "train");
    ingredients.add("label", train.label.as_str());
    ingredients.add("objective", objective(train));
    ingredients.add("rounds", rounds(train));
    ingredients.add("features", train.features.as_slice());
    ingredients.add("exclude", train.exclude.as_slice());
    ingredients.add("text_columns", train.text_columns.as_slice());
    describe_reading(&train.reading, ingredients);
    ingredients.add("weight", train.weight.as_deref());
    ingredients.add("early_stopping_rounds", train.early_stopping_rounds);
    for (name, text) in params(train) {
        ingredients.add(format!("params.{name}"), text.parse().map_or(Json::String(text), Json::Number));
    }
}

pub fn describe_predict(predict: &Predict, ingredients: &mut Ingredients) {
    ingredients.add("kind", "predict");
    ingredients.add("keep", predict.keep.as_slice());
    describe_reading(&predict.reading, ingredients);
}

pub fn runtime(algorithm: u32) -> String {
    format!("trainer algorithm {algorithm}")
}

fn describe_reading(reading: &Reading, ingredients: &mut Ingredients) {
    ingredients.add("runtime", runtime(gpuplan_trainer::ALGORITHM_VERSION));
    ingredients.add("columns", reading.columns.as_slice());
    ingredients.add("na_values", reading.na_values.iter().map(|word| word.0.as_str()).collect::<Json>());
    ingredients.add("decimal", reading.decimal.map(|mark| mark.name()));
}
