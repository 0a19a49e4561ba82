//! The boosting loop: derivatives, a tree for each output, and evaluation, round after round.

mod base;
mod device;
mod grow;
mod median;
mod schedule;
mod split;

pub(crate) use base::base_scores;
pub(crate) use device::{Branch, Device, NodeId};
pub(crate) use grow::Budget;
pub(crate) use median::{DigitWeights, WeightedValues};
pub(crate) use split::{CATEGORY_PRIOR, Criteria, LEAST_GAIN, Penalties, Query, Rules, Split, Test};

use crate::bins::FeatureBins;
use crate::data::{Dataset, Targets};
use crate::error::{Error, Result};
use crate::fixed::{Scale, Scales};
use crate::metric::Metric;
use crate::model::{Forest, Tree};
use crate::objective::Link;
use crate::peers::Peers;
use crate::precision::{Magnitudes, Precision};
use crate::random::{Key, Purpose, RowSample};
use crate::settings::Settings;
use grow::{Grower, TreePlan};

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
    pub fn new(link: Link, base_scores: Vec<f32>) -> Self {
        Self { forest: Forest::new(link, base_scores), best: None }
    }

    pub fn rounds(&self) -> usize {
        self.forest.rounds()
    }
}

impl Run<'_> {
    /// `device` holds the training rows at the margins that `state` gives them. `on_round` hears of each round's end.
    pub fn boost(
        &self,
        device: &mut impl Device,
        mut state: State,
        on_round: &mut dyn FnMut(&State),
    ) -> Result<Outcome> {
        let watched = self.evaluation.filter(|_| self.patience.is_some());
        let mut watch = watched.map(|data| Evaluation::new(device, data, &state.forest)).transpose()?;
        let is_spent = |state: &State| {
            state.best.zip(self.patience).is_some_and(|(best, patience)| state.rounds() - best.rounds >= patience)
        };
        let least_leaf = self.settings.min_child_weight + self.settings.lambda;
        let precision = Precision::new(self.targets, self.settings.loss(), least_leaf, self.peers)?;
        let budget = self.budget.agree(self.peers)?;
        while state.rounds() < self.rounds && !is_spent(&state) {
            let trees = self.round(device, state.rounds(), precision, budget)?;
            if let Some(watch) = &mut watch {
                let loss = watch.loss_with(device, self, &trees)?;
                if state.best.is_none_or(|best| loss < best.loss) {
                    state.best = Some(Best { rounds: state.rounds() + 1, loss });
                }
            }
            state.forest.trees.extend(trees);
            on_round(&state);
        }
        let (rounds_run, State { mut forest, best }) = (state.rounds(), state);
        if let Some(best) = best {
            forest.trees.truncate(best.rounds * forest.base_scores.len());
        }

        let (margins, targets) = match self.evaluation {
            Some(data) => (Evaluation::new(device, data, &forest)?.margins, &data.targets),
            None => (device.margins()?, self.targets),
        };
        let predictions = forest.link.predict_columns(margins);
        let measure = |&metric: &Metric| Ok((metric, metric.measure(&predictions, targets, self.peers)?));
        Ok(Outcome { forest, rounds_run, metrics: self.settings.metrics.iter().map(measure).collect::<Result<_>>()? })
    }

    fn round(
        &self,
        device: &mut impl Device,
        round: usize,
        precision: Precision,
        budget: Budget,
    ) -> Result<Vec<(usize, Tree)>> {
        let Self { settings, features, criteria, peers, .. } = *self;
        let overflow = || {
            Error::new(format!("the numbers overflowed in round {}", round + 1))
                .help("scale down very large labels or weights, lower `eta`, or raise `lambda`")
        };
        let sample = RowSample::new(Key::new(settings.seed, Purpose::Rows).with(round as u64), settings.subsample);
        let by_worker = peers.gather(device.compute_derivatives(settings.loss(), sample)?)?;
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

/// The evaluation data, and the margins that some trees give it.
struct Evaluation<'a> {
    data: &'a Dataset,
    margins: Vec<Vec<f32>>,
}

impl<'a> Evaluation<'a> {
    fn new(device: &mut impl Device, data: &'a Dataset, forest: &Forest) -> Result<Self> {
        let mut margins = forest.base_margins(data.targets.rows());
        device.evaluate(&forest.trees, &data.features, &mut margins)?;
        Ok(Self { data, margins })
    }

    /// Early stopping's loss, once a round's `trees` are added.
    fn loss_with(&mut self, device: &mut impl Device, run: &Run<'_>, trees: &[(usize, Tree)]) -> Result<f64> {
        device.evaluate(trees, &self.data.features, &mut self.margins)?;
        let metric = *run.settings.metrics.last().expect("settings have a metric");
        let predictions = run.settings.objective.link().predict_columns(self.margins.clone());
        let score = metric.measure(&predictions, &self.data.targets, run.peers)?;
        Ok(if metric.ranks() { -score } else { score })
    }
}
