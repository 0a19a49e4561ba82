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
use crate::objective::{Link, Loss};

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
