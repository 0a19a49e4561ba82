//! Writes finished predictions again, as Parquet.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::Content;

const GROUP_CELLS: usize = 4 << 20;

/// `text` is CSV with a header, whose columns hold `contents`.
pub(super) fn convert(mut text: &File, contents: &[Content], out: impl Write + Send) -> io::Result<()> {
    let types = types(text, contents)?;
    text.rewind()?;
    let mut reader = csv::Reader::from_reader(text);
    let field = |(name, &physical): (&str, &Physical)| {
        let logical = (physical == Physical::BYTE_ARRAY).then_some(LogicalType::String);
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
        for index in 0..types.len() {
            let cells = rows.iter().map(|row| &row[index]);
            let levels: Vec<i16> = cells.clone().map(|cell| (!cell.is_empty()).into()).collect();
            let (present, levels) = (cells.filter(|cell| !cell.is_empty()), Some(&levels[..]));
            let mut column = group.next_column()?.expect("a column for each type");
            match column.untyped() {
                ColumnWriter::FloatColumnWriter(writer) => writer.write_batch(&parsed(present), levels, None),
                ColumnWriter::DoubleColumnWriter(writer) => writer.write_batch(&parsed(present), levels, None),
                ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(&parsed(present), levels, None),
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

/// A column of unknown type gets a numeric one only if that loses nothing, as it would of `007`.
fn types(mut text: &File, contents: &[Content]) -> io::Result<Vec<Physical>> {
    let mut fits: Vec<[bool; 2]> = contents.iter().map(|&content| [content == Content::Unknown; 2]).collect();
    text.rewind()?;
    let (mut reader, mut record) = (csv::Reader::from_reader(text), csv::StringRecord::new());
    while fits.as_flattened().contains(&true) && reader.read_record(&mut record)? {
        for ([integer, double], cell) in fits.iter_mut().zip(&record).filter(|(_, cell)| !cell.is_empty()) {
            let shortest = || if cell.contains('.') { cell.trim_end_matches('0').trim_end_matches('.') } else { cell };
            *integer = *integer && cell.parse::<i64>().is_ok_and(|number| number.to_string() == cell);
            *double = *double
                && cell.parse::<f64>().is_ok_and(|number| number.is_finite() && number.to_string() == shortest());
        }
    }
    let physical = |(content, fits): (&Content, [bool; 2])| match (content, fits) {
        (Content::Floats, _) => Physical::FLOAT,
        (_, [true, _]) => Physical::INT64,
        (_, [_, true]) => Physical::DOUBLE,
        _ => Physical::BYTE_ARRAY,
    };
    Ok(contents.iter().zip(fits).map(physical).collect())
}
