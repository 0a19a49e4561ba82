//! The boosting loop: derivatives, a tree for each output, and evaluation, round after round.

mod base;
mod device;
mod grow;
mod median;
mod split;

pub(crate) use base::base_scores;
pub(crate) use device::{Branch, Device, NodeId};
pub(crate) use grow::Budget;
pub(crate) use split::{CATEGORY_PRIOR, Criteria, LEAST_GAIN, Query, Rules, Split, Test};

use crate::bins::FeatureBins;
use crate::data::{Dataset, Targets};
use crate::error::{Error, Result};
use crate::fixed::{Scale, Scales};
use crate::metric::Metric;
use crate::model::{Forest, Tree};
use crate::peers::Peers;
use crate::random::{Key, Purpose, RowSample};
use crate::settings::Settings;
use grow::{Grower, TreePlan};

/// One worker's view of a training run.
pub(crate) struct Run<'a> {
    pub settings: &'a Settings,
    pub features: &'a [FeatureBins],
    pub criteria: &'a Criteria,
    pub budget: Budget,
    pub base_scores: &'a [f32],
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

impl Run<'_> {
    /// `device` holds the training rows at their base margins. `on_round` hears of each round's end.
    pub fn boost(&self, device: &mut impl Device, on_round: &mut dyn FnMut(usize)) -> Result<Outcome> {
        let mut forest = Forest::new(self.settings.objective.link(), self.base_scores.to_vec());
        let mut watch = self.evaluation.zip(self.patience).map(|(data, patience)| Watch {
            margins: forest.margins(&data.features),
            data,
            patience,
            best: None,
        });
        let all_rows = self.peers.count(self.targets.rows())?;
        let mut rounds_run = 0;
        while rounds_run < self.rounds && !watch.as_ref().is_some_and(|watch| watch.is_spent(rounds_run)) {
            let trees = self.round(device, rounds_run, all_rows)?;
            rounds_run += 1;
            if let Some(watch) = &mut watch {
                watch.observe(self, &trees, rounds_run)?;
            }
            forest.trees.extend(trees.into_iter().enumerate());
            on_round(rounds_run);
        }
        if let Some(Watch { best: Some((round, _)), .. }) = watch {
            forest.trees.truncate(round * self.base_scores.len());
        }

        let (margins, targets) = match self.evaluation {
            Some(data) => (forest.margins(&data.features), &data.targets),
            None => (device.margins()?, self.targets),
        };
        let predictions = forest.link.predict_columns(margins);
        let measure = |&metric: &Metric| Ok((metric, metric.measure(&predictions, targets, self.peers)?));
        Ok(Outcome { forest, rounds_run, metrics: self.settings.metrics.iter().map(measure).collect::<Result<_>>()? })
    }

    fn round(&self, device: &mut impl Device, round: usize, all_rows: u64) -> Result<Vec<Tree>> {
        let Self { settings, features, criteria, budget, peers, .. } = *self;
        let overflow = || {
            Error::new(format!("the numbers overflowed in round {}", round + 1))
                .help("scale down very large labels or weights, lower `eta`, or raise `lambda`")
        };
        let sample = RowSample::new(Key::new(settings.seed, Purpose::Rows).with(round as u64), settings.subsample);
        let magnitudes = device.compute_derivatives(settings.loss(), sample)?;
        let mut trees = Vec::new();
        for (output, largest) in magnitudes.iter().enumerate() {
            let scale = |own: f32| match peers.largest(own.into())? {
                largest if largest.is_finite() => Ok(Scale::new(largest, all_rows)),
                _ => Err(overflow()),
            };
            let scales = Scales { gradient: scale(largest.gradient)?, hessian: scale(largest.hessian)? };
            device.start_tree(output, scales)?;
            let index = (round * magnitudes.len() + output) as u64;
            let tree = Grower::grow(
                device,
                peers,
                TreePlan { index, settings, features, rules: Rules { criteria, scales }, budget },
            )?;
            if !tree.nodes.iter().all(|node| node.value.is_finite() && node.hessian.is_finite()) {
                return Err(overflow());
            }
            trees.push(tree);
        }
        Ok(trees)
    }
}

/// Early stopping's view of the evaluation data.
struct Watch<'a> {
    data: &'a Dataset,
    margins: Vec<Vec<f32>>,
    patience: usize,
    /// The number of rounds with the least loss so far, and that loss.
    best: Option<(usize, f64)>,
}

impl Watch<'_> {
    fn observe(&mut self, run: &Run<'_>, trees: &[Tree], rounds: usize) -> Result<()> {
        for (tree, margins) in trees.iter().zip(&mut self.margins) {
            tree.add_to(margins, &self.data.features);
        }
        let metric = *run.settings.metrics.last().expect("settings have a metric");
        let predictions = run.settings.objective.link().predict_columns(self.margins.clone());
        let score = metric.measure(&predictions, &self.data.targets, run.peers)?;
        let loss = if metric.ranks() { -score } else { score };
        if self.best.is_none_or(|(_, least)| loss < least) {
            self.best = Some((rounds, loss));
        }
        Ok(())
    }

    fn is_spent(&self, rounds: usize) -> bool {
        self.best.is_some_and(|(best, _)| rounds - best >= self.patience)
    }
}
