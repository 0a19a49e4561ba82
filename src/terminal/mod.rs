//! Printing, and the small pieces of wording that every command shares.

pub mod bars;
pub mod layout;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

#[cfg(not(test))]
use anstream::{stderr, stdout};

#[cfg(test)]
use crate::simulation::{transcript as stderr, transcript as stdout};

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
pub fn complain(text: impl Display) {
    let _ = writeln!(stderr(), "{}", crate::secrets::mask_known(&text.to_string()));
}

/// `text` with its control characters spelled out, so that a blueprint or a log cannot steer the terminal, reorder
/// what a reader sees, or give a CI runner a command.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let is_directional = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() && character != '\t') || is_directional {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.replace("##[", r"##\[")
}

/// "1 file", "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
