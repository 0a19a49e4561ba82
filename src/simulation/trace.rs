//! What a history's commands print, and every call that they make. It is kept only while a seed is replayed.

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::io::Write;

use async_trait::async_trait;

use crate::engine::{Event, Frontend};
use crate::util::progress::Progress;

thread_local! {
    static TRACE: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

pub fn recorded<T>(run: impl FnOnce() -> T) -> (T, String) {
    TRACE.set(Some(Vec::new()));
    (run(), String::from_utf8_lossy(&TRACE.take().unwrap_or_default()).into_owned())
}

/// Whether the history that is being recorded has `text` so far.
pub fn has_said(text: &str) -> bool {
    count_said(text) > 0
}

pub fn count_said(text: &str) -> usize {
    TRACE.with_borrow(|trace| String::from_utf8_lossy(trace.as_ref().unwrap()).matches(text).count())
}

/// Formats `line` only if it is kept.
pub fn trace(line: impl Display) {
    TRACE.with_borrow_mut(|trace| trace.iter_mut().for_each(|trace| writeln!(trace, "{line}").unwrap()));
}

/// A user who agrees to everything, and whose terminal is the trace.
pub struct Transcript(Progress);

impl Default for Transcript {
    fn default() -> Self {
        Self(Progress { log: |line| trace(line), ..Progress::default() })
    }
}

#[async_trait(?Send)]
impl Frontend for Transcript {
    fn emit(&self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Diagnostic(diagnostic) => trace(diagnostic.render()),
            Event::Plan(report) => trace(report),
            Event::Outputs(outputs) => trace(outputs),
            Event::Cancelled { stopped, .. } => trace(serde_json::to_string(stopped)?),
            Event::Message(lines) => trace(lines),
            Event::Error(error) => trace(format_args!("error: {error:#}")),
        }
        Ok(())
    }

    async fn confirm(&self, _: &str) -> anyhow::Result<()> {
        Ok(())
    }

    fn progress(&self) -> &Progress {
        &self.0
    }
}
