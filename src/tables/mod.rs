//! Holds `train` and `predict` jobs to the start of their tables, and to their models.

mod local;
mod remote;

use std::collections::HashSet;
use std::rc::Rc;

use gpuplan_trainer::{Error, Files, Survey};

pub use self::local::check_local;
pub use self::remote::check_remote;
use crate::blueprint::{Holdout, JobResult, Predict, Reading, Reference, Text, Train, Work};
use crate::desired::Desired;
use crate::diagnostic::{Code, Diagnostic, KeyPath, closest};
use crate::job::trainer::{in_blueprint_words, objective, params, roles};

const MOST_LISTED: usize = 12;
/// A model has to be read whole, and `validate` must stay instant.
const MAX_MODEL_BYTES: u64 = 16 << 20;

/// The size of a training table.
#[derive(Clone, Copy, Debug)]
pub struct TableSize {
    /// Exact for a small table or a few Parquet files, and otherwise estimated from a sample.
    pub rows: u64,
    pub features: usize,
}

/// Gives the files of a job's input, by the job's name and the input's key. `None` if they cannot be looked into.
type Open<'a> = &'a dyn Fn(&str, &str, &Text) -> Option<Result<Files, Error>>;

struct Checker<'a> {
    desired: &'a Desired,
    open: Open<'a>,
    name: &'a str,
    findings: Vec<Diagnostic>,
}

/// Also gives a train job's size.
fn check_job(desired: &Desired, name: &str, open: Open<'_>) -> (Vec<Diagnostic>, Option<TableSize>) {
    let mut checker = Checker { desired, open, name, findings: Vec::new() };
    let size = match &desired.jobs[name].definition.work {
        Work::Train(train) => checker.train(train),
        Work::Predict(predict) => checker.predict(predict).and(None),
        Work::Spark(_) => None,
    };
    (checker.findings, size)
}

impl Checker<'_> {
    fn train(&mut self, train: &Train) -> Option<TableSize> {
        let data = Rc::new(self.survey("data", &train.data, &roles(train).expected(), &train.reading)?);
        let key = KeyPath::job(self.name);
        let mut named = vec![(key.child("label"), &train.label)];
        named.extend(train.weight.iter().map(|name| (key.child("weight"), name)));
        named.extend(train.group.iter().map(|name| (key.child("group"), name)));
        let has_targets = self.require(&data, named);
        if let Some(Holdout::From { column, .. }) = &train.holdout {
            self.require(&data, [(key.child("holdout").child("column"), column)]);
        }
        for (list, names) in
            [("features", &train.features), ("exclude", &train.exclude), ("text_columns", &train.text_columns)]
        {
            self.require(&data, names.iter().enumerate().map(|(index, name)| (key.child(list).child(index), name)));
        }
        // An earlier model brings its own classes.
        let has_targets = has_targets && train.init_model.is_none();
        if has_targets {
            self.refuse("data", data.check_rows(roles(train), objective(train), &params(train)));
        }

        let earlier = train.init_model.as_ref().and_then(|model| self.model("init_model", model));
        earlier.iter().for_each(|features| self.require_features("data", &data, features, "`init_model`"));
        let features = earlier.unwrap_or_else(|| Features::of_training(train, Rc::clone(&data)));
        let expected = [roles(train).expected(), features.columns.clone()].concat();
        if let Some(eval) = train.eval.as_ref().and_then(|eval| self.survey("eval", eval, &expected, &train.reading)) {
            self.require_features("eval", &eval, &features, "training");
            let targets = [&train.label].into_iter().chain(&train.group).map(|name| (key.child("eval"), name));
            if has_targets && self.require(&eval, targets) {
                let roles = gpuplan_trainer::Roles {
                    weight: roles(train).weight.filter(|name| has(&eval, name)),
                    ..roles(train)
                };
                self.refuse("eval", eval.check_rows(roles, objective(train), &params(train)));
            }
        }
        Some(TableSize { rows: data.rows().ok()?, features: features.columns.len() })
    }

    fn predict(&mut self, predict: &Predict) -> Option<()> {
        let features = self.model("model", &predict.model);
        let key = KeyPath::job(self.name);
        let kept = predict.keep.iter().enumerate().map(|(index, name)| (key.child("keep").child(index), name));
        let targets = [("label", &predict.label), ("weight", &predict.weight), ("group", &predict.group)];
        let named = Vec::from_iter(
            kept.chain(targets.iter().filter_map(|(role, name)| Some((key.child(*role), name.as_ref()?)))),
        );
        let expected =
            named.iter().map(|(_, name)| *name).chain(features.iter().flat_map(|features| &features.columns));
        let data = self.survey("data", &predict.data, &Vec::from_iter(expected.cloned()), &predict.reading)?;
        self.require(&data, named);
        features.map(|features| self.require_features("data", &data, &features, "the model"))
    }

    /// What a model reads, be it a file or another job's result. That job's own mistakes are reported with it.
    fn model(&mut self, key: &str, model: &Text) -> Option<Features> {
        let Some((Reference::Job(job, JobResult::Model), "")) = model.split_reference() else {
            let files = (self.open)(self.name, key, model)?;
            let files = self.refuse(key, files).filter(|files| files.bytes() <= MAX_MODEL_BYTES)?;
            return Some(Features { columns: self.refuse(key, files.model_columns())?, inferred_from: None });
        };
        let (name, upstream) = self.desired.jobs.get_key_value(job)?;
        // In a cycle, which is reported elsewhere, this would not end.
        let is_earlier = self.desired.jobs.get_index_of(job) < self.desired.jobs.get_index_of(self.name);
        let (Work::Train(train), true) = (&upstream.definition.work, is_earlier) else { return None };
        let mut other = Checker { name, findings: Vec::new(), ..*self };
        match &train.init_model {
            Some(earlier) => other.model("init_model", earlier),
            None => Some(Features::of_training(
                train,
                other.survey("data", &train.data, &roles(train).expected(), &train.reading)?.into(),
            )),
        }
    }

    fn survey(&mut self, key: &str, input: &Text, expected: &[String], reading: &Reading) -> Option<Survey> {
        let reading = gpuplan_trainer::Reading {
            columns: &reading.columns,
            na: reading.na_values.iter().map(|word| word.0.clone()).collect(),
            decimal: reading.decimal.map(|mark| mark.name()),
            date_format: reading.date_format.as_deref(),
        };
        let survey = (self.open)(self.name, key, input)?.and_then(|files| Survey::open(files, expected, &reading));
        self.refuse(key, survey)
    }

    /// Reports what the trainer would refuse.
    fn refuse<T>(&mut self, key: &str, outcome: Result<T, Error>) -> Option<T> {
        let folder = format!("{}/", self.desired.folder.display());
        let report = |error: Error| {
            let (message, help) = error.parts();
            let (message, help) = (message.replace(&folder, ""), help.unwrap_or("correct the file"));
            let problem = Diagnostic::error(Code::BadTable, in_blueprint_words(&message), in_blueprint_words(help));
            self.findings.push(problem.at(KeyPath::job(self.name).child(key)));
        };
        outcome.map_err(report).ok()
    }

    /// Returns whether `table` has all columns that are `named`.
    fn require<'n>(&mut self, table: &Survey, named: impl IntoIterator<Item = (KeyPath, &'n String)>) -> bool {
        let before = self.findings.len();
        for (key, name) in named.into_iter().filter(|(_, name)| !has(table, name)) {
            let message = format!("the table has no column `{name}`");
            self.findings.push(Diagnostic::error(Code::UnknownColumn, message, help(name, table.columns())).at(key));
        }
        self.findings.len() == before
    }

    fn require_features(&mut self, key: &str, table: &Survey, features: &Features, user: &str) {
        let lacking = features.columns.iter().filter(|name| !has(table, name) && !features.may_leave_out(name));
        let lacking = Vec::from_iter(lacking.take(MOST_LISTED).cloned());
        if let Some(first) = lacking.first() {
            let message = format!("the table has no column {}, which {user} needs", listed(&lacking));
            let guess = closest(first, table.columns().iter().map(String::as_str))
                .map(|meant| format!("if `{meant}` is that column, rename it"));
            let help = guess.unwrap_or_else(|| "add it, or leave it out of training with `exclude`".to_owned());
            self.findings
                .push(Diagnostic::error(Code::UnknownColumn, message, help).at(KeyPath::job(self.name).child(key)));
        }
    }
}

fn has(table: &Survey, name: &str) -> bool {
    table.expand(&[name.to_owned()]).first().is_none_or(|name| table.columns().contains(name))
}

fn help(name: &str, columns: &[String]) -> String {
    match closest(name, columns.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("it has {}; if it has no header, name its columns in `columns`", listed(columns)),
    }
}

fn listed(columns: &[String]) -> String {
    let shown: Vec<String> = columns.iter().take(MOST_LISTED).map(|column| format!("`{column:.60}`")).collect();
    let rest = columns.len() - shown.len();
    shown.join(", ") + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
}

/// The columns that a model reads, or will once it is trained.
struct Features {
    columns: Vec<String>,
    /// The training table, if they are all that it has: it then decides which are identifiers.
    inferred_from: Option<Rc<Survey>>,
}

impl Features {
    fn of_training(train: &Train, data: Rc<Survey>) -> Self {
        if !train.features.is_empty() {
            let columns = data.expand(&train.features).into_iter().filter(|name| has(&data, name)).collect();
            return Self { columns, inferred_from: None };
        }
        let excluded = data.expand(&train.exclude);
        let others: HashSet<&String> =
            [&train.label].into_iter().chain(&train.weight).chain(&train.group).chain(&excluded).collect();
        let columns = data.columns().iter().filter(|column| !others.contains(column)).cloned().collect();
        Self { columns, inferred_from: Some(data) }
    }

    fn may_leave_out(&self, column: &str) -> bool {
        self.inferred_from.as_ref().is_some_and(|data| data.looks_like_identifier(column))
    }
}
