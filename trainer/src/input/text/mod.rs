//! CSV and its relatives: the stream is cut into blocks of whole records, which are parsed in parallel.

mod cursor;
mod header;
mod parser;
mod records;

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

pub(super) use cursor::{Cursor, Stretch};

use super::part::Part;
use super::scan::{Stored, Task, Tasks};
use super::share::Piece;
use super::spelling::Spelling;
use super::{EmptyRows, ReadOptions};
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::storage::Stream;
use header::Header;
use parser::Parser;
use records::{Records, Syntax};

/// A block and its fields' spans stay in the second-level cache while its columns are converted.
const BLOCK_BYTES: usize = 256 << 10;
const MAX_RECORD_BYTES: usize = 4 << 20;

pub(super) struct TextFile<'a> {
    part: &'a Part,
    /// Where the rows start, if the file can be read from the middle.
    body: Option<Cursor>,
    header: Header,
    blocks: Blocks,
    missing_words: &'a [String],
}

impl<'a> TextFile<'a> {
    /// `None` if the file is blank. `offset` is where `stream` starts, if it is the file's own bytes.
    pub fn open(
        part: &'a Part,
        stream: Stream,
        offset: Option<u64>,
        expected: &[String],
        options: &'a ReadOptions,
    ) -> Result<Option<Self>> {
        let name = &part.name;
        let mut blocks = Blocks::new(name, stream, 1);
        let whole_lines = blocks.fill(|text| memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1))?;
        let head = &blocks.pending[..whole_lines];
        if head.iter().take(100).filter(|&&byte| byte == 0).count() > 1 {
            return Err(Error::new(format!("{name} is not a text file in UTF-8, nor Parquet"))
                .help("save it as CSV or TSV in UTF-8, or as Parquet"));
        }
        let Some(header) = Header::find(head, expected, options).map_err(|error| error.at(name))? else {
            return if blocks.exhausted {
                Ok(None)
            } else {
                Err(Error::new(format!("{name} starts with nothing but blanks")))
            };
        };
        blocks.pending.drain(..header.body_start);
        blocks.line = header.body_line;
        let body = offset.map(|offset| Cursor::at_record(offset + header.body_start as u64, header.body_line));
        Ok(Some(Self { part, body, header, blocks, missing_words: &options.missing_words }))
    }

    /// How many rows were read along with the header and, unless those are all, their length in bytes.
    pub fn first_rows(self) -> (u64, Option<usize>) {
        let Self { header, blocks: Blocks { mut pending, exhausted, .. }, .. } = self;
        let length = if exhausted { pending.len() } else { header.syntax.whole_records(&pending) };
        let mut records = Records::new(&mut pending[..length], header.syntax, 1);
        let (mut rows, mut spans) = (0, Vec::new());
        while let Ok(Some(_)) = records.next(&mut spans) {
            rows += u64::from(spans.drain(..).any(|span| !span.of(records.text()).trim_ascii().is_empty()));
        }
        (rows, (!exhausted).then_some(records.position()))
    }

    pub fn columns(&self) -> &[String] {
        &self.header.columns
    }

    pub fn notes(&self) -> &[String] {
        &self.header.notes
    }

    /// Summarises the rows' bytes within `range`. `None` if the file cannot be cut.
    pub fn summarise(&self, range: Range<u64>, peers: &dyn Peers) -> Result<Option<Stretch>> {
        let Some(body) = self.body else { return Ok(None) };
        let failed = |cause| Error::reading(&self.part.name, cause);
        let stream = self.part.object.stream(range.start.max(body.offset)..range.end.max(body.offset));
        let (mut reader, mut stretch) =
            (BufReader::with_capacity(BLOCK_BYTES, stream.map_err(failed)?), Stretch::EMPTY);
        while let text @ [_, ..] = reader.fill_buf().map_err(failed)? {
            stretch.extend(text, self.header.syntax);
            let length = text.len();
            reader.consume(length);
            peers.check_in()?;
        }
        Ok(Some(stretch))
    }

    /// Leaves only the rows of `piece` to be scanned.
    fn narrow(&mut self, piece: &Piece) -> io::Result<()> {
        let Part { name, object, .. } = self.part;
        let Some(body) = self.body.filter(|_| piece.bytes != (0..object.size())) else {
            if !piece.holds(0.5, object.size()) {
                self.blocks = Blocks::new(name, Box::new(io::empty()), 1);
            }
            return Ok(());
        };
        // The record that a cut falls in stays with the worker before it.
        let next_record = |cut: Cursor| match cut.offset == body.offset {
            true => Ok(body),
            false => cut.finish_record(BufReader::new(object.stream(cut.offset..object.size())?), self.header.syntax),
        };
        let (start, end) = piece.cursors(body);
        if start.offset != piece.bytes.start.max(body.offset) {
            return Err(io::Error::other("the other workers' shares of it do not end where this one's starts"));
        }
        let (start, end) = (next_record(start)?, end.map(next_record).transpose()?);
        self.blocks =
            Blocks::new(name, object.stream(start.offset..end.map_or(object.size(), |end| end.offset))?, start.line);
        Ok(())
    }

    pub fn tasks(mut self, piece: &Piece, requests: Vec<Stored<'a>>, empty_rows: EmptyRows) -> Result<Tasks<'a>> {
        self.narrow(piece).map_err(|cause| Error::reading(&self.part.name, cause))?;
        let Self { header: Header { syntax, columns, decimal_mark, .. }, mut blocks, missing_words, .. } = self;
        let (name, spelling) = (blocks.name.clone(), Spelling { decimal_mark, missing_words, has_nulls: false });
        let parser = Arc::new(Parser { name, syntax, columns, spelling, requests, empty_rows });
        Ok(Box::new(std::iter::from_fn(move || blocks.next(syntax).transpose()).map(move |block| {
            let (block, parser) = (block?, Arc::clone(&parser));
            Ok(Task { weight: 1, parse: Box::new(move || vec![parser.parse(block)]) })
        })))
    }
}

struct Block {
    text: Vec<u8>,
    first_line: u64,
}

struct Blocks {
    name: Arc<str>,
    stream: Stream,
    /// Read, but in no block yet. It starts at a record, on `line`.
    pending: Vec<u8>,
    line: u64,
    exhausted: bool,
}

impl Blocks {
    fn new(name: &Arc<str>, stream: Stream, line: u64) -> Self {
        Self { name: name.clone(), stream, pending: Vec::new(), line, exhausted: false }
    }

    fn next(&mut self, syntax: Syntax) -> Result<Option<Block>> {
        let length = self.fill(|text| syntax.whole_records(text)).inspect_err(|_| {
            self.pending.clear();
            self.exhausted = true;
        })?;
        if length == 0 {
            return Ok(None);
        }
        let rest = self.pending.split_off(length);
        let block = Block { text: std::mem::replace(&mut self.pending, rest), first_line: self.line };
        self.line += syntax.count_lines(&block.text);
        Ok(Some(block))
    }

    /// Reads until `usable` accepts some of the pending bytes, and returns how many. At the end, all are usable.
    fn fill(&mut self, usable: impl Fn(&[u8]) -> usize) -> Result<usize> {
        while !self.exhausted {
            self.pending.reserve_exact(BLOCK_BYTES);
            let read = self.stream.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut self.pending);
            self.exhausted = read.map_err(|cause| Error::reading(&self.name, cause))? < BLOCK_BYTES;
            match usable(&self.pending) {
                0 if self.pending.len() > MAX_RECORD_BYTES => {
                    let (name, line, limit) = (&self.name, self.line, MAX_RECORD_BYTES >> 20);
                    return Err(Error::new(format!(
                        "{name}, line {line}: the row is longer than the limit of {limit} MiB"
                    ))
                    .help("look for a quote that is never closed"));
                }
                length if length > 0 && !self.exhausted => return Ok(length),
                _ => {}
            }
        }
        Ok(self.pending.len())
    }
}
