//! What a history's commands print, and every call that they make. It is kept only while a seed is replayed.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};

thread_local! {
    static TRACE: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

pub fn recorded<T>(run: impl FnOnce() -> T) -> (T, String) {
    TRACE.set(Some(Vec::new()));
    (run(), String::from_utf8_lossy(&TRACE.take().unwrap_or_default()).into_owned())
}

/// Whether the history that is being recorded has `text` so far.
pub fn has_said(text: &str) -> bool {
    TRACE.with_borrow(|trace| String::from_utf8_lossy(trace.as_ref().unwrap()).contains(text))
}

/// Stands in for standard output and standard error.
pub fn transcript() -> impl Write {
    Transcript
}

struct Transcript;

impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TRACE.with_borrow_mut(|trace| trace.as_mut().map_or(Ok(bytes.len()), |trace| trace.write(bytes)))
    }

    fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
        TRACE.with_borrow_mut(|trace| trace.as_mut().map_or(Ok(()), |trace| trace.write_fmt(text)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
