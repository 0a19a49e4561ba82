//! A result's metrics, and the rows that they are of.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::KeyInputs;
use crate::model::blueprint::Objective;
use crate::model::change::Values;

/// An input's share of a run key, in an offline plan.
pub const NOT_READ: &str = "not read";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub metrics: Map<String, Json>,
    pub metrics_on: Option<String>,
}

impl Metrics {
    /// One on the training rows decides nothing.
    pub fn held_out(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric).filter(|_| self.metrics_on.as_deref() != Some("train"))?.as_f64()
    }

    /// The lower, the better.
    pub fn rank(&self, objective: &Objective) -> Option<f64> {
        Some(objective.direction.rank(self.held_out(&objective.metric)?))
    }
}

impl KeyInputs {
    /// Those that decide which rows the metrics are of. For a script, that is any input but its code.
    pub fn evaluation(&self) -> Values {
        let has = |path: &str| self.0.contains_key(path);
        let (table, also): (_, &[&str]) = match self.0.get("kind").and_then(Json::as_str) {
            Some("train") if has("eval") => ("eval", &[]),
            // A share is drawn by the seed, and a date is not.
            Some("train") if self.0.get("holdout").and_then(Json::as_str).is_some_and(|it| it.contains(">=")) => {
                ("data", &["holdout"])
            }
            Some("train") => ("data", &["holdout", "folds", "params.seed", "params.random_state"]),
            Some("predict") => ("data", &[]),
            _ => {
                let code = ["workdir", "requirements", "application", "jars", "py_files"];
                let code = String::from_iter(code.iter().filter_map(|path| self.0.get(*path)).map(Json::to_string));
                let inputs =
                    self.0.iter().filter(|(path, _)| is_input(path) && !code.contains(&format!("{{{{{path}}}}}")));
                return inputs.map(|(_, identity)| (identity.to_string(), Json::Null)).collect();
            }
        };
        let paths = ["label", "weight", "group", "positive_class"].iter().chain(also);
        let mut values =
            Values::from_iter(paths.filter_map(|path| Some((path.to_string(), self.0.get(*path)?.clone()))));
        values.insert("table".to_owned(), serde_json::json!(self.table(table)));
        values
    }

    pub fn evaluates_on_training_rows(&self) -> bool {
        self.table("eval").is_some_and(|eval| Some(eval) == self.table("data"))
    }

    /// By content, whatever its artifact is called, and with the path within that. One that was not read has its name.
    fn table(&self, key: &str) -> Option<(&str, &str)> {
        let written = self.0.get(key)?.as_str()?;
        let (reference, rest) = written.trim_start_matches("{{").split_once("}}").unwrap_or(("", written));
        let source = self.0.get(reference).or_else(|| self.0.get(reference.rsplit_once('.')?.0)).and_then(Json::as_str);
        Some((source.filter(|it| *it != NOT_READ).unwrap_or(reference), rest))
    }
}

/// Whether a key input identifies an artifact, or another job's attempt.
pub fn is_input(path: &str) -> bool {
    path.starts_with("artifacts.") || path.starts_with("jobs.")
}
