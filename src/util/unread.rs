//! Reads whose failure must not stop the others.

/// The reads that failed. An apply stops at any of them, but no such failure may keep a destroy from ending a cluster.
#[derive(Debug, Default)]
pub struct Unread(pub Vec<anyhow::Error>);

impl Unread {
    pub fn note<T: Default>(&mut self, read: Result<T, impl Into<anyhow::Error>>) -> T {
        read.map_err(|error| self.0.push(error.into())).unwrap_or_default()
    }

    pub fn messages(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|error| format!("{error:#}"))
    }
}
