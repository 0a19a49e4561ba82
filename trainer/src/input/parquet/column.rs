//! Decodes one Parquet column into what the same column would be in a CSV file.

use std::fmt::{self, Display, Write};

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::damaged;
use super::guard::caught;
use crate::error::{Error, Result};
use crate::input::date::DAY;
use crate::input::number::whole_number;
use crate::input::spelling::{Spelling, narrow};
use crate::input::{Cells, Date, Kind, Numbers, Origin, Request, iso};

pub(super) struct Column {
    reader: ColumnReader,
    meaning: Meaning,
}

/// What the stored integers or bytes stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    String,
    Unsigned,
    Decimal {
        scale: i32,
    },
    HalfFloat,
    Uuid,
    Date,
    /// A time of day, or a duration.
    Time {
        nanoseconds_per_unit: i64,
    },
    Timestamp {
        nanoseconds_per_unit: i64,
    },
}

/// A batch of one column, with NaN or the empty string for a null.
enum Values {
    Numbers(Vec<f64>),
    /// Those of 64 bits, which a double may round.
    Integers(Vec<Option<i64>>),
    /// In microseconds.
    Dates(Vec<Option<i64>>),
    Text(Vec<ByteArray>),
    /// Values that are wanted as text, or that only text can hold exactly.
    Formatted(Formatted),
}

/// Fields in one buffer, since an allocation for each would take most of the time.
struct Formatted {
    text: String,
    /// Where each field starts, and where the last one ends.
    offsets: Vec<usize>,
}

impl Formatted {
    fn new(values: impl IntoIterator<Item = Option<impl Display>>) -> Self {
        let (mut text, mut offsets) = (String::new(), vec![0]);
        for value in values {
            value.into_iter().for_each(|value| write!(text, "{value}").expect("a string takes any text"));
            offsets.push(text.len());
        }
        Self { text, offsets }
    }

    fn fields(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.offsets.windows(2).map(|field| &self.text.as_bytes()[field[0]..field[1]])
    }
}

impl Column {
    /// `duration_unit` is in nanoseconds.
    pub fn new(column: ColumnDescPtr, reader: ColumnReader, duration_unit: Option<i64>) -> Self {
        use ConvertedType as Legacy;
        let timestamp = |nanoseconds_per_unit| Meaning::Timestamp { nanoseconds_per_unit };
        let time = |nanoseconds_per_unit| Meaning::Time { nanoseconds_per_unit };
        let meaning = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Float16), _) => Meaning::HalfFloat,
            (Some(LogicalType::Uuid), _) => Meaning::Uuid,
            (Some(LogicalType::Timestamp(kind)), _) if kind.unit == TimeUnit::NANOS => timestamp(1),
            (_, Legacy::TIMESTAMP_MICROS) => timestamp(1_000),
            (_, Legacy::TIMESTAMP_MILLIS) => timestamp(1_000_000),
            (Some(LogicalType::Time(kind)), _) if kind.unit == TimeUnit::NANOS => time(1),
            (Some(LogicalType::Time(kind)), _) if kind.unit == TimeUnit::MICROS => time(1_000),
            (_, Legacy::TIME_MICROS) => time(1_000),
            (Some(LogicalType::Time(_)), _) | (_, Legacy::TIME_MILLIS) => time(1_000_000),
            (_, Legacy::DATE) => Meaning::Date,
            (_, Legacy::DECIMAL) => Meaning::Decimal { scale: column.type_scale() },
            (_, Legacy::UINT_32 | Legacy::UINT_64) => Meaning::Unsigned,
            (_, Legacy::UTF8) => Meaning::String,
            _ => duration_unit.map_or(Meaning::Plain, time),
        };
        Self { reader, meaning }
    }

    pub fn read(&mut self, request: &Request, spelling: &Spelling<'_>, origin: &Origin) -> Result<Cells> {
        match caught(|| self.decode(origin.rows(), request.kind)).map_err(|cause| damaged(&origin.file, cause))? {
            Values::Numbers(numbers) => checked_numbers(&numbers, None, request, spelling, origin),
            Values::Integers(exact) => {
                let numbers: Vec<f64> = exact.iter().map(|number| number.map_or(f64::NAN, |n| n as f64)).collect();
                checked_numbers(&numbers, Some(&exact), request, spelling, origin)
            }
            Values::Dates(times) => {
                let missing = spelling.missing_words.iter().filter_map(|word| Date::parse(word.as_bytes()));
                let missing: Vec<Date> = missing.collect();
                let known = times.into_iter().map(|time| time.filter(|&time| !missing.contains(&Date::Plain(time))));
                Ok(Cells::Dates(Numbers::from_whole(known)))
            }
            Values::Formatted(formatted) => spelling.read(formatted.fields(), request, origin),
            Values::Text(fields) => {
                spelling.read(fields.iter().map(ByteArray::data), request, origin).map_err(|error| {
                    match fields.iter().position(|field| str::from_utf8(field.data()).is_err()) {
                        Some(row) if !matches!(self.meaning, Meaning::String) => {
                            Error::new("the column holds binary data")
                                .at(origin.place(row, &request.name))
                                .help("leave it out with --exclude, or write it as a string")
                        }
                        _ => error,
                    }
                })
            }
        }
    }

    fn decode(&mut self, rows: usize, kind: Kind) -> Result<Values, ParquetError> {
        use {ColumnReader as Reader, Meaning as M};
        let batch = Decoder { rows, kind };
        match (&mut self.reader, self.meaning) {
            (Reader::BoolColumnReader(reader), _) => batch.numbers(reader, |v| v, f64::from),
            (Reader::FloatColumnReader(reader), _) => batch.numbers(reader, |v| v, f64::from),
            (Reader::DoubleColumnReader(reader), _) => batch.numbers(reader, |v| v, |v| v),
            (Reader::Int32ColumnReader(reader), M::Unsigned) => batch.numbers(reader, |v| v as u32, f64::from),
            (Reader::Int32ColumnReader(reader), M::Decimal { scale }) => batch.decimals(reader, i128::from, scale),
            (Reader::Int32ColumnReader(reader), M::Date) if batch.takes_dates() => {
                batch.dates(reader, |days| i64::from(days).saturating_mul(DAY))
            }
            (Reader::Int32ColumnReader(reader), M::Date) => batch.formatted(reader, iso::date),
            (Reader::Int32ColumnReader(reader), M::Time { nanoseconds_per_unit }) if batch.takes_dates() => {
                batch.timestamps(reader, i64::from, nanoseconds_per_unit)
            }
            (Reader::Int64ColumnReader(reader), M::Time { nanoseconds_per_unit }) if batch.takes_dates() => {
                batch.timestamps(reader, |units| units, nanoseconds_per_unit)
            }
            (Reader::Int32ColumnReader(reader), _) => batch.numbers(reader, |v| v, f64::from),
            (Reader::Int64ColumnReader(reader), M::Unsigned) => batch.formatted(reader, |v| v as u64),
            (Reader::Int64ColumnReader(reader), M::Decimal { scale }) => batch.decimals(reader, i128::from, scale),
            (Reader::Int64ColumnReader(reader), M::Timestamp { nanoseconds_per_unit }) => {
                batch.timestamps(reader, |units| units, nanoseconds_per_unit)
            }
            (Reader::Int64ColumnReader(reader), _) if takes_numbers(kind) => {
                batch.values(reader, Some, None).map(Values::Integers)
            }
            (Reader::Int64ColumnReader(reader), _) => batch.formatted(reader, |v| v),
            (Reader::Int96ColumnReader(reader), _) => batch.timestamps(reader, |time| time.to_micros(), 1_000),
            (Reader::ByteArrayColumnReader(reader), M::Decimal { scale }) => {
                batch.decimals(reader, |bytes| big_endian(bytes.data()), scale)
            }
            (Reader::ByteArrayColumnReader(reader), _) => batch.text(reader, |bytes| bytes),
            (Reader::FixedLenByteArrayColumnReader(reader), M::Decimal { scale }) => {
                batch.decimals(reader, |bytes| big_endian(bytes.data()), scale)
            }
            (Reader::FixedLenByteArrayColumnReader(reader), M::HalfFloat) => {
                let from_bits = |bytes: &[u8]| half::f16::from_bits((big_endian(bytes) as u16).swap_bytes());
                batch.numbers(reader, |bytes| from_bits(bytes.data()), f64::from)
            }
            (Reader::FixedLenByteArrayColumnReader(reader), M::Uuid) => batch.formatted(reader, |bytes| {
                let hex = format!("{:032x}", big_endian(bytes.data()));
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
            }),
            (Reader::FixedLenByteArrayColumnReader(reader), _) => batch.text(reader, ByteArray::from),
        }
    }
}

/// `exact` has the same numbers, if they came as integers.
pub(super) fn checked_numbers(
    numbers: &[f64],
    exact: Option<&[Option<i64>]>,
    request: &Request,
    spelling: &Spelling<'_>,
    origin: &Origin,
) -> Result<Cells> {
    if !takes_numbers(request.kind) {
        let formatted = Formatted::new(numbers.iter().map(|number| (!number.is_nan()).then_some(number)));
        return spelling.read(formatted.fields(), request, origin);
    }
    let values = numbers.iter().map(|&number| number as f32).collect();
    let mut cells = Numbers::new(values, |row| exact.map_or_else(|| whole_number(numbers[row]), |exact| exact[row]));
    spelling.missing_numbers().for_each(|missing| cells.blank_out(missing));
    // Without a branch for each row, so that it vectorises.
    if cells.values.iter().fold(false, |found, value| found | value.is_infinite()) {
        for (row, _) in cells.values.iter().enumerate().filter(|(_, value)| value.is_infinite()) {
            narrow(numbers[row]).map_err(|error| error.at(origin.place(row, &request.name)))?;
        }
    }
    Ok(Cells::Numbers(cells))
}

fn takes_numbers(kind: Kind) -> bool {
    matches!(kind, Kind::Infer | Kind::Class | Kind::Number | Kind::Outcome)
}

struct Decoder {
    rows: usize,
    kind: Kind,
}

impl Decoder {
    fn takes_dates(&self) -> bool {
        matches!(self.kind, Kind::Infer | Kind::Date(_))
    }

    fn dates<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        microseconds: impl Fn(T::T) -> i64,
    ) -> Result<Values, ParquetError> {
        self.values(reader, |value| Some(microseconds(value)), None).map(Values::Dates)
    }

    fn timestamps<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        units: impl Fn(T::T) -> i64,
        nanoseconds_per_unit: i64,
    ) -> Result<Values, ParquetError> {
        match nanoseconds_per_unit / 1000 {
            _ if !self.takes_dates() => {
                self.formatted(reader, |value| iso::timestamp(units(value), nanoseconds_per_unit))
            }
            0 => self.dates(reader, |value| units(value).div_euclid(1000)),
            per_unit => self.dates(reader, |value| units(value).saturating_mul(per_unit)),
        }
    }

    fn numbers<T: DataType, N: Display>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        number: impl Fn(T::T) -> N,
        widen: impl Fn(N) -> f64,
    ) -> Result<Values, ParquetError> {
        if !takes_numbers(self.kind) {
            return self.formatted(reader, number);
        }
        self.values(reader, |value| widen(number(value)), f64::NAN).map(Values::Numbers)
    }

    fn decimals<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        unscaled: impl Fn(T::T) -> i128,
        scale: i32,
    ) -> Result<Values, ParquetError> {
        let scale = scale.clamp(0, 76) as usize;
        self.formatted(reader, |value| decimal(unscaled(value), scale))
    }

    fn formatted<T: DataType, D: Display>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(T::T) -> D,
    ) -> Result<Values, ParquetError> {
        let stored = self.values(reader, Some, None)?;
        Ok(Values::Formatted(Formatted::new(stored.into_iter().map(|value| value.map(&convert)))))
    }

    fn text<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(T::T) -> ByteArray,
    ) -> Result<Values, ParquetError> {
        self.values(reader, convert, ByteArray::from("")).map(Values::Text)
    }

    fn values<T: DataType, V: Clone>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(T::T) -> V,
        null: V,
    ) -> Result<Vec<V>, ParquetError> {
        let (mut levels, mut stored) = (Vec::with_capacity(self.rows), Vec::with_capacity(self.rows));
        let (records, present, _) = reader.read_records(self.rows, Some(&mut levels), None, &mut stored)?;
        if records != self.rows {
            return Err(ParquetError::EOF("a column is shorter than its row group".into()));
        }
        let mut stored = stored.into_iter().map(convert);
        if present == records {
            return Ok(stored.collect());
        }
        let mut next = |level: i16| if level > 0 { stored.next() } else { None };
        Ok(levels.into_iter().map(|level| next(level).unwrap_or_else(|| null.clone())).collect())
    }
}

fn decimal(unscaled: i128, scale: usize) -> impl Display {
    let (sign, digits) = (if unscaled < 0 { "-" } else { "" }, unscaled.unsigned_abs());
    let unit = 10u128.checked_pow(scale as u32);
    let (whole, fraction) = unit.map_or((0, digits), |unit| (digits / unit, digits % unit));
    fmt::from_fn(move |formatter| match scale {
        0 => write!(formatter, "{sign}{whole}"),
        _ => write!(formatter, "{sign}{whole}.{fraction:0scale$}"),
    })
}

/// A two's complement integer of up to 16 bytes.
fn big_endian(bytes: &[u8]) -> i128 {
    let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_all_their_digits() {
        let spelled = [(1250, 2), (-5, 3), (-7, 0)].map(|(unscaled, scale)| decimal(unscaled, scale).to_string());
        assert_eq!(spelled, ["12.50", "-0.005", "-7"]);
        assert_eq!(decimal(1, 40).to_string(), format!("0.{}1", "0".repeat(39)));
    }
}
