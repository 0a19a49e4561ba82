//! The parts of XGBoost's JSON model that are read or written. XGBoost keeps its scalar parameters as strings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::Conversion;

/// Attributes, which XGBoost carries along without reading them. Each holds JSON.
pub(super) const ALGORITHM: &str = "gpuplan_algorithm";
pub(super) const CLASSES: &str = "gpuplan_classes";
pub(super) const CONVERSIONS: &str = "gpuplan_conversions";
pub(super) const MISSING_NUMBER: &str = "gpuplan_missing";
pub(super) const MISSING_WORDS: &str = "gpuplan_na";
/// How the names of all of them start.
pub(super) const OURS: &str = "gpuplan_";

/// The `feature_types` entry of a categorical feature.
pub(super) const CATEGORICAL: &str = "c";

#[derive(Serialize, Deserialize)]
pub(super) struct Document {
    pub learner: Learner,
    pub version: [u32; 3],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Learner {
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    #[serde(default)]
    pub feature_names: Vec<String>,
    #[serde(default)]
    pub feature_types: Vec<String>,
    pub gradient_booster: Booster,
    pub learner_model_param: LearnerParams,
    pub objective: Objective,
}

#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
pub(super) struct LearnerParams {
    pub base_score: String,
    pub boost_from_average: String,
    pub num_class: String,
    pub num_feature: String,
    pub num_target: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Objective {
    pub name: String,
    #[serde(flatten)]
    pub params: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Booster {
    #[serde(default)]
    pub model: Trees,
    pub name: String,
}

#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
pub(super) struct Trees {
    pub cats: Categories,
    pub gbtree_model_param: BTreeMap<String, String>,
    pub iteration_indptr: Vec<usize>,
    /// Each tree's output.
    pub tree_info: Vec<usize>,
    pub trees: Vec<Tree>,
}

#[derive(Serialize, Deserialize, Default)]
pub(super) struct Categories {
    /// An entry for each feature, or none at all.
    pub enc: Vec<Names>,
    /// Where each feature starts in `sorted_idx`, which holds its codes in the order of their names.
    pub feature_segments: Vec<usize>,
    pub sorted_idx: Vec<usize>,
}

/// With `offsets`, `values` is the names' text as signed bytes. Without, it is the categories themselves.
#[derive(Serialize, Deserialize, Default)]
pub(super) struct Names {
    pub offsets: Option<Vec<usize>>,
    pub values: Vec<i64>,
}

/// An entry for each node, except in the `categories` arrays.
#[derive(Serialize, Deserialize, Default)]
#[serde(default)]
pub(super) struct Tree {
    pub base_weights: Vec<f32>,
    /// The sets of all `categories_nodes`, cut up by `categories_segments` and `categories_sizes`.
    pub categories: Vec<u32>,
    pub categories_nodes: Vec<usize>,
    pub categories_segments: Vec<usize>,
    pub categories_sizes: Vec<usize>,
    pub default_left: Vec<Flag>,
    pub id: usize,
    /// -1 for a leaf.
    pub left_children: Vec<i32>,
    pub loss_changes: Vec<f32>,
    pub parents: Vec<i32>,
    pub right_children: Vec<i32>,
    /// The threshold, or a leaf's value. XGBoost 1 and 2 give a split on categories NaN.
    pub split_conditions: Vec<Option<f32>>,
    pub split_indices: Vec<usize>,
    pub split_type: Vec<u8>,
    pub sum_hessian: Vec<f32>,
    pub tree_param: BTreeMap<String, String>,
}

/// Before version 1.6, XGBoost wrote truth values.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Flag {
    Number(u8),
    Truth(bool),
}

impl Flag {
    pub fn is_set(self) -> bool {
        !matches!(self, Self::Number(0) | Self::Truth(false))
    }
}

/// An entry of [`CONVERSIONS`], under its feature's name.
#[derive(Serialize, Deserialize)]
pub(super) struct Converted {
    pub column: String,
    pub conversion: Conversion,
}

/// XGBoost writes `NaN` and `Infinity`, which JSON lacks.
pub(super) fn strict_json(text: &[u8]) -> Vec<u8> {
    let (mut strict, mut rest, mut is_in_string) = (Vec::with_capacity(text.len()), text, false);
    while !rest.is_empty() {
        let (taken, given): (usize, &[u8]) = match rest {
            [b'\\', _, ..] if is_in_string => (2, &rest[..2]),
            _ if !is_in_string && rest.starts_with(b"NaN") => (3, b"null"),
            _ if !is_in_string && rest.starts_with(b"Infinity") => (8, b"3.4028235e38"),
            _ => (1, &rest[..1]),
        };
        is_in_string ^= given == b"\"";
        strict.extend_from_slice(given);
        rest = &rest[taken..];
    }
    strict
}

pub(super) fn strings<const N: usize>(entries: [(&str, usize); N]) -> BTreeMap<String, String> {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect()
}
