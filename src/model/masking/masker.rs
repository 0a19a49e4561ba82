//! Masks known values in any text.

use std::cell::RefCell;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{MASK, pattern};

/// Replacing a shorter value wherever it occurs would garble the text, and give the value away by doing so.
pub const MIN_SECRET_CHARS: usize = 4;

thread_local! {
    /// Of the command that this thread runs. Its errors come from everywhere, and all leave by standard error.
    static KNOWN: RefCell<Masker> = RefCell::default();
}

/// Every spelling of some values. The longest come first, since one may contain another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Masker(Vec<String>);

impl Masker {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a String>) -> Self {
        let values = values.into_iter().filter(|value| value.len() >= MIN_SECRET_CHARS);
        Self::default().and(values.flat_map(|value| spellings(value)))
    }

    pub fn with(self, other: &Self) -> Self {
        self.and(other.0.iter().cloned())
    }

    fn and(mut self, more: impl Iterator<Item = String>) -> Self {
        self.0.extend(more.filter(|text| text.len() >= MIN_SECRET_CHARS));
        self.0.sort_by_key(|text| (Reverse(text.len()), text.clone()));
        self.0.dedup();
        self
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
    }

    /// Goes line by line, so the start of a log is masked the same however far the log has grown.
    pub fn mask_log(&self, log: &[u8]) -> Vec<u8> {
        let by_line = Self(self.lines().map(str::to_owned).collect());
        let mut masked = Vec::with_capacity(log.len());
        for chunk in log.utf8_chunks() {
            masked.extend(by_line.mask(chunk.valid()).bytes().chain(chunk.invalid().iter().copied()));
        }
        masked
    }

    /// One value on each line, for a script that masks a job's output. `None` if there is nothing to mask.
    pub fn for_script(&self) -> Option<String> {
        Some(Vec::from_iter(self.lines()).join("\n")).filter(|lines| !lines.is_empty())
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|value| !value.contains('\n'))
    }

    pub fn make_known(&self) {
        KNOWN.set(self.clone());
    }
}

/// As it is, and as a run key, a manifest, JSON and a terminal spell it. A log may have any one of its lines.
fn spellings(value: &str) -> Vec<String> {
    let json = Json::from(value).to_string();
    let mut all = vec![
        value.to_owned(),
        value.replace("{{", r"\{{"),
        value.replace('$', "$$"),
        json[1..json.len() - 1].to_owned(),
        crate::util::text::printable(value),
    ];
    all.extend(value.lines().map(|line| line.trim().to_owned()));
    all
}

/// Masks the secrets that have been made known.
pub fn mask_known(text: &str) -> String {
    KNOWN.with_borrow(|known| known.mask(text))
}

/// Masks a file's text, and leaves every other byte in its place.
pub fn mask_in_place(source: &str) -> String {
    let mask_in_place = |text: String, value: &String| text.replace(value, &pattern::stars(value));
    KNOWN.with_borrow(|known| known.0.iter().fold(pattern::mask_in_place(source), mask_in_place))
}
