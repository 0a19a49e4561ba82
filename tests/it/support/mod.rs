mod bed;
mod project;
mod tls;

use std::io::Write;
use std::time::{Duration, Instant};

pub use fixtures::{class_file, jar_of, jar_running, repository};

pub use self::bed::Bed;
pub use self::project::{Project, Ran};
pub use self::tls::TlsFront;

/// What a shell, a JVM or a template engine is most likely to mangle.
pub const AWKWARD_ARGUMENTS: [&str; 11] = [
    "",
    "a b",
    "x,y",
    "$(id)",
    "`id`; * ~ !",
    r#"{"a": {"b": [1, "c d"]}}"#,
    r#"it's "quoted" \n"#,
    "two\nlines\t",
    "größe 模型",
    "--conf",
    " ",
];

/// The arguments that the sample application says it was given.
pub fn echoed_arguments(log: &str) -> Vec<String> {
    let digits = log.lines().filter_map(|line| line.strip_prefix("arg[")?.split_once("]="));
    digits.map(|(_, digits)| String::from_utf8(hex::decode(digits).unwrap()).unwrap()).collect()
}

/// A variable that the bed sets, or `None` after naming the tier as skipped.
pub fn tier(name: &str, variable: &str) -> Option<String> {
    let value = std::env::var(variable).ok();
    if value.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI may not skip the {name} tier");
        // Written directly, because the test harness would swallow `eprintln!`.
        let mut stderr = std::io::stderr();
        writeln!(stderr, "SKIPPED tier {name}: {}", std::thread::current().name().unwrap_or_default()).unwrap();
    }
    value
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(600), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}
