//! The one error type: what went wrong and where, then what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why training or prediction stopped. `Display` gives the whole message, with its place and its fix.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    message: String,
    help: Option<String>,
    /// The rank that it happened on, if another worker reported it.
    worker: Option<usize>,
    /// Another worker has gone, and this one has done nothing wrong.
    #[serde(default)]
    pub(crate) is_lost_worker: bool,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, worker: None, is_lost_worker: false }
    }

    pub(crate) fn from_cause(cause: impl fmt::Display) -> Self {
        Self::new(cause.to_string())
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Another worker's error has it already.
    pub(crate) fn more_help(self, more: &str) -> Self {
        if self.worker.is_some() {
            return self;
        }
        Self { help: Some(self.help.map_or_else(|| more.to_owned(), |help| format!("{help}; {more}"))), ..self }
    }

    /// The message, and the fix if one is known.
    pub fn parts(&self) -> (&str, Option<&str>) {
        (&self.message, self.help.as_deref())
    }

    /// Puts `place` in front of the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// An error that is passed on keeps its first worker.
    pub(crate) fn on_worker(self, rank: usize) -> Self {
        Self { worker: self.worker.or(Some(rank)), ..self }
    }

    pub(crate) fn worker(&self) -> Option<usize> {
        self.worker
    }

    pub(crate) fn reading(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot read {file}: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.worker.iter().try_for_each(|rank| write!(formatter, "worker {rank}: "))?;
        formatter.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(formatter, "\n  help: {help}"))
    }
}

impl std::error::Error for Error {}

/// Quotes a value from the user's data: shortened, and with control characters escaped.
pub(crate) fn quoted(value: &str) -> String {
    const MAX_CHARS: usize = 60;
    let mut shown = String::new();
    for character in value.chars().take(MAX_CHARS) {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    format!("`{shown}{}`", if value.chars().nth(MAX_CHARS).is_some() { "…" } else { "" })
}

/// Quotes the first few of `values`.
pub(crate) fn listed(values: &[impl AsRef<str>]) -> String {
    const MAX_SHOWN: usize = 12;
    let shown: Vec<String> = values.iter().take(MAX_SHOWN).map(|value| quoted(value.as_ref())).collect();
    match values.len().saturating_sub(MAX_SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Asks about the candidate that `typed` most likely stands for, if one is close.
pub(crate) fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = typed.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    let (similarity, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (similarity > 0.85).then(|| format!("did you mean {}?", quoted(name)))
}
