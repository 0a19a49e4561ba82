//! Reads further data the way that the training data was read.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Schema, Values};
use crate::error::{Error, Result, quoted};
use crate::input::{Cells, Kind, MISSING_WORDS, Request, Table};
use crate::peers::Peers;
use crate::progress;

pub(crate) struct Encoder<'a> {
    schema: &'a Schema,
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    codes: HashMap<String, f32>,
    unseen_rows: usize,
    first_unseen: Option<String>,
}

impl<'a> Encoder<'a> {
    pub fn new(schema: &'a Schema, table: &Table) -> Result<Self> {
        let mut columns = Vec::new();
        for feature in &schema.features {
            table.require(&feature.name, "which is one of the model's features")?;
            let names = match &feature.values {
                Values::Numbers => Vec::new(),
                Values::Words(words) => words.iter().map(|word| word.trim_ascii().to_owned()).collect(),
                Values::Integers(integers) => integers.iter().map(i64::to_string).collect(),
            };
            let codes = names.into_iter().enumerate().map(|(code, name)| (name, code as f32)).collect();
            columns.push(Column { codes, ..Column::default() });
        }
        Ok(Self { schema, columns })
    }

    /// One for each feature.
    pub fn requests(&self) -> Vec<Request> {
        let kind = |values: &Values| match values {
            Values::Numbers => Kind::Number,
            // One of XGBoost's models may know a category such as `NA`.
            Values::Words(words) if words.iter().any(|word| MISSING_WORDS.contains(&word.as_str())) => Kind::Verbatim,
            _ => Kind::Text,
        };
        self.schema
            .features
            .iter()
            .map(|feature| Request { name: feature.name.clone(), kind: kind(&feature.values) })
            .collect()
    }

    /// Takes a batch's answers to [`Self::requests`].
    pub fn encode(&mut self, cells: impl IntoIterator<Item = Cells>) -> Vec<Vec<f32>> {
        self.columns.iter_mut().zip(cells).map(|(column, cells)| column.encode(cells, self.schema)).collect()
    }

    /// The same for several batches, given feature by feature, onto the end of `features`.
    pub fn append(&mut self, cells: Vec<Vec<Cells>>, features: &mut [Vec<f32>]) {
        self.columns.par_iter_mut().zip(cells).zip(features).for_each(|((column, cells), values)| {
            cells.into_iter().for_each(|cells| values.extend(column.encode(cells, self.schema)));
        });
    }

    /// Speaks for all workers' rows.
    pub fn report_unseen(self, table: &Table, peers: &dyn Peers) -> Result<()> {
        let own: Vec<_> = self.columns.into_iter().map(|column| (column.unseen_rows, column.first_unseen)).collect();
        let by_worker = peers.gather(own)?;
        for (index, feature) in self.schema.features.iter().enumerate() {
            let unseen = || by_worker.iter().filter_map(|columns| columns.get(index));
            if let Some(example) = unseen().find_map(|(_, first)| first.as_ref()) {
                let (name, rows, example) = (
                    quoted(&feature.name),
                    progress::counted(unseen().map(|(rows, _)| rows).sum(), "row"),
                    quoted(example),
                );
                if self.schema.names_may_be_garbled && feature.values.has_names_outside_ascii() {
                    let help = "XGBoost 3.2 garbles names outside ASCII that come from pandas: train it from Arrow";
                    return Err(Error::new(format!("{table}: the model has no {example} in column {name}")).help(help));
                }
                progress::note(format_args!(
                    "{table}: column {name} has {rows} with a category that training never saw, such as {example}; \
                     those values count as missing"
                ));
            }
        }
        Ok(())
    }
}

impl Column {
    /// An unseen category becomes a missing value.
    fn encode(&mut self, cells: Cells, schema: &Schema) -> Vec<f32> {
        let words = match cells {
            Cells::Numbers(mut values) => {
                blank_out(&mut values, schema.missing_number);
                return values;
            }
            Cells::Words(words) => words,
        };
        let find = |word: &String| {
            // pandas writes the integers of a column with gaps as `7.0`.
            let word = word.trim_ascii();
            let respelled = || word.strip_suffix(".0").map_or_else(|| format!("{word}.0"), str::to_owned);
            let code = self.codes.get(word).or_else(|| self.codes.get(&respelled()));
            code.copied().or_else(|| MISSING_WORDS.contains(&word).then_some(f32::NAN))
        };
        let codes: Vec<Option<f32>> = words.distinct.iter().map(find).collect();
        if let Some(unseen) = codes.iter().position(Option::is_none) {
            self.first_unseen.get_or_insert_with(|| words.distinct[unseen].clone());
            self.unseen_rows += words.codes.iter().filter(|&&code| codes.get(code as usize) == Some(&None)).count();
        }
        words.codes.iter().map(|&code| codes.get(code as usize).copied().flatten().unwrap_or(f32::NAN)).collect()
    }
}

/// Applies the `missing` parameter.
pub(super) fn blank_out(values: &mut [f32], missing: Option<f32>) {
    if let Some(missing) = missing {
        values.iter_mut().for_each(|value| *value = if *value == missing { f32::NAN } else { *value });
    }
}
