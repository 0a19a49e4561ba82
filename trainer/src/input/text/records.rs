//! Splits delimited text into records and fields.
//!
//! The `csv` crate is not used here because it cannot cut a stream for parallel parsing, and because it reads past a
//! misplaced quote, which would silently merge rows.

use memchr::{memchr_iter, memchr2, memrchr};
use wide::u8x16;

use crate::error::Error;

/// The bytes that are searched at once.
const WINDOW: usize = 64;

#[derive(Debug, Clone, Copy)]
pub(super) struct Syntax {
    pub delimiter: u8,
    /// The byte that counts as a line in messages. Both CR and LF end a record.
    pub newline: u8,
    /// What comes before a quote within quotes: another quote or, as Spark writes it, a backslash.
    pub escape: u8,
}

/// A field's place in its block.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub const EMPTY: Self = Self { start: 0, end: 0 };

    #[inline]
    pub fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

impl Syntax {
    pub fn count_lines(self, text: &[u8]) -> u64 {
        memchr_iter(self.newline, text).count() as u64
    }

    /// The length of the whole records at the start of `text`, which itself starts at a record.
    pub fn whole_records(self, text: &[u8]) -> usize {
        let (mut whole, mut unquoted_from) = (0, 0);
        loop {
            let mut quotes = memchr_iter(b'"', &text[unquoted_from..]).map(|offset| unquoted_from + offset);
            let opening = quotes.find(|&quote| self.starts_field(&text[..quote]));
            if let Some(offset) = memrchr(self.newline, &text[unquoted_from..opening.unwrap_or(text.len())]) {
                whole = unquoted_from + offset + 1;
            }
            match opening.and_then(|opening| closing_quote(text, opening, self.escape)) {
                Some(closing) => unquoted_from = closing + 1,
                None => return whole,
            }
        }
    }

    /// A quote has a meaning only as a field's first character after spaces.
    fn starts_field(self, before: &[u8]) -> bool {
        before.iter().rfind(|&&byte| byte != b' ').is_none_or(|&byte| self.ends_field(byte))
    }

    #[inline]
    pub fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// For the first 64 bytes of `text`, a bit for each delimiter, each line end and each quote. Its end is a line end.
    #[inline]
    fn classify(self, text: &[u8]) -> [u64; 3] {
        let mut padded = [b'\n'; WINDOW];
        let window = text.first_chunk().unwrap_or_else(|| {
            padded[..text.len()].copy_from_slice(text);
            &padded
        });
        let find = |byte: u8| {
            let parts = window.as_chunks().0.iter().map(|&part| u8x16::from_array(part).simd_eq(u8x16::splat(byte)));
            parts.rfold(0, |bits, found| bits << 16 | u64::from(found.to_bitmask()))
        };
        [find(self.delimiter), find(b'\n') | find(b'\r'), find(b'"')]
    }
}

fn closing_quote(text: &[u8], opening: usize, escape: u8) -> Option<usize> {
    let mut from = opening + 1;
    loop {
        let found = from + memchr2(b'"', escape, text.get(from..)?)?;
        if text[found] == b'"' && (escape != b'"' || text.get(found + 1) != Some(&b'"')) {
            return Some(found);
        }
        from = found + 2;
    }
}

/// Walks a block's records. Escapes are undone in place, so every field is a span of the block.
pub(super) struct Records<'a> {
    text: &'a mut [u8],
    syntax: Syntax,
    position: usize,
    line: u64,
    /// Whether a field made sense only with the other kind of escape.
    pub met_other_escape: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a mut [u8], syntax: Syntax, first_line: u64) -> Self {
        Self { text, syntax, position: 0, line: first_line, met_other_escape: false }
    }

    pub fn text(&self) -> &[u8] {
        self.text
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// Appends the next record's fields and returns the line that it starts on. Blank lines are no records.
    pub fn next(&mut self, fields: &mut Vec<Span>) -> Result<Option<u64>, Error> {
        self.skip_blank_lines();
        if self.position == self.text.len() {
            return Ok(None);
        }
        let first_line = self.line;
        // Where the field starts, and how far it has been searched.
        let (mut start, mut from) = (self.position, self.position);
        loop {
            let [delimiters, line_ends, quotes] = self.syntax.classify(&self.text[from..]);
            let stops = line_ends | quotes;
            let mut plain = delimiters & stops.wrapping_sub(1) & !stops;
            fields.extend((0..plain.count_ones()).map(|_| {
                let end = from + plain.trailing_zeros() as usize;
                plain &= plain - 1;
                Span { start: std::mem::replace(&mut start, end + 1) as u32, end: end as u32 }
            }));
            from += stops.trailing_zeros() as usize;
            if stops == 0 {
                continue;
            }
            let (span, end) = match self.text.get(from) {
                Some(b'"') if self.skip_spaces(start) == from => self.quoted_field(from)?,
                Some(b'"') => {
                    let rest = self.text[from..].iter().take_while(|&&byte| !self.syntax.ends_field(byte));
                    let end = from + rest.count();
                    (Span { start: start as u32, end: end as u32 }, end)
                }
                _ => (Span { start: start as u32, end: from as u32 }, from),
            };
            fields.push(span);
            if self.text.get(end) != Some(&self.syntax.delimiter) {
                self.position = end;
                return Ok(Some(first_line));
            }
            (start, from) = (end + 1, end + 1);
        }
    }

    /// Moves from the end of a record to the start of the next line.
    pub fn finish_line(&mut self) {
        let rest = &self.text[self.position..];
        let returns = rest.iter().take_while(|&&byte| byte == b'\r' && byte != self.syntax.newline).count();
        if rest.get(returns) == Some(&self.syntax.newline) {
            (self.position, self.line) = (self.position + returns + 1, self.line + 1);
        }
    }

    /// At the start of a line: moves past it if it is blank, and returns its number.
    pub fn next_blank_line(&mut self) -> Option<u64> {
        let (start, line) = (self.position, self.line);
        self.position = self.skip_spaces(start);
        self.finish_line();
        if self.line == line {
            self.position = start;
        }
        (self.line > line).then_some(line)
    }

    fn skip_blank_lines(&mut self) {
        loop {
            let next = self.skip_spaces(self.position);
            match self.text.get(next) {
                Some(&byte @ (b'\n' | b'\r')) => self.line += u64::from(byte == self.syntax.newline),
                Some(_) => return,
                None => return self.position = next,
            }
            self.position = next + 1;
        }
    }

    fn skip_spaces(&self, from: usize) -> usize {
        from + self.text[from..].iter().take_while(|&&byte| byte == b' ').count()
    }

    /// The field's content, and the position of what ends it.
    fn quoted_field(&mut self, opening: usize) -> Result<(Span, usize), Error> {
        let misplaced =
            |problem| Error::new(problem).help("put the whole field in quotes, and double each quote inside it");
        let bounds = |escape: u8| {
            let closing = closing_quote(self.text, opening, escape).ok_or("a quote is never closed")?;
            let end = self.skip_spaces(closing + 1);
            match self.text.get(end).is_none_or(|&byte| self.syntax.ends_field(byte)) {
                true => Ok((escape, closing, end)),
                false => Err("a quoted field goes on after its closing quote"),
            }
        };
        // A file's first escape may come long after the rows that its syntax was inferred from.
        let other = if self.syntax.escape == b'"' { b'\\' } else { b'"' };
        let (escape, closing, end) =
            bounds(self.syntax.escape).or_else(|problem| bounds(other).map_err(|_| misplaced(problem)))?;
        self.met_other_escape |= escape == other;
        let (mut read, mut written) = (opening + 1, opening + 1);
        while read < closing {
            read += usize::from(self.text[read] == escape && [b'"', escape].contains(&self.text[read + 1]));
            self.line += u64::from(self.text[read] == self.syntax.newline);
            self.text[written] = self.text[read];
            (read, written) = (read + 1, written + 1);
        }
        Ok((Span { start: opening as u32 + 1, end: written as u32 }, end))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const COMMAS: Syntax = Syntax { delimiter: b',', newline: b'\n', escape: b'"' };

    fn split(text: &[u8]) -> Vec<Vec<Vec<u8>>> {
        let mut text = text.to_vec();
        let mut records = Records::new(&mut text, COMMAS, 1);
        let (mut rows, mut fields) = (Vec::new(), Vec::new());
        while records.next(&mut fields).unwrap().is_some() {
            rows.push(fields.drain(..).map(|span| span.of(records.text()).to_vec()).collect());
        }
        rows
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn reads_what_the_csv_crate_writes_wherever_the_block_ends(
            rows in prop::collection::vec(prop::collection::vec(
                prop::collection::vec(prop::sample::select(&b"abcdefg1-+\xff ,\"\r\n"[..]), 0..40), 3,
            ), 1..8),
            cut: prop::sample::Index,
            crlf: bool,
        ) {
            let terminator = if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
            let mut writer = csv::WriterBuilder::new().terminator(terminator).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = writer.into_inner().unwrap();

            let (first, second) = text.split_at(COMMAS.whole_records(&text[..cut.index(text.len())]));
            prop_assert_eq!([split(first), split(second)].concat(), rows);
            prop_assert_eq!(COMMAS.whole_records(&text), text.len());
        }
    }
}
