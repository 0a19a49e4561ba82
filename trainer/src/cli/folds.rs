//! Cross-validation: a model for each fold, measured on the rows that it did not see.
//!
//! With `--tune`, each fold is tuned on its own training rows, so that the rows it is measured on choose nothing.

use super::fit::{Fit, Fitter};
use crate::data::{Dataset, assign_folds};
use crate::error::{Error, Result};
use crate::input::select;
use crate::metric::Metric;
use crate::{bins, progress};

pub(super) struct Folds {
    /// For each metric, its value in each fold.
    pub scores: Vec<(Metric, Vec<f64>)>,
    /// The mean number of rounds that the folds' models kept, besides an earlier model's.
    pub rounds: usize,
}

impl Folds {
    pub fn run(fitter: &Fitter<'_>, data: &Dataset, count: u32, rounds: Option<usize>) -> Result<Self> {
        let Fitter { args, settings, task, peers, .. } = *fitter;
        let folds = assign_folds(&data.targets, count.into(), task.classes(settings), settings.seed, peers)?;
        let rows_of =
            |fold: u32, is_in: bool| Vec::from_iter(folds.iter().map(|&own| (own == u64::from(fold)) == is_in));
        for fold in 0..count {
            let labels = select(&data.targets.labels, &rows_of(fold, true));
            let extremes = [f32::min, f32::max].map(|pick| labels.iter().copied().reduce(pick));
            let shares = peers.concatenate(&Vec::from_iter(extremes.into_iter().flatten()))?;
            let needs_two = settings.metrics.iter().any(|metric| metric.is_area());
            if shares.first().is_none_or(|first| needs_two && shares.iter().all(|label| label == first)) {
                let content = if shares.is_empty() { "no rows" } else { "only one class" };
                return Err(
                    Error::new(format!("fold {} of {count} would have {content}", fold + 1)).help("lower --folds")
                );
            }
        }

        let (mut scores, mut kept): (Vec<_>, _) =
            (settings.metrics.iter().map(|&metric| (metric, Vec::new())).collect(), 0);
        for fold in 0..count {
            progress::say(format_args!("Fold {} of {count}", fold + 1));
            let (training, evaluation) = (data.select(&rows_of(fold, false)), data.select(&rows_of(fold, true)));
            let features = bins::choose(&training.features, &task.schema, settings, peers)?;
            let checkpoint_folder = args
                .checkpoint
                .as_ref()
                .map(|folder| format!("{}/fold-{}-of-{count}", folder.trim_end_matches('/'), fold + 1));
            let outcome = fitter
                .fit(Fit { training, features, evaluation: Some(&evaluation), rounds, checkpoint_folder })?
                .outcome;
            scores.iter_mut().zip(outcome.metrics).for_each(|((_, values), (_, value))| values.push(value));
            kept += outcome.forest.rounds() - fitter.earlier_rounds();
        }
        progress::say("All rows");
        Ok(Self { scores, rounds: kept.div_ceil(count as usize) })
    }

    pub fn means(&self) -> Vec<(Metric, f64)> {
        self.scores.iter().map(|(metric, values)| (*metric, mean(values.iter().copied()))).collect()
    }

    /// The standard deviations over the folds, as XGBoost's `cv` gives them.
    pub fn spreads(&self) -> Vec<(Metric, f64)> {
        let spread = |((metric, values), (_, centre)): (&(Metric, Vec<f64>), (Metric, f64))| {
            (*metric, mean(values.iter().map(|value| (value - centre).powi(2))).sqrt())
        };
        self.scores.iter().zip(self.means()).map(spread).collect()
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}
