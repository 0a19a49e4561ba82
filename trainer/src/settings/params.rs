//! Each parameter's names and the values that it takes.

use std::ops::RangeInclusive;

use super::{GrowPolicy, MAX_CLASSES, Monotone, SettingProblem, Settings};
use crate::bins::MAX_BINS;
use crate::error::{did_you_mean, listed, quoted};
use crate::metric::Metric;
use crate::objective::{Link, Loss, Objective};

/// Stores a value, or says what would have been valid. The objective is `None` if it is itself a mistake.
type Setter = fn(&mut Settings, Option<Objective>, &str) -> Result<(), String>;

const ROUNDS: &[&str] = &["n_estimators", "num_round", "num_boost_round"];
const THREADS: &[&str] = &["nthread", "n_jobs"];

/// Whether a parameter is XGBoost's name for the number of rounds.
pub fn names_rounds(param: &str) -> bool {
    ROUNDS.contains(&param)
}

/// Whether a parameter is XGBoost's name for the number of threads.
pub fn names_threads(param: &str) -> bool {
    THREADS.contains(&param)
}

/// Each parameter's name, then its aliases.
const PARAMS: &[(&[&str], Setter)] = &[
    (&["eta", "learning_rate"], |s, _, value| positive(value).map(|v| s.eta = v)),
    (&["eta_bylevel"], |s, _, value| share(value).map(|v| s.eta_bylevel = v)),
    (&["gamma", "min_split_loss"], |s, _, value| non_negative(value).map(|v| s.gamma = v)),
    (&["max_depth"], |s, _, value| whole(value, 0..=i32::MAX as usize).map(|v| s.max_depth = v as u32)),
    (&["max_leaves"], |s, _, value| whole(value, 0..=i32::MAX as usize).map(|v| s.max_leaves = v as u32)),
    (&["grow_policy"], grow_policy),
    (&["min_child_weight"], |s, _, value| non_negative(value).map(|v| s.min_child_weight = v)),
    (&["lambda", "reg_lambda"], |s, _, value| non_negative(value).map(|v| s.lambda = v)),
    (&["alpha", "reg_alpha"], |s, _, value| non_negative(value).map(|v| s.alpha = v)),
    (&["max_delta_step"], |s, _, value| non_negative(value).map(|v| s.max_delta_step = v)),
    (&["max_bin"], |s, _, value| whole(value, 2..=MAX_BINS).map(|v| s.max_bin = v)),
    (&["subsample"], |s, _, value| share(value).map(|v| s.subsample = v)),
    (&["colsample_bytree"], |s, _, value| share(value).map(|v| s.colsample_bytree = v)),
    (&["colsample_bylevel"], |s, _, value| share(value).map(|v| s.colsample_bylevel = v)),
    (&["colsample_bynode"], |s, _, value| share(value).map(|v| s.colsample_bynode = v)),
    (&["extra_trees"], extra_trees),
    (&["scale_pos_weight"], scale_pos_weight),
    (&["base_score"], base_score),
    (&["num_class"], num_class),
    (&["seed", "random_state"], seed),
    (&["missing"], missing),
    (&["monotone_constraints"], monotone_constraints),
    (&["eval_metric"], eval_metric),
    (&["quantile_alpha"], |s, objective, value| {
        let alone = entries(value).collect::<Vec<_>>().join(",");
        let what = "one number between 0 and 1; for several quantiles, train a model each";
        shape(s, Objective::Quantile, objective, number(&alone, |alpha| alpha > 1e-9 && (alpha as f32) < 1.0, what))
    }),
    (&["huber_slope"], |s, objective, value| shape(s, Objective::PseudoHuber, objective, positive(value))),
    (&["tweedie_variance_power"], |s, objective, value| {
        let is_valid = |power: f64| power as f32 > 1.0 && (power as f32) < 2.0;
        shape(s, Objective::Tweedie, objective, number(value, is_valid, "a number between 1 and 2"))
    }),
    (&["lambdarank_num_pair_per_sample"], |s, objective, value| {
        only_for(&[Objective::RankNdcg, Objective::RankPairwise], objective)?;
        whole(value, 1..=u32::MAX as usize).map(|v| s.top_k = v as u32)
    }),
    (ROUNDS, |s, _, value| whole(value, 1..=u32::MAX as usize).map(|v| s.rounds = Some(v as u32))),
    (THREADS, |s, _, value| match value {
        "-1" | "0" => Ok(()),
        _ => whole(value, 1..=1024).map(|v| s.threads = Some(v as u16)),
    }),
    // These describe what the trainer does anyway, so parameters copied from XGBoost may keep them.
    (&["tree_method"], |_, _, value| one_of(value, &["hist", "auto", "gpu_hist"])),
    (&["lambdarank_pair_method"], |_, _, value| one_of(value, &["topk"])),
    (&["enable_categorical"], |_, _, value| one_of(&value.to_lowercase(), &["true"])),
    (&["verbosity"], |_, _, value| whole(value, 0..=3).map(drop)),
    (&["booster"], |_, _, value| one_of(value, &["gbtree"])),
    (&["sampling_method"], |_, _, value| one_of(value, &["uniform"])),
];

/// XGBoost's parameters that are options here: their names, the flag and the blueprint key.
const OPTIONS: &[(&[&str], &str, &str)] = &[
    (&["objective"], "--objective", "objective"),
    (&["early_stopping_rounds"], "--early-stopping-rounds", "early_stopping_rounds"),
    (&["device", "gpu_id"], "--device", "device"),
    (&["num_workers"], "--workers", "workers"),
];

const UNSUPPORTED: &[&str] = &[
    "interaction_constraints",
    "max_cat_threshold",
    "max_cat_to_onehot",
    "multi_strategy",
    "num_parallel_tree",
    "predictor",
    "process_type",
    "updater",
    "validate_parameters",
];

pub(super) fn apply(
    settings: &mut Settings,
    objective: Option<Objective>,
    params: &[(String, String)],
) -> Vec<SettingProblem> {
    let mut problems = Vec::new();
    for (index, (name, value)) in params.iter().enumerate() {
        let problem = match PARAMS.iter().find(|(names, _)| names.contains(&name.as_str())) {
            None => Some(unknown(name)),
            Some((names, set)) => match params[..index].iter().find(|(earlier, _)| names.contains(&earlier.as_str())) {
                Some((earlier, _)) if earlier == name => {
                    Some((format!("`{name}` is given twice"), "give it once; a list takes commas".to_owned()))
                }
                Some((earlier, _)) => {
                    Some((format!("`{name}` is another name for `{earlier}`"), "keep one".to_owned()))
                }
                None => set(settings, objective, value.trim())
                    .err()
                    .map(|help| (format!("`{name}` cannot be {}", quoted(value)), help)),
            },
        };
        problems.extend(problem.map(|(message, help)| SettingProblem { param: Some(name.clone()), message, help }));
    }
    problems
}

/// The first of the names that a parameter goes by.
pub(crate) fn own_name(name: &str) -> Option<&'static str> {
    PARAMS.iter().find(|(names, _)| names.contains(&name)).map(|(names, _)| names[0])
}

fn unknown(name: &str) -> (String, String) {
    if let Some((_, flag, key)) = OPTIONS.iter().find(|(names, ..)| names.contains(&name)) {
        return (
            format!("`{name}` is not a parameter here"),
            format!("use {flag}, or the job's `{key}` in a blueprint"),
        );
    }
    if UNSUPPORTED.contains(&name) {
        return (format!("XGBoost's `{name}` is not supported"), "remove it".to_owned());
    }
    let guess = did_you_mean(name, PARAMS.iter().flat_map(|(names, _)| names.iter().copied()));
    let all =
        || format!("the parameters are {}", PARAMS.iter().map(|(names, _)| names[0]).collect::<Vec<_>>().join(", "));
    (format!("unknown parameter {}", quoted(name)), guess.unwrap_or_else(all))
}

fn number(value: &str, valid: impl Fn(f64) -> bool, what: &str) -> Result<f64, String> {
    value
        .parse()
        .ok()
        .filter(|&number: &f64| (number as f32).is_finite() && valid(number))
        .ok_or(format!("give {what}"))
}

fn positive(value: &str) -> Result<f64, String> {
    number(value, |number| (number as f32).is_normal() && number > 0.0, "a number above 0")
}

fn non_negative(value: &str) -> Result<f64, String> {
    number(value, |number| number >= 0.0, "a number of 0 or more")
}

fn share(value: &str) -> Result<f64, String> {
    number(value, |number| number > 0.0 && number <= 1.0, "a number above 0, and at most 1")
}

fn whole(value: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let valid = |number: f64| number >= 0.0 && number.fract() == 0.0 && range.contains(&(number as usize));
    number(value, valid, &format!("a whole number from {} to {}", range.start(), range.end())).map(|v| v as usize)
}

fn one_of(value: &str, choices: &[&str]) -> Result<(), String> {
    let listed = || choices.iter().map(|choice| quoted(choice)).collect::<Vec<_>>().join(" or ");
    if choices.contains(&value) { Ok(()) } else { Err(format!("use {}", listed())) }
}

fn only_for(wanted: &[Objective], objective: Option<Objective>) -> Result<(), String> {
    let names = || wanted.iter().map(|objective| objective.name()).collect::<Vec<_>>().join(" and ");
    match objective {
        Some(other) if !wanted.contains(&other) => Err(format!("remove it: it applies only to {}", names())),
        _ => Ok(()),
    }
}

fn shape(
    settings: &mut Settings,
    owner: Objective,
    objective: Option<Objective>,
    value: Result<f64, String>,
) -> Result<(), String> {
    only_for(&[owner], objective).and(value).map(|value| settings.shape = value as f32)
}

/// The entries of `a,b`, which XGBoost's users also write as `(a, b)` or `[a, b]`.
pub(super) fn entries(value: &str) -> impl Iterator<Item = &str> {
    let unwrap = |open, close| value.strip_prefix(open)?.strip_suffix(close);
    let bare = unwrap('(', ')').or_else(|| unwrap('[', ']')).unwrap_or(value);
    bare.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

fn grow_policy(settings: &mut Settings, _: Option<Objective>, value: &str) -> Result<(), String> {
    one_of(value, &["depthwise", "lossguide"])?;
    settings.grow_policy = if value == "lossguide" { GrowPolicy::Lossguide } else { GrowPolicy::Depthwise };
    Ok(())
}

/// LightGBM's takes only `true` and `false`.
fn extra_trees(settings: &mut Settings, _: Option<Objective>, value: &str) -> Result<(), String> {
    settings.extra_trees = match value.to_lowercase().parse::<bool>() {
        Ok(all) => all.into(),
        Err(_) => number(value, |share| (0.0..=1.0).contains(&share), "a share of the trees, from 0 to 1")?,
    };
    Ok(())
}

fn scale_pos_weight(settings: &mut Settings, objective: Option<Objective>, value: &str) -> Result<(), String> {
    settings.scale_pos_weight = positive(value)?;
    if settings.scale_pos_weight == 1.0 {
        Ok(())
    } else {
        only_for(&[Objective::Logistic, Objective::RegLogistic], objective)
    }
}

fn base_score(settings: &mut Settings, objective: Option<Objective>, value: &str) -> Result<(), String> {
    let score = match objective.map(Objective::link) {
        Some(Link::Logit) => {
            number(value, |score| score > 1e-30 && (score as f32) < 1.0, "a probability between 0 and 1")
        }
        Some(Link::Log) => positive(value),
        _ => number(value, |_| true, "a number"),
    };
    score.map(|score| settings.base_score = Some(score as f32))
}

fn num_class(settings: &mut Settings, objective: Option<Objective>, value: &str) -> Result<(), String> {
    only_for(&[Objective::Softprob, Objective::Softmax], objective)?;
    whole(value, 2..=MAX_CLASSES).map(|classes| settings.num_class = Some(classes))
}

fn seed(settings: &mut Settings, _: Option<Objective>, value: &str) -> Result<(), String> {
    value.parse().map(|seed: i64| settings.seed = seed as u64).map_err(|_| "give a whole number".to_owned())
}

fn missing(settings: &mut Settings, _: Option<Objective>, value: &str) -> Result<(), String> {
    if !value.eq_ignore_ascii_case("nan") {
        settings.missing =
            Some(number(value, |_| true, "the number that stands for a missing value, or `nan`")? as f32);
    }
    Ok(())
}

fn monotone_constraints(settings: &mut Settings, _: Option<Objective>, value: &str) -> Result<(), String> {
    let direction = |text: &str| text.trim().parse().ok().filter(|direction: &i8| (-1..=1).contains(direction));
    let named =
        |entry: &str| entry.rsplit_once(':').and_then(|(name, text)| Some((name.trim().to_owned(), direction(text)?)));
    let by_name = entries(value).map(named).collect::<Option<_>>().map(Monotone::ByName);
    settings.monotone = by_name
        .or_else(|| entries(value).map(direction).collect::<Option<_>>().map(Monotone::InOrder))
        .ok_or("give 1, 0 or -1 for every feature, as in 1,0,-1, or for some by name, as in age:1,price:-1")?;
    Ok(())
}

fn eval_metric(settings: &mut Settings, objective: Option<Objective>, value: &str) -> Result<(), String> {
    let any = || Objective::ALL.map(|(objective, _)| Loss::new(objective)).into();
    let losses: Vec<Loss> = objective.map_or_else(any, |_| vec![settings.loss()]);
    let find = |name| losses.iter().find_map(|&loss| Metric::parse(name, loss));
    settings.metrics =
        entries(value).map(find).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).ok_or_else(|| {
            let mut names: Vec<&str> = losses.iter().copied().flat_map(Metric::available).map(Metric::stem).collect();
            names.sort_unstable();
            names.dedup();
            format!("with this objective, choose from {}", listed(&names))
        })?;
    Ok(())
}
