//! Brings the rows' hessians to the scale that `min_child_weight` and `lambda` are meant for: about 1 a row.

use super::base::quantile;
use crate::data::Targets;
use crate::error::Result;
use crate::objective::Objective;
use crate::peers::Peers;
use crate::settings::Settings;
use crate::{fixed, progress};

/// Below this mean, the default penalties allow few splits or none.
const MIN_MEAN_WEIGHT: f64 = 0.1;

/// Multiplies all weights by one factor, which changes no metric.
///
/// Returns the mean of the weights as they came, unless the factor holds only for the default penalties.
pub(crate) fn scale_weights(targets: &mut Targets, settings: &Settings, peers: &dyn Peers) -> Result<Option<f64>> {
    let (rows, total) = match &targets.weights {
        Some(weights) => (
            peers.count(weights.iter().filter(|&&weight| weight > 0.0).count())?,
            fixed::sum(peers, weights.len(), |row| weights[row].into())?,
        ),
        None => (1, 1.0),
    };
    let for_small = for_small_weights(rows, total, settings);
    let factor = for_small * for_large_residuals(targets, settings, peers)? * for_tails(settings);
    if factor != 1.0 {
        targets.weights =
            Some((0..targets.rows()).map(|row| (f64::from(targets.weight(row)) * factor) as f32).collect());
    }
    Ok((for_small == 1.0).then(|| total / rows as f64))
}

/// `rows` have a weight above 0, and `total` is their sum.
fn for_small_weights(rows: u64, total: f64, settings: &Settings) -> f64 {
    if total >= MIN_MEAN_WEIGHT * rows as f64 {
        return 1.0;
    }
    let (total_shown, least) = (format!("{total:.2e}").parse().unwrap_or(total), settings.min_child_weight);
    let finding = format!("the weights of {rows} rows sum to only {total_shown}, and `min_child_weight` is {least}");
    if settings.has_default_penalties() {
        progress::note(format_args!("{finding}, so they are scaled to a mean of 1"));
        return rows as f64 / total;
    }
    progress::note(format_args!("{finding}; it, `lambda`, `alpha` and `gamma` count in the weights as they are"));
    1.0
}

/// The pseudo-Huber loss's hessian falls as the residual grows, so labels in the thousands would fill no leaf.
fn for_large_residuals(targets: &Targets, settings: &Settings, peers: &dyn Peers) -> Result<f64> {
    if settings.objective != Objective::PseudoHuber {
        return Ok(1.0);
    }
    let median = quantile(targets, |label| label, 0.5, peers)? as f32;
    let ratio = quantile(targets, |label| (label - median).abs(), 0.5, peers)? / f64::from(settings.loss().shape);
    Ok((1.0 + ratio * ratio).sqrt())
}

/// A leaf's quantile rests on the rows beyond it, and with none it is an outlier. So the rows that put two there weigh 1.
fn for_tails(settings: &Settings) -> f64 {
    let share = f64::from(settings.loss().shape);
    if settings.objective == Objective::Quantile { share.min(1.0 - share) / 2.0 } else { 1.0 }
}
