//! Takes off the line numbers that come along with code from a web page, an editor or `cat -n`.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::import::context::pattern;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[ \t]*(\d{1,6})(?:[.:)]| ?\|)?(?:[ \t\u{a0}]|$)"));

/// Only where they count up from line to line, and not within a command, whose arguments may do that too.
pub fn strip(text: &str) -> String {
    let mut lines = Vec::from_iter(text.split('\n'));
    let number =
        |line: &str| NUMBER.captures(line).and_then(|found| Some((found[1].parse::<u32>().ok()?, found[0].len())));
    let numbers = Vec::from_iter(lines.iter().map(|line| number(line)));
    let follows = |one: &Option<(u32, usize)>, next: &Option<(u32, usize)>| {
        one.zip(*next).is_some_and(|((one, _), (next, _))| one + 1 == next)
    };
    let mut start = 0;
    for run in numbers.chunk_by(follows) {
        let is_within_command = start > 0 && lines[start - 1].trim_end().ends_with('\\');
        for (line, (_, length)) in lines[start..].iter_mut().zip(run.iter().flatten()) {
            *line = if run.len() > 1 && !is_within_command { &line[*length..] } else { line };
        }
        start += run.len();
    }
    lines.join("\n")
}
