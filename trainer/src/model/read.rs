//! Reads the trainer's models and XGBoost's own, checking all that prediction relies on.

use std::collections::{BTreeMap, VecDeque};

use serde::de::DeserializeOwned;

use super::document::{self, Converted, Document, Learner, Names};
use super::keys::SETS_PER_COLUMN;
use super::{Condition, Forest, Fork, Model, Node, Tree, ubjson};
use crate::data::{Feature, Schema, Values};
use crate::error::{Error, Result, quoted};
use crate::input::MAX_COLUMNS;
use crate::objective::{Link, Loss, Objective};
use crate::progress;

/// XGBoost's own limit: greater codes are not exact in single precision.
const MAX_CATEGORY_CODE: u32 = 1 << 24;
/// Prediction holds a bit for each split and each code of its feature, so a small file could ask for any amount.
const MAX_SET_BITS: u64 = 8 << 31;

impl Model {
    /// Features have empty names if the model was trained without names.
    pub fn read(content: &[u8]) -> Result<Self> {
        let Document { learner, .. } = parse(content).map_err(|cause| {
            Error::new(format!("not a model in XGBoost's JSON or UBJSON format ({cause})"))
                .help("train one, or have XGBoost's `save_model` write it under a name that ends in .json or .ubj")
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

        let link = link(&learner.objective.name)?;
        let base_scores = base_scores(&params.base_score, link, outputs).ok_or_else(|| damaged("`base_score`"))?;
        let outputs_of_trees = &booster.model.tree_info;
        if outputs_of_trees.len() != booster.model.trees.len()
            || outputs_of_trees.iter().any(|&output| output >= outputs)
        {
            return Err(damaged("`tree_info`"));
        }
        let trees =
            booster.model.trees.iter().zip(outputs_of_trees).take(trees_in_use(&learner, outputs)).enumerate().map(
                |(index, (flat, &output))| {
                    Ok((output, tree(flat, features).ok_or_else(|| damaged(&format!("tree {index}")))?))
                },
            );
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
        let is_split_by_sets: Vec<bool> = sets.iter().map(|&(count, _)| count > 0).collect();
        Ok(Self { schema: schema(&learner, &is_split_by_sets, outputs)?, forest, loss: loss(&learner.objective) })
    }
}

fn parse(content: &[u8]) -> Result<Document, String> {
    let from_json = |json: &[u8]| serde_json::from_slice(json).map_err(|cause| cause.to_string());
    match ubjson::is_ubjson(content) {
        true => from_json(&ubjson::to_json(content).ok_or("its UBJSON is damaged")?),
        false => from_json(content).or_else(|_| from_json(&document::strict_json(content))),
    }
}

/// Those up to `best_iteration`, as XGBoost's scikit-learn estimators take.
fn trees_in_use(learner: &Learner, outputs: usize) -> usize {
    let (model, number) = (&learner.gradient_booster.model, |text: &String| text.parse::<usize>().ok());
    let Some(rounds) = learner.attributes.get("best_iteration").and_then(number).map(|best| best.saturating_add(1))
    else {
        return model.trees.len();
    };
    let parallel = model.gbtree_model_param.get("num_parallel_tree").and_then(number);
    let for_each_output = parallel.map(|trees| trees.saturating_mul(rounds));
    let for_each_output = for_each_output.or_else(|| learner.attributes.get("best_ntree_limit").and_then(number));
    let counted = for_each_output.unwrap_or(rounds).saturating_mul(outputs);
    let trees = model.iteration_indptr.get(rounds).copied().unwrap_or(counted);
    if trees < model.trees.len() {
        progress::note(format_args!(
            "the model stopped early, so its trees up to `best_iteration`, {}, are used",
            rounds - 1
        ));
    }
    trees
}

fn loss(objective: &document::Objective) -> Option<Loss> {
    let mut loss = Loss::new(Objective::named(&objective.name)?);
    let param = |name: &str| {
        Some(objective.params.values().find_map(|group| group.get(name)?.as_str())?.trim_matches(['[', ']']))
    };
    let shape = ["quantile_alpha", "huber_slope", "tweedie_variance_power"].into_iter().find_map(param);
    loss.shape = shape.and_then(|shape| shape.parse().ok()).unwrap_or(loss.shape);
    // XGBoost writes the greatest number for its default.
    let top_k = param("lambdarank_num_pair_per_sample").and_then(|top_k| top_k.parse().ok());
    loss.top_k = top_k.filter(|top_k| (1..u32::MAX).contains(top_k)).unwrap_or(loss.top_k);
    Some(loss)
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
    match objective {
        "reg:squaredlogerror" | "binary:logitraw" | "rank:map" => Ok(Link::Identity),
        _ => Objective::named(objective)
            .map(Objective::link)
            .ok_or_else(|| unsupported(format!("the objective {}", quoted(objective)))),
    }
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

/// `is_split_by_sets` has an entry for each feature.
fn schema(learner: &Learner, is_split_by_sets: &[bool], outputs: usize) -> Result<Schema> {
    let features = is_split_by_sets.len();
    let (names, encodings) = (&learner.feature_names, &learner.gradient_booster.model.cats.enc);
    if ![0, features].contains(&names.len()) || ![0, features].contains(&encodings.len()) {
        return Err(damaged("the list of features"));
    }
    let mut conversions: BTreeMap<String, Converted> = attribute(learner, document::CONVERSIONS)?.unwrap_or_default();
    let feature = |index: usize| {
        let name = names.get(index).map_or("", |name| name.trim_ascii()).to_owned();
        let values = encodings.get(index).map_or(Some(Values::Numbers), values).ok_or_else(|| {
            damaged(&format!("the categories of {}", quoted(&name)))
                .help("XGBoost 3.2 garbles names outside ASCII that come from pandas: train it from an Arrow table")
        })?;
        let is_categorical = learner.feature_types.get(index).is_some_and(|kind| kind == document::CATEGORICAL);
        let values = match (values, conversions.remove(&name)) {
            (Values::Numbers, Some(Converted { column, conversion })) => Values::Converted { column, conversion },
            (Values::Numbers, None) if is_categorical || is_split_by_sets[index] => Values::Codes,
            (values, _) => values,
        };
        Ok(Feature { name, values })
    };
    let classes: Option<Vec<String>> = attribute(learner, document::CLASSES)?;
    if classes.as_ref().is_some_and(|classes| classes.len() != outputs.max(2)) {
        return Err(damaged("the names of its classes"));
    }
    Ok(Schema {
        features: (0..features).map(feature).collect::<Result<_>>()?,
        classes,
        is_foreign: !learner.attributes.keys().any(|key| key.starts_with(document::OURS)),
        missing_number: attribute(learner, document::MISSING_NUMBER)?.or_else(|| estimators_missing(learner)),
        missing_words: attribute(learner, document::MISSING_WORDS)?.unwrap_or_default(),
    })
}

/// The scikit-learn estimators of XGBoost 1 saved their `missing`.
fn estimators_missing(learner: &Learner) -> Option<f32> {
    let json = document::strict_json(learner.attributes.get("scikit_learn")?.as_bytes());
    Some(serde_json::from_slice::<serde_json::Value>(&json).ok()?["missing"].as_f64()? as f32)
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
        let mut node = Node { value: value.unwrap_or(f32::NAN), hessian: *flat.sum_hessian.get(id)?, fork: None };
        if let Ok(left) = usize::try_from(*flat.left_children.get(id)?) {
            let condition = if flat.split_type.get(id) == Some(&1) {
                let set = *sets.get(&id)?;
                let codes = flat.categories.get(*flat.categories_segments.get(set)?..)?;
                let mut codes = codes.get(..*flat.categories_sizes.get(set)?)?.to_vec();
                codes_left = codes_left.checked_sub(codes.len())?;
                codes.sort_unstable();
                codes.iter().all(|&code| code < MAX_CATEGORY_CODE).then_some(Condition::OneOf(codes))?
            } else {
                Condition::AtLeast(value?)
            };
            node.value = *flat.base_weights.get(id)?;
            node.fork = Some(Fork {
                feature: flat.split_indices.get(id).copied().filter(|&feature| feature < features)?,
                condition,
                missing_left: flat.default_left.get(id)?.is_set(),
                left: nodes.len() + 1 + queue.len(),
                gain: *flat.loss_changes.get(id)?,
            });
            queue.extend([left, usize::try_from(*flat.right_children.get(id)?).ok()?]);
        }
        nodes.push(Some(node).filter(|node| !node.value.is_nan())?);
    }
    Some(Tree { nodes })
}
