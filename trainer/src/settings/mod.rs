//! The objective and the parameters, under XGBoost's names.

mod canonical;
mod params;

pub use self::canonical::{canonical_settings, reported_metrics};
pub(crate) use self::params::own_name;
pub use self::params::{names_rounds, names_threads};
use crate::error::{Error, Result, did_you_mean, listed, quoted};
use crate::metric::Metric;
use crate::objective::{Loss, Objective};

pub(crate) const MAX_CLASSES: usize = 1000;

/// A mistake in the objective or in a parameter.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SettingProblem {
    /// The parameter's name as it was given, or `None` for the objective.
    pub param: Option<String>,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: String,
}

/// Finds every mistake that shows without reading the data.
pub fn check_settings(objective: &str, params: &[(String, String)]) -> Vec<SettingProblem> {
    Settings::parse(objective, params).err().unwrap_or_default()
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Settings {
    pub objective: Objective,
    pub metrics: Vec<Metric>,
    pub eta: f64,
    /// What each level of a tree keeps of the level above's learning rate.
    pub eta_bylevel: f64,
    pub gamma: f64,
    /// Zero for no limit, here and for `max_leaves` and `max_delta_step`.
    pub max_depth: u32,
    pub max_leaves: u32,
    pub max_delta_step: f64,
    pub grow_policy: GrowPolicy,
    pub min_child_weight: f64,
    pub lambda: f64,
    pub alpha: f64,
    pub max_bin: usize,
    pub subsample: f64,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
    /// The share of the trees in which a node tries one random split for each feature.
    pub extra_trees: f64,
    pub scale_pos_weight: f64,
    pub base_score: Option<f32>,
    pub num_class: Option<usize>,
    pub seed: u64,
    pub missing: Option<f32>,
    pub monotone: Monotone,
    /// See [`Loss`].
    pub shape: f32,
    pub top_k: u32,
    /// What `n_estimators` and `nthread` say, in place of the options.
    pub rounds: Option<u32>,
    pub threads: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum GrowPolicy {
    Depthwise,
    Lossguide,
}

/// For each feature: 1 if the prediction must not fall as it grows, -1 if it must not rise, and 0 if it is free.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Monotone {
    InOrder(Vec<i8>),
    ByName(Vec<(String, i8)>),
}

impl Settings {
    /// XGBoost's defaults.
    fn new(objective: Objective) -> Self {
        let loss = Loss::new(objective);
        Self {
            objective,
            metrics: Metric::defaults(loss),
            eta: 0.3,
            eta_bylevel: 1.0,
            gamma: 0.0,
            max_depth: 6,
            max_leaves: 0,
            max_delta_step: objective.default_max_delta_step(),
            grow_policy: GrowPolicy::Depthwise,
            min_child_weight: 1.0,
            lambda: 1.0,
            alpha: 0.0,
            max_bin: 256,
            subsample: 1.0,
            colsample_bytree: 1.0,
            colsample_bylevel: 1.0,
            colsample_bynode: 1.0,
            extra_trees: 0.0,
            scale_pos_weight: 1.0,
            base_score: None,
            num_class: None,
            seed: 0,
            missing: None,
            monotone: Monotone::ByName(Vec::new()),
            shape: loss.shape,
            top_k: loss.top_k,
            rounds: None,
            threads: None,
        }
    }

    pub fn parse(objective: &str, params: &[(String, String)]) -> Result<Self, Vec<SettingProblem>> {
        let known = Objective::named(objective);
        let mut problems = Vec::new();
        if known.is_none() {
            let names = Objective::ALL.map(|(_, name)| name);
            let choices = format!("the objectives are {}", names.join(", "));
            problems.push(SettingProblem {
                param: None,
                message: format!("the objective {} is not supported", quoted(objective)),
                help: did_you_mean(objective, names).map_or(choices.clone(), |guess| format!("{guess} {choices}")),
            });
        }
        let mut settings = Self::new(known.unwrap_or(Objective::SquaredError));
        // The metrics depend on the loss's parameters, wherever those come in the list.
        params::apply(&mut settings, known, params);
        settings.metrics = Metric::defaults(settings.loss());
        problems.extend(params::apply(&mut settings, known, params));
        if problems.is_empty() { Ok(settings) } else { Err(problems) }
    }

    pub fn loss(&self) -> Loss {
        Loss {
            objective: self.objective,
            scale_pos_weight: self.scale_pos_weight as f32,
            max_delta_step: self.max_delta_step as f32,
            shape: self.shape,
            top_k: self.top_k,
        }
    }

    /// Whether those that count in the rows' weights are as they come.
    pub fn has_default_penalties(&self) -> bool {
        let penalties = |settings: &Self| [settings.min_child_weight, settings.lambda, settings.alpha, settings.gamma];
        penalties(self) == penalties(&Self::new(self.objective))
    }
}

impl Monotone {
    /// A direction for each of `features`.
    pub fn directions(&self, features: &[String]) -> Result<Vec<i8>> {
        match self {
            Self::InOrder(directions) if directions.len() == features.len() => Ok(directions.clone()),
            Self::InOrder(directions) => {
                let (given, needed) = (directions.len(), features.len());
                Err(Error::new(format!("`monotone_constraints` has {given} entries for {needed} features"))
                    .help(format!("give one for each of {}, or use names, as in age:1,price:-1", listed(features))))
            }
            Self::ByName(entries) => {
                let mut directions = vec![0; features.len()];
                for (name, direction) in entries {
                    let position = features.iter().position(|feature| feature == name).ok_or_else(|| {
                        let guess = did_you_mean(name, features.iter().map(String::as_str));
                        Error::new(format!("`monotone_constraints` names {}, which is not a feature", quoted(name)))
                            .help(guess.unwrap_or_else(|| format!("the features are {}", listed(features))))
                    })?;
                    directions[position] = *direction;
                }
                Ok(directions)
            }
        }
    }
}
