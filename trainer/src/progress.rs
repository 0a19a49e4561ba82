//! What the trainer says on stderr while it works.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How long a log goes without a line, while there is progress to tell of.
const LOG_INTERVAL: Duration = Duration::from_secs(15);

/// How many notes a summary repeats. It is one line of a log.
const MAX_NOTES: usize = 40;

static IS_SHOWN: AtomicBool = AtomicBool::new(false);
static NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The process now runs one of the commands. A host that only looks at a table hears nothing.
pub(crate) fn show() {
    IS_SHOWN.store(true, Ordering::Relaxed);
}

pub(crate) fn is_shown() -> bool {
    IS_SHOWN.load(Ordering::Relaxed)
}

/// A closed stderr is no reason to lose a model, so failures are ignored.
pub(crate) fn say(message: impl Display) {
    if is_shown() {
        let _ = writeln!(io::stderr(), "{message}");
    }
}

/// Says it once, and keeps it for the summary.
pub(crate) fn note(message: impl Display) {
    let (message, mut notes) = (message.to_string(), NOTES.lock().expect("nothing panics with the notes in hand"));
    if is_shown() && !notes.contains(&message) {
        say(format_args!("note: {message}"));
        notes.push(message);
    }
}

pub(crate) fn notes() -> Vec<String> {
    let mut notes = NOTES.lock().expect("nothing panics with the notes in hand").clone();
    if notes.len() > MAX_NOTES {
        let more = notes.drain(MAX_NOTES - 1..).count();
        notes.push(format!("{more} more notes are in the log"));
    }
    notes
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A bar on a terminal, and now and then a line in a log.
struct Meter {
    bar: ProgressBar,
    last_line: Instant,
}

impl Meter {
    fn new(bar: ProgressBar, template: &str) -> Self {
        let bar = if is_shown() { bar } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template(template).expect("a valid template");
        Self { bar: bar.with_style(style).with_finish(ProgressFinish::AndClear), last_line: Instant::now() }
    }

    fn reach(&mut self, position: usize, is_milestone: bool, line: fmt::Arguments<'_>, remark: &str) {
        self.bar.set_position(position as u64);
        if self.bar.is_hidden() && (is_milestone || self.last_line.elapsed() >= LOG_INTERVAL) {
            say(format_args!("{line} after {:.1} s{remark}", self.bar.elapsed().as_secs_f64()));
            self.last_line = Instant::now();
        }
    }
}

pub(crate) struct Rounds {
    meter: Meter,
    total: usize,
}

impl Rounds {
    pub fn start(total: usize) -> Self {
        Self {
            meter: Meter::new(ProgressBar::new(total as u64), "Round {pos}/{len} {wide_bar} {eta} left{msg}"),
            total,
        }
    }

    /// A bar goes on showing the last `score`.
    pub fn reach(&mut self, round: usize, is_milestone: bool, score: Option<String>) {
        let (total, remark) = (self.total, score.map(|score| format!(", {score}")));
        remark.iter().for_each(|remark| self.meter.bar.set_message(remark.clone()));
        self.meter.reach(round, is_milestone, format_args!("Round {round} of {total}"), &remark.unwrap_or_default());
    }
}

/// How many rows there are is known only at the end.
pub(crate) struct RowsRead {
    meter: Meter,
    rows: usize,
}

impl RowsRead {
    pub fn start() -> Self {
        Self { meter: Meter::new(ProgressBar::no_length(), "{spinner} Read {human_pos} rows in {elapsed}"), rows: 0 }
    }

    pub fn add(&mut self, rows: usize) {
        self.rows += rows;
        self.meter.reach(self.rows, false, format_args!("Read {}", counted(self.rows, "row")), "");
    }
}
