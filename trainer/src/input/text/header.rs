//! Finds a file's delimiter, header and decimal mark from its first block.

use std::cmp::Reverse;

use super::records::{Records, Syntax};
use crate::error::{Error, Result};
use crate::input::spelling::decode;
use crate::input::{DecimalMark, ReadOptions};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far down the header may be.
const RECORDS_SEARCHED: usize = 50;

pub(super) struct Header {
    pub syntax: Syntax,
    pub columns: Vec<String>,
    pub decimal_mark: Option<DecimalMark>,
    /// The byte and the line at which the rows start.
    pub body_start: usize,
    pub body_line: u64,
    pub notes: Vec<String>,
}

struct Record {
    fields: Vec<Vec<u8>>,
    line: u64,
    end: usize,
    end_line: u64,
}

impl Record {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    fn numbers(&self) -> usize {
        let is_number = |field| [DecimalMark::Point, DecimalMark::Comma].iter().any(|mark| mark.parse(field).is_some());
        self.fields.iter().filter(|field| is_number(field)).count()
    }
}

/// The first records, as one delimiter splits them.
struct Reading {
    syntax: Syntax,
    records: Vec<Record>,
}

impl Reading {
    /// Stops at a misplaced quote: either the delimiter is the wrong one, or the scan will report it.
    fn new(head: &[u8], syntax: Syntax, limit: usize) -> Self {
        let mut text = head.to_vec();
        let mut reader = Records::new(&mut text, syntax, 1);
        let (mut records, mut spans) = (Vec::new(), Vec::new());
        while records.len() < limit
            && let Ok(Some(line)) = reader.next(&mut spans)
        {
            let fields = spans.drain(..).map(|span| span.of(reader.text()).trim_ascii().to_vec()).collect();
            reader.finish_line();
            records.push(Record { fields, line, end: reader.position(), end_line: reader.line() });
        }
        Self { syntax, records }
    }

    /// Orders the candidates for the header: the greatest is the most likely.
    fn likelihood(&self, index: usize, expected: &foldhash::HashSet<&[u8]>) -> impl Ord + use<> {
        let record = &self.records[index];
        let width = record.fields.len();
        let known: foldhash::HashSet<_> = record.fields.iter().filter(|field| expected.contains(&field[..])).collect();
        let mostly_named = width > 1 && record.filled() * 2 > width;
        let as_wide_as_most = self.records[index..].iter().filter(|other| other.fields.len() == width).count() * 2
            > self.records.len() - index;
        let as_wide_as_next = self.records.get(index + 1).is_some_and(|next| next.fields.len() == width);
        (known.len(), mostly_named, as_wide_as_most && as_wide_as_next, Reverse(record.line), width)
    }
}

impl Header {
    /// The header is the record that holds the most of the `expected` names; what is above it is a title.
    /// `None` if the file is blank.
    pub fn find(head: &[u8], expected: &[String], options: &ReadOptions) -> Result<Option<Self>> {
        if head.trim_ascii().is_empty() {
            return Ok(None);
        }
        let newline = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let readings = DELIMITERS
            .map(|delimiter| Reading::new(head, Syntax { delimiter, newline, escape: b'"' }, RECORDS_SEARCHED));
        let given = &options.columns;
        let names = (if given.is_empty() { expected } else { given }).iter().map(String::as_bytes).collect();
        let candidates =
            readings.iter().rev().flat_map(|reading| (0..reading.records.len()).map(move |i| (reading, i)));
        let (reading, index) =
            candidates.max_by_key(|(reading, index)| reading.likelihood(*index, &names)).ok_or_else(|| {
                Error::new("the first line has a misplaced quote")
                    .help("put whole fields in quotes, and double each quote inside")
            })?;

        let record = &reading.records[index];
        let holds = |name: &String| record.fields.iter().any(|field| field == name.as_bytes());
        let mut header = if given.iter().all(holds) {
            Self::from_record(reading, index, expected.iter().any(holds))?
        } else {
            Self::from_names(&readings, given)?
        };
        header.learn_from_rows(head);
        header.decimal_mark = options.decimal_mark.or(header.decimal_mark);
        Ok(Some(header))
    }

    fn from_record(reading: &Reading, index: usize, recognised: bool) -> Result<Self> {
        let record = &reading.records[index];
        let is_row = |above: &&Record| {
            above.fields.len() == record.fields.len() && above.numbers() > 0 && above.filled() * 2 > above.fields.len()
        };
        if let Some(row) = reading.records[..index].iter().find(is_row).filter(|_| recognised) {
            return Err(Error::new(format!(
                "line {} looks like data, but the header is on line {}",
                row.line, record.line
            ))
            .help("move the header above all rows or, if that line is a title, delete it"));
        }
        let columns = record.fields.iter().map(|field| decode(field).map(str::to_owned)).collect::<Result<Vec<_>>>();
        let columns = columns.map_err(|error| error.at(format_args!("line {}", record.line)))?;

        let mut notes = Vec::new();
        if index > 0 {
            notes.push(format!("the header is on line {}; the text above it is skipped", record.line));
        }
        let has_values = |column| {
            reading.records[index..].iter().any(|row| row.fields.get(column).is_some_and(|f: &Vec<u8>| !f.is_empty()))
        };
        for column in (0..columns.len()).filter(|&column| columns[column].is_empty() && has_values(column)).take(5) {
            notes.push(format!("column {} has no name, and is not used", column + 1));
        }
        let (body_start, body_line) = (record.end, record.end_line);
        Ok(Self { syntax: reading.syntax, columns, decimal_mark: None, body_start, body_line, notes })
    }

    fn from_names(readings: &[Reading], names: &[String]) -> Result<Self> {
        let firsts = || readings.iter().filter_map(|reading| Some((reading.syntax, reading.records.first()?)));
        // Any line is one field under a delimiter that it lacks.
        let is_one_field = firsts().all(|(_, first)| first.fields.len() == 1);
        let fits = |first: &Record| first.fields.len() == names.len() && (names.len() > 1 || is_one_field);
        let Some((syntax, first)) = firsts().find(|(_, first)| fits(first)) else {
            let (width, line) = firsts().map(|(_, first)| (first.fields.len(), first.line)).max().unwrap_or_default();
            return Err(Error::new(format!(
                "line {line} has {width} fields, but --column gives {} names",
                names.len()
            ))
            .help("name every column, in order"));
        };
        let own_names =
            first.fields.iter().zip(names).filter(|(field, name)| field.eq_ignore_ascii_case(name.as_bytes())).count();
        if own_names * 2 > names.len() {
            return Err(Error::new(format!("line {} is a header, with other names than --column gives", first.line))
                .help("make the names agree, or leave --column out"));
        }
        let columns = names.to_vec();
        Ok(Self { syntax, columns, decimal_mark: None, body_start: 0, body_line: 1, notes: Vec::new() })
    }

    /// Infers the escape and the decimal mark.
    fn learn_from_rows(&mut self, head: &[u8]) {
        let mut body = head[self.body_start..].to_vec();
        let mut records = Records::new(&mut body, self.syntax, self.body_line);
        let mut spans = Vec::new();
        while let Ok(Some(_)) = records.next(&mut spans) {}
        if records.met_other_escape {
            self.syntax.escape = b'\\';
        }
        self.decimal_mark = DecimalMark::infer(spans.iter().map(|span| span.of(&body)), self.syntax.delimiter);
    }
}
