//! Cross-validates one setting, with early stopping on the folds' mean, and drops it once it is behind its rival.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::Tuner;
use super::problem::{Fold, Problem};
use crate::boost::{Budget, Criteria, Prepared, Run};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::metric::Metric;
use crate::model::add_trees;
use crate::peers::Alone;
use crate::settings::Settings;

/// Some folds' models, where their mean loss is least.
pub(super) struct Best {
    pub rounds: usize,
    losses: Vec<f64>,
}

impl Best {
    fn loss(&self) -> f64 {
        mean(&self.losses)
    }

    /// By more than the standard error of the folds' differences, since a setting that wins by chance is worse than
    /// the start, which suits most tables.
    fn clearly_beats(&self, other: &Self) -> bool {
        let gains = Vec::from_iter(other.losses.iter().zip(&self.losses).map(|(other, own)| other - own));
        let squares = Vec::from_iter(gains.iter().map(|gain| (gain - mean(&gains)) * (gain - mean(&gains))));
        mean(&gains) > (mean(&squares) / (gains.len() - 1).max(1) as f64).sqrt()
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// How a setting did on the folds that run first, and on all.
pub(super) struct Validation {
    early: Best,
    pub all: Best,
}

impl Validation {
    pub fn describe(&self, metric: Metric) -> String {
        let score = if metric.is_maximised() { -self.all.loss() } else { self.all.loss() };
        format!("{metric} {score:.5} after {} rounds", self.all.rounds)
    }
}

pub(super) struct Trial<'a> {
    problem: &'a Problem<'a>,
    settings: &'a Settings,
    criteria: Criteria,
    /// After how many rounds the folds are measured, and the first of those that may be chosen.
    stops: Vec<usize>,
    first_stop: usize,
}

impl<'a> Trial<'a> {
    pub fn new(problem: &'a Problem<'a>, settings: &'a Settings, rounds: RangeInclusive<usize>) -> Self {
        let next = |&round: &usize| (round < *rounds.end()).then(|| (round + 1 + round / 12).min(*rounds.end()));
        let stops: Vec<usize> = std::iter::successors(Some(1), next).collect();
        let first_stop = stops.partition_point(|stop| stop < rounds.start());

        let Tuner { features, directions, .. } = problem.tuner;
        Self { problem, settings, criteria: Criteria::new(settings, features, directions.to_vec()), stops, first_stop }
    }

    /// The best number of rounds on the folds that run first.
    pub fn pilot(&self) -> Result<usize> {
        Ok(self.boost(&mut self.start_all(self.problem.halves().0)?)?.rounds)
    }

    /// `None` unless it beats `rival`, first on some of the folds and then on all.
    pub fn validate(&self, rival: Option<&Validation>) -> Result<Option<Validation>> {
        let (first, later) = self.problem.halves();
        let mut fits = self.start_all(first)?;
        let early = self.boost(&mut fits)?;
        if rival.is_some_and(|rival| early.loss() >= rival.early.loss()) {
            return Ok(None);
        }
        fits.extend(self.start_all(later)?);
        let all = self.boost(&mut fits)?;
        Ok(rival.is_none_or(|rival| all.clearly_beats(&rival.all)).then_some(Validation { early, all }))
    }

    fn start_all(&self, folds: &'a [Fold]) -> Result<Vec<FoldFit<'_>>> {
        folds.iter().map(|fold| self.start(fold)).collect()
    }

    fn start(&self, fold: &'a Fold) -> Result<FoldFit<'_>> {
        let Tuner { features, simd, .. } = self.problem.tuner;
        let budget = Budget::new(features);
        let run = Run {
            settings: self.settings,
            features,
            criteria: &self.criteria,
            budget: Budget { kept: budget.kept / self.problem.folds(), ..budget },
            targets: &fold.targets,
            evaluation: None,
            rounds: 0,
            patience: None,
            peers: &Alone,
        };
        Ok(FoldFit {
            fold,
            prepared: run.prepare()?,
            run,
            device: Cpu::new(features, &fold.columns, &fold.targets, &fold.forest.base_margins(1).concat(), 0, simd),
            margins: fold.forest.base_margins(fold.validation.targets.rows()),
            losses: Vec::new(),
        })
    }

    /// Boosts `fits` in step until their mean loss has stopped falling.
    fn boost(&self, fits: &mut [FoldFit<'_>]) -> Result<Best> {
        let mut best = Best { rounds: self.stops[self.first_stop], losses: vec![f64::INFINITY; fits.len()] };
        for (stop, &rounds) in self.stops.iter().enumerate().skip(self.first_stop) {
            let losses: Vec<f64> = fits.par_iter_mut().map(|fit| fit.loss_at(stop, self)).collect::<Result<_>>()?;
            if mean(&losses) < best.loss() {
                best = Best { rounds, losses };
            } else if rounds >= best.rounds + best.rounds / 4 + 15 {
                break;
            }
        }
        Ok(best)
    }
}

/// One fold's model, as it grows. Its trees are not kept.
struct FoldFit<'a> {
    fold: &'a Fold,
    run: Run<'a>,
    prepared: Prepared,
    device: Cpu<'a>,
    /// Of the validation rows.
    margins: Vec<Vec<f32>>,
    /// At each stop so far.
    losses: Vec<f64>,
}

impl FoldFit<'_> {
    fn loss_at(&mut self, stop: usize, Trial { problem, stops, .. }: &Trial<'_>) -> Result<f64> {
        for next in self.losses.len()..=stop {
            let mut trees = Vec::new();
            for round in next.checked_sub(1).map_or(0, |last| stops[last])..stops[next] {
                problem.peers.check_in()?;
                trees.extend(self.run.round(&mut self.device, round, &self.prepared)?);
            }
            problem.spend_on(&trees);
            add_trees(&trees, &self.fold.validation.features, &mut self.margins);
            self.losses.push(self.fold.loss(problem.metric, self.margins.clone())?);
        }
        Ok(self.losses[stop])
    }
}
