//! A table in memory as numbers: features, labels and weights.

mod collect;
mod conversion;
mod digest;
mod encode;
mod feature;
mod infer;
mod load;
mod roles;
mod sample;
mod split;
mod target;

pub(crate) use conversion::Conversion;
pub(crate) use encode::Encoder;
pub use load::Prospect;
pub(crate) use load::{Loaded, check_start, load_evaluation, load_training, prospect};
pub use roles::{Roles, check_roles};
pub(crate) use sample::Sampling;
pub(crate) use split::{Holdout, assign_folds};
pub(crate) use target::{TargetColumns, TargetReader, count_outputs};

use rayon::prelude::*;

use crate::input::select;

/// Column by column. A text value is its category's code, and a missing value is NaN.
pub(crate) struct Dataset {
    pub features: Vec<Vec<f32>>,
    pub targets: Targets,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Targets {
    pub labels: Vec<f32>,
    pub weights: Option<Vec<f32>>,
    /// A hash of each row's query. The rows of one may be anywhere, on any worker.
    pub groups: Option<Vec<i64>>,
}

impl Dataset {
    pub fn select(&self, is_chosen: &[bool]) -> Self {
        let features = self.features.par_iter().map(|column| select(column, is_chosen)).collect();
        Self { features, targets: self.targets.select(is_chosen) }
    }
}

impl Targets {
    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    #[inline]
    pub fn weight(&self, row: usize) -> f32 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// Until they are left out, unlabelled rows have the label NaN.
    pub fn labelled(&self) -> Vec<bool> {
        self.labels.iter().map(|label| !label.is_nan()).collect()
    }

    pub fn select(&self, is_chosen: &[bool]) -> Self {
        Self {
            labels: select(&self.labels, is_chosen),
            weights: self.weights.as_ref().map(|weights| select(weights, is_chosen)),
            groups: self.groups.as_ref().map(|groups| select(groups, is_chosen)),
        }
    }
}

/// How the training data became numbers. A model carries it, so that other data is read the same way.
#[derive(Debug, Clone, Default)]
pub(crate) struct Schema {
    pub features: Vec<Feature>,
    /// The names of a text label's classes, by code.
    pub classes: Option<Vec<String>>,
    /// Whether XGBoost made it, whose files say less than ours.
    pub is_foreign: bool,
    pub missing_number: Option<f32>,
    pub missing_words: Vec<String>,
}

/// How a table gives its labels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Labels {
    /// Also for classes that go by their codes.
    Numbers,
    /// Of classes.
    Names,
}

#[derive(Debug, Clone)]
pub(crate) struct Feature {
    pub name: String,
    pub values: Values,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Values {
    Numbers,
    /// Numbers that are made from `column`. The feature has another name, so that XGBoost refuses the raw column.
    Converted {
        column: String,
        conversion: Conversion,
    },
    /// Categories by code. The trainer numbers them in the order of their bytes.
    Words(Vec<String>),
    /// Categories that are whole numbers, by code. Only XGBoost's own models have them.
    Integers(Vec<i64>),
    /// Categories whose names XGBoost did not save.
    Codes,
}

impl Feature {
    /// Where a table has it.
    pub fn column(&self) -> &str {
        if let Values::Converted { column, .. } = &self.values { column } else { &self.name }
    }
}

impl Values {
    pub fn are_dates(&self) -> bool {
        matches!(self, Self::Converted { conversion: Conversion::Days | Conversion::Seconds { .. }, .. })
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Numbers | Self::Converted { .. })
    }
}

impl Schema {
    pub fn labels(&self) -> Labels {
        if self.classes.is_some() { Labels::Names } else { Labels::Numbers }
    }

    pub fn feature_names(&self) -> Vec<String> {
        self.features.iter().map(|feature| feature.name.clone()).collect()
    }

    pub fn columns(&self) -> Vec<String> {
        self.features.iter().map(|feature| feature.column().to_owned()).collect()
    }

    pub fn has_names(&self) -> bool {
        self.features.iter().any(|feature| !feature.name.is_empty())
    }
}
