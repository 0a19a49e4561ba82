//! Turns one column's fields into cells.

use foldhash::HashMap;

use super::cells::{Cells, NO_CODE, Numbers, TypeCounts, Words, is_missing_word};
use super::number::{DecimalMark, is_formatted_number, is_numeral, parse_boolean, whole_number};
use super::totals::is_total_word;
use super::{Date, DateOrders, Origin, Request};
use crate::error::{Error, Result, quoted};
use crate::random::{Key, Purpose};

/// What a column is to be read as.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Numbers if every field of the batch is one, else dates if every field is one, else words.
    Infer,
    /// The same without dates, for a label that names classes.
    Class,
    Number,
    /// A number that a regression is to predict.
    Outcome,
    Date(DateOrders),
    Text,
    /// Text that only tells rows apart, as a hash of it.
    Key,
    /// Text in which nothing counts as missing, for copying to the output.
    Verbatim,
}

/// The row of a batch, and what is wrong with it.
type Read<T> = Result<T, (usize, Error)>;

/// How a file spells its values.
#[derive(Clone, Copy)]
pub(super) struct Spelling<'a> {
    /// `None` between semicolons, if the first rows did not tell: `1.5` is then a number, but `1.500` is refused.
    pub decimal_mark: Option<DecimalMark>,
    /// The user's own.
    pub missing_words: &'a [String],
    pub has_nulls: bool,
}

impl<'a> Spelling<'a> {
    /// That of Parquet's strings, and of `key=value` folders.
    pub fn typed(missing_words: &'a [String]) -> Self {
        Self { decimal_mark: Some(DecimalMark::Point), missing_words, has_nulls: true }
    }

    fn mark(&self) -> DecimalMark {
        self.decimal_mark.unwrap_or(DecimalMark::Point)
    }

    /// The missing words that are numbers. They match by value, so that -999 also stands for -999.0.
    pub fn missing_numbers(&self) -> impl Iterator<Item = f64> {
        let parse = |word: &String| DecimalMark::Point.parse(word.as_bytes()).or(self.mark().parse(word.as_bytes()));
        self.missing_words.iter().filter_map(parse)
    }

    pub fn read<'f>(
        &self,
        fields: impl ExactSizeIterator<Item = &'f [u8]> + Clone,
        request: &Request,
        origin: &Origin,
    ) -> Result<Cells> {
        let cells = match request.kind {
            Kind::Number | Kind::Outcome => self.read_numbers(fields, request.kind).map(Cells::Numbers),
            Kind::Date(orders) => self.read_dates(fields, Some(orders)).map(Cells::Dates),
            Kind::Text | Kind::Verbatim => self.read_words(fields, request.kind).map(Cells::Words),
            Kind::Key => self.read_words(fields, request.kind).map(|words| Cells::Numbers(keys(&words))),
            Kind::Infer | Kind::Class => self.infer(fields, request.kind),
        };
        cells.map_err(|(row, error)| error.at(origin.place(row, &request.name)))
    }

    fn infer<'f>(&self, fields: impl ExactSizeIterator<Item = &'f [u8]> + Clone, kind: Kind) -> Read<Cells> {
        if let Ok(numbers) = self.read_numbers(fields.clone(), kind) {
            return Ok(Cells::Numbers(numbers));
        } else if kind == Kind::Infer
            && let Ok(dates) = self.read_dates(fields.clone(), None)
        {
            return Ok(Cells::Dates(dates));
        }
        let words = self.read_words(fields, kind)?;
        let looks = words.distinct.iter().zip(words.counts()).map(|(word, rows)| TypeCounts::of(word, rows));
        Ok(Cells::Words(Words { looks: looks.fold(TypeCounts::default(), TypeCounts::and), ..words }))
    }

    fn read_numbers<'f>(&self, fields: impl ExactSizeIterator<Item = &'f [u8]> + Clone, kind: Kind) -> Read<Numbers> {
        let (mut values, mut has_missing_words, mark) = (vec![0.0; fields.len()], false, self.mark());
        for (row, (value, field)) in values.iter_mut().zip(fields.clone()).enumerate() {
            *value = match mark.parse_plain(field) {
                Some(number) => number as f32,
                None if self.is_missing(field.trim_ascii(), &mut has_missing_words) => f32::NAN,
                None => self.read_number(field.trim_ascii(), kind).map_err(|error| (row, error))?,
            };
        }
        if self.decimal_mark.is_none()
            && let Some((row, field)) = fields.clone().enumerate().find(|(_, field)| mark.may_be_thousands(field))
        {
            return Err((row, ambiguous_point(field)));
        }
        let listed = std::cell::LazyCell::new(|| fields.collect::<Vec<_>>());
        let mut numbers = Numbers::new(values, |row| {
            let field = listed[row].trim_ascii();
            str::from_utf8(field).ok()?.parse().ok().or_else(|| whole_number(mark.parse(field)?))
        });
        self.missing_numbers().for_each(|missing| numbers.blank_out(missing));
        Ok(Numbers { has_missing_words, ..numbers })
    }

    fn read_number(&self, field: &[u8], kind: Kind) -> Result<f32> {
        if let Some(number) = self.mark().parse(field) {
            return narrow(number);
        }
        if let Some(value) = parse_boolean(field).filter(|_| matches!(kind, Kind::Number | Kind::Outcome)) {
            return Ok(value);
        }
        let word = String::from_utf8_lossy(field);
        let help = if is_formatted_number(&word) {
            let (mark, other) = match self.mark() {
                DecimalMark::Point => ("point", "comma"),
                DecimalMark::Comma => ("comma", "point"),
            };
            format!(
                "this file is read with a decimal {mark} (--decimal {other} changes that); \
                 write numbers without units or thousands separators"
            )
        } else if kind == Kind::Outcome {
            "correct it; if the labels name classes, set the objective to binary:logistic or multi:softprob".to_owned()
        } else {
            stray_word_help(field).to_owned()
        };
        Err(Error::new(format!("{} is not a number", quoted(&word))).help(help))
    }

    /// Without `orders`, a date that needs one is only noted.
    fn read_dates<'f>(&self, fields: impl Iterator<Item = &'f [u8]>, orders: Option<DateOrders>) -> Read<Numbers> {
        let (mut has_missing_words, mut lacks_date_order) = (false, false);
        let mut read = |field: &[u8]| match (Date::parse(field), orders) {
            _ if self.is_given_as_missing(field) => Ok(None),
            (None, _) if self.is_missing(field, &mut has_missing_words) => Ok(None),
            (Some(Date::Plain(time)), _) => Ok(Some(time)),
            (Some(_), None) => {
                lacks_date_order = true;
                Ok(Some(0))
            }
            (Some(date), Some(orders)) => date.read(orders).map(Some).ok_or_else(|| unclear_date(field, date, orders)),
            (None, _) => {
                let message = format!("{} is not a date", quoted(&String::from_utf8_lossy(field)));
                let for_numbers = "write it as 2024-01-31; or, if --holdout goes by this column, give that a number";
                Err(Error::new(message).help(if self.mark().parse(field).is_some() {
                    for_numbers
                } else {
                    stray_word_help(field)
                }))
            }
        };
        let times = fields.enumerate().map(|(row, field)| read(field.trim_ascii()).map_err(|error| (row, error)));
        let times = Numbers::from_whole(times.collect::<Read<Vec<_>>>()?);
        Ok(Numbers { has_missing_words, lacks_date_order, ..times })
    }

    fn read_words<'f>(&self, fields: impl ExactSizeIterator<Item = &'f [u8]>, kind: Kind) -> Read<Words> {
        let mut words =
            Words { codes: Vec::with_capacity(fields.len()), has_nulls: self.has_nulls, ..Words::default() };
        let mut codes = HashMap::<&[u8], u32>::default();
        for (row, field) in fields.enumerate() {
            let field = if kind == Kind::Verbatim { field } else { field.trim_ascii() };
            let code = match codes.get(field) {
                Some(&code) => code,
                None if kind != Kind::Verbatim && self.is_given_as_missing(field) => {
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

    /// Whatever the column holds. A number matches by value here too, or it would matter how the rows are batched.
    fn is_given_as_missing(&self, field: &[u8]) -> bool {
        field.is_empty()
            || self.missing_words.iter().any(|word| field == word.as_bytes())
            || self.missing_numbers().any(|missing| self.mark().parse(field) == Some(missing))
    }

    /// Among numbers or dates.
    pub fn is_missing(&self, field: &[u8], has_missing_words: &mut bool) -> bool {
        let (is_given, is_word) = (self.is_given_as_missing(field), is_missing_word(field));
        *has_missing_words |= is_word && !is_given;
        is_given || is_word
    }
}

impl TypeCounts {
    /// Of `rows` rows that hold `word`.
    pub fn of(word: &str, rows: usize) -> Self {
        match word {
            _ if is_missing_word(word) => Self::default(),
            _ if is_numeral(word) => Self { numbers: rows, ..Self::default() },
            _ if Date::parse(word.as_bytes()).is_some() => Self { dates: rows, ..Self::default() },
            _ => Self { others: rows, ..Self::default() },
        }
    }
}

/// The same on every machine, and for `7` and `7.0`.
fn keys(words: &Words) -> Numbers {
    let hash = |word: &String| {
        let bytes = word.strip_suffix(".0").unwrap_or(word).bytes();
        bytes.fold(Key::new(0, Purpose::Groups), |key, byte| key.with(byte.into())).bits() as i64
    };
    let by_code: Vec<i64> = words.distinct.iter().map(hash).collect();
    Numbers::from_whole(words.codes.iter().map(|&code| by_code.get(code as usize).copied()))
}

fn stray_word_help(field: &[u8]) -> &'static str {
    match is_total_word(field) {
        true => "if the row is a spreadsheet's total, delete it",
        false => "correct it, or give it to --na if it means a missing value",
    }
}

fn unclear_date(field: &[u8], date: Date, orders: DateOrders) -> Error {
    let (shown, possible) = (quoted(&String::from_utf8_lossy(field)), date.orders().and(orders));
    match possible.count() {
        0 => Error::new(format!("{shown} is no date in the column's format, {orders}"))
            .help("correct it, or give the right format to --date-format"),
        _ => Error::new(format!("the order of day and month in {shown} is ambiguous"))
            .help(format!("give --date-format {possible}")),
    }
}

fn ambiguous_point(field: &[u8]) -> Error {
    let shown = quoted(String::from_utf8_lossy(field).trim());
    Error::new(format!("in {shown}, the point may mark decimals or thousands"))
        .help("for decimals, give --decimal point; thousands separators have to be removed")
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
