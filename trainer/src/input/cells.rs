//! Turns one column's fields into numbers or words.

use foldhash::HashMap;

use super::number::{DecimalMark, is_formatted_number, parse_boolean};
use super::{Origin, Request};
use crate::error::{Error, Result, quoted};

/// The code of a missing word.
pub(crate) const NO_CODE: u32 = u32::MAX;

/// Case matters: `Na` and `Nan` are names.
pub(crate) const MISSING_WORDS: &[&str] =
    &["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", "\\N"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Numbers if every field of the batch is one, else words.
    Either,
    Number,
    /// A number that a regression is to predict.
    Outcome,
    Text,
    /// Text in which nothing counts as missing, for copying to the output.
    Verbatim,
}

pub(crate) enum Cells {
    /// Finite, or NaN for a missing value.
    Numbers(Vec<f32>),
    Words(Words),
}

#[derive(Default)]
pub(crate) struct Words {
    pub distinct: Vec<String>,
    /// For each row, an index into `distinct`, or [`NO_CODE`].
    pub codes: Vec<u32>,
    /// For [`Kind::Either`]: how many fields look like numbers, and why the first unreadable field is none.
    pub numerals: usize,
    pub objection: Option<Error>,
}

impl Cells {
    pub fn first_missing(&self) -> Option<usize> {
        match self {
            Self::Numbers(values) => values.iter().position(|value| value.is_nan()),
            Self::Words(words) => words.codes.iter().position(|&code| code == NO_CODE),
        }
    }
}

impl Words {
    pub fn get(&self, row: usize) -> Option<&str> {
        self.distinct.get(self.codes[row] as usize).map(String::as_str)
    }
}

/// How a file spells its values.
#[derive(Clone, Copy)]
pub(crate) struct Spelling<'a> {
    decimal_mark: DecimalMark,
    missing_words: &'a [String],
}

impl<'a> Spelling<'a> {
    pub(super) fn new(decimal_mark: DecimalMark, missing_words: &'a [String]) -> Self {
        Self { decimal_mark, missing_words }
    }

    /// The missing words that are numbers. They match by value, so that -999 also stands for -999.0.
    fn missing_numbers(&self) -> Vec<f32> {
        let parse =
            |word: &String| DecimalMark::Point.parse(word.as_bytes()).or(self.decimal_mark.parse(word.as_bytes()));
        self.missing_words.iter().filter_map(parse).map(|number| number as f32).collect()
    }

    pub(super) fn blank_out_missing_numbers(&self, values: &mut [f32]) {
        for missing in self.missing_numbers() {
            values.iter_mut().filter(|value| **value == missing).for_each(|value| *value = f32::NAN);
        }
    }

    pub(super) fn read<'f>(
        &self,
        fields: impl ExactSizeIterator<Item = &'f [u8]> + Clone,
        request: &Request,
        origin: &Origin,
    ) -> Result<Cells> {
        let locate = |(row, error): (usize, Error)| error.at(origin.place(row, &request.name));
        let objection = match request.kind {
            Kind::Text | Kind::Verbatim => None,
            Kind::Number | Kind::Outcome | Kind::Either => match self.read_numbers(fields.clone(), request) {
                Ok(values) => return Ok(Cells::Numbers(values)),
                Err(problem) if request.kind != Kind::Either => return Err(locate(problem)),
                Err(problem) => Some(locate(problem)),
            },
        };
        let mut words = self.read_words(fields, request.kind).map_err(locate)?;
        if objection.is_some() {
            let is_numeral =
                |word: &String| self.decimal_mark.parse(word.as_bytes()).is_some() || is_formatted_number(word);
            let numerals: Vec<bool> = words.distinct.iter().map(is_numeral).collect();
            words.numerals = words.codes.iter().filter(|&&code| numerals.get(code as usize) == Some(&true)).count();
            words.objection = objection;
        }
        Ok(Cells::Words(words))
    }

    fn read_numbers<'f>(
        &self,
        fields: impl ExactSizeIterator<Item = &'f [u8]>,
        request: &Request,
    ) -> Result<Vec<f32>, (usize, Error)> {
        let mut values = vec![0.0; fields.len()];
        for (row, (value, field)) in values.iter_mut().zip(fields).enumerate() {
            *value = match self.decimal_mark.parse_plain(field) {
                Some(number) => number as f32,
                None => self.read_number(field.trim_ascii(), request).map_err(|error| (row, error))?,
            };
        }
        self.blank_out_missing_numbers(&mut values);
        Ok(values)
    }

    fn read_number(&self, field: &[u8], request: &Request) -> Result<f32> {
        if self.is_missing(field) {
            return Ok(f32::NAN);
        }
        if let Some(number) = self.decimal_mark.parse(field) {
            return narrow(number);
        }
        if let Some(value) = parse_boolean(field).filter(|_| request.kind != Kind::Either) {
            return Ok(value);
        }
        let word = String::from_utf8_lossy(field);
        let mut help = if is_formatted_number(&word) {
            let (mark, other) = match self.decimal_mark {
                DecimalMark::Point => ("point", "comma"),
                DecimalMark::Comma => ("comma", "point"),
            };
            format!(
                "this file is read with a decimal {mark} (--decimal {other} changes that); \
                 write numbers without units or thousands separators"
            )
        } else if request.kind == Kind::Outcome {
            "correct it; if the labels name classes, set the objective to binary:logistic or multi:softprob".to_owned()
        } else {
            "correct it, or give it to --na (in a blueprint, `na_values`) if it means a missing value".to_owned()
        };
        if request.kind == Kind::Either {
            help += "; if the column holds categories, name it with --text";
        }
        Err(Error::new(format!("{} is not a number", quoted(&word))).help(help))
    }

    fn read_words<'f>(
        &self,
        fields: impl ExactSizeIterator<Item = &'f [u8]>,
        kind: Kind,
    ) -> Result<Words, (usize, Error)> {
        let mut words = Words { codes: Vec::with_capacity(fields.len()), ..Words::default() };
        let mut codes = HashMap::<&[u8], u32>::default();
        // As among numbers. Otherwise it would matter whether a batch of rows happens to hold a word.
        let missing_numbers: Vec<f32> = self.missing_numbers().into_iter().collect();
        let is_missing_number = |field: &[u8]| {
            !missing_numbers.is_empty()
                && self.decimal_mark.parse(field).is_some_and(|number| missing_numbers.contains(&(number as f32)))
        };
        for (row, field) in fields.enumerate() {
            let field = if kind == Kind::Verbatim { field } else { field.trim_ascii() };
            let code = match codes.get(field) {
                Some(&code) => code,
                None if kind != Kind::Verbatim && (self.is_missing(field) || is_missing_number(field)) => {
                    *codes.entry(field).or_insert(NO_CODE)
                }
                None => {
                    words.distinct.push(decode(field).map_err(|error| (row, error))?.to_owned());
                    *codes.entry(field).or_insert(words.distinct.len() as u32 - 1)
                }
            };
            words.codes.push(code);
        }
        Ok(words)
    }

    fn is_missing(&self, field: &[u8]) -> bool {
        MISSING_WORDS.iter().any(|word| field == word.as_bytes())
            || self.missing_words.iter().any(|word| field == word.as_bytes())
    }
}

pub(super) fn decode(field: &[u8]) -> Result<&str> {
    str::from_utf8(field).map_err(|_| {
        Error::new(format!("{} is not UTF-8 text", quoted(&String::from_utf8_lossy(field))))
            .help("save the file as UTF-8")
    })
}

/// Rounds to single precision, as XGBoost does with every input.
pub(super) fn narrow(number: f64) -> Result<f32> {
    let value = number as f32;
    if value.is_infinite() {
        let problem = if number.is_infinite() { "the value is infinite" } else { "the value is beyond ±3.4e38" };
        return Err(Error::new(problem).help("replace it with a finite number, or leave it empty"));
    }
    Ok(value)
}
