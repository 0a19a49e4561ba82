//! Streams a table, wherever and however it is stored, as batches of typed columns in row order.

mod cells;
mod date;
mod date_order;
mod iso;
mod number;
mod parquet;
mod part;
mod row_estimate;
mod scan;
mod share;
mod spelling;
mod text;
mod totals;

use std::fmt;
use std::sync::Arc;

pub(crate) use cells::{Cells, NO_CODE, Numbers, TypeCounts, Words, is_missing_word, select};
pub(crate) use date::{DAY, Date, DateOrders, SECOND};
pub(crate) use iso::parse_iso;
pub(crate) use number::{DecimalMark, is_range, parse_boolean};
pub use parquet::is_panic_handled;
pub(crate) use part::read_entry;
pub(crate) use spelling::Kind;
pub(crate) use totals::Totals;

use crate::error::{Error, Result, did_you_mean, listed, quoted};
use crate::peers::{Alone, Peers};
use crate::storage::{Entry, Storage};
use crate::{memory, progress};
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
    pub date_order: Option<DateOrders>,
}

/// A column to read, and how.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub name: String,
    pub kind: Kind,
}

impl Request {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind }
    }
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
    /// Which of the table's files.
    part: usize,
    /// The rows that start with a word such as `Total`, and the word.
    totals: Vec<(usize, String)>,
    /// The first row with quotes that may be stray ones, around several rows.
    doubtful_quotes: Option<usize>,
    /// How many of the rows are blank lines in a file of one column.
    pub blank_lines: usize,
}

impl Batch {
    /// For each of the `columns` of `batches`, its cells in each.
    pub fn transpose(batches: Vec<Self>, columns: usize) -> Vec<Vec<Cells>> {
        let mut by_column: Vec<Vec<Cells>> = (0..columns).map(|_| Vec::with_capacity(batches.len())).collect();
        for batch in batches {
            by_column.iter_mut().zip(batch.columns).for_each(|(column, cells)| column.push(cells));
        }
        by_column
    }
}

impl Origin {
    fn new(file: &Arc<str>, unit: &'static str, positions: Vec<u64>) -> Self {
        Self {
            file: Arc::clone(file),
            unit,
            positions,
            part: 0,
            totals: Vec::new(),
            doubtful_quotes: None,
            blank_lines: 0,
        }
    }

    pub fn rows(&self) -> usize {
        self.positions.len()
    }

    pub fn place(&self, row: usize, column: &str) -> String {
        format!("{}, column {}", self.place_of_row(row), quoted(column))
    }

    fn place_of_row(&self, row: usize) -> String {
        format!("{}, {} {}", self.file, self.unit, self.positions[row])
    }
}

/// What to do with a row of bare separators.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EmptyRows {
    Skip,
    Keep,
}

/// How much of a table is read.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Extent {
    #[default]
    Whole,
    /// Its first rows, at the cost of few bytes.
    Start,
}

/// One element of a column of vectors, which is a column of its own to the user.
struct Element {
    column: String,
    index: usize,
    size: usize,
}

/// A Parquet column's type, other than a number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Declared {
    String,
    Boolean,
    Date,
    Timestamp { is_utc: bool },
}

/// What the first file says of the table.
#[derive(Default)]
struct Header {
    columns: Vec<String>,
    declared_types: Vec<(String, Declared)>,
    duration_units: Option<parquet::DurationUnits>,
    vector_sizes: Vec<(String, usize)>,
    /// Too few for a compressed file.
    rows_per_byte: f64,
}

/// One or more files with the same columns.
#[derive(Default)]
pub(crate) struct Table {
    location: String,
    parts: Vec<Part>,
    extent: Extent,
    /// This worker's share.
    pieces: Vec<Piece>,
    /// About how many rows that is, judging by the start of the first file.
    estimated_rows: usize,
    /// As the files have them.
    stored_columns: Vec<String>,
    /// The same, with each column of vectors replaced by its elements.
    columns: Vec<String>,
    elements: foldhash::HashMap<String, Element>,
    /// By the first file.
    declared_types: Vec<(String, Declared)>,
    /// The same, unless that is text.
    duration_units: Option<parquet::DurationUnits>,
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
        Self::new(location, storage.list(location)?, expected, options).opened(peers)
    }

    /// The same, for a table of which only the first rows will be read.
    pub fn open_start(location: &str, files: Vec<Entry>, expected: &[String], options: &ReadOptions) -> Result<Self> {
        Self { extent: Extent::Start, ..Self::new(location, files, expected, options) }.opened(&Alone)
    }

    fn new(location: &str, files: Vec<Entry>, expected: &[String], options: &ReadOptions) -> Self {
        // Spark writes a file of no bytes for a task without rows.
        let parts = files.into_iter().filter(|file| file.object.size() > 0).map(Part::from).collect();
        let (location, expected, options) = (location.to_owned(), expected.to_vec(), options.clone());
        Self { location, parts, expected, options, ..Self::default() }
    }

    fn opened(mut self, peers: &dyn Peers) -> Result<Self> {
        let Header { columns, declared_types, duration_units, vector_sizes, rows_per_byte } = self.first_header()?;
        (self.stored_columns, self.declared_types, self.duration_units) = (columns, declared_types, duration_units);
        for column in &self.stored_columns {
            let Some(&(_, size)) = vector_sizes.iter().find(|(name, _)| name == column) else {
                self.columns.push(column.clone());
                continue;
            };
            for index in 0..size {
                let name = format!("{column}_{index}");
                if self.stored_columns.contains(&name) {
                    let message = format!("{self} has vectors in {}, and a column {}", quoted(column), quoted(&name));
                    return Err(Error::new(message).help("rename that column, as an element gets the same name"));
                }
                self.columns.push(name.clone());
                self.elements.insert(name, Element { column: column.clone(), index, size });
            }
        }
        check_width(&self.location, self.columns.len())?;
        self.pieces = self.own_pieces(peers)?;
        let bytes: u64 = self.pieces.iter().map(|piece| piece.bytes.end - piece.bytes.start).sum();
        self.estimated_rows = if self.extent == Extent::Whole { (rows_per_byte * bytes as f64) as usize } else { 0 };
        Ok(self)
    }

    fn first_header(&self) -> Result<Header> {
        let mut empty = None;
        for part in &self.parts {
            let Some(file) = self.open_part(part)? else { continue };
            file.notes().iter().for_each(|note| progress::note(format_args!("{}: {note}", part.name)));
            let (columns, size) = (named_columns(&file, part)?, part.object.size() as f64);
            match file {
                File::Text(file) => {
                    let (rows, bytes) = file.first_rows();
                    let rows_per_byte = rows as f64 / bytes.map_or(size, |bytes| bytes.max(1) as f64);
                    return Ok(Header { columns, rows_per_byte, ..Header::default() });
                }
                // It cannot tell the size of its vectors.
                File::Parquet(file) if file.rows() == 0 => empty = Some(Header { columns, ..Header::default() }),
                File::Parquet(file) => {
                    let (rows_per_byte, declared_types) = (file.rows() as f64 / size, file.declared_types());
                    let (duration_units, vector_sizes) = (Some(file.duration_units.clone()), file.vector_sizes()?);
                    return Ok(Header { columns, declared_types, duration_units, vector_sizes, rows_per_byte });
                }
            }
        }
        empty.ok_or_else(|| Error::new(format!("{self} is empty")).help("check the step that wrote it"))
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column == name)
    }

    /// `names`, with that of a column of vectors replaced by those of its elements.
    pub fn expand(&self, names: &[String]) -> Vec<String> {
        let expand = |name: &String| match self.elements.get(&format!("{name}_0")) {
            Some(first) => (0..first.size).map(|index| format!("{name}_{index}")).collect(),
            None => vec![name.clone()],
        };
        names.iter().flat_map(expand).collect()
    }

    pub fn declared_type(&self, name: &str) -> Option<Declared> {
        self.declared_types.iter().find(|(column, _)| column == name).map(|(_, declared)| *declared)
    }

    /// Fails if the numbers in `column` mean something else in `other`.
    pub fn check_same_unit(&self, column: &str, other: &Self) -> Result<()> {
        let both = self.duration_units.as_ref().zip(other.duration_units.as_ref());
        both.map_or(Ok(()), |(own, others)| own.check_same(column, others, other))
    }

    /// An empty column with room for this worker's rows. One that grew in steps would leave the memory full of holes.
    pub fn new_column<T>(&self) -> Vec<T> {
        // The estimate may be absurd, and room that is never filled costs nothing.
        memory::with_capacity_if_possible(self.estimated_rows.saturating_add(self.estimated_rows / 8))
    }

    pub fn files(&self) -> Vec<&str> {
        self.parts.iter().map(|part| &*part.name).collect()
    }

    pub fn missing_words(&self) -> &[String] {
        &self.options.missing_words
    }

    /// Fails unless the table has a column called `name`; `role` says what it is wanted for.
    pub fn require(&self, name: &str, role: &str) -> Result<()> {
        if self.has_column(name) {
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
            Content::Parquet => Some(File::Parquet(parquet::ParquetFile::open(part, self.extent)?)),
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
        let difference =
            match (first_absent(columns, &self.stored_columns), first_absent(&self.stored_columns, columns)) {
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
    check_width(&part.name, file.columns().len())?;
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

fn check_width(name: &str, columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(Error::new(format!("{name} has {columns} columns; the limit is {MAX_COLUMNS}"))
            .help("write a file with only the columns that you need"));
    }
    Ok(())
}
