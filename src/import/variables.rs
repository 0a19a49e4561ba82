//! The shell's variables, and whatever else the user must fill in.
//!
//! Imported text names a variable by its number between two NULs, which no input can hold. So a reference passes
//! unharmed through JSON, shorthand and `spark-submit`'s own syntax, and no user's text is ever taken for one.

use std::collections::HashMap;

use anyhow::{Result, ensure};

pub const MARK: char = '\0';
const MAX_VARIABLES: usize = 1000;
const MAX_EXPANDED_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Literal(&'a str),
    Variable(usize),
}

pub fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let pieces = text.split(MARK).enumerate().filter(|(_, piece)| !piece.is_empty());
    pieces.map(|(index, piece)| match piece.parse() {
        Ok(id) if index % 2 == 1 => Piece::Variable(id),
        _ => Piece::Literal(piece),
    })
}

pub fn references(text: &str) -> impl Iterator<Item = usize> {
    pieces(text).filter_map(|piece| if let Piece::Variable(id) = piece { Some(id) } else { None })
}

/// The variable that is all of `text`.
pub fn sole(text: &str) -> Option<usize> {
    text.strip_prefix(MARK)?.strip_suffix(MARK)?.parse().ok()
}

fn reference(id: usize) -> String {
    format!("{MARK}{id}{MARK}")
}

pub struct Variable {
    pub name: String,
    pub default: Option<String>,
    pub comment: Option<String>,
    /// With the known variables filled in.
    expanded: String,
    /// The bytes that it takes to fill it in, which may be many even if it comes to nothing.
    cost: usize,
    /// As the user wrote it.
    spelling: String,
    is_mentioned: bool,
}

#[derive(Default)]
pub struct Variables {
    /// A default names only earlier variables. Each assignment adds one, so earlier commands keep their values.
    pub all: Vec<Variable>,
    in_shell: HashMap<String, usize>,
    expanded_bytes: usize,
}

impl Variables {
    fn add(&mut self, name: &str, default: Option<String>, comment: Option<String>) -> usize {
        let id = self.all.len();
        let expanded = default.as_ref().map_or_else(|| reference(id), |default| self.expand(default));
        let cost = default.as_ref().map_or(0, |default| self.cost(default));
        let spelling = format!("${{{name}}}");
        self.all.push(Variable {
            name: name.to_owned(),
            default,
            comment,
            expanded,
            cost,
            spelling,
            is_mentioned: false,
        });
        id
    }

    /// A variable of gpuplan's making. Asking again for the same gives the same one.
    pub fn introduce(&mut self, name: &str, default: Option<String>, comment: &str) -> String {
        reference(self.find_or_add(name, default, Some(comment.to_owned())))
    }

    fn find_or_add(&mut self, name: &str, default: Option<String>, comment: Option<String>) -> usize {
        let is_same = |other: &Variable| other.name == name && other.default == default && other.comment == comment;
        self.all.iter().position(is_same).unwrap_or_else(|| self.add(name, default, comment))
    }

    pub fn ask(&mut self, name: &str, comment: &str) -> String {
        self.introduce(name, None, comment)
    }

    /// What only a shell or a person could fill in, such as `$(date)` or `<path>`.
    pub fn stand_in(&mut self, name: &str, written: &str) -> Result<String> {
        self.check_limits()?;
        let id = self.find_or_add(name, None, Some(format!("was {written}")));
        written.clone_into(&mut self.all[id].spelling);
        Ok(reference(id))
    }

    pub fn assign(&mut self, name: &str, value: String) -> Result<()> {
        let id = match sole(&value).map(|id| (id, &self.all[id])) {
            Some((id, same)) if same.name == name && same.comment.is_none() => id,
            Some((_, Variable { default: None, comment: Some(comment), .. })) => {
                self.add(name, None, Some(comment.clone()))
            }
            _ => self.add(name, Some(value), None),
        };
        self.in_shell.insert(name.to_owned(), id);
        self.check_limits()
    }

    pub fn unset(&mut self, name: &str) {
        self.in_shell.remove(name);
    }

    /// `$NAME`, or `${NAME:-fallback}`.
    pub fn mention(&mut self, name: &str, fallback: Option<String>) -> Result<String> {
        let is_set = |id: &usize| self.all[*id].default.as_ref().is_some_and(|value| !value.is_empty());
        let id = match self.in_shell.get(name).copied() {
            Some(id) if fallback.is_none() || is_set(&id) || self.all[id].comment.is_some() => id,
            // A fallback is no assignment.
            _ if fallback.is_some() => self.find_or_add(name, fallback, None),
            _ => {
                let id = self.add(name, None, None);
                self.in_shell.insert(name.to_owned(), id);
                id
            }
        };
        self.all[id].is_mentioned = true;
        self.count_use(&reference(id)).map(|()| reference(id))
    }

    /// Counts one more use of `text`, so that a short input cannot grow without bound.
    pub fn count_use(&mut self, text: &str) -> Result<()> {
        self.expanded_bytes += self.cost(text);
        self.check_limits()
    }

    fn cost(&self, text: &str) -> usize {
        text.len() + references(text).map(|id| self.all[id].cost).sum::<usize>()
    }

    /// A reference to `name`, if the text has set it.
    pub fn assigned(&self, name: &str) -> Option<String> {
        self.in_shell.get(name).copied().map(reference)
    }

    pub fn is_mentioned(&self, name: &str) -> bool {
        self.all.iter().any(|variable| variable.name == name && variable.is_mentioned)
    }

    fn check_limits(&self) -> Result<()> {
        ensure!(self.all.len() <= MAX_VARIABLES, "there are over {MAX_VARIABLES} variables: keep only those in use");
        ensure!(self.expanded_bytes <= MAX_EXPANDED_BYTES, "variables and files expand to over 8 MiB: shorten them");
        Ok(())
    }

    /// `text` with every known variable filled in.
    pub fn expand(&self, text: &str) -> String {
        self.replace(text, |id| self.all[id].expanded.clone())
    }

    /// The value of `text`, if it is known.
    pub fn resolve(&self, text: &str) -> Option<String> {
        Some(self.expand(text)).filter(|expanded| !expanded.contains(MARK))
    }

    /// Fills in only the variables that hold syntax, which a blueprint's variable could not supply.
    pub fn unfold(&self, text: &str, is_syntax: &dyn Fn(&str) -> bool) -> String {
        self.replace(text, |id| match &self.all[id] {
            Variable { default: Some(default), expanded, .. } if is_syntax(expanded) => self.unfold(default, is_syntax),
            _ => reference(id),
        })
    }

    /// `text` as the user wrote it, more or less.
    pub fn spell(&self, text: &str) -> String {
        self.replace(text, |id| self.all[id].spelling.clone())
    }

    fn replace(&self, text: &str, variable: impl Fn(usize) -> String) -> String {
        let replace = |piece| match piece {
            Piece::Literal(literal) => literal.to_owned(),
            Piece::Variable(id) => variable(id),
        };
        pieces(text).map(replace).collect()
    }
}
