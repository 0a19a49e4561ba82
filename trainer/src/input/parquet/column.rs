//! Decodes one Parquet column into what the same column would be in a CSV file.

use std::fmt::Display;

use chrono::DateTime;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::damaged;
use super::guard::caught;
use crate::error::Result;
use crate::input::cells::narrow;
use crate::input::{Cells, Kind, Origin, Request, Spelling};

pub(super) struct Column {
    reader: ColumnReader,
    meaning: Meaning,
}

/// What the stored integers or bytes stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: i32 },
    HalfFloat,
    Uuid,
    Date,
    Timestamp { nanoseconds_per_unit: i64 },
}

/// A batch of one column, with NaN or the empty string for a null.
enum Values {
    Numbers(Vec<f64>),
    /// Also numbers that are wanted as text, or that only text can hold exactly.
    Text(Vec<ByteArray>),
}

impl Column {
    pub fn new(column: ColumnDescPtr, reader: ColumnReader) -> Self {
        use ConvertedType as Legacy;
        let timestamp = |nanoseconds_per_unit| Meaning::Timestamp { nanoseconds_per_unit };
        let meaning = match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Float16), _) => Meaning::HalfFloat,
            (Some(LogicalType::Uuid), _) => Meaning::Uuid,
            (Some(LogicalType::Timestamp(kind)), _) if kind.unit == TimeUnit::NANOS => timestamp(1),
            (_, Legacy::TIMESTAMP_MICROS) => timestamp(1_000),
            (_, Legacy::TIMESTAMP_MILLIS) => timestamp(1_000_000),
            (_, Legacy::DATE) => Meaning::Date,
            (_, Legacy::DECIMAL) => Meaning::Decimal { scale: column.type_scale() },
            (_, Legacy::UINT_32 | Legacy::UINT_64) => Meaning::Unsigned,
            _ => Meaning::Plain,
        };
        Self { reader, meaning }
    }

    pub fn read(&mut self, request: &Request, spelling: &Spelling<'_>, origin: &Origin) -> Result<Cells> {
        let as_text = matches!(request.kind, Kind::Text | Kind::Verbatim);
        match caught(|| self.decode(origin.rows(), as_text)).map_err(|cause| damaged(&origin.file, cause))? {
            Values::Numbers(numbers) => {
                let mut values: Vec<f32> = numbers.iter().map(|&number| number as f32).collect();
                spelling.blank_out_missing_numbers(&mut values);
                // Without a branch for each row, so that it vectorises.
                if values.iter().fold(false, |found, value| found | value.is_infinite()) {
                    for (row, _) in values.iter().enumerate().filter(|(_, value)| value.is_infinite()) {
                        narrow(numbers[row]).map_err(|error| error.at(origin.place(row, &request.name)))?;
                    }
                }
                Ok(Cells::Numbers(values))
            }
            Values::Text(fields) => spelling.read(fields.iter().map(ByteArray::data), request, origin),
        }
    }

    fn decode(&mut self, rows: usize, as_text: bool) -> Result<Values, ParquetError> {
        use {ColumnReader as Reader, Meaning as M};
        let batch = Decoder { rows, as_text };
        match (&mut self.reader, self.meaning) {
            (Reader::BoolColumnReader(reader), _) => batch.numbers(reader, |v| v, f64::from),
            (Reader::FloatColumnReader(reader), _) => batch.numbers(reader, |v| v, f64::from),
            (Reader::DoubleColumnReader(reader), _) => batch.numbers(reader, |v| v, |v| v),
            (Reader::Int32ColumnReader(reader), M::Unsigned) => batch.numbers(reader, |v| v as u32, f64::from),
            (Reader::Int32ColumnReader(reader), M::Decimal { scale }) => batch.decimals(reader, i128::from, scale),
            (Reader::Int32ColumnReader(reader), M::Date) => batch.text(reader, |days| {
                DateTime::from_timestamp(i64::from(days) * 86_400, 0)
                    .map_or_else(|| spell(days), |t| spell(t.date_naive()))
            }),
            (Reader::Int32ColumnReader(reader), _) => batch.numbers(reader, |v| v, f64::from),
            (Reader::Int64ColumnReader(reader), M::Unsigned) => batch.numbers(reader, |v| v as u64, |v| v as f64),
            (Reader::Int64ColumnReader(reader), M::Decimal { scale }) => batch.decimals(reader, i128::from, scale),
            (Reader::Int64ColumnReader(reader), M::Timestamp { nanoseconds_per_unit }) => {
                batch.text(reader, |units| timestamp(units, nanoseconds_per_unit))
            }
            (Reader::Int64ColumnReader(reader), _) => batch.numbers(reader, |v| v, |v| v as f64),
            (Reader::Int96ColumnReader(reader), _) => batch.text(reader, |time| timestamp(time.to_micros(), 1_000)),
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
            (Reader::FixedLenByteArrayColumnReader(reader), M::Uuid) => batch.text(reader, |bytes| {
                let hex = format!("{:032x}", big_endian(bytes.data()));
                spell([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
            }),
            (Reader::FixedLenByteArrayColumnReader(reader), _) => batch.text(reader, ByteArray::from),
        }
    }
}

struct Decoder {
    rows: usize,
    as_text: bool,
}

impl Decoder {
    fn numbers<T: DataType, N: Display>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        number: impl Fn(T::T) -> N,
        widen: impl Fn(N) -> f64,
    ) -> Result<Values, ParquetError> {
        if self.as_text {
            return self.values(reader, |value| spell(number(value)), spell("")).map(Values::Text);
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
        let decimal = |value| {
            let value = unscaled(value);
            let digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            spell(format_args!(
                "{}{whole}{}{fraction}",
                if value < 0 { "-" } else { "" },
                if scale > 0 { "." } else { "" }
            ))
        };
        self.values(reader, decimal, spell("")).map(Values::Text)
    }

    fn text<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(T::T) -> ByteArray,
    ) -> Result<Values, ParquetError> {
        self.values(reader, convert, spell("")).map(Values::Text)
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

fn spell(value: impl Display) -> ByteArray {
    value.to_string().into_bytes().into()
}

fn timestamp(units: i64, nanoseconds_per_unit: i64) -> ByteArray {
    let per_second = 1_000_000_000 / nanoseconds_per_unit;
    DateTime::from_timestamp(units.div_euclid(per_second), (units.rem_euclid(per_second) * nanoseconds_per_unit) as u32)
        .map_or_else(|| spell(units), |time| spell(time.naive_utc()))
}

/// A two's complement integer of up to 16 bytes.
fn big_endian(bytes: &[u8]) -> i128 {
    let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte))
}
