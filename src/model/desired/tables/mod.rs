//! Holds `train` and `predict` jobs to the start of their tables, and to their models.

mod local;

use std::collections::HashSet;
use std::rc::Rc;

use gpuplan_trainer::{Error, Files, Labels, Prospect, Roles, SavedModel, TablePreview};

pub use self::local::{check_local, files as local_files};
use super::{Desired, Job};
use crate::model::blueprint::{Holdout, JobResult, Predict, Reading, Reference, Text, Train, Work};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked, closest};
use crate::model::job::trainer::in_blueprint_words;
use crate::model::job::{objective, params, roles};

const MAX_LISTED: usize = 12;
/// A model has to be read whole, and `validate` must stay instant.
pub const MAX_MODEL_BYTES: u64 = 16 << 20;

/// The size of a training table.
#[derive(Clone, Copy, Debug)]
pub struct TableSize {
    /// Exact for a small table or a few Parquet files, and otherwise estimated from a sample.
    pub rows: u64,
    pub features: usize,
}

/// Gives the files of a job's input, by the job's name and the input's key. `None` if they cannot be looked into.
pub type Open<'a> = &'a dyn Fn(&str, &str, &Text) -> Option<Result<Files, Error>>;

struct Checker<'a> {
    desired: &'a Desired,
    open: Open<'a>,
    name: &'a str,
    findings: Vec<Diagnostic>,
    unchecked: Vec<Unchecked>,
}

pub struct Checked {
    pub findings: Vec<Diagnostic>,
    pub unchecked: Vec<Unchecked>,
    /// A train job's, with its number of features.
    table: Option<(Rc<TablePreview>, usize)>,
}

pub fn check_job(desired: &Desired, name: &str, job: &Job, open: Open<'_>) -> Checked {
    let mut checker = Checker { desired, open, name, findings: Vec::new(), unchecked: Vec::new() };
    let table = match &job.definition.work {
        Work::Train(train) => checker.train(train),
        Work::Predict(predict) => checker.predict(predict).and(None),
        _ => None,
    };
    Checked { findings: checker.findings, unchecked: checker.unchecked, table }
}

impl Checker<'_> {
    fn train(&mut self, train: &Train) -> Option<(Rc<TablePreview>, usize)> {
        let key = KeyPath::job(self.name);
        let (data, features) = self.training_table(train);
        let mut labels = features.labels;
        if let Some(data) = &data {
            let targets =
                [("label", Some(&train.label)), ("weight", train.weight.as_ref()), ("group", train.group.as_ref())];
            if self.require(data, targets.into_iter().filter_map(|(role, name)| Some((key.child(role), name?)))) {
                let found =
                    self.refuse("data", data.check_rows(roles(train), objective(train), &params(train), labels));
                labels = labels.or(found.flatten());
            }
            if let Some(Holdout::From { column, .. }) = &train.holdout {
                self.require(data, [(key.child("holdout").child("column"), column)]);
            }
            for (list, names) in
                [("features", &train.features), ("exclude", &train.exclude), ("text_columns", &train.text_columns)]
            {
                self.require(data, names.iter().enumerate().map(|(index, name)| (key.child(list).child(index), name)));
            }
            if train.init_model.is_some() {
                self.require_features("data", data, &features, "`init_model`");
            }
        }

        let expected = [roles(train).expected(), features.columns.clone()].concat();
        if let Some(eval) = train.eval.as_ref().and_then(|eval| self.survey("eval", eval, &expected, &train.reading)) {
            self.require_features("eval", &eval, &features, "training");
            // A name that `data` lacks too has been reported.
            let targets = Vec::from_iter([&train.label].into_iter().chain(&train.group));
            let are_known = data.iter().all(|data| targets.iter().all(|name| has(data, name)));
            if are_known && self.require(&eval, targets.into_iter().map(|name| (key.child("eval"), name))) {
                let roles = Roles { weight: roles(train).weight.filter(|name| has(&eval, name)), ..roles(train) };
                self.refuse("eval", eval.check_rows(roles, objective(train), &params(train), labels));
            }
        }
        Some((data?, features.columns.len()))
    }

    /// With the features that are known of the model that it will give.
    fn training_table(&mut self, train: &Train) -> (Option<Rc<TablePreview>>, Features) {
        let data = self.survey("data", &train.data, &roles(train).expected(), &train.reading).map(Rc::new);
        let features = match &train.init_model {
            Some(earlier) => self.model("init_model", earlier, |model| model.check_continues_with(objective(train))),
            None => Some(Features::of_training(train, data.clone())),
        };
        (data, features.unwrap_or_default())
    }

    fn predict(&mut self, predict: &Predict) -> Option<()> {
        let check = |model: &SavedModel| if predict.category_codes { Ok(()) } else { model.check_category_names() };
        let features = self.model("model", &predict.model, check).unwrap_or_default();
        let key = KeyPath::job(self.name);
        let kept = predict.keep.iter().enumerate().map(|(index, name)| (key.child("keep").child(index), name));
        let targets = [("label", &predict.label), ("weight", &predict.weight), ("group", &predict.group)];
        let named = Vec::from_iter(
            kept.chain(targets.iter().filter_map(|(role, name)| Some((key.child(*role), name.as_ref()?)))),
        );
        let expected = named.iter().map(|(_, name)| *name).chain(&features.columns);
        let data = self.survey("data", &predict.data, &Vec::from_iter(expected.cloned()), &predict.reading)?;
        self.require(&data, named);
        self.require_features("data", &data, &features, "the model");
        Some(())
    }

    /// What a model reads, be it a file or another job's result. That job's own mistakes are reported with it.
    fn model(&mut self, key: &str, model: &Text, check: impl Fn(&SavedModel) -> Result<(), Error>) -> Option<Features> {
        let Some((Reference::Job(job, JobResult::Model), "")) = model.split_reference() else {
            let files = (self.open)(self.name, key, model)?;
            let files = self.refuse(key, files)?;
            if files.bytes() > MAX_MODEL_BYTES {
                let (key, limit) = (KeyPath::job(self.name).child(key), MAX_MODEL_BYTES >> 20);
                let reason = format!("`{key}` has over {limit} MiB, so the columns that it needs were not read");
                self.unchecked.push(Unchecked { code: "columns", reason });
                return None;
            }
            let model = self.refuse(key, files.model())?;
            self.refuse(key, check(&model));
            return Some(Features { columns: model.columns(), labels: Some(model.labels()), inferred_from: None });
        };
        let (name, upstream) = self.desired.jobs.get_key_value(job)?;
        // In a cycle, which is reported elsewhere, this would not end.
        let is_earlier = self.desired.jobs.get_index_of(job) < self.desired.jobs.get_index_of(self.name);
        let (Work::Train(train), true) = (&upstream.definition.work, is_earlier) else { return None };
        Some(Checker { name, findings: Vec::new(), unchecked: Vec::new(), ..*self }.training_table(train).1)
    }

    fn survey(&mut self, key: &str, input: &Text, expected: &[String], reading: &Reading) -> Option<TablePreview> {
        let reading = gpuplan_trainer::Reading {
            columns: &reading.columns,
            na: reading.na_values.iter().map(|word| word.0.clone()).collect(),
            decimal: reading.decimal.map(|mark| mark.name()),
            date_format: reading.date_format.as_deref(),
        };
        let survey =
            (self.open)(self.name, key, input)?.and_then(|files| TablePreview::open(files, expected, &reading));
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
    fn require<'n>(&mut self, table: &TablePreview, named: impl IntoIterator<Item = (KeyPath, &'n String)>) -> bool {
        let before = self.findings.len();
        for (key, name) in named.into_iter().filter(|(_, name)| !has(table, name)) {
            let message = format!("the table has no column `{name}`");
            self.findings.push(Diagnostic::error(Code::UnknownColumn, message, help(name, table.columns())).at(key));
        }
        self.findings.len() == before
    }

    fn require_features(&mut self, key: &str, table: &TablePreview, features: &Features, user: &str) {
        let lacking = features.columns.iter().filter(|name| !has(table, name));
        let lacking =
            lacking.map(|name| (name, features.prospect(name))).filter(|(_, kept)| *kept != Prospect::LeftOut);
        let (lacking, prospects): (Vec<_>, Vec<_>) =
            lacking.take(MAX_LISTED).map(|(name, kept)| (name.clone(), kept)).unzip();
        let Some(first) = lacking.first() else { return };
        let message = format!("the table has no column {}, which {user} needs", listed(&lacking));
        let guess = closest(first, table.columns().iter().map(String::as_str))
            .map(|meant| format!("if `{meant}` is that column, rename it"));
        let help = guess.unwrap_or_else(|| "add it, or leave it out of training with `exclude`".to_owned());
        // Training holds `eval` to the same first rows, before it reads the rest.
        let problem = match prospects.contains(&Prospect::Kept) || key == "eval" {
            true => Diagnostic::error(Code::UnknownColumn, message, help),
            false => Diagnostic::warning(Code::UnknownColumn, message + " unless it is an identifier", help),
        };
        self.findings.push(problem.at(KeyPath::job(self.name).child(key)));
    }
}

fn has(table: &TablePreview, name: &str) -> bool {
    table.expand(&[name.to_owned()]).first().is_none_or(|name| table.columns().contains(name))
}

fn help(name: &str, columns: &[String]) -> String {
    match closest(name, columns.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("it has {}; if it has no header, name its columns in `columns`", listed(columns)),
    }
}

fn listed(columns: &[String]) -> String {
    let shown: Vec<String> = columns.iter().take(MAX_LISTED).map(|column| format!("`{column:.60}`")).collect();
    let rest = columns.len() - shown.len();
    shown.join(", ") + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
}

/// The columns that a model is known to read, or will once it is trained.
#[derive(Default)]
struct Features {
    columns: Vec<String>,
    labels: Option<Labels>,
    /// The training table, if they are all that it has: it then decides which are identifiers.
    inferred_from: Option<Rc<TablePreview>>,
}

impl Features {
    fn of_training(train: &Train, data: Option<Rc<TablePreview>>) -> Self {
        let Some(data) = data else { return Self { columns: train.features.clone(), ..Self::default() } };
        if !train.features.is_empty() {
            let columns = data.expand(&train.features).into_iter().filter(|name| has(&data, name)).collect();
            return Self { columns, ..Self::default() };
        }
        let excluded = data.expand(&train.exclude);
        let others: HashSet<&String> =
            [&train.label].into_iter().chain(&train.weight).chain(&train.group).chain(&excluded).collect();
        let columns = data.columns().iter().filter(|column| !others.contains(column)).cloned().collect();
        Self { columns, labels: None, inferred_from: Some(data) }
    }

    fn prospect(&self, column: &str) -> Prospect {
        self.inferred_from.as_ref().map_or(Prospect::Kept, |data| data.prospect(column))
    }
}
