//! Streams a table, wherever and however it is stored, as batches of typed columns in row order.

mod cells;
mod number;
mod parquet;
mod part;
mod scan;
mod share;
mod survey;
mod text;

use std::fmt;
use std::sync::Arc;

pub(crate) use cells::{Cells, Kind, MISSING_WORDS, NO_CODE, Spelling, Words};
pub(crate) use number::{DecimalMark, is_formatted_number, parse_boolean};
pub(crate) use part::read_text;
pub use survey::{Survey, survey};

use crate::error::{Error, Result, did_you_mean, listed, quoted};
use crate::peers::Peers;
use crate::progress;
use crate::storage::Storage;
use part::{Content, Part};
use share::Piece;

pub(crate) const MAX_COLUMNS: usize = 20_000;

/// What the user said about the files, where they cannot say it themselves.
#[derive(Debug, Clone, Default)]
pub(crate) struct ReadOptions {
    /// Names for files without a header.
    pub columns: Vec<String>,
    /// Words that mean "missing", besides the usual ones.
    pub missing_words: Vec<String>,
    pub decimal_mark: Option<DecimalMark>,
}

/// A column to read, and how.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub name: String,
    pub kind: Kind,
}

/// Consecutive rows of one file, with one entry in `columns` for each request.
pub(crate) struct Batch {
    pub origin: Origin,
    pub columns: Vec<Cells>,
}

/// Where a batch's rows came from.
pub(crate) struct Origin {
    file: Arc<str>,
    /// "line" or "row".
    unit: &'static str,
    positions: Vec<u64>,
}

impl Batch {
    /// The origins of `batches`, and for each of their `columns`, its cells in each.
    pub fn transpose(batches: Vec<Self>, columns: usize) -> (Vec<Origin>, Vec<Vec<Cells>>) {
        let mut by_column: Vec<Vec<Cells>> = (0..columns).map(|_| Vec::with_capacity(batches.len())).collect();
        let take_cells = |batch: Self| {
            by_column.iter_mut().zip(batch.columns).for_each(|(column, cells)| column.push(cells));
            batch.origin
        };
        (batches.into_iter().map(take_cells).collect(), by_column)
    }
}

impl Origin {
    pub fn rows(&self) -> usize {
        self.positions.len()
    }

    pub fn place(&self, row: usize, column: &str) -> String {
        format!("{}, {} {}, column {}", self.file, self.unit, self.positions[row], quoted(column))
    }
}

/// What to do with a row of bare separators.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EmptyRows {
    Skip,
    Keep,
}

/// One or more files with the same columns.
pub(crate) struct Table {
    location: String,
    parts: Vec<Part>,
    /// This worker's share.
    pieces: Vec<Piece>,
    /// About how many rows that is, judging by the start of the first file.
    estimated_rows: usize,
    columns: Vec<String>,
    expected: Vec<String>,
    options: ReadOptions,
}

impl Table {
    /// Finds the files and reads the first one's header: the line that holds the most of the `expected` names.
    /// The rows are divided among `peers`.
    pub fn open(
        storage: &Storage,
        location: &str,
        expected: &[String],
        options: &ReadOptions,
        peers: &dyn Peers,
    ) -> Result<Self> {
        let mut parts: Vec<Part> = storage.list(location)?.into_iter().map(Part::from).collect();
        // Spark writes a file of no bytes for a task without rows.
        parts.retain(|part| part.object.size() > 0);
        let (location, expected, options) = (location.to_owned(), expected.to_vec(), options.clone());
        let table =
            Self { location, parts, pieces: Vec::new(), estimated_rows: 0, columns: Vec::new(), expected, options };
        let ((columns, rows_per_byte), pieces) = (table.first_header()?, table.own_pieces(peers)?);
        let bytes: u64 = pieces.iter().map(|piece| piece.bytes.end - piece.bytes.start).sum();
        Ok(Self { columns, pieces, estimated_rows: (rows_per_byte * bytes as f64) as usize, ..table })
    }

    /// The columns, and the rows in a byte. For a compressed file that is too few.
    fn first_header(&self) -> Result<(Vec<String>, f64)> {
        for part in &self.parts {
            if let Some(file) = self.open_part(part)? {
                file.notes().iter().for_each(|note| progress::note(format_args!("{}: {note}", part.name)));
                let columns = named_columns(&file, part)?;
                let (rows, bytes) = match file {
                    File::Text(file) => file.first_rows(),
                    File::Parquet(file) => (file.rows(), None),
                };
                return Ok((
                    columns,
                    rows as f64 / bytes.map_or(part.object.size() as f64, |bytes| bytes.max(1) as f64),
                ));
            }
        }
        Err(Error::new(format!("{self} is empty")).help("check the step that wrote it"))
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// An empty column with room for this worker's rows. One that grew in steps would leave the memory full of holes.
    pub fn new_column(&self) -> Vec<f32> {
        let mut column = Vec::new();
        // The estimate may be absurd, and room that is never filled costs nothing.
        let _ = column.try_reserve_exact(self.estimated_rows.saturating_add(self.estimated_rows / 8));
        column
    }

    pub fn files(&self) -> Vec<&str> {
        self.parts.iter().map(|part| &*part.name).collect()
    }

    pub fn missing_words(&self) -> &[String] {
        &self.options.missing_words
    }

    /// Fails unless the table has a column called `name`; `role` says what it is wanted for.
    pub fn require(&self, name: &str, role: &str) -> Result<()> {
        if self.columns.iter().any(|column| column == name) {
            return Ok(());
        }
        let help = did_you_mean(name, self.columns.iter().map(String::as_str)).unwrap_or_else(|| {
            format!("its columns are {}; if it has no header, name them with --column", listed(&self.columns))
        });
        Err(Error::new(format!("{self} has no column {}, {role}", quoted(name))).help(help))
    }

    /// `None` for a file with nothing in it.
    fn open_part<'a>(&'a self, part: &'a Part) -> Result<Option<File<'a>>> {
        Ok(match part.open()? {
            Content::Parquet => Some(File::Parquet(parquet::ParquetFile::open(part)?)),
            Content::Text { stream, offset } => {
                text::TextFile::open(part, stream, offset, &self.expected, &self.options)?.map(File::Text)
            }
        })
    }

    fn check_same_columns(&self, part: &Part, columns: &[String]) -> Result<()> {
        let first_absent = |from: &[String], names: &[String]| {
            let present: foldhash::HashSet<&String> = from.iter().collect();
            names.iter().find(|name| !present.contains(name)).map(|name| quoted(name))
        };
        let difference = match (first_absent(columns, &self.columns), first_absent(&self.columns, columns)) {
            (Some(name), _) => format!("lacks the column {name}, which earlier files have"),
            (_, Some(name)) => format!("has a column {name}, which earlier files lack"),
            _ => return Ok(()),
        };
        Err(Error::new(format!("{} {difference}", part.name))
            .help("choose the files with a glob, or name the columns of files without a header with --column"))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.location)
    }
}

enum File<'a> {
    Text(text::TextFile<'a>),
    Parquet(parquet::ParquetFile<'a>),
}

impl File<'_> {
    /// A column without a name has the empty string.
    fn columns(&self) -> &[String] {
        match self {
            Self::Text(file) => file.columns(),
            Self::Parquet(file) => file.columns(),
        }
    }

    fn notes(&self) -> &[String] {
        match self {
            Self::Text(file) => file.notes(),
            Self::Parquet(_) => &[],
        }
    }
}

/// The file's own named columns, then those that its `key=value` folders add.
fn named_columns(file: &File<'_>, part: &Part) -> Result<Vec<String>> {
    let count = file.columns().len();
    if count > MAX_COLUMNS {
        return Err(Error::new(format!("{} has {count} columns; the limit is {MAX_COLUMNS}", part.name))
            .help("write a file with only the columns that you need"));
    }
    let mut seen = foldhash::HashSet::default();
    let mut names = Vec::new();
    for name in file.columns().iter().filter(|name| !name.is_empty()) {
        if !seen.insert(name) {
            return Err(Error::new(format!("{} has two columns called {}", part.name, quoted(name)))
                .help("rename one; if the file has no header, name its columns with --column"));
        }
        names.push(name.clone());
    }
    names.extend(part.partitions.iter().map(|(key, _)| key).filter(|key| seen.insert(key)).cloned());
    Ok(names)
}
