//! What every reader shares: the variables, the files that commands name, and the notes.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context as _, Result};
use indexmap::IndexSet;
use regex_lite::Regex;

use super::variables::{MARK, Variables};
use crate::model::blueprint::has_format;
use crate::util::text::printable;

const MAX_QUOTATION_CHARS: usize = 2000;

static SECRET_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)(password|passwd|secret([._-]?access)?([._-]?key)?|[._-]token)\\?"?([=: ]|$)"#));

pub fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is a constant")
}

/// Something that was left out, or that means something else in the blueprint.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Note {
    pub line: Option<usize>,
    text: String,
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.iter().try_for_each(|line| write!(formatter, "line {line}: "))?;
        formatter.write_str(&printable(&self.text))
    }
}

#[derive(Default)]
pub struct Context {
    pub variables: Variables,
    /// The line that notes and errors are about.
    pub line: Option<usize>,
    folder: PathBuf,
    notes: IndexSet<Note>,
}

impl Context {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn finish(self) -> (Vec<Note>, Variables) {
        (self.notes.into_iter().collect(), self.variables)
    }

    pub fn note(&mut self, text: impl AsRef<str>) {
        self.notes.insert(Note { line: self.line, text: self.variables.spell(text.as_ref()) });
    }

    pub fn leave_out(&mut self, what: &str, reason: &str) {
        let what = self.quote(what);
        self.note(format!("left out {what}: {reason}"));
    }

    pub fn overridden(&mut self, earlier: &str) {
        self.leave_out(earlier, "it is given twice, and the last one counts");
    }

    /// Stops short of a password, since notes end up in logs and in version control.
    pub fn quote(&self, text: &str) -> String {
        let text = self.variables.spell(text);
        let public = SECRET_NAME.find(&text).map_or(text.as_str(), |name| &text[..name.end()]);
        let shown: String = public.chars().take(MAX_QUOTATION_CHARS).collect();
        format!("`{shown}{}`", if shown.len() < text.len() { "…" } else { "" })
    }

    /// For a setting that is carried over.
    pub fn warn_of_secret(&mut self, name: &str, value: &str) {
        if SECRET_NAME.is_match(name) && self.variables.resolve(value).is_some_and(|value| !value.is_empty()) {
            self.note(format!("`{name}` seems to hold a secret: take it out before you commit this blueprint"));
        }
    }

    /// `text`, unless it is a placeholder such as `your-subnet-ID`, which becomes the required variable `name`.
    pub fn formatted(&mut self, text: String, format: &str, name: &str) -> String {
        match self.variables.resolve(&text).filter(|value| !has_format(format, value)) {
            Some(placeholder) => self.variables.ask(name, &format!("was {placeholder}")),
            None => text,
        }
    }

    /// Splits `NAME=VALUE`, even if a variable holds all of it.
    pub fn pair(&self, text: &str) -> (String, Option<String>) {
        let unfolded = self.variables.unfold(text, &|value| !text.contains('=') && value.contains('='));
        let split = unfolded.split_once('=').map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
        split.unwrap_or((unfolded, None))
    }

    /// The name of a setting, which in a blueprint cannot hold a variable.
    pub fn key(&mut self, name: &str) -> Option<String> {
        let key = self.variables.resolve(name);
        if key.is_none() {
            self.leave_out(name, "the name of a setting cannot rest on a variable that has no value");
        }
        key
    }

    /// A file that a command reads: one that the text itself wrote, or else one on disk. A missing one is noted.
    pub fn file(&mut self, written: &str, documents: &Documents) -> Result<Option<String>> {
        let name = self.variables.expand(written);
        if let Some(document) = documents.get(name.trim_start_matches("./")) {
            return self.variables.count_use(document).map(|()| Some(document.to_string()));
        }
        let home = name.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let places = [home, Some(Path::new(&name).to_owned()), Some(self.folder.join(&name))];
        let Some(path) = places.into_iter().flatten().find(|path| !name.contains(MARK) && path.is_file()) else {
            self.leave_out(written, "there is no such file here; put it beside the commands, and import again");
            return Ok(None);
        };
        let text = super::text::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        self.variables.count_use(&text).map(|()| Some(text))
    }
}

/// The files that the text wrote with here-documents, by name.
pub type Documents = HashMap<String, std::rc::Rc<str>>;
