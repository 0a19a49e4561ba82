//! The boosting loop: derivatives, a tree for each output, and evaluation, round after round.

mod base;
mod device;
mod grow;
mod quantile;
mod schedule;
mod split;
mod weights;

pub(crate) use base::base_scores;
pub(crate) use device::{Branch, Device, NodeId};
pub(crate) use grow::Budget;
pub(crate) use quantile::{DigitWeights, WeightedValues};
pub(crate) use split::{CATEGORY_PRIOR, Criteria, MIN_GAIN, Penalties, Query, Rules, Split, Test};
pub(crate) use weights::scale_weights;

use crate::bins::FeatureBins;
use crate::data::{Dataset, Targets};
use crate::error::{Error, Result};
use crate::fixed::{Scale, Scales};
use crate::metric::Metric;
use crate::model::{Forest, Tree, add_trees};
use crate::peers::Peers;
use crate::precision::{Magnitudes, Precision};
use crate::random::{Key, Purpose, RowSample};
use crate::ranking::Queries;
use crate::settings::Settings;
use grow::{Grower, TreePlan};

/// How often a run's progress is measured, unless early stopping does so every round.
const MILESTONES: usize = 5;

/// One worker's view of a training run.
pub(crate) struct Run<'a> {
    pub settings: &'a Settings,
    pub features: &'a [FeatureBins],
    pub criteria: &'a Criteria,
    pub budget: Budget,
    pub targets: &'a Targets,
    pub evaluation: Option<&'a Dataset>,
    pub rounds: usize,
    /// Stop after this many rounds in which the last metric did not improve on the evaluation data.
    pub patience: Option<usize>,
    pub peers: &'a dyn Peers,
}

/// What is worked out once for all of a run's rounds.
pub(crate) struct Prepared {
    queries: Option<Queries>,
    precision: Precision,
    budget: Budget,
}

pub(crate) struct Outcome {
    /// With early stopping, the trees up to the best round.
    pub forest: Forest,
    pub rounds_run: usize,
    /// The forest's, on the evaluation data or else the training data.
    pub metrics: Vec<(Metric, f64)>,
}

/// All that a run needs to go on from the end of a round.
pub(crate) struct State {
    pub forest: Forest,
    pub best: Option<Best>,
}

/// For early stopping: the number of rounds with the least loss so far, and that loss.
#[derive(Clone, Copy)]
pub(crate) struct Best {
    pub rounds: usize,
    pub loss: f64,
}

impl State {
    pub fn new(forest: Forest) -> Self {
        Self { forest, best: None }
    }

    pub fn rounds(&self) -> usize {
        self.forest.rounds()
    }
}

/// The end of a round.
pub(crate) struct Progress<'a> {
    pub state: &'a State,
    pub is_milestone: bool,
    /// The last metric, on the evaluation data or else the training data, if it was measured.
    pub score: Option<(Metric, f64)>,
}

impl Run<'_> {
    /// `device` holds the training rows at the margins that `state` gives them. `on_round` hears of each round's end.
    pub fn boost(
        &self,
        device: &mut impl Device,
        mut state: State,
        on_round: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Outcome> {
        let mut evaluation = self.evaluation.map(|data| Evaluation::new(data, &state.forest));
        let (first_round, watched) = (state.rounds(), *self.settings.metrics.last().expect("settings have a metric"));
        let is_spent = |state: &State| {
            state.best.zip(self.patience).is_some_and(|(best, patience)| state.rounds() - best.rounds >= patience)
        };
        let prepared = self.prepare()?;
        while state.rounds() < self.rounds && !is_spent(&state) {
            let trees = self.round(device, state.rounds(), &prepared)?;
            state.forest.trees.extend(trees);
            let is_milestone =
                (state.rounds() - first_round).is_multiple_of((self.rounds - first_round).div_ceil(MILESTONES));
            let stops_early = self.patience.is_some() && evaluation.is_some();
            let measure = || self.measure(device, evaluation.as_mut(), &state.forest, &[watched]);
            let score = (is_milestone || stops_early).then(measure).transpose()?.map(|scores| scores[0]);
            if let Some((metric, score)) = score.filter(|_| stops_early) {
                let loss = if metric.is_maximised() { -score } else { score };
                if state.best.is_none_or(|best| loss < best.loss) {
                    state.best = Some(Best { rounds: state.rounds(), loss });
                }
            }
            on_round(Progress { state: &state, is_milestone, score });
        }
        let (rounds_run, State { mut forest, best }) = (state.rounds(), state);
        if let Some(best) = best {
            forest.trees.truncate(best.rounds * forest.base_scores.len());
        }
        let metrics = self.measure(device, evaluation.as_mut(), &forest, &self.settings.metrics)?;
        Ok(Outcome { forest, rounds_run, metrics })
    }

    fn measure(
        &self,
        device: &mut impl Device,
        evaluation: Option<&mut Evaluation<'_>>,
        forest: &Forest,
        metrics: &[Metric],
    ) -> Result<Vec<(Metric, f64)>> {
        if let Some(values) = device.measure(forest, metrics, self.peers)? {
            return Ok(metrics.iter().copied().zip(values).collect());
        }
        let (margins, targets) = match evaluation {
            Some(evaluation) => (evaluation.margins(forest), &evaluation.data.targets),
            None => (device.margins()?, self.targets),
        };
        let predictions = forest.link.predict_columns(margins);
        metrics.iter().map(|&metric| Ok((metric, metric.measure(&predictions, targets, self.peers)?))).collect()
    }

    pub fn prepare(&self) -> Result<Prepared> {
        let queries = self.settings.objective.ranks().then(|| Queries::new(self.targets, self.peers)).transpose()?;
        let least_leaf = self.settings.min_child_weight + self.settings.lambda;
        let precision = Precision::new(self.targets, self.settings.loss(), least_leaf, self.peers)?;
        Ok(Prepared { queries, precision, budget: self.budget.agree(self.peers)? })
    }

    /// Grows a tree for each output, and adds them to the device's margins. Rounds count from 0.
    pub fn round(&self, device: &mut impl Device, round: usize, prepared: &Prepared) -> Result<Vec<(usize, Tree)>> {
        let Self { settings, features, criteria, peers, .. } = *self;
        let Prepared { ref queries, precision, budget } = *prepared;
        let overflow = || {
            Error::new(format!("the numbers overflowed in round {}", round + 1))
                .help("scale down very large labels or weights, lower `eta`, or raise `lambda`")
        };
        let sample = RowSample::new(Key::new(settings.seed, Purpose::Rows).with(round as u64), settings.subsample);
        let own = match queries {
            None => device.compute_derivatives(settings.loss(), sample)?,
            Some(queries) => {
                let derivatives = queries.derivatives(&device.margins()?[0], settings.loss(), sample, peers)?;
                let own =
                    derivatives.chunks(1 << 16).map(Magnitudes::of).fold(Magnitudes::default(), Magnitudes::merge);
                device.set_derivatives(derivatives).map(|()| vec![own])?
            }
        };
        let by_worker = peers.gather(own)?;
        let magnitudes = by_worker.into_iter().reduce(Magnitudes::merge_each).unwrap_or_default();
        let mut trees = Vec::new();
        for (output, magnitude) in magnitudes.iter().enumerate() {
            let scales = precision.scales(*magnitude).ok_or_else(overflow)?;
            device.start_tree(output, scales)?;
            let index = (round * magnitudes.len() + output) as u64;
            // Only sets of categories are judged against it.
            let has_text = features.iter().any(FeatureBins::is_text);
            let squares = magnitude.scale_of_squares(precision.rows);
            let dispersion = if has_text { self.dispersion(device, squares, scales)? } else { 0.0 };
            let rules = Rules::new(criteria, scales, dispersion);
            let tree = Grower::grow(device, peers, TreePlan { index, settings, features, rules, budget })?;
            if !tree.nodes.iter().all(|node| node.value.is_finite() && node.hessian.is_finite()) {
                return Err(overflow());
            }
            trees.push((output, tree));
        }
        Ok(trees)
    }

    /// See [`Rules::dispersion`].
    fn dispersion(&self, device: &mut impl Device, squares: Scale, scales: Scales) -> Result<f64> {
        let mut total = device.sum_squares(squares)?;
        self.peers.sum(bytemuck::cast_slice_mut(std::slice::from_mut(&mut total)))?;
        Ok(squares.restore(total.gradient) / scales.hessian.restore(total.hessian.max(1)))
    }
}

/// The evaluation data, and the margins that a forest's first `trees` give it.
struct Evaluation<'a> {
    data: &'a Dataset,
    margins: Vec<Vec<f32>>,
    trees: usize,
}

impl<'a> Evaluation<'a> {
    fn new(data: &'a Dataset, forest: &Forest) -> Self {
        Self { data, margins: forest.base_margins(data.targets.rows()), trees: 0 }
    }

    /// Those of the whole `forest`, which has grown or been cut back since the last call.
    fn margins(&mut self, forest: &Forest) -> Vec<Vec<f32>> {
        if forest.trees.len() < self.trees {
            *self = Self::new(self.data, forest);
        }
        add_trees(&forest.trees[self.trees..], &self.data.features, &mut self.margins);
        self.trees = forest.trees.len();
        self.margins.clone()
    }
}
