//! The prediction that boosting starts from.

use rayon::prelude::*;

use super::quantile::weighted_quantiles;
use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{self, Scale};
use crate::math::ln;
use crate::objective::Objective;
use crate::peers::Peers;
use crate::settings::Settings;

/// Keeps the margin finite for a class without rows, or for counts that are all zero.
const MIN_MEAN: f64 = 1e-7;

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
        Objective::Logistic | Objective::RegLogistic => vec![mean(&|label| label)?.clamp(MIN_MEAN, 1.0 - MIN_MEAN)],
        Objective::Poisson | Objective::Tweedie => vec![mean(&|label| label)?.max(MIN_MEAN)],
        Objective::Gamma => vec![mean(&|label| label)?.max(f32::MIN_POSITIVE.into())],
        Objective::AbsoluteError | Objective::Quantile | Objective::PseudoHuber => {
            vec![quantile(targets, |label| label, loss.leaf_quantile().unwrap_or(0.5), peers)?]
        }
        Objective::RankNdcg | Objective::RankPairwise => vec![0.0],
        Objective::Softprob | Objective::Softmax => {
            let log_share = |class| Ok(ln(mean(&|label| f32::from(label == class as f32))?.max(MIN_MEAN)));
            let logs = (0..outputs).map(log_share).collect::<Result<Vec<f64>>>()?;
            let centre = logs.iter().sum::<f64>() / outputs as f64;
            logs.iter().map(|log| log - centre).collect()
        }
    };
    Ok(scores.into_iter().map(|score| score as f32).collect())
}

/// The weighted `share` quantile of `term` over all workers' labels.
pub(super) fn quantile(
    targets: &Targets,
    term: impl Fn(f32) -> f32 + Sync,
    share: f32,
    peers: &dyn Peers,
) -> Result<f64> {
    let rows = targets.rows();
    let values = (0..rows).into_par_iter().map(|row| (term(targets.labels[row]), targets.weight(row)));
    let lists: Vec<Vec<_>> = values.chunks(1 << 16).collect();
    let heaviest = peers.largest((0..rows).map(|row| targets.weight(row)).fold(0.0, f32::max).into())?;
    // A worker without rows still takes part.
    let lists = if lists.is_empty() { vec![Vec::new()] } else { lists };
    let (groups, scale) = (vec![0; lists.len()], Scale::new(heaviest, peers.count(rows)?));
    Ok(weighted_quantiles(lists, &groups, share, scale, peers)?[&0])
}
