use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A file that the user wrote, under the name that they gave it.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// It holds variables' values, any of which may be a secret, so its lines are never quoted.
    pub is_private: bool,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Span {
    pub fn line(&self) -> usize {
        1 + self.source.text.bytes().take(self.range.start).filter(|&byte| byte == b'\n').count()
    }
}

/// The way from a blueprint's root to one of its values. An array's items are numbered from 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPath(Vec<String>);

impl KeyPath {
    pub fn job(name: &str) -> Self {
        Self::from("jobs").child(name)
    }

    pub fn artifact(name: &str) -> Self {
        Self::from("artifacts").child(name)
    }

    pub fn child(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }

    pub fn keys(&self) -> &[String] {
        &self.0
    }

    pub fn is_within(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }
}

impl From<&str> for KeyPath {
    fn from(dotted: &str) -> Self {
        Self(dotted.split('.').map(str::to_owned).collect())
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join("."))
    }
}
