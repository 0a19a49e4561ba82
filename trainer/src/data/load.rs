//! Loads the training and the evaluation data.

use rayon::prelude::*;

use super::column::{Census, Collector, are_mostly_numerals, look_alikes};
use super::encode::{Encoder, blank_out};
use super::target::{Label, LabelAudit, check_weights, sole_label};
use super::{Dataset, Feature, Schema, Targets, Values};
use crate::error::{Error, Result, listed, quoted};
use crate::input::{Batch, Cells, EmptyRows, Kind, Request, Table};
use crate::peers::Peers;
use crate::progress;
use crate::settings::Settings;

/// What the user said that the columns are for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Roles<'a> {
    pub label: &'a str,
    pub weight: Option<&'a str>,
    /// Empty for every column that has no other role.
    pub features: &'a [String],
    pub exclude: &'a [String],
    pub text: &'a [String],
}

impl Roles<'_> {
    /// The features' names, in the order given, or else in the table's.
    pub fn features_in(&self, table: &Table) -> Result<Vec<String>> {
        table.require(self.label, "which --label names")?;
        self.weight.iter().try_for_each(|name| table.require(name, "which --weight names"))?;
        for (names, flag) in [(self.features, "--feature"), (self.exclude, "--exclude"), (self.text, "--text")] {
            names.iter().try_for_each(|name| table.require(name, &format!("which {flag} names")))?;
        }
        let mut taken = foldhash::HashSet::default();
        let mut named = [self.label].into_iter().chain(self.weight).chain(self.features.iter().map(String::as_str));
        let excluded_feature = self.exclude.iter().find(|name| self.features.contains(name)).map(String::as_str);
        if let Some(name) = named.find(|&name| !taken.insert(name)).or(excluded_feature) {
            return Err(Error::new(format!("the column {} is named twice", quoted(name)))
                .help("give it to only one of --label, --weight, --feature and --exclude"));
        }
        if !self.features.is_empty() {
            return Ok(self.features.to_vec());
        }
        let is_free = |name: &&String| !taken.contains(name.as_str()) && !self.exclude.contains(name);
        let features: Vec<String> = table.columns().iter().filter(is_free).cloned().collect();
        if features.is_empty() {
            return Err(Error::new(format!("{table} has no column left to use as a feature")).help(
                "a model needs one besides the label; fields are separated by commas, semicolons, tabs or bars",
            ));
        }
        Ok(features)
    }
}

pub(crate) fn load_training(
    table: &Table,
    roles: Roles<'_>,
    settings: &Settings,
    peers: &dyn Peers,
) -> Result<(Schema, Dataset)> {
    let label = Label { name: roles.label, objective: settings.objective, class_limit: settings.num_class };
    let request = |name: &str| {
        let kind = if roles.text.iter().any(|text| text == name) { Kind::Text } else { Kind::Either };
        Request { name: name.to_owned(), kind }
    };
    let mut requests = vec![request(roles.label)];
    if !settings.objective.classifies() {
        requests[0].kind = Kind::Outcome;
    }
    requests.extend(roles.weight.map(|name| Request { name: name.to_owned(), kind: Kind::Number }));
    let first_feature = requests.len();
    requests.extend(roles.features_in(table)?.iter().map(|name| request(name)));

    let mut collected = collect(table, &requests, label, roles.weight, peers)?;
    let objections: Vec<Option<Error>> = collected.iter_mut().map(|(_, whole)| whole.objection.take()).collect();
    if collected.iter().any(|(_, whole)| whole.lost_spellings()) {
        for (request, _) in
            requests.iter_mut().zip(collected.drain(..)).filter(|(_, (_, whole))| whole.lost_spellings())
        {
            request.kind = Kind::Text;
        }
        collected = collect(table, &requests, label, roles.weight, peers)?;
    }
    let finish =
        |((own, whole), request): ((Collector, Census), &Request)| own.finish(whole, request.kind == Kind::Either);
    let mut columns: Vec<(Values, Vec<f32>)> = collected.into_par_iter().zip(&requests).map(finish).collect();

    let mut text_columns = Vec::new();
    for (((values, _), request), objection) in columns.iter().zip(&requests).zip(objections) {
        let Values::Words(words) = values else { continue };
        objection.filter(|_| are_mostly_numerals(words)).map_or(Ok(()), Err)?;
        text_columns.push(request.name.as_str());
        if let Some((first, second)) = look_alikes(words) {
            let [name, first, second] = [&request.name, first, second].map(quoted);
            progress::note(format_args!("{table}: in column {name}, {first} and {second} count as different values"));
        }
    }
    if !text_columns.is_empty() {
        progress::say(format_args!("Read as text: {}", listed(&text_columns)));
    }

    let mut features = columns.split_off(first_feature);
    let numeric = features.par_iter_mut().filter(|(values, _)| *values == Values::Numbers);
    numeric.for_each(|(_, column)| blank_out(column, settings.missing));
    let (kinds, features): (Vec<Values>, _) = features.into_iter().unzip();
    let (label_kind, labels) = columns.remove(0);
    let schema = Schema {
        features: (requests.drain(first_feature..).zip(kinds))
            .map(|(Request { name, .. }, values)| Feature { name, values })
            .collect(),
        classes: if let Values::Words(classes) = label_kind { Some(classes) } else { None },
        names_may_be_garbled: false,
        missing_number: settings.missing,
        missing_words: table.missing_words().to_vec(),
    };
    let targets = Targets { labels, weights: columns.pop().map(|(_, weights)| weights) };
    if let Some(sole) = sole_label(&targets, table, peers)?.filter(|_| settings.objective.classifies()) {
        return Err(one_class(table, label, sole, &schema).help("training needs rows of at least two classes"));
    }
    Ok((schema, Dataset { features, targets }))
}

/// For each request, this worker's rows and the census of all. The label comes first, then the weight if there is one.
fn collect(
    table: &Table,
    requests: &[Request],
    label: Label<'_>,
    weight: Option<&str>,
    peers: &dyn Peers,
) -> Result<Vec<(Collector, Census)>> {
    let mut collectors: Vec<Collector> = requests.iter().map(|_| Collector::new(table.new_column())).collect();
    let mut audit = LabelAudit::default();
    table.scan(requests, EmptyRows::Skip, peers, &mut |mut batches| {
        let mut check = |batch: &Batch| {
            label.check_present(&batch.columns[0], &batch.origin)?;
            audit.observe(label, &batch.columns[0], &batch.origin);
            match (weight, batch.columns.get(1)) {
                (Some(name), Some(Cells::Numbers(weights))) => check_weights(weights, name, &batch.origin),
                _ => Ok(()),
            }
        };
        // Each failure has its batch's number, so that the first in the table is reported however long a wave is.
        let bad_target = batches.iter().enumerate().find_map(|(index, batch)| Some((index, check(batch).err()?)));
        batches.truncate(bad_target.as_ref().map_or(usize::MAX, |(index, _)| *index));

        let (origins, columns) = Batch::transpose(batches, requests.len());
        let append = |((collector, cells), request): ((&mut Collector, Vec<Cells>), &Request)| {
            let mut cells = cells.into_iter().enumerate();
            cells.find_map(|(index, cells)| Some((index, collector.push(cells, &request.name, &origins[index]).err()?)))
        };
        let bad_columns: Vec<_> = collectors.par_iter_mut().zip(columns).zip(requests).filter_map(append).collect();
        let first = bad_columns.into_iter().chain(bad_target).min_by_key(|(index, _)| *index);
        first.map_or(Ok(()), |(_, error)| Err(error))
    })?;

    let mut wholes = vec![Census::default(); requests.len()];
    for share in peers.gather(collectors.iter().map(Collector::census).collect::<Vec<_>>())? {
        wholes.iter_mut().zip(share).for_each(|(whole, census)| whole.append(census));
    }
    for (whole, Request { name, .. }) in wholes.iter().zip(requests) {
        whole.check_not_mostly_numbers()?;
        whole.check_categories().map_err(|error| error.at(format_args!("{table}, column {}", quoted(name))))?;
    }
    audit.check(label, peers)?;
    Ok(collectors.into_iter().zip(wholes).collect())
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
    table.require(roles.label, "which --label names")?;
    let label = Label { name: roles.label, objective: settings.objective, class_limit: Some(outputs) };
    let weight = roles.weight.filter(|name| table.columns().iter().any(|column| column == name));
    if let (Some(name), None) = (roles.weight, weight) {
        progress::note(format_args!("{table} has no column {}, so its metrics are unweighted", quoted(name)));
    }
    let mut encoder = Encoder::new(schema, table)?;
    let mut requests = encoder.requests();
    let label_kind = if schema.classes.is_some() { Kind::Text } else { Kind::Number };
    requests.push(Request { name: roles.label.to_owned(), kind: label_kind });
    requests.extend(weight.map(|name| Request { name: name.to_owned(), kind: Kind::Number }));

    let mut features: Vec<_> = schema.features.iter().map(|_| table.new_column()).collect();
    let mut targets = Targets { labels: Vec::new(), weights: weight.map(|_| Vec::new()) };
    table.scan(&requests, EmptyRows::Skip, peers, &mut |mut batches| {
        for Batch { columns, origin } in &mut batches {
            let mut rest = columns.drain(features.len()..);
            if let Some(cells) = rest.next() {
                targets.labels.extend(label.encode(cells, schema.classes.as_deref().unwrap_or_default(), origin)?);
            }
            if let (Some(name), Some(all), Some(Cells::Numbers(weights))) = (weight, &mut targets.weights, rest.next())
            {
                check_weights(&weights, name, origin)?;
                all.extend(weights);
            }
        }
        encoder.append(Batch::transpose(batches, features.len()).1, &mut features);
        Ok(())
    })?;
    encoder.report_unseen(table, peers)?;
    if let (Some(sole), Some(metric)) =
        (sole_label(&targets, table, peers)?, settings.metrics.iter().find(|metric| metric.ranks()))
    {
        let help = format!("`{}` needs two classes: add rows, or choose another `eval_metric`", metric.name());
        return Err(one_class(table, label, sole, schema).help(help));
    }
    Ok(Dataset { features, targets })
}

fn one_class(table: &Table, label: Label<'_>, code: f32, schema: &Schema) -> Error {
    let class = schema.classes.as_ref().map_or_else(|| code.to_string(), |classes| classes[code as usize].clone());
    Error::new(format!("{table}, column {}: every row has the same class, {}", quoted(label.name), quoted(&class)))
}
