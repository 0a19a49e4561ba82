//! Parquet files. Row groups are read in parallel, and so are the columns of each.

mod column;
mod guard;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::column::reader::get_column_reader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use rayon::prelude::*;

use super::part::Part;
use super::scan::{THREAD_WEIGHT, Task, Tasks, wave_weight};
use super::share::Piece;
use super::{Batch, Origin, Request, Spelling};
use crate::error::{Error, Result, quoted};
use column::Column;
use guard::{CheckedPages, caught, check_footer};

/// One thread's share of a wave.
const BATCH_CELLS: usize = 1 << 20;

pub(super) struct ParquetFile<'a> {
    part: &'a Part,
    metadata: ParquetMetaData,
    columns: Vec<String>,
}

impl<'a> ParquetFile<'a> {
    pub fn open(part: &'a Part) -> Result<Self> {
        let size = part.object.size();
        let mut reader = ParquetMetaDataReader::new();
        let mut tail = 64 << 10;
        let metadata = loop {
            let window = Window::fetch(part, size.saturating_sub(tail)..size)?;
            match check_footer(&window.bytes).and_then(|()| caught(|| reader.try_parse_sized(&window.bytes, size))) {
                Err(ParquetError::NeedMoreData(needed)) if needed as u64 > tail => tail = needed as u64,
                parsed => break parsed.and_then(|()| reader.finish()).map_err(|cause| damaged(&part.name, cause))?,
            }
        };
        let fields = metadata.file_metadata().schema_descr().root_schema().get_fields();
        // pandas stores a frame's unnamed index under this name.
        let name =
            |name: &str| if name.starts_with("__index_level_") { String::new() } else { name.trim_ascii().to_owned() };
        Ok(Self { part, columns: fields.iter().map(|field| name(field.name())).collect(), metadata })
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// `requests` pairs each request with its column's position.
    pub fn tasks(
        self,
        piece: &Piece,
        requests: Vec<(usize, &'a Request)>,
        spelling: Spelling<'a>,
    ) -> Result<Tasks<'a>> {
        let (groups, batch_rows) = (self.groups_in(piece), (BATCH_CELLS / requests.len().max(1)).max(1024));
        let decoder = Arc::new(Decoder { leaves: self.leaves(&requests)?, file: self, requests, spelling, batch_rows });
        // A large row group comes in slices, which share its readers. Each but the last weighs a wave, and so ends one.
        let slice_rows = batch_rows * wave_weight().div_ceil(THREAD_WEIGHT);
        Ok(Box::new(groups.into_iter().flat_map(move |(group, rows)| {
            let (decoder, columns) = (Arc::clone(&decoder), Arc::new(Mutex::new(Vec::new())));
            rows.clone().step_by(slice_rows).map(move |start| {
                let (decoder, columns) = (Arc::clone(&decoder), Arc::clone(&columns));
                let slice = start..rows.end.min(start.saturating_add(slice_rows as u64));
                let weight = (THREAD_WEIGHT * (slice.end - start) as usize).div_ceil(batch_rows);
                let parse = move || {
                    let mut columns = columns.lock().expect("no earlier slice panicked");
                    decoder.decode(group, &mut columns, slice).unwrap_or_else(|error| vec![Err(error)])
                };
                Ok(Task { weight, parse: Box::new(parse) })
            })
        })))
    }

    /// The row groups whose middle rows fall to `piece`, and their rows' numbers from 1.
    fn groups_in(&self, piece: &Piece) -> Vec<(usize, Range<u64>)> {
        let (mut groups, mut rows) = (Vec::new(), 0u64);
        for (index, group) in self.metadata.row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0) {
            let first = rows.saturating_add(1);
            rows = rows.saturating_add(group.num_rows() as u64);
            groups.push((index, first..rows.saturating_add(1)));
        }
        let middle = |group: &Range<u64>| (group.start.midpoint(group.end) - 1) as f64 / rows as f64;
        groups.retain(|(_, group)| piece.holds(middle(group), self.part.object.size()));
        groups
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows().try_into().unwrap_or_default()
    }

    /// Where each requested column is stored. Nested columns take several places, and may be present if unused.
    fn leaves(&self, requests: &[(usize, &Request)]) -> Result<Vec<usize>> {
        let schema = self.metadata.file_metadata().schema_descr();
        let mut flat = vec![None; self.columns.len()];
        for (leaf, column) in schema.columns().iter().enumerate() {
            if column.path().parts().len() == 1 && column.max_rep_level() == 0 {
                flat[schema.get_column_root_idx(leaf)] = Some(leaf);
            }
        }
        let nested = |name| {
            Error::new(format!("{}: column {} holds lists or structures", self.part.name, quoted(name)))
                .help("flatten it, or leave it out with --exclude")
        };
        requests.iter().map(|(field, request)| flat[*field].ok_or_else(|| nested(&request.name))).collect()
    }

    fn open_column(&self, group: &RowGroupMetaData, leaf: usize) -> Result<Column> {
        let chunk = group.column(leaf);
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let end = start.saturating_add(chunk.compressed_size());
        if start < 0 || end < start || end as u64 > self.part.object.size() {
            return Err(damaged(&self.part.name, "a column lies outside the file"));
        }
        let window = Arc::new(Window::fetch(self.part, start as u64..end as u64)?);
        let pages = SerializedPageReader::new(window, chunk, group.num_rows() as usize, None)
            .map_err(|cause| damaged(&self.part.name, cause))?;
        Ok(Column::new(
            chunk.column_descr_ptr(),
            get_column_reader(chunk.column_descr_ptr(), Box::new(CheckedPages(pages))),
        ))
    }
}

struct Decoder<'a> {
    file: ParquetFile<'a>,
    requests: Vec<(usize, &'a Request)>,
    /// Where each request is stored.
    leaves: Vec<usize>,
    spelling: Spelling<'a>,
    batch_rows: usize,
}

impl Decoder<'_> {
    /// Reads the next `rows` of a row group. `columns` are its readers, or empty before its first rows.
    fn decode(&self, group: usize, columns: &mut Vec<Column>, rows: Range<u64>) -> Result<Vec<Result<Batch>>> {
        if columns.is_empty() {
            let open = |&leaf: &usize| self.file.open_column(self.file.metadata.row_group(group), leaf);
            *columns = self.leaves.par_iter().map(open).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
        }
        let origin = |start| Origin {
            file: self.file.part.name.clone(),
            unit: "row",
            positions: (start..rows.end).take(self.batch_rows).collect(),
        };
        let origins: Vec<Origin> = rows.clone().step_by(self.batch_rows).map(origin).collect();
        let read = |(column, (_, request)): (&mut Column, &(_, &Request))| {
            up_to_first_error(origins.iter().map(|origin| column.read(request, &self.spelling, origin))).into_iter()
        };
        let mut by_column: Vec<_> = columns.par_iter_mut().zip(&self.requests).with_max_len(1).map(read).collect();
        let batch = |origin| {
            Ok(Batch { origin, columns: by_column.iter_mut().filter_map(Iterator::next).collect::<Result<_>>()? })
        };
        Ok(up_to_first_error(origins.into_iter().map(batch)))
    }
}

/// A reader that has failed is not asked again.
fn up_to_first_error<T>(mut results: impl Iterator<Item = Result<T>>) -> Vec<Result<T>> {
    let mut taken = Vec::new();
    while taken.last().is_none_or(Result::is_ok)
        && let Some(result) = results.next()
    {
        taken.push(result);
    }
    taken
}

fn damaged(file: &str, cause: impl std::fmt::Display) -> Error {
    Error::reading(file, cause).help("write the file again, with snappy, gzip, lz4, zstd or no compression")
}

/// A range of a file, fetched once and addressed by the file's own offsets.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn fetch(part: &Part, range: Range<u64>) -> Result<Self> {
        let start = range.start;
        Ok(Self { start, bytes: part.object.read_range(range).map_err(|cause| Error::reading(&part.name, cause))? })
    }

    fn offset(&self, position: u64) -> parquet::errors::Result<u64> {
        position.checked_sub(self.start).ok_or_else(|| ParquetError::EOF("a page lies before its column".into()))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.bytes.get_read(self.offset(start)?)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.bytes.get_bytes(self.offset(start)?, length)
    }
}
