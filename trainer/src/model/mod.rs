//! A trained model, and its file: XGBoost's format, in JSON or UBJSON.

mod document;
mod keys;
mod predict;
mod read;
mod shap;
mod ubjson;
mod write;

pub(crate) use keys::append_bits;
pub(crate) use predict::{Predictor, add_trees};
pub(crate) use shap::Explainer;

use crate::data::{Schema, Values};
use crate::error::{Error, Result, listed};
use crate::objective::{Link, Loss, Objective};

pub(crate) struct Model {
    pub schema: Schema,
    pub forest: Forest,
    /// `None` for an objective of XGBoost's that can only be predicted with.
    pub loss: Option<Loss>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Forest {
    pub link: Link,
    /// One for each output.
    pub base_scores: Vec<f32>,
    /// Each with the output that it adds to.
    pub trees: Vec<(usize, Tree)>,
}

/// The root comes first, and every node before its children.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tree {
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Node {
    /// What the node adds to a margin if it is a leaf.
    pub value: f32,
    pub hessian: f32,
    pub fork: Option<Fork>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fork {
    pub feature: usize,
    /// Values that meet it go right.
    pub condition: Condition,
    pub missing_left: bool,
    /// The right child follows it.
    pub left: usize,
    pub gain: f32,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Condition {
    AtLeast(f32),
    /// Codes of categories, in ascending order.
    OneOf(Vec<u32>),
}

impl Forest {
    pub fn new(link: Link, base_scores: Vec<f32>) -> Self {
        Self { link, base_scores, trees: Vec::new() }
    }

    pub fn rounds(&self) -> usize {
        self.trees.len() / self.base_scores.len()
    }
}

impl Model {
    pub fn check_continues_with(&self, objective: Objective) -> Result<()> {
        let kind = |objective: Objective| (objective.link(), objective.ranks());
        if self.loss.is_some_and(|own| kind(own.objective) == kind(objective)) {
            return Ok(());
        }
        let own = self.loss.map_or("its own objective", |own| own.objective.name());
        Err(Error::new(format!("it was trained for {own}, which {} cannot go on from", objective.name()))
            .help("give its objective to --objective"))
    }

    pub fn check_category_names(&self) -> Result<()> {
        let unnamed = self.schema.features.iter().filter(|feature| feature.values == Values::Codes);
        let unnamed: Vec<&String> = unnamed.map(|feature| &feature.name).collect();
        if unnamed.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!("it has no names for the categories of {}", listed(&unnamed))).help(
            "train it with XGBoost 3.1 or later, which saves them; or, if the data holds the codes that it was \
             trained on, such as pandas's `cat.codes`, give --category-codes",
        ))
    }

    /// The trees, for a `schema` that has further categories. Those go on to count as missing in these trees.
    pub fn into_forest_for(mut self, schema: &Schema) -> Forest {
        let count = |values: &Values| if let Values::Words(words) = values { words.len() as u32 } else { 0 };
        let nodes = self.forest.trees.iter_mut().flat_map(|(_, tree)| &mut tree.nodes);
        for Fork { feature, condition, missing_left, .. } in nodes.filter_map(|node| node.fork.as_mut()) {
            if let (Condition::OneOf(codes), false) = (condition, *missing_left) {
                codes.extend(count(&self.schema.features[*feature].values)..count(&schema.features[*feature].values));
            }
        }
        self.forest
    }

    /// Each feature's share of the gain of all splits, the greatest first.
    pub fn importance(&self) -> Vec<(&str, f64)> {
        let mut gains: Vec<(&str, f64)> = self.schema.features.iter().map(|feature| (&feature.name[..], 0.0)).collect();
        for fork in self.forest.trees.iter().flat_map(|(_, tree)| &tree.nodes).filter_map(|node| node.fork.as_ref()) {
            gains[fork.feature].1 += f64::from(fork.gain);
        }
        let total = gains.iter().map(|(_, gain)| gain).sum::<f64>().max(f64::MIN_POSITIVE);
        gains.iter_mut().for_each(|(_, gain)| *gain /= total);
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        gains
    }
}
