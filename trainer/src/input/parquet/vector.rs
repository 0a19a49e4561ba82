//! Spark ML's vectors: a structure of `type`, `size`, `indices` and `values`, which is dense or sparse row by row.

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};

/// In the order in which Spark stores them.
const FIELDS: [&str; 4] = ["type", "size", "indices", "values"];

/// Where a column of vectors stores its sizes, indices and values.
pub(super) fn leaves(schema: &SchemaDescriptor, field: usize) -> Option<[usize; 3]> {
    let group: &Type = &schema.root_schema().get_fields()[field];
    if !group.is_group() || !group.get_fields().iter().map(|inner| inner.name()).eq(FIELDS) {
        return None;
    }
    let own: Vec<usize> = (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == field).collect();
    <[usize; 4]>::try_from(own).ok().map(|[_, rest @ ..]| rest)
}

pub(super) struct Vectors(pub [(ColumnDescPtr, ColumnReader); 3]);

/// One row's vector. Without `indices`, it is dense.
pub(super) struct Vector {
    pub size: usize,
    indices: Option<Vec<f64>>,
    values: Vec<f64>,
}

impl Vectors {
    /// `None` for a null.
    pub fn read(&mut self, rows: usize) -> Result<Vec<Option<Vector>>> {
        let [sizes, indices, values] = self.0.each_mut().map(|(column, reader)| match reader {
            ColumnReader::Int32ColumnReader(reader) => lists(column, reader, rows, f64::from),
            ColumnReader::Int64ColumnReader(reader) => lists(column, reader, rows, |value| value as f64),
            ColumnReader::FloatColumnReader(reader) => lists(column, reader, rows, f64::from),
            ColumnReader::DoubleColumnReader(reader) => lists(column, reader, rows, |value| value),
            _ => Err(ParquetError::General("a vector holds no numbers".into())),
        });
        let vector = |((size, indices), values): ((Vec<f64>, Vec<f64>), Vec<f64>)| match size[..] {
            [size] if indices.len() == values.len() && indices.iter().all(|index| (0.0..size).contains(index)) => {
                Ok(Some(Vector { size: size as usize, indices: Some(indices), values }))
            }
            [] => Ok((!values.is_empty()).then_some(Vector { size: values.len(), indices: None, values })),
            _ => Err(ParquetError::General("a sparse vector's indices do not fit it".into())),
        };
        sizes?.into_iter().zip(indices?).zip(values?).map(vector).collect()
    }
}

impl Vector {
    /// Each stored element and its value. As in Spark, the others are zero.
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let element = |place: usize| self.indices.as_ref().map_or(place, |indices| indices[place] as usize);
        self.values.iter().enumerate().map(move |(place, &value)| (element(place), value))
    }
}

/// Each row's values. A null within a list is NaN.
fn lists<T: DataType>(
    column: &ColumnDescPtr,
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    widen: impl Fn(T::T) -> f64,
) -> Result<Vec<Vec<f64>>> {
    let (mut definitions, mut repetitions, mut stored) = (Vec::new(), Vec::new(), Vec::new());
    let (records, _, levels) =
        reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut stored)?;
    if records != rows {
        return Err(ParquetError::EOF("a column is shorter than its row group".into()));
    }
    let present = column.max_def_level();
    let null_element = (column.max_rep_level() > 0 && column.self_type().is_optional()).then_some(present - 1);
    let (mut lists, mut stored) = (Vec::<Vec<f64>>::with_capacity(rows), stored.into_iter().map(widen));
    for level in 0..levels {
        if repetitions.get(level).is_none_or(|&repetition| repetition == 0) {
            lists.push(Vec::new());
        }
        let value = match definitions.get(level).copied().unwrap_or(present) {
            definition if definition == present => stored.next(),
            definition => (Some(definition) == null_element).then_some(f64::NAN),
        };
        lists.last_mut().into_iter().for_each(|list| list.extend(value));
    }
    Ok(lists)
}
