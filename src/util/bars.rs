//! Live bars on standard error. They are hidden unless it is a terminal.

use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

pub const WAITING: &str = "{spinner} {prefix:.bold}: {wide_msg} {elapsed}";
pub const COUNTING: &str = "{spinner} {prefix:.bold}: {wide_bar} {bytes}/{total_bytes} {eta}";

/// One for the process, or bars would draw over each other.
pub static ALL: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

pub fn of_bytes(what: &'static str, total: u64) -> ProgressBar {
    ALL.add(ProgressBar::new(total).with_style(style(COUNTING)).with_prefix(what).with_finish(ProgressFinish::AndClear))
}
