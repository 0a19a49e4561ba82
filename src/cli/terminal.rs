//! Standard output and standard error.

use std::fmt::Display;
use std::io;
use std::io::{ErrorKind, Write};

use anstream::{stderr, stdout};

use crate::util::text::layout::wrap;

/// Prints a result. A reader that has had enough, as `head` has, is no error.
pub fn print(text: impl Display) -> io::Result<()> {
    match write!(stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// JSON leaves some control characters raw, which [`print`] would drop or a terminal obey, so they are escaped too.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut json = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        match character {
            '\u{7f}'..='\u{9f}' => json.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => json.push(character),
        }
    }
    print(format_args!("{json}\n"))
}

/// Prints a line on standard error, which has nowhere to report its own failure.
pub fn print_error(text: impl Display) {
    let _ = writeln!(stderr(), "{}", crate::model::masking::mask_known(&text.to_string()));
}

pub fn warn(text: &str) {
    print_error(wrap("warning: ", text).trim_end());
}
