//! Loads the training and the evaluation data.

use std::fmt::Display;

use rayon::prelude::*;

use super::collect::MAX_CATEGORIES;
use super::encode::{Encoder, blank_out};
use super::feature::{Chooser, Mention, categories, names_an_identifier, too_many_words};
use super::infer::{Column, read_columns};
use super::target::{TargetColumns, TargetReader, sole_label};
use super::{Dataset, Feature, Holdout, Labels, Roles, Schema, Targets, Values};
use crate::error::{Error, Result, listed, quoted};
use crate::input::{Batch, Cells, EmptyRows, Kind, Request, Table};
use crate::peers::{Alone, Peers};
use crate::progress;
use crate::settings::Settings;

pub(crate) struct Loaded {
    pub schema: Schema,
    pub training: Dataset,
    pub held_out: Option<Dataset>,
    /// A monotone direction for each feature.
    pub directions: Vec<i8>,
    /// Over all workers.
    pub unlabelled_rows: u64,
}

/// `earlier` is the schema of a model to continue from, whose features and classes are kept.
pub(crate) fn load_training(
    table: &Table,
    roles: Roles<'_>,
    settings: &Settings,
    holdout: Option<&Holdout>,
    earlier: Option<&Schema>,
    peers: &dyn Peers,
) -> Result<Loaded> {
    let target_columns = target_columns(table, roles, settings, peers);
    let text = table.expand(roles.text);
    let inferred = |name: &String| Request::new(name, if text.contains(name) { Kind::Text } else { Kind::Infer });
    let features = match earlier {
        Some(schema) => Encoder::new(schema).requests(table, peers)?,
        None => roles.features_in(table)?.iter().map(inferred).collect(),
    };
    let directions =
        settings.monotone.directions(&features.iter().map(|each| each.name.clone()).collect::<Vec<_>>())?;
    let mut requests = target_columns.requests(label_kind(roles, settings, earlier.map(Schema::labels)));
    let target_count = requests.len();
    requests.extend(holdout.map(|holdout| holdout.request(table, peers)).transpose()?.flatten());
    let first_feature = requests.len();
    requests.extend(features);

    let mut columns = read_columns(table, &requests, &|batch| target_columns.check_batch(batch), peers)?;
    let mut features = columns.split_off(first_feature);
    let held_by = columns.drain(target_count..).find_map(|column| column.cells).map(Cells::into_numbers);
    let (classes, mut targets) = read_targets(target_columns, columns, earlier)?;
    let unlabelled_rows = target_columns.count_unlabelled(&targets, "out")?;

    let is_held = holdout.map(|holdout| holdout.takes(&targets, &held_by.unwrap_or_default(), settings.seed, peers));
    let is_held = is_held.transpose()?;
    let select = |column: &Column, is_chosen: &[bool]| column.cells.as_ref().map(|cells| cells.select(is_chosen));
    let held_targets = is_held.as_ref().map(|is_held| targets.select(is_held));
    let mut held_cells = vec![None; features.len()];
    if unlabelled_rows > 0 || is_held.is_some() {
        let mut is_training = targets.labelled();
        is_training
            .iter_mut()
            .zip(is_held.iter().flatten())
            .for_each(|(is_training, is_held)| *is_training &= !is_held);
        targets = targets.select(&is_training);
        features.par_iter_mut().zip(&mut held_cells).for_each(|(column, held)| {
            *held = is_held.as_ref().and_then(|is_held| select(column, is_held));
            column.cells = select(column, &is_training);
        });
    }
    let rows = peers.count(targets.rows())?;
    if let (Some(holdout), Some(held)) = (holdout, &held_targets) {
        check_divides(table, holdout, rows, peers.count(held.rows())?)?;
    }

    let missing_number = settings.missing.or(earlier.and_then(|schema| schema.missing_number));
    let chooser = Chooser { table, rows, max_bin: settings.max_bin, peers };
    let mut chosen = Vec::new();
    for (index, (column, &direction)) in features.iter_mut().zip(&directions).enumerate() {
        if let Some(Cells::Numbers(numbers)) = &mut column.cells {
            blank_out(numbers, missing_number);
        }
        let mention =
            Mention { as_feature: direction != 0 || !roles.features.is_empty(), as_text: text.contains(&column.name) };
        chosen.push(match earlier {
            Some(schema) => Some(with_new_categories(&schema.features[index], column, table, peers)?),
            None => chooser.values(column, mention)?.map(|values| named(&column.name, values, table)),
        });
    }
    announce(table, &features, &chosen)?;

    let is_kept: Vec<bool> = chosen.iter().map(Option::is_some).collect();
    let kept = |all: Vec<Option<Cells>>| {
        all.into_iter().zip(&is_kept).filter_map(|(cells, &is_kept)| cells.filter(|_| is_kept)).collect()
    };
    let (features_chosen, missing_words) = (chosen.into_iter().flatten().collect(), table.missing_words().to_vec());
    let schema = Schema { features: features_chosen, classes, is_foreign: false, missing_number, missing_words };
    let mut encoder = Encoder::new(&schema);
    let training =
        Dataset { features: encoder.encode(kept(features.into_iter().map(|column| column.cells).collect())), targets };
    if let Some(sole) = sole_label(&training.targets, table, peers)?.filter(|_| settings.objective.classifies()) {
        return Err(one_class(table, roles, sole, &schema).help("training needs rows of at least two classes"));
    }
    let held_out = held_targets.map(|targets| Dataset { features: encoder.encode(kept(held_cells)), targets });
    if let Some(data) = &held_out {
        let source = format!("the held-out part of {table}");
        encoder.report_unseen(&source, peers)?;
        check_measurable(&source, roles, &data.targets, settings, &schema, peers)?;
    }
    Ok(Loaded { directions: crate::input::select(&directions, &is_kept), schema, training, held_out, unlabelled_rows })
}

/// Fails if the first rows of a table already have a label, a weight or a group that will be refused.
/// `labels` are those that have been seen elsewhere. Returns what these are, if there are any.
pub(crate) fn check_start(
    table: &Table,
    roles: Roles<'_>,
    settings: &Settings,
    labels: Option<Labels>,
) -> Result<Option<Labels>> {
    // The positive class may come later.
    let columns = target_columns(table, Roles { positive_class: None, ..roles }, settings, &Alone);
    let requests = columns.requests(label_kind(roles, settings, labels));
    let (classes, targets) =
        read_targets(columns, read_columns(table, &requests, &|batch| columns.check_batch(batch), &Alone)?, None)?;
    Ok(targets.labelled().contains(&true).then(|| Schema { classes, ..Schema::default() }.labels()))
}

fn target_columns<'a>(
    table: &'a Table,
    roles: Roles<'a>,
    settings: &Settings,
    peers: &'a dyn Peers,
) -> TargetColumns<'a> {
    TargetColumns {
        table,
        roles,
        objective: settings.objective,
        class_limit: settings.num_class,
        empty_rows: EmptyRows::Skip,
        peers,
    }
}

fn label_kind(roles: Roles<'_>, settings: &Settings, known: Option<Labels>) -> Kind {
    match known {
        _ if !settings.objective.classifies() => Kind::Outcome,
        Some(Labels::Numbers) => Kind::Number,
        None if roles.positive_class.is_none() && !roles.text.iter().any(|name| name == roles.label) => Kind::Class,
        _ => Kind::Text,
    }
}

fn read_targets(
    target_columns: TargetColumns<'_>,
    columns: Vec<Column>,
    earlier: Option<&Schema>,
) -> Result<(Option<Vec<String>>, Targets)> {
    let too_many = |name: &str| too_many_words(target_columns.table, name).help("check that it is the label's column");
    let cells = columns.into_iter().map(|Column { name, cells, .. }| cells.ok_or_else(|| too_many(&name)));
    let cells: Vec<Cells> = cells.collect::<Result<_>>()?;
    let classes = match (earlier, &cells[0]) {
        (Some(schema), _) => schema.classes.clone(),
        (None, Cells::Words(words)) => Some(target_columns.classes(words)?),
        (None, _) => None,
    };
    let targets = target_columns.targets(cells, classes.as_deref())?;
    Ok((classes, targets))
}

fn check_divides(table: &Table, holdout: &Holdout, training_rows: u64, held_rows: u64) -> Result<()> {
    let extent = match (training_rows, held_rows) {
        (0, 1..) => "every row",
        (1.., 0) => "no row",
        _ => return Ok(()),
    };
    Err(Error::new(format!("--holdout {} takes {extent} of {table}", quoted(&holdout.to_string())))
        .help("choose a value that leaves rows on both sides"))
}

/// A converted column's feature gets a name that no column has.
fn named(column: &str, values: Values, table: &Table) -> Feature {
    let mut name = column.to_owned();
    if let Values::Converted { conversion, .. } = &values {
        name += conversion.suffix();
        while table.has_column(&name) {
            name.push('_');
        }
    }
    Feature { name, values }
}

/// The earlier categories keep their codes.
fn with_new_categories(earlier: &Feature, column: &Column, table: &Table, peers: &dyn Peers) -> Result<Feature> {
    let too_many = || too_many_words(table, &column.name).help("make fewer categories of it");
    let (Values::Words(known), Cells::Words(words)) = (&earlier.values, column.cells.as_ref().ok_or_else(too_many)?)
    else {
        return Ok(earlier.clone());
    };
    let is_known: foldhash::HashSet<String> =
        known.iter().flat_map(|word| [word.trim_ascii().to_owned(), super::encode::respelled(word)]).collect();
    let mut new = categories(table, &column.name, words, false, peers)?;
    new.retain(|word| !is_known.contains(word.trim_ascii()));
    new.sort_unstable();
    let all = Some([known.clone(), new].concat()).filter(|all| all.len() <= MAX_CATEGORIES).ok_or_else(too_many)?;
    Ok(Feature { name: earlier.name.clone(), values: Values::Words(all) })
}

/// Says what has become of each column that is not plain numbers. `chosen` has the feature of each.
fn announce(table: &Table, columns: &[Column], chosen: &[Option<Feature>]) -> Result<()> {
    let those = |is_meant: &dyn Fn(Option<&Values>) -> bool| {
        let meant =
            columns.iter().zip(chosen).filter(|(_, feature)| is_meant(feature.as_ref().map(|each| &each.values)));
        Some(meant.map(|(column, _)| &column.name).collect::<Vec<_>>())
            .filter(|names| !names.is_empty())
            .map(|names| listed(&names))
    };
    let is_date = |values: Option<&Values>| values.is_some_and(Values::are_dates);
    for (kind, names) in
        [("text", those(&|values| matches!(values, Some(Values::Words(_))))), ("dates", those(&is_date))]
    {
        names.into_iter().for_each(|names| progress::say(format_args!("Read as {kind}: {names}")));
    }
    let Some(left_out) = those(&|values| values.is_none()) else { return Ok(()) };
    let mut message = "as an identifier or a row index".to_owned();
    if columns.iter().any(|column| column.cells.is_none()) {
        message += &format!(", or for having over {MAX_CATEGORIES} categories");
    }
    let help = "to keep one, list it and all other features with --feature";
    if chosen.iter().all(Option::is_none) {
        return Err(
            Error::new(format!("{table} has no feature but {left_out}, which is left out {message}")).help(help)
        );
    }
    progress::note(format_args!("{table}: left out, {message}: {left_out}; {help}"));
    Ok(())
}

/// What a table's first rows say of whether training keeps a column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Prospect {
    /// It is a feature.
    Kept,
    /// It is a feature, unless the other rows make it an identifier.
    LikelyKept,
    /// It looks like an identifier.
    LeftOut,
}

pub(crate) fn prospect(table: &Table, column: &str) -> Result<Prospect> {
    let column = read_columns(table, &[Request::new(column, Kind::Infer)], &|_| Ok(()), &Alone)?.remove(0);
    let rows = column.cells.as_ref().map_or(0, Cells::rows) as u64;
    let is_all = || table.files().len() == 1 && table.estimate_rows().is_ok_and(|all| all == rows);
    Ok(match (Chooser { table, rows, max_bin: 1, peers: &Alone }).values(&column, Mention::default())? {
        None => Prospect::LeftOut,
        Some(values) if (!values.is_ordered() || names_an_identifier(&column.name)) && !is_all() => {
            Prospect::LikelyKept
        }
        Some(_) => Prospect::Kept,
    })
}

/// `outputs` is the model's number of classes, for a multiclass objective.
pub(crate) fn load_evaluation(
    table: &Table,
    roles: Roles<'_>,
    settings: &Settings,
    schema: &Schema,
    outputs: usize,
    peers: &dyn Peers,
) -> Result<Dataset> {
    let weight = roles.weight.filter(|name| table.has_column(name));
    if let (Some(name), None) = (roles.weight, weight) {
        progress::note(format_args!("{table} has no column {}, so its metrics are unweighted", quoted(name)));
    }
    let columns = TargetColumns {
        class_limit: Some(outputs),
        ..target_columns(table, Roles { weight, ..roles }, settings, peers)
    };
    let (mut encoder, mut reader) = (Encoder::new(schema), TargetReader::new(columns, schema)?);
    let requests = [encoder.requests(table, peers)?, reader.requests.clone()].concat();

    let mut features: Vec<_> = schema.features.iter().map(|_| table.new_column()).collect();
    let totals = table.scan(&requests, EmptyRows::Skip, peers, &mut |mut batches| {
        batches.iter_mut().for_each(|batch| reader.take(batch));
        encoder.append(Batch::transpose(batches, features.len()), &mut features);
        Ok(())
    })?;
    totals.check(peers)?;
    let mut data = Dataset { features, targets: reader.finish()? };
    encoder.report_unseen(table, peers)?;
    if columns.count_unlabelled(&data.targets, "out")? > 0 {
        data = data.select(&data.targets.labelled());
    }
    check_measurable(table, roles, &data.targets, settings, schema, peers)?;
    Ok(data)
}

fn check_measurable(
    source: &dyn Display,
    roles: Roles<'_>,
    targets: &Targets,
    settings: &Settings,
    schema: &Schema,
    peers: &dyn Peers,
) -> Result<()> {
    let metric = settings.metrics.iter().find(|metric| metric.is_area());
    let Some((sole, metric)) = sole_label(targets, source, peers)?.zip(metric) else { return Ok(()) };
    Err(one_class(source, roles, sole, schema)
        .help(format!("`{metric}` needs two classes: add rows, or choose another `eval_metric`")))
}

fn one_class(source: &dyn Display, roles: Roles<'_>, code: f32, schema: &Schema) -> Error {
    let class = schema.classes.as_ref().map_or_else(|| code.to_string(), |classes| classes[code as usize].clone());
    Error::new(format!("{source}, column {}: every row has the same class, {}", quoted(roles.label), quoted(&class)))
}
