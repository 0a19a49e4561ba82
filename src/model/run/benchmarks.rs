//! The figures that NVIDIA's example applications print, as a run's metrics.

use serde_json::{Map, Value as Json};

pub const MARK: &str = "==> Benchmark:";
const MAX_LINES: usize = 100;

/// The lines of a log that an outcome keeps. On EMR, `attempt.sh` picks the same.
pub fn lines_of(log: &str) -> Vec<String> {
    let lines: Vec<&str> = log.lines().filter_map(|line| Some(&line[line.find(MARK)?..])).collect();
    lines[lines.len().saturating_sub(MAX_LINES)..].iter().map(|line| line.chars().take(300).collect()).collect()
}

/// A later line replaces an earlier one of the same name, as a retry's does.
pub fn metrics(lines: &[String]) -> Map<String, Json> {
    lines.iter().filter_map(|line| metric(line)).collect()
}

fn metric(line: &str) -> Option<(String, Json)> {
    let (subject, figure) = line.strip_prefix(MARK)?.rsplit_once(':')?;
    let value = serde_json::Number::from_f64(figure.trim().trim_end_matches('s').parse().ok()?)?;
    let (quantity, label) = subject.split_once(" for [").unwrap_or((subject, ""));
    let name = match (quantity.trim(), &label.split_whitespace().collect::<Vec<_>>()[..]) {
        // The examples' labels run: application, device, stage, and then their settings.
        ("Elapsed time", [_, "GPU" | "CPU", stage, ..]) => format!("{stage} seconds"),
        ("Elapsed time", _) => format!("{label} seconds"),
        (quantity, _) => quantity.to_owned(),
    };
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| (words.join("_").to_lowercase(), value.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_the_lines_are_read() {
        let log = "noise\n==> Benchmark: Elapsed time for [Taxi GPU train csv stub Unknown]: 3.5s\r\n\
                   12:00 INFO ==> Benchmark: Elapsed time for [transform]: 2s\n\
                   ==> Benchmark: RMSE for [Taxi GPU RMSE csv]: 1.5E-2\n==> Benchmark: Accuracy for [x]: NaN\n";
        let expected = serde_json::json!({ "train_seconds": 3.5, "transform_seconds": 2.0, "rmse": 0.015 });
        assert_eq!(Json::from(metrics(&lines_of(log))), expected);
    }
}
