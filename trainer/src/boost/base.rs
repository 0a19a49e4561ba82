//! The prediction that boosting starts from.

use rayon::prelude::*;

use super::median::weighted_medians;
use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{self, Scale};
use crate::math::ln;
use crate::objective::Objective;
use crate::peers::Peers;
use crate::settings::Settings;

/// Keeps the margin finite for a class without rows, or for counts that are all zero.
const LEAST_MEAN: f64 = 1e-7;

/// The `base_score` of each output: the parameter, or else the best constant prediction.
pub(crate) fn base_scores(
    targets: &Targets,
    outputs: usize,
    settings: &Settings,
    peers: &dyn Peers,
) -> Result<Vec<f32>> {
    if let Some(score) = settings.base_score {
        return Ok(vec![score; outputs]);
    }
    let (rows, loss) = (targets.rows(), settings.loss());
    let weight = |row: usize| f64::from(loss.weight(targets.labels[row], targets.weight(row)));
    let total_weight = fixed::sum(peers, rows, weight)?;
    let mean = |term: &(dyn Fn(f32) -> f32 + Sync)| {
        fixed::sum(peers, rows, |row| f64::from(term(targets.labels[row])) * weight(row)).map(|sum| sum / total_weight)
    };
    let scores = match settings.objective {
        Objective::SquaredError => vec![mean(&|label| label)?],
        Objective::Logistic => vec![mean(&|label| label)?.clamp(LEAST_MEAN, 1.0 - LEAST_MEAN)],
        Objective::Poisson => vec![mean(&|label| label)?.max(LEAST_MEAN)],
        Objective::AbsoluteError => {
            let labels = (0..rows).into_par_iter().map(|row| (targets.labels[row], targets.weight(row)));
            let lists: Vec<Vec<_>> = labels.chunks(1 << 16).collect();
            let heaviest = peers.largest((0..rows).map(weight).fold(0.0, f64::max))?;
            // A worker without rows still takes part.
            let lists = if lists.is_empty() { vec![Vec::new()] } else { lists };
            let (groups, scale) = (vec![0; lists.len()], Scale::new(heaviest, peers.count(rows)?));
            weighted_medians(lists, &groups, scale, peers)?.into_values().collect()
        }
        Objective::Softprob => {
            let log_share = |class| Ok(ln(mean(&|label| f32::from(label == class as f32))?.max(LEAST_MEAN)));
            let logs = (0..outputs).map(log_share).collect::<Result<Vec<f64>>>()?;
            let centre = logs.iter().sum::<f64>() / outputs as f64;
            logs.iter().map(|log| log - centre).collect()
        }
    };
    Ok(scores.into_iter().map(|score| score as f32).collect())
}
