//! Writes finished predictions again, as Parquet.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::Content;
use crate::input::Declared;
use crate::input::parse_iso;

const GROUP_CELLS: usize = 4 << 20;

/// `text` is CSV with a header, whose columns hold `contents`.
pub(super) fn convert(mut text: &File, contents: &[Content], out: impl Write + Send) -> io::Result<()> {
    let types = types(text, contents)?;
    text.rewind()?;
    let mut reader = csv::Reader::from_reader(text);
    let field = |(name, stored): (&str, &Stored)| {
        let (physical, logical) = stored.parquet_types();
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = reader.headers()?.iter().zip(&types).map(field).collect::<Result<_, _>>()?;
    let schema = Type::group_type_builder("predictions").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, schema.into(), properties.into())?;

    let mut records = reader.records().peekable();
    while records.peek().is_some() {
        let rows: Vec<_> = records.by_ref().take(GROUP_CELLS.div_ceil(types.len().max(8))).collect::<Result<_, _>>()?;
        let mut group = file.next_row_group()?;
        for (index, &stored) in types.iter().enumerate() {
            let cells = rows.iter().map(|row| &row[index]);
            let levels: Vec<i16> = cells.clone().map(|cell| (!cell.is_empty()).into()).collect();
            let (present, levels) = (cells.filter(|cell| !cell.is_empty()), Some(&levels[..]));
            let mut column = group.next_column()?.expect("a column for each type");
            match column.untyped() {
                ColumnWriter::FloatColumnWriter(writer) => writer.write_batch(&parsed(present), levels, None),
                ColumnWriter::DoubleColumnWriter(writer) => writer.write_batch(&parsed(present), levels, None),
                ColumnWriter::BoolColumnWriter(writer) => writer.write_batch(&parsed(present), levels, None),
                ColumnWriter::Int32ColumnWriter(writer) => {
                    writer.write_batch(&Vec::from_iter(present.filter_map(days)), levels, None)
                }
                ColumnWriter::Int64ColumnWriter(writer) if stored == Stored::Integer => {
                    writer.write_batch(&parsed(present), levels, None)
                }
                ColumnWriter::Int64ColumnWriter(writer) => {
                    writer.write_batch(&Vec::from_iter(present.filter_map(microseconds)), levels, None)
                }
                ColumnWriter::ByteArrayColumnWriter(writer) => {
                    writer.write_batch(&present.map(ByteArray::from).collect::<Vec<_>>(), levels, None)
                }
                _ => unreachable!("no other type is chosen"),
            }?;
            column.close()?;
        }
        group.close()?;
    }
    Ok(file.close().map(drop)?)
}

fn parsed<'a, T: std::str::FromStr>(cells: impl Iterator<Item = &'a str>) -> Vec<T> {
    cells.filter_map(|cell| cell.parse().ok()).collect()
}

fn days(cell: &str) -> Option<i32> {
    parse_iso(cell, "-%m-%d").map(|time| (time.as_hours() / 24) as i32)
}

fn microseconds(cell: &str) -> Option<i64> {
    let time = parse_iso(cell, "-%m-%d %T%.f")?;
    (time.subsec_nanos() % 1000 == 0).then(|| time.as_micros() as i64)
}

/// Each column gets the first type that loses nothing, as a number would of `007`.
fn types(mut text: &File, contents: &[Content]) -> io::Result<Vec<Stored>> {
    let candidates = |content: &Content| match *content {
        Content::Floats => vec![Stored::Float],
        Content::Declared(declared) => vec![Stored::Declared(declared)],
        Content::Unknown => vec![Stored::Integer, Stored::Double],
    };
    let mut types: Vec<Vec<Stored>> = contents.iter().map(candidates).collect();
    text.rewind()?;
    let (mut reader, mut record) = (csv::Reader::from_reader(text), csv::StringRecord::new());
    while reader.read_record(&mut record)? {
        for (types, cell) in types.iter_mut().zip(&record).filter(|(_, cell)| !cell.is_empty()) {
            types.retain(|stored| stored.holds(cell));
        }
    }
    Ok(types.iter().map(|types| types.first().copied().unwrap_or(Stored::Declared(Declared::String))).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Float,
    Double,
    Integer,
    Declared(Declared),
}

impl Stored {
    fn holds(self, cell: &str) -> bool {
        let shortest = || if cell.contains('.') { cell.trim_end_matches('0').trim_end_matches('.') } else { cell };
        match self {
            Self::Float | Self::Declared(Declared::String) => true,
            Self::Double => {
                cell.parse::<f64>().is_ok_and(|number| number.is_finite() && number.to_string() == shortest())
            }
            Self::Integer => cell.parse::<i64>().is_ok_and(|number| number.to_string() == cell),
            Self::Declared(Declared::Boolean) => cell.parse::<bool>().is_ok(),
            Self::Declared(Declared::Date) => days(cell).is_some(),
            Self::Declared(Declared::Timestamp { .. }) => microseconds(cell).is_some(),
        }
    }

    fn parquet_types(self) -> (Physical, Option<LogicalType>) {
        match self {
            Self::Float => (Physical::FLOAT, None),
            Self::Double => (Physical::DOUBLE, None),
            Self::Integer => (Physical::INT64, None),
            Self::Declared(Declared::String) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Declared(Declared::Boolean) => (Physical::BOOLEAN, None),
            Self::Declared(Declared::Date) => (Physical::INT32, Some(LogicalType::Date)),
            Self::Declared(Declared::Timestamp { is_utc }) => {
                (Physical::INT64, Some(LogicalType::timestamp(is_utc, TimeUnit::MICROS)))
            }
        }
    }
}
