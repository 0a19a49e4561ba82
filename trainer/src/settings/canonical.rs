//! One spelling for each meaning of the objective and the parameters.

use super::Settings;
use super::params::{entries, names_threads, own_name};

/// The objective, and the parameters that are not at their defaults, each under its first name and in one spelling.
/// Two lists that give the same here give the same model. `None` if there is a mistake.
///
/// If the run `is_tuned`, a default counts too, since giving it keeps tuning from choosing another value.
pub fn canonical_settings(
    objective: &str,
    params: &[(String, String)],
    is_tuned: bool,
) -> Option<(&'static str, Vec<(&'static str, String)>)> {
    let defaults = Settings::parse(objective, &[]).ok()?;
    let mut canonical = Vec::new();
    for param @ (name, value) in params.iter().filter(|(name, _)| !names_threads(name)) {
        if Settings::parse(objective, std::slice::from_ref(param)).ok()? != defaults || is_tuned {
            canonical.push((own_name(name)?, Vec::from_iter(entries(value.trim()).map(spell)).join(",")));
        }
    }
    canonical.sort();
    Some((defaults.objective.name(), canonical))
}

/// A seed has more digits than a float holds.
fn spell(entry: &str) -> String {
    let whole = entry.parse::<i64>().map(|number| number.to_string());
    whole.or_else(|_| entry.parse::<f64>().map(|number| number.to_string())).unwrap_or_else(|_| entry.to_owned())
}

/// The metrics that training reports, each with whether higher is better. `None` if there is a mistake.
pub fn reported_metrics(objective: &str, params: &[(String, String)]) -> Option<Vec<(String, bool)>> {
    let metrics = Settings::parse(objective, params).ok()?.metrics;
    Some(metrics.iter().map(|metric| (metric.to_string(), metric.is_maximised())).collect())
}
