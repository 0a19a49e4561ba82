//! Text that stays text. A blueprint's author decides much of what a plan says, and may be anyone with a fork.
//!
//! Backslashes stop markup, but GitHub finds mentions, references and links after it has removed them. It looks for
//! none in code, so whatever is not plainly a word or a number goes there.

use crate::util::text::printable;

/// GitHub takes 65,536 characters in a comment. This leaves room for what a workflow adds.
pub const MAX_BYTES: usize = 64_000;

/// Writes foreign text, cut to a number of characters.
#[derive(Clone, Copy)]
pub struct Pen {
    pub width: usize,
}

impl Pen {
    pub fn code(self, text: &str) -> String {
        span(&self.line(text))
    }

    /// A table ends a cell at a bar, even within code.
    pub fn cell(self, text: &str) -> String {
        self.prose(&text.replace('|', "¦"))
    }

    /// A sentence, in which backticks already mark code. It must not start a line.
    pub fn prose(self, text: &str) -> String {
        let line = self.line(text);
        let mut words: Vec<String> = Vec::new();
        let mut rest = line.trim();
        while !rest.is_empty() {
            // A word runs on over the spaces within backticks.
            let quoted = rest.trim_start_matches('(').strip_prefix('`').and_then(|inner| inner.split_once('`'));
            let tail = quoted.map_or(rest, |(_, after)| after);
            let after = tail.find(' ').map_or("", |space| &tail[space..]);
            words.push(word(&rest[..rest.len() - after.len()], words.is_empty()));
            rest = after.trim_start();
        }
        words.join(" ")
    }

    pub fn block(self, language: &str, lines: impl IntoIterator<Item = String>) -> String {
        let guard = |line: String| {
            // A CI runner takes a line that starts so for a command, should the plan be printed in its log.
            let escape = if line.trim_start().starts_with("::") { "\\" } else { "" };
            format!("{escape}{}\n", self.line(&line))
        };
        let body: String = lines.into_iter().map(guard).collect();
        let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
        format!("{fence}{language}\n{body}{fence}\n")
    }

    fn line(self, text: &str) -> String {
        let mut line = printable(text);
        if let Some((end, _)) = line.char_indices().nth(self.width) {
            line.replace_range(end.., "…");
        }
        line
    }
}

fn word(word: &str, is_first: bool) -> String {
    let opened = word.trim_start_matches('(');
    let core = opened.trim_end_matches([',', '.', ';', ':', '?', ')']);
    let is_word = core.starts_with(char::is_alphabetic)
        && core.chars().all(|character| character.is_alphabetic() || "'-".contains(character))
        && !core.eq_ignore_ascii_case("www");
    // Seven digits may be a commit.
    let amount = core.strip_prefix('$').unwrap_or(core);
    let is_number = amount.starts_with(|first: char| first.is_ascii_digit())
        && amount.split(['.', ',', '-']).all(|part| part.len() < 7 && part.bytes().all(|byte| byte.is_ascii_digit()));
    let is_name = ["EC2", "S3"].contains(&core);
    let is_sign = !is_first && ["+", "-", "="].contains(&core);
    // At the start of a list's item, "1." would begin another list.
    if is_word || is_name || is_sign || (is_number && !(is_first && word.ends_with(['.', ')']))) {
        return word.to_owned();
    }
    let inner = core.strip_prefix('`').and_then(|inner| inner.strip_suffix('`')).unwrap_or(core);
    match inner {
        "" => span(word),
        _ => format!("{}{}{}", &word[..word.len() - opened.len()], span(inner), &opened[core.len()..]),
    }
}

fn span(text: &str) -> String {
    let ticks = "`".repeat(longest_backtick_run(text) + 1);
    let padding = if text.is_empty() || ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}
