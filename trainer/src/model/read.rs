//! Reads the trainer's models and XGBoost's own, checking all that prediction relies on.

use std::collections::VecDeque;

use serde::de::DeserializeOwned;

use super::document::{self, Document, Learner, Names};
use super::keys::SETS_PER_COLUMN;
use super::{Condition, Forest, Fork, Model, Node, Tree};
use crate::data::{Feature, Schema, Values};
use crate::error::{Error, Result, quoted};
use crate::input::MAX_COLUMNS;
use crate::objective::Link;
use crate::progress;

/// XGBoost's own limit: greater codes are not exact in single precision.
const MAX_CATEGORY_CODE: u32 = 1 << 24;
/// Prediction holds a bit for each split and each code of its feature, so a small file could ask for any amount.
const MAX_SET_BITS: u64 = 8 << 31;

impl Model {
    /// Features have empty names if the model was trained without names.
    pub fn read(json: &[u8]) -> Result<Self> {
        let Document { learner, .. } = serde_json::from_slice(json).map_err(|cause| {
            Error::new(format!("not a model in XGBoost's JSON format ({cause})"))
                .help("train one, or save XGBoost's from version 3 or later under a name that ends in .json")
        })?;
        let booster = &learner.gradient_booster;
        if booster.name != "gbtree" {
            return Err(unsupported(format!("the booster {}", quoted(&booster.name))));
        }
        let params = &learner.learner_model_param;
        let has_vector_leaves =
            |tree: &document::Tree| tree.tree_param.get("size_leaf_vector").is_some_and(|size| count(size) > 1);
        if count(&params.num_target) > 1 || booster.model.trees.iter().any(has_vector_leaves) {
            return Err(unsupported("a model with several targets, or with vectors in its leaves,".to_owned()));
        }
        let (features, outputs) = (count(&params.num_feature), count(&params.num_class).max(1));
        if !(1..=MAX_COLUMNS).contains(&features) || outputs > MAX_COLUMNS {
            return Err(unsupported(format!("a model with {features} features and {outputs} outputs")));
        }

        if let Some(best) = learner.attributes.get("best_iteration") {
            progress::note(format_args!(
                "all trees are used; to stop at round {}, slice the model in XGBoost",
                quoted(best)
            ));
        }
        let link = link(&learner.objective.name)?;
        let base_scores = base_scores(&params.base_score, link, outputs).ok_or_else(|| damaged("`base_score`"))?;
        let outputs_of_trees = &booster.model.tree_info;
        if outputs_of_trees.len() != booster.model.trees.len()
            || outputs_of_trees.iter().any(|&output| output >= outputs)
        {
            return Err(damaged("`tree_info`"));
        }
        let trees = booster.model.trees.iter().zip(outputs_of_trees).enumerate().map(|(index, (flat, &output))| {
            Ok((output, tree(flat, features).ok_or_else(|| damaged(&format!("tree {index}")))?))
        });
        let forest = Forest { link, base_scores, trees: trees.collect::<Result<_>>()? };
        let forks = forest.trees.iter().flat_map(|(_, tree)| &tree.nodes).filter_map(|node| node.fork.as_ref());
        // For each feature, its sets and their greatest code.
        let mut sets = vec![(0u64, 0); features];
        for fork in forks {
            if let Condition::OneOf(codes) = &fork.condition {
                let (count, greatest) = &mut sets[fork.feature];
                (*count, *greatest) = (*count + 1, codes.last().map_or(*greatest, |&code| code.max(*greatest)));
            }
        }
        let bits =
            |&(count, greatest): &(u64, u32)| count.next_multiple_of(SETS_PER_COLUMN.into()) * u64::from(greatest);
        if sets.iter().map(bits).sum::<u64>() > MAX_SET_BITS {
            return Err(unsupported("a model whose sets of categories take over 2 GiB".to_owned()));
        }
        Ok(Self { schema: schema(&learner, features, outputs)?, forest })
    }
}

fn unsupported(what: String) -> Error {
    Error::new(format!("{what} is not supported")).help("predict with XGBoost itself")
}

fn damaged(part: &str) -> Error {
    Error::new(format!("the model is damaged at {part}")).help("save or train it again")
}

fn count(text: &str) -> usize {
    text.parse().unwrap_or(0)
}

fn link(objective: &str) -> Result<Link> {
    Ok(match objective {
        "binary:logistic" | "reg:logistic" => Link::Logit,
        "multi:softprob" | "multi:softmax" => Link::Softmax,
        "count:poisson" | "reg:gamma" | "reg:tweedie" => Link::Log,
        "reg:squarederror"
        | "reg:absoluteerror"
        | "reg:squaredlogerror"
        | "reg:pseudohubererror"
        | "reg:quantileerror"
        | "binary:logitraw"
        | "rank:pairwise"
        | "rank:ndcg"
        | "rank:map" => Link::Identity,
        other => return Err(unsupported(format!("the objective {}", quoted(other)))),
    })
}

/// Before version 3.1 there was one score for all outputs, without brackets.
fn base_scores(text: &str, link: Link, outputs: usize) -> Option<Vec<f32>> {
    let is_valid = |score: &f32| match link {
        Link::Logit => *score > 0.0 && *score < 1.0,
        Link::Log => *score > 0.0 && score.is_finite(),
        Link::Identity | Link::Softmax => score.is_finite(),
    };
    let scores = text.trim_matches(['[', ']']).split(',').map(|score| score.trim().parse().ok().filter(is_valid));
    let scores: Vec<f32> = scores.collect::<Option<_>>()?;
    let scores = if let [score] = scores[..] { vec![score; outputs] } else { scores };
    (scores.len() == outputs && (outputs > 1) == (link == Link::Softmax)).then_some(scores)
}

fn schema(learner: &Learner, features: usize, outputs: usize) -> Result<Schema> {
    let (names, encodings) = (&learner.feature_names, &learner.gradient_booster.model.cats.enc);
    if ![0, features].contains(&names.len()) || ![0, features].contains(&encodings.len()) {
        return Err(damaged("the list of features"));
    }
    let feature = |index: usize| {
        let name = names.get(index).map_or("", |name| name.trim_ascii()).to_owned();
        let values = encodings.get(index).map_or(Some(Values::Numbers), values).ok_or_else(|| {
            damaged(&format!("the categories of {}", quoted(&name)))
                .help("XGBoost 3.2 garbles names outside ASCII that come from pandas: train it from an Arrow table")
        })?;
        if values == Values::Numbers
            && learner.feature_types.get(index).is_some_and(|kind| kind == document::CATEGORICAL)
        {
            progress::note(format_args!(
                "the model has no names for the categories of {}: give their codes",
                quoted(&name)
            ));
        }
        Ok(Feature { name, values })
    };
    let classes: Option<Vec<String>> = attribute(learner, document::CLASSES)?;
    if classes.as_ref().is_some_and(|classes| classes.len() != outputs.max(2)) {
        return Err(damaged("the names of its classes"));
    }
    Ok(Schema {
        features: (0..features).map(feature).collect::<Result<_>>()?,
        classes,
        names_may_be_garbled: !learner.attributes.contains_key(document::WHOLE_NAMES),
        missing_number: attribute(learner, document::MISSING_NUMBER)?,
        missing_words: attribute(learner, document::MISSING_WORDS)?.unwrap_or_default(),
    })
}

fn attribute<T: DeserializeOwned>(learner: &Learner, key: &str) -> Result<Option<T>> {
    learner.attributes.get(key).map(|json| serde_json::from_str(json).map_err(|_| damaged(&quoted(key)))).transpose()
}

fn values(names: &Names) -> Option<Values> {
    let word = |ends: &[usize]| {
        String::from_utf8(names.values.get(ends[0]..ends[1])?.iter().map(|&byte| byte as u8).collect()).ok()
    };
    match &names.offsets {
        _ if names.values.is_empty() => Some(Values::Numbers),
        Some(offsets) => offsets.windows(2).map(word).collect::<Option<_>>().map(Values::Words),
        None => Some(Values::Integers(names.values.clone())),
    }
}

/// Renumbers the nodes level by level, which also drops pruned ones. `None` if `flat` is not a tree.
fn tree(flat: &document::Tree, features: usize) -> Option<Tree> {
    let sets: foldhash::HashMap<usize, usize> = flat.categories_nodes.iter().copied().zip(0..).collect();
    let (mut nodes, mut queue) = (Vec::new(), VecDeque::from([0]));
    // Sets that overlapped would take more memory than the file does.
    let mut codes_left = flat.categories.len();
    while let Some(id) = queue.pop_front() {
        // A cycle would visit more nodes than there are.
        flat.left_children.get(nodes.len())?;
        let value = *flat.split_conditions.get(id)?;
        let mut node = Node { value, hessian: *flat.sum_hessian.get(id)?, fork: None };
        if let Ok(left) = usize::try_from(*flat.left_children.get(id)?) {
            let condition = if flat.split_type.get(id) == Some(&1) {
                let set = *sets.get(&id)?;
                let codes = flat.categories.get(*flat.categories_segments.get(set)?..)?;
                let mut codes = codes.get(..*flat.categories_sizes.get(set)?)?.to_vec();
                codes_left = codes_left.checked_sub(codes.len())?;
                codes.sort_unstable();
                codes.iter().all(|&code| code < MAX_CATEGORY_CODE).then_some(Condition::OneOf(codes))?
            } else {
                Condition::AtLeast(value)
            };
            node.value = *flat.base_weights.get(id)?;
            node.fork = Some(Fork {
                feature: flat.split_indices.get(id).copied().filter(|&feature| feature < features)?,
                condition,
                missing_left: *flat.default_left.get(id)? != 0,
                left: nodes.len() + 1 + queue.len(),
                gain: *flat.loss_changes.get(id)?,
            });
            queue.extend([left, usize::try_from(*flat.right_children.get(id)?).ok()?]);
        }
        nodes.push(node);
    }
    Some(Tree { nodes })
}
