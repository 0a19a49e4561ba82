//! Finds where a record starts in the middle of a file, without guessing.
//!
//! Whether a line break ends a record depends on every quote before it. So each worker works out what its stretch of
//! the file does to each possible state of quoting, and these summaries, chained, give the state at every cut.

use std::io::{self, BufRead};

use serde::{Deserialize, Serialize};

use super::records::Syntax;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Quoting {
    /// The field has had nothing but spaces.
    Undecided,
    Bare,
    Quoted,
    /// Either the field has closed, or this is the first of a doubled quote.
    AfterQuote,
    AfterBackslash,
}

impl Quoting {
    const ALL: [Self; 5] = [Self::Undecided, Self::Bare, Self::Quoted, Self::AfterQuote, Self::AfterBackslash];

    fn after(self, byte: u8, syntax: Syntax) -> Self {
        match (self, byte) {
            (Self::Quoted, b'"') => Self::AfterQuote,
            (Self::Quoted, _) if byte == syntax.escape => Self::AfterBackslash,
            (Self::Quoted | Self::AfterBackslash, _) | (Self::Undecided | Self::AfterQuote, b'"') => Self::Quoted,
            (Self::Undecided, b' ') => Self::Undecided,
            _ if syntax.ends_field(byte) => Self::Undecided,
            _ => Self::Bare,
        }
    }
}

/// What reading some consecutive bytes does to a [`Cursor`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(in crate::input) struct Stretch {
    bytes: u64,
    lines: u64,
    /// The state at the end, for each at the start.
    endings: [Quoting; 5],
}

impl Stretch {
    pub(super) const EMPTY: Self = Self { bytes: 0, lines: 0, endings: Quoting::ALL };

    pub(super) fn extend(&mut self, text: &[u8], syntax: Syntax) {
        self.bytes += text.len() as u64;
        self.lines += syntax.count_lines(text);
        let mut from = 0;
        for end in memchr::memchr2_iter(b'"', syntax.escape, text).chain([text.len()]) {
            // Between two quotes or escapes, only the last byte that is not a space has a lasting effect.
            let between = &text[from..end];
            let telling = between.iter().rfind(|&&byte| byte != b' ').or(between.last());
            for &byte in telling.into_iter().chain(text.get(end)) {
                self.endings = self.endings.map(|state| state.after(byte, syntax));
            }
            from = end + 1;
        }
    }
}

/// A place in a plain text file.
#[derive(Debug, Clone, Copy)]
pub(in crate::input) struct Cursor {
    pub(super) offset: u64,
    pub(super) line: u64,
    quoting: Quoting,
}

impl Cursor {
    pub(super) fn at_record(offset: u64, line: u64) -> Self {
        Self { offset, line, quoting: Quoting::Undecided }
    }

    pub fn after(self, stretch: &Stretch) -> Self {
        let quoting = stretch.endings[self.quoting as usize];
        let line = self.line.saturating_add(stretch.lines.min(stretch.bytes));
        Self { offset: self.offset.saturating_add(stretch.bytes), line, quoting }
    }

    /// Moves past the next line break that is not in quotes, or to the end. `rest` is the file from here on.
    pub(super) fn finish_record(mut self, rest: impl BufRead, syntax: Syntax) -> io::Result<Self> {
        for byte in rest.bytes() {
            let byte = byte?;
            self.offset += 1;
            self.line += u64::from(byte == syntax.newline);
            self.quoting = self.quoting.after(byte, syntax);
            if byte == syntax.newline && self.quoting != Quoting::Quoted {
                break;
            }
        }
        Ok(self)
    }
}
