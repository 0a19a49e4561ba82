//! All that `train` can have before the device is known, and so while a GPU starts.

use super::train::TrainArgs;
use super::{name_features_in_order, read_model};
use crate::bins::{self, FeatureBins};
use crate::boost::scale_weights;
use crate::data::{self, Dataset, Loaded, Prospect, Schema, Values};
use crate::error::{Error, Result, quoted};
use crate::input::{ReadOptions, Table};
use crate::metric::Charts;
use crate::model::{Forest, Model};
use crate::peers::Peers;
use crate::settings::Settings;
use crate::storage::{Output, Storage};

pub(super) struct Inputs {
    pub task: Task,
    pub training: Dataset,
    pub features: Vec<FeatureBins>,
    pub evaluation: Option<Dataset>,
    pub charts: Charts,
    pub unlabelled_rows: u64,
}

/// What is to be learnt, from whichever of the rows.
pub(super) struct Task {
    pub schema: Schema,
    pub outputs: usize,
    pub directions: Vec<i8>,
    /// See [`scale_weights`].
    pub mean_weight: Option<f64>,
    /// The trees to continue from, and their file's digest.
    pub earlier: Option<(Forest, String)>,
}

impl Task {
    /// A regression counts as one.
    pub fn classes(&self, settings: &Settings) -> usize {
        if settings.objective.classifies() { self.outputs.max(2) } else { 1 }
    }
}

impl Inputs {
    pub fn load(args: &TrainArgs, settings: &Settings, storage: &Storage, peers: &dyn Peers) -> Result<Self> {
        let (roles, mut options) = (args.roles(), args.common.read_options());
        let mut earlier = args.init_model.as_ref().map(|path| read_model(storage, path, peers)).transpose()?;
        for word in earlier.iter().flat_map(|(model, _)| &model.schema.missing_words) {
            options.missing_words.extend((!options.missing_words.contains(word)).then(|| word.clone()));
        }
        let table = Table::open(storage, &args.data, &roles.expected(), &options, peers)?;
        Output::check_is_none_of(&args.model, &table.files())?;
        args.model_format()?;

        // All that the headers can show comes before the long read.
        let mut columns = roles.features_in(&table)?;
        let mut settings = settings.clone();
        if let (Some((model, _)), Some(path)) = (&mut earlier, &args.init_model) {
            check_can_continue(model, args, &settings, &columns, &table).map_err(|error| error.at(path))?;
            columns = model.schema.columns();
            settings.num_class = Some(model.forest.base_scores.len());
        }
        let open = |path: &String| open_evaluation(args, path, &columns, &options, storage, peers);
        let eval_table = args.eval.as_ref().map(open).transpose()?;
        eval_table.iter().try_for_each(|eval| table.check_same_unit(&args.label, eval))?;

        let earlier_schema = earlier.as_ref().map(|(model, _)| &model.schema);
        let Loaded { schema, mut training, held_out, directions, unlabelled_rows } =
            data::load_training(&table, roles, &settings, args.holdout.as_ref(), earlier_schema, peers)?;
        let mut constrained = schema.features.iter().zip(&directions).filter(|(_, direction)| **direction != 0);
        if let Some((feature, _)) = constrained.find(|(feature, _)| !feature.values.is_ordered()) {
            return Err(Error::new(format!(
                "{} holds text, which has no order to be monotone in",
                quoted(&feature.name)
            ))
            .help("take it out of `monotone_constraints`"));
        }
        let outputs = data::count_outputs(&settings, &schema, &training.targets, peers)?;
        let evaluation =
            eval_table.map(|table| data::load_evaluation(&table, roles, &settings, &schema, outputs, peers));
        let evaluation = evaluation.transpose()?.or(held_out);
        let mean_weight = scale_weights(&mut training.targets, &settings, peers)?;

        let earlier = earlier.map(|(model, digest)| (model.into_forest_for(&schema), digest));
        let task = Task { schema, outputs, directions, mean_weight, earlier };
        let charts =
            Charts::sample(&training, evaluation.as_ref(), task.classes(&settings), settings.objective, peers)?;
        let features = bins::choose(&training.features, &task.schema, &settings, peers)?;
        Ok(Self { task, training, features, evaluation, charts, unlabelled_rows })
    }
}

/// `columns` are those of the training data that may give features.
fn open_evaluation(
    args: &TrainArgs,
    path: &str,
    columns: &[String],
    options: &ReadOptions,
    storage: &Storage,
    peers: &dyn Peers,
) -> Result<Table> {
    let expected = [&args.roles().expected(), columns].concat();
    let table = Table::open(storage, path, &expected, options, peers)?;
    Output::check_is_none_of(&args.model, &table.files())?;
    table.require(&args.label, "which the training data has")?;
    let lacking = Vec::from_iter(columns.iter().filter(|name| !table.has_column(name)));
    if !lacking.is_empty() {
        let start = Table::open_start(&args.data, storage.list(&args.data)?, &expected, options)?;
        for name in lacking {
            if !args.features.is_empty() || data::prospect(&start, name)? != Prospect::LeftOut {
                table.require(name, "which the training data has")?;
            }
        }
    }
    Ok(table)
}

/// Gives the features of a model without names those of `columns`.
fn check_can_continue(
    model: &mut Model,
    args: &TrainArgs,
    settings: &Settings,
    columns: &[String],
    table: &Table,
) -> Result<()> {
    model.check_continues_with(settings.objective)?;
    let outputs = model.forest.base_scores.len();
    if settings.num_class.is_some_and(|given| given != outputs) {
        return Err(Error::new(format!("it has {outputs} classes, which is not `num_class`")).help("leave that out"));
    } else if let Some(given) = &args.positive_class
        && model.schema.classes.as_ref().and_then(|classes| classes.last()) != Some(given)
    {
        return Err(
            Error::new(format!("its positive class is not {}", quoted(given))).help("leave --positive-class out")
        );
    }
    if !model.schema.has_names() {
        name_features_in_order(&mut model.schema, columns.to_vec(), table)?;
    }
    for feature in &model.schema.features {
        let column = quoted(feature.column());
        if matches!(feature.values, Values::Integers(_) | Values::Codes) {
            return Err(Error::new(format!("the categories of {column} have no names, or are numbers"))
                .help("train it with XGBoost 3.1 or later, on categories that are strings"));
        } else if table.has_column(feature.column()) && !columns.iter().any(|name| name == feature.column()) {
            return Err(Error::new(format!("it reads {column}, which is no feature here"))
                .help("a model keeps its features when it is continued, so leave the column among them"));
        }
    }
    Ok(())
}
