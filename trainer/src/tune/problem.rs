//! What all trials share: the folds of the sample, and the budget.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Tuner;
use super::work::Cost;
use crate::bins::Column;
use crate::boost::base_scores;
use crate::data::{Dataset, Targets, assign_folds};
use crate::error::Result;
use crate::metric::Metric;
use crate::model::{Forest, Tree};
use crate::peers::{Alone, Peers};

const FOLDS: u64 = 5;
/// No further fold is used once this many rows are validated on.
const VALIDATION_ROWS: usize = 5000;
const EARLY_FOLDS: usize = 2;

/// The folds, binned once for all trials.
pub(super) struct Problem<'a> {
    pub tuner: Tuner<'a>,
    folds: Vec<Fold>,
    pub metric: Metric,
    cost: Cost,
    spent: AtomicU64,
    /// Only to show that this worker is not stuck.
    pub peers: &'a dyn Peers,
}

pub(super) struct Fold {
    pub columns: Vec<Column>,
    pub targets: Targets,
    pub validation: Dataset,
    /// Without trees.
    pub forest: Forest,
}

impl<'a> Problem<'a> {
    /// Folds on which nothing can be learnt or measured are left out.
    pub fn new(tuner: Tuner<'a>, sample: Dataset, peers: &'a dyn Peers) -> Result<Self> {
        let Tuner { settings, features, outputs, classes, .. } = tuner;
        let metric = tuner.metric();
        let fold_of = assign_folds(&sample.targets, FOLDS, classes, settings.seed, &Alone)?;
        let (mut folds, mut validated) = (Vec::new(), 0);
        for fold in 0..FOLDS {
            let select = |is_in| sample.select(&Vec::from_iter(fold_of.iter().map(|&own| (own == fold) == is_in)));
            let has_weight = |targets: &Targets| (0..targets.rows()).any(|row| targets.weight(row) > 0.0);
            if validated >= VALIDATION_ROWS {
                break;
            }
            let (Dataset { features: values, targets }, mut validation) = (select(false), select(true));
            if !has_weight(&targets) || !has_weight(&validation.targets) {
                continue;
            }
            // Or the metric would work against `scale_pos_weight`.
            let (own, loss) = (&mut validation.targets, settings.loss());
            own.weights = Some((0..own.rows()).map(|row| loss.weight(own.labels[row], own.weight(row))).collect());
            let forest = Forest::new(settings.objective.link(), base_scores(&targets, outputs, settings, &Alone)?);
            let fold = Fold { columns: Column::assign_all(values, features, peers)?, targets, validation, forest };
            if fold.loss(metric, fold.forest.base_margins(fold.validation.targets.rows()))?.is_finite() {
                validated += fold.validation.targets.rows();
                folds.push(fold);
            }
        }
        let cost = Cost::new(folds.first().map_or(0, |fold| fold.targets.rows()), features);
        Ok(Self { tuner, folds, metric, cost, spent: AtomicU64::new(0), peers })
    }

    pub fn folds(&self) -> usize {
        self.folds.len()
    }

    pub fn keep_folds(&mut self, count: usize) {
        self.folds.truncate(count);
    }

    /// Those that a fold is trained on.
    pub fn training_rows(&self) -> usize {
        self.folds.iter().map(|fold| fold.targets.rows()).sum::<usize>() / self.folds.len()
    }

    /// The folds that a trial starts with, and those that it must earn.
    pub fn halves(&self) -> (&[Fold], &[Fold]) {
        self.folds.split_at(self.folds.len().div_ceil(2).min(EARLY_FOLDS))
    }

    pub fn has_budget(&self) -> bool {
        self.spent.load(Ordering::Relaxed) < self.cost.budget(self.tuner.outputs)
    }

    pub fn spend_on(&self, trees: &[(usize, Tree)]) {
        let work = trees.iter().map(|(_, tree)| self.cost.of_tree(tree.nodes.len())).sum();
        self.spent.fetch_add(work, Ordering::Relaxed);
    }
}

impl Fold {
    /// Lower is better.
    pub fn loss(&self, metric: Metric, margins: Vec<Vec<f32>>) -> Result<f64> {
        let score = metric.measure(&self.forest.link.predict_columns(margins), &self.validation.targets, &Alone)?;
        Ok(if metric.is_maximised() { -score } else { score })
    }
}
