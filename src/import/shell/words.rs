//! Splits a command into words as a POSIX shell would, but keeps its variables as references.
//!
//! It also undoes what web pages do to commands: curly quotes, hard spaces, and blanks after a backslash.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex_lite::Regex;

use super::quoting::Unclosed;
use crate::import::context::{Context, pattern};
use crate::import::variables::Variables;

/// What typography makes of `--`, or of `-`.
pub const DASHES: [char; 3] = ['–', '—', '−'];
const INVISIBLE: [char; 4] = ['\u{200b}', '\u{2060}', '\u{feff}', '\u{ad}'];
/// How far into a line patterns look, so that a long line costs no more than its length.
const LOOKAHEAD_BYTES: usize = 4096;
const MAX_WORDS: usize = 10_000;
const TOO_MANY_WORDS: &str = "this command has over 10,000 words: shorten it";

static ARRAY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^("\$\{(\w+)\[@\]\}"|\$\{(\w+)\[[@*]\]\})"#));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^<[^\s<>(]([^<>]*[^\s<>])?>"));
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\d*>[>|]?|&>>?|\d*<+)(&[\d-])?"));
/// A backslash, or the marks of cmd.exe and PowerShell.
static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\\^`][ \t\u{a0}]*$"));
static SECOND_PROMPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^>>? "));

#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub line: Option<usize>,
}

impl Word {
    /// The name of a `--long` option, and the value of a `--long=value`.
    pub fn option(&self, variables: &Variables) -> Option<(String, Option<String>)> {
        let text = variables.unfold(&self.text, &|value| value.starts_with('-'));
        let name = text.trim_start_matches(|first| first == '-' || DASHES.contains(&first));
        let is_long = text.starts_with("--") || text[..text.len() - name.len()].contains(DASHES);
        let (name, value) = name.split_once('=').map_or((name, None), |(name, value)| (name, Some(value.to_owned())));
        (is_long && !name.is_empty()).then(|| (format!("--{}", variables.expand(name).replace(DASHES, "-")), value))
    }
}

pub struct Reader<'a> {
    pub rest: &'a str,
    pub line: usize,
    pub context: &'a mut Context,
    pub arrays: HashMap<String, Vec<Word>>,
    /// Lines that continue a prompted command may have a prompt of their own.
    pub has_prompt: bool,
    /// This command was pasted with an empty line after each of its own.
    pub is_spaced_out: bool,
}

/// One word as written can come to several, or to none.
#[derive(Default)]
struct Split {
    done: Vec<String>,
    open: Option<String>,
}

impl Split {
    fn push(&mut self, text: &str) {
        self.open.get_or_insert_default().push_str(text);
    }

    fn push_unquoted(&mut self, value: &str) {
        for (index, field) in value.split([' ', '\t', '\n']).enumerate() {
            self.done.extend(self.open.take_if(|_| index > 0));
            if !field.is_empty() {
                self.push(field);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Argument,
    ArgumentInBackticks,
    Assignment,
}

impl<'a> Reader<'a> {
    /// The rest of the line, or the start of it if it is very long.
    pub fn ahead(&self) -> &'a str {
        let near = &self.rest[..self.rest.floor_char_boundary(LOOKAHEAD_BYTES)];
        near.split('\n').next().unwrap_or_default()
    }

    pub fn advance(&mut self, bytes: usize) -> &'a str {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += passed.matches('\n').count();
        self.rest = rest;
        passed
    }

    pub fn skip(&mut self, start: &Regex) -> &'a str {
        self.advance(start.find(self.ahead()).map_or(0, |found| found.end()))
    }

    pub fn next_line(&mut self) {
        self.advance(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1));
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn take(&mut self) -> Option<char> {
        self.peek().inspect(|character| _ = self.advance(character.len_utf8()))
    }

    pub fn is_at_end_of_command(&self) -> bool {
        self.peek().is_none_or(|next| "\n;&|)#".contains(next)) && !self.rest.starts_with("&>")
    }

    pub fn skip_blanks(&mut self) {
        while let Some(next) = self.peek() {
            if "\\^`".contains(next) && CONTINUATION.is_match(self.ahead()) && (next != '`' || self.continues()) {
                self.continue_line();
            } else if (next.is_whitespace() && next != '\n') || INVISIBLE.contains(&next) {
                self.take();
            } else if self.rest.starts_with("\\ ") {
                // Continued lines that were joined into one.
                self.take();
            } else {
                return;
            }
        }
    }

    /// Whether the next line that has any text is more of a command.
    fn continues(&self) -> bool {
        let next = self.rest.lines().skip(1).take(3).find(|line| !line.trim().is_empty());
        next.is_some_and(|line| {
            line.starts_with(|first: char| first == '-' || first.is_whitespace() || DASHES.contains(&first))
        })
    }

    fn continue_line(&mut self) {
        let may_be_spaced_out = self.is_spaced_out || self.continues();
        self.next_line();
        while may_be_spaced_out && self.ahead().trim().is_empty() && !self.rest.is_empty() {
            self.is_spaced_out = true;
            self.next_line();
        }
        if self.has_prompt {
            self.skip(&SECOND_PROMPT);
        }
    }

    /// The words up to the end of the command.
    pub fn words(&mut self, is_in_backticks: bool) -> Result<Vec<Word>> {
        let position = if is_in_backticks { Position::ArgumentInBackticks } else { Position::Argument };
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if self.is_at_end_of_command() || (is_in_backticks && self.rest.starts_with('`')) {
                return Ok(words);
            }
            let (line, ahead) = (Some(self.line), self.ahead());
            self.context.line = line;
            if let Some(found) = ARRAY.captures(ahead) {
                let name = found.get(2).or(found.get(3)).map_or("", |name| name.as_str());
                match self.arrays.get(name) {
                    Some(items) => {
                        items.iter().try_for_each(|item| self.context.variables.count_use(&item.text))?;
                        words.extend(items.iter().cloned());
                    }
                    None => self.context.leave_out(&found[0], "the text does not set this array"),
                }
                self.advance(found[0].len());
            } else if let Some(all) = ["\"$@\"", "$@", "$*", "\"${@}\""].iter().find(|all| ahead.starts_with(**all)) {
                self.context.leave_out(all, "the script's own arguments are unknown");
                self.advance(all.len());
            } else if let Some(found) = REDIRECTION.captures(ahead).filter(|_| !PLACEHOLDER.is_match(ahead)) {
                self.advance(found[0].len());
                if found.get(2).is_none() {
                    self.skip_blanks();
                    self.word(position)?;
                }
            } else {
                words.extend(self.word(position)?.into_iter().map(|text| Word { text, line }));
            }
            if words.len() > MAX_WORDS {
                bail!(TOO_MANY_WORDS);
            }
        }
    }

    /// What follows `NAME=`.
    pub fn value(&mut self) -> Result<String> {
        Ok(self.word(Position::Assignment)?.concat())
    }

    /// What follows `NAME=` or `NAME+=`, from its `(`.
    pub fn array(&mut self, name: &str, appends: bool) -> Result<()> {
        let mut items = Vec::new();
        let opened = self.line;
        self.take();
        loop {
            items.extend(self.words(false)?);
            match self.peek() {
                _ if items.len() > MAX_WORDS => bail!(TOO_MANY_WORDS),
                Some(')') => break,
                Some('\n' | '#') => self.next_line(),
                _ => bail!(Unclosed("(".to_owned(), opened)),
            }
        }
        self.take();
        let array = self.arrays.entry(name.to_owned()).or_default();
        array.retain(|_| appends);
        array.extend(items);
        if array.len() > MAX_WORDS { bail!(TOO_MANY_WORDS) } else { Ok(()) }
    }

    fn word(&mut self, position: Position) -> Result<Vec<String>> {
        let mut split = Split::default();
        while let Some(next) = self.peek() {
            let is_placeholder = next == '<' && PLACEHOLDER.is_match(self.ahead());
            let closes = next == '`' && position == Position::ArgumentInBackticks;
            if next.is_whitespace() || ";&|)>".contains(next) || (next == '<' && !is_placeholder) || closes {
                break;
            }
            match next {
                '<' => {
                    let written = self.skip(&PLACEHOLDER);
                    split.push(&self.context.variables.stand_in(written, written)?);
                }
                '\\' if CONTINUATION.is_match(self.ahead()) => self.continue_line(),
                '\\' => {
                    self.take();
                    split.push(&String::from_iter(self.take()));
                }
                '\'' => split.push(&self.literal(&['\''])?),
                '"' => split.push(&self.quoted(&['"'])?),
                '‘' => split.push(&self.literal(&['’', '‘', '\''])?),
                '“' | '”' | '„' => split.push(&self.quoted(&['”', '“', '"'])?),
                // By itself, this one is an apostrophe.
                '’' if self.ahead().matches('’').count() > 1 => split.push(&self.literal(&['’'])?),
                '$' if self.rest.starts_with("$'") => split.push(&self.with_escapes()?),
                '$' | '`' => {
                    let value = self.substitution()?;
                    let splits = |value: &str| value.is_empty() || value.contains([' ', '\t', '\n']);
                    match position {
                        Position::Assignment => split.push(&value),
                        _ => split.push_unquoted(&self.context.variables.unfold(&value, &splits)),
                    }
                }
                '\u{2010}' | '\u{2011}' => {
                    self.take();
                    split.push("-");
                }
                // In a URI, a setting or `local[*]`, it matches no file, so a shell leaves it too.
                '*' if position != Position::Assignment
                    && split.open.iter().all(|text| !text.contains([':', '=', '['])) =>
                {
                    self.context.note("a `*` stays as it is, where a shell would have put the names of files");
                    split.push(self.advance(1));
                }
                _ if INVISIBLE.contains(&next) => _ = self.take(),
                _ => split.push(self.advance(next.len_utf8())),
            }
        }
        Ok(split.done.into_iter().chain(split.open).collect())
    }
}
