//! Writes a model as XGBoost 3.2 would. The file holds nothing about the run: no time, host or device.

use std::collections::BTreeMap;
use std::io;

use serde_json::json;

use super::document::{self, Booster, Categories, Document, Learner, LearnerParams, Names, Trees, strings};
use super::{Condition, Model, Tree};
use crate::data::{Schema, Values};
use crate::objective::{Loss, Objective};

impl Model {
    pub fn write(&self, loss: Loss, out: impl io::Write) -> io::Result<()> {
        let (features, trees) = (&self.schema.features, &self.forest.trees);
        let outputs = self.forest.base_scores.len();
        let scores: Vec<String> = self.forest.base_scores.iter().map(|score| format!("{score:E}")).collect();
        let kind = |values: &Values| if *values == Values::Numbers { "float" } else { document::CATEGORICAL };
        let model = Trees {
            cats: categories(&self.schema),
            gbtree_model_param: strings([("num_parallel_tree", 1), ("num_trees", trees.len())]),
            iteration_indptr: (0..=trees.len()).step_by(outputs).collect(),
            tree_info: trees.iter().map(|(output, _)| *output).collect(),
            trees: trees.iter().enumerate().map(|(id, (_, tree))| flatten(tree, id, features.len())).collect(),
        };
        let learner = Learner {
            attributes: attributes(&self.schema),
            feature_names: self.schema.feature_names(),
            feature_types: features.iter().map(|feature| kind(&feature.values).to_owned()).collect(),
            gradient_booster: Booster { model, name: "gbtree".to_owned() },
            learner_model_param: LearnerParams {
                base_score: format!("[{}]", scores.join(",")),
                boost_from_average: "1".to_owned(),
                num_class: if outputs > 1 { outputs } else { 0 }.to_string(),
                num_feature: features.len().to_string(),
                num_target: "1".to_owned(),
            },
            objective: objective(loss, outputs),
        };
        Ok(serde_json::to_writer(out, &Document { learner, version: [3, 2, 0] })?)
    }
}

fn attributes(schema: &Schema) -> BTreeMap<String, String> {
    let words = Some(&schema.missing_words).filter(|words| !words.is_empty());
    let has_wide_names = schema.features.iter().any(|feature| feature.values.has_names_outside_ascii());
    let entries = [
        (document::WHOLE_NAMES, has_wide_names.then(|| json!(true))),
        (document::CLASSES, schema.classes.as_ref().map(|classes| json!(classes))),
        (document::MISSING_NUMBER, schema.missing_number.map(|number| json!(number))),
        (document::MISSING_WORDS, words.map(|words| json!(words))),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_string()))).collect()
}

fn objective(loss: Loss, outputs: usize) -> document::Objective {
    let param = match loss.objective {
        Objective::Logistic | Objective::SquaredError => {
            Some(("reg_loss_param", "scale_pos_weight", loss.scale_pos_weight))
        }
        Objective::Poisson => Some(("poisson_regression_param", "max_delta_step", loss.max_delta_step)),
        Objective::Softprob => Some(("softmax_multiclass_param", "num_class", outputs as f32)),
        Objective::AbsoluteError => None,
    };
    let params = param.map(|(group, name, value)| (group.to_owned(), json!({ name: value.to_string() })));
    document::Objective { name: loss.objective.name().to_owned(), params: params.into_iter().collect() }
}

fn categories(schema: &Schema) -> Categories {
    if schema.features.iter().all(|feature| feature.values == Values::Numbers) {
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
        flat.default_left.push(fork.is_some_and(|fork| fork.missing_left).into());
        flat.left_children.push(fork.map_or(-1, |fork| fork.left as i32));
        flat.right_children.push(fork.map_or(-1, |fork| fork.left as i32 + 1));
        flat.loss_changes.push(fork.map_or(0.0, |fork| fork.gain));
        flat.split_indices.push(fork.map_or(0, |fork| fork.feature));
        flat.split_type.push(matches!(condition, Some(Condition::OneOf(_))).into());
        flat.split_conditions.push(match condition {
            None => node.value,
            Some(Condition::AtLeast(threshold)) => *threshold,
            Some(Condition::OneOf(_)) => 0.0,
        });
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
