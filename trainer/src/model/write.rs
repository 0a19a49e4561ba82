//! Writes a model so that every XGBoost from 1.7 on predicts the same with it, or refuses it. The file holds nothing
//! about the run: no time, host or device.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use serde_json::json;

use super::document::{
    self, Booster, Categories, Converted, Document, Flag, Learner, LearnerParams, Names, Trees, strings,
};
use super::{Condition, Forest, Model, Tree, ubjson};
use crate::ALGORITHM_VERSION;
use crate::data::{Feature, Schema, Values};
use crate::formats::ModelFormat;
use crate::objective::{Loss, Objective};

/// XGBoost before 3.1 ignores the names of categories, and would go by whatever codes a frame has. It refuses this for
/// a number, and quotes it. Later versions read the 0.
const NEEDS_CATEGORY_NAMES: &str = "0 (this model has categories, whose names need XGBoost 3.1 or later)";

impl Model {
    pub fn write(&self, format: ModelFormat, mut out: impl io::Write) -> io::Result<()> {
        let (loss, forest) = (self.loss.expect("it was trained here"), with_one_base_score(&self.forest));
        let (features, trees, outputs) = (&self.schema.features, &forest.trees, forest.base_scores.len());
        let kind = |values: &Values| if values.is_ordered() { "float" } else { document::CATEGORICAL };
        let mut model = Trees {
            cats: categories(&self.schema),
            gbtree_model_param: strings([("num_parallel_tree", 1), ("num_trees", trees.len())]),
            iteration_indptr: (0..=trees.len()).step_by(outputs).collect(),
            tree_info: trees.iter().map(|(output, _)| *output).collect(),
            trees: trees.iter().enumerate().map(|(id, (_, tree))| flatten(tree, id, features.len())).collect(),
        };
        if let Some(tree) = model.trees.iter_mut().find(|tree| !tree.categories_nodes.is_empty()) {
            tree.tree_param.insert("num_deleted".to_owned(), NEEDS_CATEGORY_NAMES.to_owned());
        }
        let learner = Learner {
            attributes: attributes(&self.schema),
            feature_names: self.schema.feature_names(),
            feature_types: features.iter().map(|feature| kind(&feature.values).to_owned()).collect(),
            gradient_booster: Booster { model, name: "gbtree".to_owned() },
            learner_model_param: LearnerParams {
                base_score: format!("{:E}", forest.base_scores[0]),
                boost_from_average: "1".to_owned(),
                num_class: if outputs > 1 { outputs } else { 0 }.to_string(),
                num_feature: features.len().to_string(),
                num_target: "1".to_owned(),
            },
            objective: objective(loss, outputs),
        };
        let document = Document { learner, version: [3, 2, 0] };
        match format {
            ModelFormat::Json => Ok(serde_json::to_writer(out, &document)?),
            ModelFormat::Ubjson => ubjson::write(&serde_json::to_value(document)?, &mut out),
        }
    }
}

/// XGBoost before 3.1 has one score for all classes, and takes a list for 0.5. So each class's goes into its first tree,
/// which rounds as adding the two would.
fn with_one_base_score(forest: &Forest) -> Cow<'_, Forest> {
    if forest.base_scores.iter().all(|&score| score == forest.base_scores[0]) {
        return Cow::Borrowed(forest);
    }
    let mut forest = forest.clone();
    for (output, tree) in &mut forest.trees {
        let score = std::mem::take(&mut forest.base_scores[*output]);
        tree.nodes.iter_mut().filter(|_| score != 0.0).for_each(|node| node.value += score);
    }
    Cow::Owned(forest)
}

fn attributes(schema: &Schema) -> BTreeMap<String, String> {
    let words = Some(&schema.missing_words).filter(|words| !words.is_empty());
    let converted = |feature: &Feature| match &feature.values {
        Values::Converted { column, conversion } => {
            Some((feature.name.clone(), Converted { column: column.clone(), conversion: conversion.clone() }))
        }
        _ => None,
    };
    let conversions: BTreeMap<_, _> = schema.features.iter().filter_map(converted).collect();
    let entries = [
        (document::ALGORITHM, Some(json!(ALGORITHM_VERSION))),
        (document::CONVERSIONS, (!conversions.is_empty()).then(|| json!(conversions))),
        (document::CLASSES, schema.classes.as_ref().map(|classes| json!(classes))),
        (document::MISSING_NUMBER, schema.missing_number.map(|number| json!(number))),
        (document::MISSING_WORDS, words.map(|words| json!(words))),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_string()))).collect()
}

fn objective(loss: Loss, outputs: usize) -> document::Objective {
    let [positives, step, shape] =
        [loss.scale_pos_weight, loss.max_delta_step, loss.shape].map(|value| value.to_string());
    let params = match loss.objective {
        Objective::Logistic | Objective::RegLogistic | Objective::SquaredError | Objective::Gamma => {
            json!({ "reg_loss_param": { "scale_pos_weight": positives } })
        }
        Objective::AbsoluteError => json!({}),
        Objective::Quantile => json!({ "quantile_loss_param": { "quantile_alpha": format!("[{:E}]", loss.shape) } }),
        Objective::PseudoHuber => json!({ "pseudo_huber_param": { "huber_slope": shape } }),
        Objective::Poisson => json!({ "poisson_regression_param": { "max_delta_step": step } }),
        Objective::Tweedie => json!({ "tweedie_regression_param": { "tweedie_variance_power": shape } }),
        Objective::Softprob | Objective::Softmax => {
            json!({ "softmax_multiclass_param": { "num_class": outputs.to_string() } })
        }
        Objective::RankNdcg | Objective::RankPairwise => json!({
            "lambdarank_param": { "lambdarank_num_pair_per_sample": loss.top_k.to_string(), "lambdarank_pair_method": "topk" },
            // What XGBoost 1.7 asks for.
            "lambda_rank_param": {},
        }),
    };
    document::Objective {
        name: loss.objective.name().to_owned(),
        params: params.as_object().cloned().unwrap_or_default(),
    }
}

fn categories(schema: &Schema) -> Categories {
    if schema.features.iter().all(|feature| feature.values.is_ordered()) {
        return Categories::default();
    }
    let mut all = Categories { feature_segments: vec![0], ..Categories::default() };
    for feature in &schema.features {
        let (mut offsets, mut values) = (Vec::new(), Vec::new());
        if let Values::Words(words) = &feature.values {
            offsets.push(0);
            for word in words {
                values.extend(word.bytes().map(|byte| i64::from(byte as i8)));
                offsets.push(values.len());
            }
            // XGBoost compares names as signed bytes.
            let mut codes: Vec<usize> = (0..words.len()).collect();
            codes.sort_by_key(|&code| &values[offsets[code]..offsets[code + 1]]);
            all.sorted_idx.extend(codes);
        }
        all.enc.push(Names { offsets: Some(offsets), values });
        all.feature_segments.push(all.sorted_idx.len());
    }
    all
}

fn flatten(tree: &Tree, id: usize, features: usize) -> document::Tree {
    let count = tree.nodes.len();
    let mut flat = document::Tree {
        id,
        parents: vec![i32::MAX; count],
        tree_param: strings([
            ("num_deleted", 0),
            ("num_feature", features),
            ("num_nodes", count),
            ("size_leaf_vector", 1),
        ]),
        ..document::Tree::default()
    };
    for (index, node) in tree.nodes.iter().enumerate() {
        let fork = node.fork.as_ref();
        let condition = fork.map(|fork| &fork.condition);
        flat.base_weights.push(node.value);
        flat.sum_hessian.push(node.hessian);
        flat.default_left.push(Flag::Number(fork.is_some_and(|fork| fork.missing_left).into()));
        flat.left_children.push(fork.map_or(-1, |fork| fork.left as i32));
        flat.right_children.push(fork.map_or(-1, |fork| fork.left as i32 + 1));
        flat.loss_changes.push(fork.map_or(0.0, |fork| fork.gain));
        flat.split_indices.push(fork.map_or(0, |fork| fork.feature));
        flat.split_type.push(matches!(condition, Some(Condition::OneOf(_))).into());
        flat.split_conditions.push(Some(match condition {
            None => node.value,
            Some(Condition::AtLeast(threshold)) => *threshold,
            Some(Condition::OneOf(_)) => 0.0,
        }));
        if let Some(fork) = fork {
            flat.parents[fork.left..][..2].fill(index as i32);
        }
        if let Some(Condition::OneOf(codes)) = condition {
            flat.categories_nodes.push(index);
            flat.categories_segments.push(flat.categories.len());
            flat.categories_sizes.push(codes.len());
            flat.categories.extend(codes);
        }
    }
    flat
}
