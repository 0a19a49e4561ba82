//! Turns columns into a model's features.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Feature, Schema, Values};
use crate::error::{Error, Result, quoted};
use crate::input::{Cells, Kind, Numbers, Request, Table, Words, is_missing_word};
use crate::peers::Peers;
use crate::progress;

/// What people give XGBoost as `missing`, which it does not save.
const USUAL_MISSING_NUMBERS: [f32; 3] = [-999.0, -9999.0, -99999.0];

pub(crate) struct Encoder<'a> {
    schema: &'a Schema,
    columns: Vec<Column<'a>>,
}

struct Column<'a> {
    feature: &'a Feature,
    codes: HashMap<String, f32>,
    unseen: UnseenValues,
}

/// The values of a column that the model may misread.
#[derive(Default, Serialize, Deserialize)]
struct UnseenValues {
    rows: usize,
    first: Option<String>,
}

impl<'a> Encoder<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let column = |feature: &'a Feature| {
            let names = match &feature.values {
                Values::Words(words) => words.iter().map(|word| word.trim_ascii().to_owned()).collect(),
                Values::Integers(integers) => integers.iter().map(i64::to_string).collect(),
                Values::Numbers | Values::Converted { .. } | Values::Codes => Vec::new(),
            };
            let codes = names.into_iter().enumerate().map(|(code, name)| (name, code as f32)).collect();
            Column { feature, codes, unseen: UnseenValues::default() }
        };
        Self { schema, columns: schema.features.iter().map(column).collect() }
    }

    /// One for each feature.
    pub fn requests(&self, table: &Table, peers: &dyn Peers) -> Result<Vec<Request>> {
        let features = &self.schema.features;
        features
            .iter()
            .try_for_each(|feature| table.require(feature.column(), "which is one of the model's features"))?;

        let dates: Vec<&str> =
            features.iter().filter(|feature| feature.values.are_dates()).map(Feature::column).collect();
        let mut date_kinds = table.date_orders(&dates, peers)?.into_iter().map(Kind::Date);
        let mut kind = |values: &Values| match values {
            _ if values.are_dates() => date_kinds.next().expect("an order for each column of dates"),
            Values::Numbers | Values::Converted { .. } | Values::Codes => Kind::Number,
            // One of XGBoost's models may know the empty string as a category.
            Values::Words(words) if words.iter().any(String::is_empty) => Kind::Verbatim,
            Values::Words(_) | Values::Integers(_) => Kind::Text,
        };
        Ok(features.iter().map(|feature| Request::new(feature.column(), kind(&feature.values))).collect())
    }

    /// Takes some rows' answers to [`Self::requests`].
    pub fn encode(&mut self, cells: Vec<Cells>) -> Vec<Vec<f32>> {
        self.columns.par_iter_mut().zip(cells).map(|(column, cells)| column.encode(cells, self.schema)).collect()
    }

    /// The same for several batches, given feature by feature, onto the end of `features`.
    pub fn append(&mut self, cells: Vec<Vec<Cells>>, features: &mut [Vec<f32>]) {
        self.columns.par_iter_mut().zip(cells).zip(features).for_each(|((column, cells), values)| {
            cells.into_iter().for_each(|cells| values.extend(column.encode(cells, self.schema)));
        });
    }

    /// Speaks for all workers' rows, which are those of `source`.
    pub fn report_unseen(self, source: impl std::fmt::Display, peers: &dyn Peers) -> Result<()> {
        let by_worker = peers.gather(self.columns.into_iter().map(|column| column.unseen).collect::<Vec<_>>())?;
        for (index, feature) in self.schema.features.iter().enumerate() {
            let shares = || by_worker.iter().filter_map(|columns| columns.get(index));
            let Some(first) = shares().find_map(|share| share.first.as_ref()) else { continue };
            let (name, example) = (quoted(feature.column()), quoted(first));
            let rows = progress::counted(shares().map(|share| share.rows).sum(), "row");
            match &feature.values {
                Values::Codes => {
                    return Err(Error::new(format!("{source}: {example} in column {name} is no category's code"))
                        .help("give the codes that XGBoost was trained on, such as pandas's `cat.codes`"));
                }
                Values::Words(words) if self.schema.is_foreign && words.iter().any(|word| !word.is_ascii()) => {
                    return Err(Error::new(format!("{source}: the model has no {example} in column {name}"))
                        .help("XGBoost 3.2 garbles names outside ASCII that come from pandas: train it from Arrow"));
                }
                Values::Numbers if self.schema.is_foreign => progress::note(format_args!(
                    "{source}: column {name} has {rows} with {example}, which counts as a number; if the model was \
                     trained with that as `missing`, which XGBoost does not save, give it to --na"
                )),
                _ => progress::note(format_args!(
                    "{source}: column {name} has {rows} with a category that training never saw, such as {example}; \
                     those values count as missing"
                )),
            }
        }
        Ok(())
    }
}

impl Column<'_> {
    fn encode(&mut self, cells: Cells, schema: &Schema) -> Vec<f32> {
        let numbers = match cells {
            Cells::Words(words) => return self.encode_words(words),
            Cells::Dates(times) => times,
            Cells::Numbers(mut numbers) => {
                blank_out(&mut numbers, schema.missing_number);
                numbers
            }
        };
        match &self.feature.values {
            Values::Converted { conversion, .. } => conversion.apply(numbers),
            Values::Codes => {
                // pandas gives a missing category the code -1.
                let codes: Vec<f32> =
                    numbers.values.iter().map(|&code| if code == -1.0 { f32::NAN } else { code }).collect();
                self.unseen.extend(codes.iter().filter(|code| **code < 0.0 || code.fract() > 0.0));
                codes
            }
            _ if schema.is_foreign => {
                self.unseen.extend(numbers.values.iter().filter(|value| USUAL_MISSING_NUMBERS.contains(value)));
                numbers.values
            }
            _ => numbers.values,
        }
    }

    /// An unseen category becomes a missing value.
    fn encode_words(&mut self, words: Words) -> Vec<f32> {
        let find = |word: &String| {
            let word = word.trim_ascii();
            let code = self.codes.get(word).or_else(|| self.codes.get(&respelled(word)));
            code.copied().or_else(|| (word.is_empty() || is_missing_word(word)).then_some(f32::NAN))
        };
        let codes: Vec<Option<f32>> = words.distinct.iter().map(find).collect();
        if codes.contains(&None) {
            let is_unseen = |code: &&u32| codes.get(**code as usize) == Some(&None);
            self.unseen.extend(words.codes.iter().filter(is_unseen).map(|&code| &words.distinct[code as usize]));
        }
        words.into_values(&codes.into_iter().map(|code| code.unwrap_or(f32::NAN)).collect::<Vec<_>>())
    }
}

impl UnseenValues {
    fn extend(&mut self, values: impl Iterator<Item = impl ToString>) {
        for value in values {
            self.first.get_or_insert_with(|| value.to_string());
            self.rows += 1;
        }
    }
}

/// pandas writes the integers of a column with gaps as `7.0`.
pub(super) fn respelled(word: &str) -> String {
    word.strip_suffix(".0").map_or_else(|| format!("{word}.0"), str::to_owned)
}

/// Applies the `missing` parameter, in single precision as XGBoost does.
pub(super) fn blank_out(numbers: &mut Numbers, missing: Option<f32>) {
    if let Some(missing) = missing {
        numbers.values.iter_mut().for_each(|value| *value = if *value == missing { f32::NAN } else { *value });
    }
}
