//! The AWS CLI's shorthand for structures, such as `Name=fit,Args=[a,b],Ebs={SizeInGB=32}`.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value as Json};

const MAX_DEPTH: usize = 32;

pub fn parse(text: &str) -> Result<Json> {
    Parser { rest: text }.entries(None, 0)
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn eat(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, token: char) -> Result<()> {
        ensure!(self.eat(token), "a `{token}` is missing {}", self.place());
        Ok(())
    }

    fn place(&self) -> String {
        match self.rest.split(|character: char| character.is_control() || character == '=').next() {
            _ if self.rest.is_empty() => "at its end".to_owned(),
            next => format!("before `{}`", String::from_iter(next.unwrap_or_default().chars().take(30))),
        }
    }

    /// The outermost structure has no `end`.
    fn entries(&mut self, end: Option<char>, depth: usize) -> Result<Json> {
        let mut entries = Map::new();
        while !end.map_or(self.rest.trim().is_empty(), |end| self.eat(end)) {
            let is_key = |character: char| character.is_ascii_alphanumeric() || "-_.#/:".contains(character);
            let (key, rest) = self.rest.split_at(self.rest.find(|next| !is_key(next)).unwrap_or(self.rest.len()));
            self.rest = rest;
            self.expect('=')?;
            let value = if end.is_none() { self.outer_value()? } else { self.value(depth)? };
            ensure!(entries.insert(key.to_owned(), value).is_none(), "`{key}` is given twice");
            self.expect_comma_unless_at(end)?;
        }
        Ok(entries.into())
    }

    fn expect_comma_unless_at(&mut self, end: Option<char>) -> Result<()> {
        self.rest = self.rest.trim_start();
        match (self.rest.chars().next(), end) {
            (next, end) if next == end => Ok(()),
            (None, Some(end)) => self.expect(end),
            _ => self.expect(','),
        }
    }

    /// At the top, `a=b,c` is a list, which ends where the next key starts.
    fn outer_value(&mut self) -> Result<Json> {
        if self.rest.starts_with(['[', '{']) {
            return self.value(0);
        }
        let mut items = vec![self.text()?];
        loop {
            let mut ahead = Parser { rest: self.rest };
            if !ahead.eat(',') || ahead.rest.is_empty() {
                break;
            }
            let is_quoted = ahead.rest.starts_with(['\'', '"']);
            if !is_quoted && ahead.rest.split(',').next().is_some_and(|item| item.contains('=')) {
                break;
            }
            items.push(ahead.text()?);
            self.rest = ahead.rest;
        }
        Ok(if items.len() == 1 { items.remove(0).into() } else { items.into() })
    }

    fn value(&mut self, depth: usize) -> Result<Json> {
        ensure!(depth < MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        if self.eat('{') {
            return self.entries(Some('}'), depth + 1);
        }
        if !self.eat('[') {
            return Ok(self.text()?.into());
        }
        let mut items = Vec::new();
        while !self.eat(']') {
            items.push(self.value(depth + 1)?);
            self.expect_comma_unless_at(Some(']'))?;
        }
        Ok(items.into())
    }

    fn text(&mut self) -> Result<String> {
        let quote = self.rest.chars().next().filter(|first| matches!(first, '\'' | '"'));
        let mut characters = self.rest.chars();
        quote.inspect(|_| _ = characters.next());
        let mut text = String::new();
        loop {
            self.rest = characters.as_str();
            match (characters.next(), quote) {
                (None, Some(quote)) => bail!("a {quote} is never closed"),
                (None | Some(',' | ']' | '}'), None) => return Ok(text.trim_end().to_owned()),
                (Some(character), Some(quote)) if character == quote => {
                    self.rest = characters.as_str();
                    return Ok(text);
                }
                (Some('\\'), _) => {
                    let next = characters.as_str().chars().next();
                    let is_escape = next == quote.or(Some(',')) || (quote.is_some() && next == Some('\\'));
                    text.extend(if is_escape { characters.next() } else { Some('\\') });
                }
                (Some(character), _) => text.push(character),
            }
        }
    }
}
