//! The `[jobs.NAME.search]` table.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::limits::MAX_TRIALS;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Search {
    /// What {{trial.NAME}} stands for: each of a list of values, or numbers from a range.
    #[schemars(example = serde_json::json!({ "depth": [4, 6, 8] }))]
    pub space: IndexMap<String, Dimension>,
    /// How many trials to draw. The default, for lists alone, is every combination.
    #[schemars(range(min = 1, max = MAX_TRIALS))]
    pub trials: Option<u32>,
    /// The metric whose highest value is best.
    #[schemars(length(min = 1), example = &"auc")]
    pub maximize: Option<String>,
    /// The metric whose lowest value is best.
    #[schemars(length(min = 1), example = &"logloss")]
    pub minimize: Option<String>,
    /// The most trials that run at once. The default is as many as fit.
    #[schemars(range(min = 1, max = MAX_TRIALS))]
    pub parallel: Option<u32>,
    /// Another seed draws other trials. The default is 0.
    #[serde(default)]
    pub seed: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Dimension {
    Values(Vec<Json>),
    Range {
        /// The lowest value. If it and `max` are whole numbers, so is every value.
        #[schemars(example = 0.01)]
        min: f64,
        /// The highest value.
        #[schemars(example = 0.3)]
        max: f64,
        /// Spread the values evenly over orders of magnitude.
        #[serde(default)]
        log: bool,
    },
}

/// What makes one trial better than another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objective {
    pub metric: String,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Maximize,
    Minimize,
}

/// One trial's values, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Trial(pub IndexMap<String, Json>);

impl Search {
    pub fn objective(&self) -> Option<Objective> {
        let given = [(&self.maximize, Direction::Maximize), (&self.minimize, Direction::Minimize)];
        given.into_iter().find_map(|(metric, direction)| Some(Objective { metric: metric.clone()?, direction }))
    }
}

impl Direction {
    /// The lower, the better.
    pub fn rank(self, value: f64) -> f64 {
        // Adding zero turns -0 into 0, which would otherwise sort apart.
        0.0 + if self == Self::Maximize { -value } else { value }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Trial {
    /// Such as `fit[depth=4,eta=0.1]`.
    pub fn name(trial: Option<&Self>, job: &str) -> String {
        trial.map_or_else(|| job.to_owned(), |trial| format!("{job}[{trial}]"))
    }

    /// As `--rerun` takes them all. No trial's name lacks a `=`.
    pub fn failed_of(job: &str) -> String {
        format!("{job}[failed]")
    }

    pub fn spell(value: &Json) -> String {
        match value {
            Json::String(text) if !text.is_empty() && !text.contains([',', '=', '[', ']', '"']) => text.clone(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.0.iter().map(|(name, value)| format!("{name}={}", Self::spell(value)));
        formatter.write_str(&Vec::from_iter(values).join(","))
    }
}
