//! What a job does, on any platform: it writes down what it was made from, so that a stale result shows.

use serde_json::{Value as Json, json};

use super::blueprint::{BOOTSTRAP, Blueprint, Cluster, INPUT, Site, TABLE};
use super::cloud::State;
use super::identity::Run;
use super::ledger::Promise;
use super::searches::{rmse, trial_lineage};
use crate::model::blueprint::JobResult;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::Sizes;
use crate::model::stack::Folder;

/// One try of a job, which has read its input.
pub struct Work {
    run: Run,
    result: Location,
    lineage: String,
    is_measured: bool,
}

/// The first word in `text` that starts like this.
pub fn word<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    let rest = &text[text.find(start)?..];
    rest.split(|character: char| !character.is_ascii_alphanumeric() && !"-/:.".contains(character)).next()
}

fn lineage(variant: &str, settings: &str, input: &str) -> String {
    format!("{variant} with [{settings}] of ({input})")
}

/// What `fit` must have been made from, for it to be the result of this blueprint.
pub fn expected_lineage(blueprint: Blueprint, state: &State) -> String {
    let settings = match blueprint.site {
        Site::Emr { cluster: Cluster::WithBootstrap, .. } => state.s3.text(&BOOTSTRAP.parse().unwrap()).unwrap(),
        Site::Emr { cluster: Cluster::WithSparkSetting, .. } => "setting-1".to_owned(),
        _ => String::new(),
    };
    let (etl, fit) = blueprint.arguments;
    let table = lineage(&format!("variant-{etl}"), &settings, &state.s3.text(&INPUT.parse().unwrap()).unwrap());
    lineage(&format!("variant-{fit}"), if blueprint.trains { "" } else { &settings }, &table)
}

/// A result's maker, and its lineage.
pub fn read_result(text: &str) -> (Run, &str) {
    let (maker, lineage) = text.split_once('\n').unwrap();
    (Run::at(maker).unwrap(), lineage)
}

/// An attempt that has yet to be given up must find the upload that its command names.
fn check_application(state: &mut State, run: &Run, command: &str) {
    let uploads = run.identity.stack().folder(Folder::Uploads).to_string();
    let application = word(command, &uploads).filter(|uri| uri.ends_with(".py"));
    let is_gone = application.is_some_and(|uri| !state.s3.has(&uri.parse().unwrap()));
    if is_gone && state.s3.has(&run.record("claim.json")) && state.recorded_status(run).is_none() {
        state.ledger.violation(Promise::Ownership, format!("the application of {run} was deleted"));
    }
}

impl Work {
    /// `command` is its script or its manifest, and `settings` are its cluster's. `None` if its input is missing.
    pub fn begin(state: &mut State, run: &Run, command: &str, settings: &str) -> Option<Self> {
        check_application(state, run, command);
        let table = word(command, TABLE).map(|uri| uri.parse::<Location>().unwrap());
        let input = match run.at.job.as_str() {
            "etl" => state.s3.text(&INPUT.parse().unwrap())?,
            "fit" => {
                let output = || {
                    let etl = Run::of(run.identity, word(command, "/outputs/etl/").unwrap()).unwrap();
                    etl.result(JobResult::Output)
                };
                let files = state.s3.texts(&table.clone().unwrap_or_else(output));
                read_result(files.first()?).1.to_owned()
            }
            "score" => {
                let fit =
                    Run::of(run.identity, word(command, "/outputs/fit/").unwrap().trim_end_matches("/model.json"));
                let fit = fit.unwrap();
                let model = state.s3.text(&fit.result(JobResult::Model));
                state.check_scored_model(run, &fit, model.as_deref());
                read_result(&model?).1.to_owned()
            }
            _ => String::new(),
        };
        let trains = command.contains("--rounds=");
        let result = match table.filter(|_| run.at.job == "etl") {
            Some(table) => table.join("part"),
            None if run.at.job == "score" => run.result(JobResult::Predictions),
            None if trains => run.result(JobResult::Model),
            // As with Spark, no two runs give their files the same name.
            None => run.result(JobResult::Output).join(format!("part-{}-{}", run.at.id, fastrand::u16(..))),
        };
        // The trainer's model does not depend on where it runs.
        let settings = if trains { "" } else { settings };
        let mut lineage = lineage(word(command, "variant-").unwrap_or_default(), settings, &input);
        if let Some((_, seed)) = command.split_once("--param=seed=") {
            lineage = trial_lineage(&lineage, seed[..1].parse().unwrap());
            state.searches.tried.insert(lineage.clone());
        }
        Some(Self { run: run.clone(), result, lineage, is_measured: !trains && run.at.job != "score" })
    }

    /// The line that the trainer prints.
    pub fn report(&self) -> Option<Json> {
        let metrics = json!({ "rmse": rmse(&self.lineage) });
        (self.run.at.job == "fit").then(|| json!({ "device": "cpu", "metrics": metrics, "metrics_on": "holdout" }))
    }

    pub fn write(&self, state: &mut State) {
        let maker = self.run.result(JobResult::Output);
        let text = format!("{maker}\n{}", self.lineage);
        let sizes = Sizes { sizes: vec![Some(if self.result.is_within(&maker) { text.len() as u64 } else { 0 })] };
        state.s3.write(self.result.key(), text.into());
        if self.is_measured {
            state.s3.write(self.run.record("sizes.json").key(), sizes.encode());
        }
    }
}
