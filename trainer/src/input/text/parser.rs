//! Turns a block of records into a batch, and refuses what would lose or invent a row.

use std::sync::Arc;

use super::Block;
use super::records::{Records, Span, Syntax};
use crate::error::{Error, Result};
use crate::input::scan::Stored;
use crate::input::spelling::Spelling;
use crate::input::totals::is_total_word;
use crate::input::{Batch, DecimalMark, EmptyRows, Origin};

pub(super) struct Parser<'a> {
    pub name: Arc<str>,
    pub syntax: Syntax,
    pub columns: Vec<String>,
    pub spelling: Spelling<'a>,
    pub requests: Vec<Stored<'a>>,
    pub empty_rows: EmptyRows,
}

impl Parser<'_> {
    fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn parse(&self, Block { mut text, first_line }: Block) -> Result<Batch> {
        let at_line = |error: Error, line: u64| error.at(format_args!("{}, line {line}", self.name));
        let mut spans = Vec::with_capacity(text.len() / 3);
        let mut origin = Origin::new(&self.name, "line", Vec::new());
        let mut records = Records::new(&mut text, self.syntax, first_line);
        loop {
            if self.width() == 1 {
                // That is how a file of one column spells a missing value.
                while let Some(line) = records.next_blank_line() {
                    spans.push(Span::EMPTY);
                    origin.positions.push(line);
                    origin.blank_lines += 1;
                }
            }
            let Some(line) = records.next(&mut spans).map_err(|error| at_line(error, records.line()))? else { break };
            let row_start = origin.rows() * self.width();
            let fields = spans[row_start..].iter().map(|span| span.of(records.text()));
            let first_filled = fields.clone().map(<[u8]>::trim_ascii).find(|field| !field.is_empty());
            let is_whole = fields.len() == self.width();
            if first_filled.is_none() && (self.empty_rows == EmptyRows::Skip || !is_whole) {
                spans.truncate(row_start);
            } else if is_whole {
                if self.may_be_several_rows(fields, records.line() - line).map_err(|error| at_line(error, line))? {
                    origin.doubtful_quotes.get_or_insert(origin.positions.len());
                }
                let total = first_filled.filter(|field| is_total_word(field)).map(String::from_utf8_lossy);
                origin.totals.extend(total.map(|word| (origin.positions.len(), word.into_owned())));
                origin.positions.push(line);
            } else {
                return Err(at_line(self.ragged(fields.len()), line));
            }
            records.finish_line();
        }

        let columns = self.requests.iter().map(|&Stored { position, request, .. }| {
            self.spelling.read(spans.chunks_exact(self.width()).map(|row| row[position].of(&text)), request, &origin)
        });
        Ok(Batch { columns: columns.collect::<Result<_>>()?, origin })
    }

    /// Fails if the record is plainly not one row.
    fn may_be_several_rows<'f>(
        &self,
        fields: impl Iterator<Item = &'f [u8]> + Clone,
        line_breaks: u64,
    ) -> Result<bool> {
        let is_name = |(field, name): (&[u8], &String)| field.trim_ascii() == name.as_bytes();
        if self.width() > 1 && fields.clone().zip(&self.columns).all(is_name) {
            return Err(Error::new("the header is repeated").help("remove this line, or give the files as a folder"));
        }
        let seems_so = line_breaks > 0 && self.holds_rows(&fields.clone().collect::<Vec<_>>());
        // Two lines of prose may well have a comma each.
        if seems_so && fields.into_iter().any(is_number) {
            return Err(Error::new(format!("a lone quote joins this row to the {line_breaks} below it"))
                .help("put values that hold a quote in quotes, and double each quote inside"));
        }
        Ok(seems_so)
    }

    /// Two stray quotes read as one quoted field, with rows inside it. Without them, the first line, the last and most
    /// of all are rows: as wide as the table, and with numbers where this one has them.
    fn holds_rows(&self, fields: &[&[u8]]) -> bool {
        let fits = |(inner, outer): (&[u8], &&[u8])| {
            !is_number(outer) || is_number(inner) || self.spelling.is_missing(inner.trim_ascii(), &mut false)
        };
        let is_row = |line: &[u8]| {
            let inner = line.split(|&byte| byte == self.syntax.delimiter);
            inner.clone().count() == fields.len() && inner.zip(fields).all(fits)
        };
        // The other fields may be rightly quoted, and hold delimiters.
        let unquoted = |&field: &&'_ [u8]| -> Vec<u8> {
            let is_kept = |&byte: &u8| field.contains(&self.syntax.newline) || byte != self.syntax.delimiter;
            field.iter().copied().filter(is_kept).collect()
        };
        let text = fields.iter().map(unquoted).collect::<Vec<_>>().join(&self.syntax.delimiter);
        let lines = text.split(|&byte| byte == self.syntax.newline).filter(|line| !line.trim_ascii().is_empty());
        let are_rows: Vec<bool> = lines.map(is_row).collect();
        matches!(are_rows[..], [true, .., true])
            && 2 * are_rows.iter().filter(|&&is_row| is_row).count() > are_rows.len()
    }

    fn ragged(&self, fields: usize) -> Error {
        let help = if fields > self.width() {
            format!("put values that contain {:?} in quotes", char::from(self.syntax.delimiter))
        } else {
            "add the missing fields, or remove the line; the file may be truncated".to_owned()
        };
        let plural = if fields == 1 { "" } else { "s" };
        Error::new(format!("the row has {fields} field{plural}, but the table has {} columns", self.width())).help(help)
    }
}

fn is_number(field: &[u8]) -> bool {
    [DecimalMark::Point, DecimalMark::Comma].iter().any(|mark| mark.parse(field.trim_ascii()).is_some())
}
