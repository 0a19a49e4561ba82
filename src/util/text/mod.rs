//! Text that is safe to show, and the small pieces of wording that messages share.

pub mod layout;

/// `text` with its control characters escaped, so that a blueprint or a log cannot steer the terminal, reorder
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
