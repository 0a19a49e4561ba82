//! Parquet files. Row groups are read in parallel, and so are the columns of each.

mod column;
mod decoder;
mod durations;
mod guard;
mod vector;
mod window;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, Type};

use super::Declared;
use super::part::Part;
use super::scan::{Stored, THREAD_WEIGHT, Task, Tasks, wave_weight};
use super::share::Piece;
use super::spelling::Spelling;
use super::{Extent, MAX_COLUMNS};
use crate::error::{Error, Result, quoted};
use decoder::{Decoder, Source};
pub(super) use durations::DurationUnits;
pub use guard::is_panic_handled;
use guard::{CheckedPages, caught, check_footer};
use vector::Vectors;
use window::Window;

/// One thread's share of a wave.
const BATCH_CELLS: usize = 1 << 20;
/// The rows of [`Extent::Start`].
const FIRST_ROWS: u64 = 2000;

pub(super) struct ParquetFile<'a> {
    part: &'a Part,
    metadata: ParquetMetaData,
    columns: Vec<String>,
    pub duration_units: DurationUnits,
    extent: Extent,
}

impl<'a> ParquetFile<'a> {
    pub fn open(part: &'a Part, extent: Extent) -> Result<Self> {
        let size = part.object.size();
        let mut reader = ParquetMetaDataReader::new();
        let mut length = 64 << 10;
        let metadata = loop {
            let tail = part.read_range(size.saturating_sub(length)..size)?;
            match check_footer(&tail).and_then(|()| caught(|| reader.try_parse_sized(&tail, size))) {
                Err(ParquetError::NeedMoreData(needed)) if needed as u64 > length => length = needed as u64,
                parsed => break parsed.and_then(|()| reader.finish()).map_err(|cause| damaged(&part.name, cause))?,
            }
        };
        let fields = metadata.file_metadata().schema_descr().root_schema().get_fields();
        // pandas stores a frame's unnamed index under this name.
        let name =
            |name: &str| if name.starts_with("__index_level_") { String::new() } else { name.trim_ascii().to_owned() };
        let columns = fields.iter().map(|field| name(field.name())).collect();
        let duration_units =
            caught(|| Ok(DurationUnits::read(metadata.file_metadata()))).map_err(|cause| damaged(&part.name, cause))?;
        Ok(Self { part, columns, duration_units, metadata, extent })
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn declared_types(&self) -> Vec<(String, Declared)> {
        let fields = self.metadata.file_metadata().schema_descr().root_schema().get_fields();
        let declared = |field: &Type| {
            let info = field.get_basic_info();
            match (info.logical_type_ref(), info.converted_type(), field.get_physical_type()) {
                (Some(LogicalType::Timestamp(kind)), ..) => {
                    Some(Declared::Timestamp { is_utc: kind.is_adjusted_to_u_t_c })
                }
                (_, _, Physical::INT96) => Some(Declared::Timestamp { is_utc: true }),
                (_, ConvertedType::DATE, _) => Some(Declared::Date),
                (_, ConvertedType::UTF8, _) => Some(Declared::String),
                (_, _, Physical::BOOLEAN) => Some(Declared::Boolean),
                _ => None,
            }
        };
        let flat = fields.iter().zip(&self.columns).filter(|(field, _)| field.is_primitive());
        flat.filter_map(|(field, name)| Some((name.clone(), declared(field)?))).collect()
    }

    /// Each column of vectors, and the size of the first. One that is too long to use is not among them.
    pub fn vector_sizes(self) -> Result<Vec<(String, usize)>> {
        let file = Self { extent: Extent::Start, ..self };
        let Some((group, rows)) = file.groups().into_iter().next() else { return Ok(Vec::new()) };
        let mut sizes = Vec::new();
        for (field, name) in file.columns.iter().enumerate() {
            let Some(leaves) = vector::leaves(file.metadata.file_metadata().schema_descr(), field) else { continue };
            let mut vectors = file.open_vectors(group, leaves)?;
            let first = rows.clone().find_map(|_| caught(|| vectors.read(1)).map(|mut row| row.pop()?).transpose());
            let first = first.transpose().map_err(|cause| damaged(&file.part.name, cause))?;
            sizes.extend(first.filter(|first| first.size <= MAX_COLUMNS).map(|first| (name.clone(), first.size)));
        }
        Ok(sizes)
    }

    pub fn tasks(self, piece: &Piece, requests: Vec<Stored<'a>>, spelling: Spelling<'a>) -> Result<Tasks<'a>> {
        let (groups, batch_rows) = (self.groups_in(piece), (BATCH_CELLS / requests.len().max(1)).max(1024));
        let (sources, requests) = (self.sources(&requests)?, requests.iter().map(|stored| stored.request).collect());
        let decoder = Arc::new(Decoder { file: self, requests, sources, spelling, batch_rows });
        // A large row group comes in slices, which share its readers. Each but the last weighs a wave, and so ends one.
        let slice_rows = batch_rows * wave_weight().div_ceil(THREAD_WEIGHT);
        Ok(Box::new(groups.into_iter().flat_map(move |(group, rows)| {
            let (decoder, readers) = (Arc::clone(&decoder), Arc::new(Mutex::new(Vec::new())));
            rows.clone().step_by(slice_rows).map(move |start| {
                let (decoder, readers) = (Arc::clone(&decoder), Arc::clone(&readers));
                let slice = start..rows.end.min(start.saturating_add(slice_rows as u64));
                let weight = (THREAD_WEIGHT * (slice.end - start) as usize).div_ceil(batch_rows);
                let parse = move || {
                    let mut readers = readers.lock().expect("no earlier slice panicked");
                    decoder.decode(group, &mut readers, slice).unwrap_or_else(|error| vec![Err(error)])
                };
                Ok(Task { weight, parse: Box::new(parse) })
            })
        })))
    }

    /// The row groups that have rows, and their rows' numbers from 1.
    fn groups(&self) -> Vec<(usize, Range<u64>)> {
        let (mut groups, mut rows) = (Vec::new(), 0u64);
        for (index, group) in self.metadata.row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0) {
            let first = rows.saturating_add(1);
            rows = rows.saturating_add(group.num_rows() as u64);
            if self.extent == Extent::Start {
                return vec![(index, 1..rows.min(FIRST_ROWS) + 1)];
            }
            groups.push((index, first..rows.saturating_add(1)));
        }
        groups
    }

    /// Those whose middle rows fall to `piece`.
    fn groups_in(&self, piece: &Piece) -> Vec<(usize, Range<u64>)> {
        let mut groups = self.groups();
        let rows = groups.last().map_or(0, |(_, last)| last.end - 1);
        let middle = |group: &Range<u64>| (group.start.midpoint(group.end) - 1) as f64 / rows as f64;
        groups.retain(|(_, group)| piece.holds(middle(group), self.part.object.size()));
        groups
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows().try_into().unwrap_or_default()
    }

    /// Where the requested columns are stored. Nested columns take several places, and may be present if unused.
    fn sources(&self, requests: &[Stored<'_>]) -> Result<Vec<Source>> {
        let schema = self.metadata.file_metadata().schema_descr();
        let mut flat = vec![None; self.columns.len()];
        for (leaf, column) in schema.columns().iter().enumerate() {
            if column.path().parts().len() == 1 && column.max_rep_level() == 0 {
                flat[schema.get_column_root_idx(leaf)] = Some(leaf);
            }
        }
        let (mut sources, mut vectors) = (Vec::new(), BTreeMap::new());
        for (request, &Stored { position, element, .. }) in requests.iter().enumerate() {
            match element {
                Some((element, size)) => {
                    vectors.entry(position).or_insert_with(|| vec![Vec::new(); size])[element].push(request)
                }
                None => {
                    sources.push(Source::Flat { leaf: flat[position].ok_or_else(|| self.nested(position))?, request })
                }
            }
        }
        for (position, requests) in vectors {
            let leaves = vector::leaves(schema, position).ok_or_else(|| {
                Error::new(format!(
                    "{}: column {} holds no vectors, as earlier files' does",
                    self.part.name,
                    quoted(&self.columns[position])
                ))
                .help("choose the files with a glob")
            })?;
            sources.push(Source::Vectors { leaves, requests });
        }
        Ok(sources)
    }

    fn nested(&self, field: usize) -> Error {
        let content = match vector::leaves(self.metadata.file_metadata().schema_descr(), field) {
            Some(_) => format!("vectors of over {MAX_COLUMNS} elements, or none in its first rows"),
            None => "lists or structures".to_owned(),
        };
        Error::new(format!("{}: column {} holds {content}", self.part.name, quoted(&self.columns[field])))
            .help("flatten it, or leave it out with --exclude")
    }

    fn open_vectors(&self, group: usize, leaves: [usize; 3]) -> Result<Vectors> {
        let [sizes, indices, values] = leaves.map(|leaf| self.open_leaf(group, leaf));
        Ok(Vectors([sizes?, indices?, values?]))
    }

    fn open_leaf(&self, group: usize, leaf: usize) -> Result<(ColumnDescPtr, ColumnReader)> {
        let group = self.metadata.row_group(group);
        let chunk = group.column(leaf);
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let end = start.saturating_add(chunk.compressed_size());
        if start < 0 || end < start || end as u64 > self.part.object.size() {
            return Err(damaged(&self.part.name, "a column lies outside the file"));
        }
        let range = start as u64..end as u64;
        let source = match self.extent {
            Extent::Whole => window::Source::Fetched(self.part.read_range(range.clone())?),
            Extent::Start => window::Source::ByPage(Arc::clone(&self.part.object)),
        };
        let pages =
            SerializedPageReader::new(Arc::new(Window { range, source }), chunk, group.num_rows() as usize, None)
                .map_err(|cause| damaged(&self.part.name, cause))?;
        Ok((chunk.column_descr_ptr(), get_column_reader(chunk.column_descr_ptr(), Box::new(CheckedPages(pages)))))
    }
}

fn damaged(file: &str, cause: impl std::fmt::Display) -> Error {
    Error::reading(file, cause).help("write the file again, unencrypted and not with LZO")
}
