//! Areas under the ROC and precision-recall curves, which need all rows in the order of their scores.
//!
//! No worker sees all rows. Each gets one range of the scores, and measures the piece of the curve over it.

use std::mem::replace;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::Metric;
use crate::data::Targets;
use crate::error::Result;
use crate::fixed::Scale;
use crate::math::ln;
use crate::peers::Peers;

/// How many of its scores each worker shows, for the ranges to be chosen from.
const SAMPLES: usize = 64;
/// About how many rows a thread takes at a time.
const CHUNK_ROWS: usize = 1 << 14;

/// Rows with one score, and their weights in fixed point.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tie {
    /// The higher the score, the lower.
    key: u64,
    positives: i64,
    negatives: i64,
}

/// Ties from the highest score down, in chunks for the threads to share.
type Ranking = Vec<Vec<Tie>>;

/// One class's curve. It is all integers, in the weights' fixed point, so it does not depend on the order of summing.
pub(crate) struct Curve {
    /// Under ROC: twice the area, times both totals. Under precision and recall: the area times the positives.
    pub area: u128,
    pub positives: i64,
    pub negatives: i64,
}

impl Curve {
    /// With several classes: each against the rest, weighted by its size.
    pub fn mean_area(metric: Metric, classes: impl Iterator<Item = Result<Self>>) -> Result<f64> {
        let (mut weighted_area, mut total) = (0.0, 0.0);
        for curve in classes {
            let Self { area, positives, negatives } = curve?;
            let whole = positives as u128 * if metric == Metric::Auc { 2 * negatives as u128 } else { 1 };
            if positives > 0 {
                weighted_area += area as f64 / whole as f64 * positives as f64;
                total += positives as f64;
            }
        }
        Ok(weighted_area / total)
    }
}

pub(crate) fn weight_scale(targets: &Targets, peers: &dyn Peers) -> Result<Scale> {
    Ok(Scale::new(peers.largest(heaviest(targets).abs().into())?, peers.count(targets.rows())?))
}

pub(super) fn area(metric: Metric, predictions: &[Vec<f32>], targets: &Targets, peers: &dyn Peers) -> Result<f64> {
    let scale = weight_scale(targets, peers)?;
    let of_class = |(class, scores): (usize, &Vec<f32>)| {
        let truth = |label: f32| if predictions.len() == 1 { label } else { f32::from(label == class as f32) };
        integrate(metric, &take_own_range(rank(scores, targets, truth, scale), peers)?, peers)
    };
    Curve::mean_area(metric, predictions.iter().enumerate().map(of_class))
}

/// The rates of false and of true positives among this worker's rows, at up to about `points` thresholds.
/// `None` unless both kinds are there.
pub(super) fn roc(
    scores: &[f32],
    targets: &Targets,
    truth: impl Fn(f32) -> f32 + Sync,
    points: usize,
) -> Option<Vec<[f64; 2]>> {
    let ties = rank(scores, targets, truth, Scale::new(heaviest(targets).into(), targets.rows() as u64)).concat();
    let add = |[negatives, positives]: [i64; 2], tie: &Tie| [negatives + tie.negatives, positives + tie.positives];
    let totals = Some(ties.iter().fold([0; 2], add)).filter(|totals| totals.iter().all(|&total| total > 0))?;
    let rates = |weights: [i64; 2]| [0, 1].map(|axis| weights[axis] as f64 / totals[axis] as f64);
    let stretch = |weights| (rates(weights).iter().sum::<f64>() / 2.0 * points as f64) as usize;

    let (mut curve, mut before) = (vec![[0.0; 2]], [0; 2]);
    for tie in &ties {
        let after = add(before, tie);
        if stretch(after) > stretch(before) {
            // A tie that spans several stretches is a straight line, which starts at a corner.
            curve.extend((stretch(after) > stretch(before) + 1).then(|| rates(before)));
            curve.push(rates(after));
        }
        before = after;
    }
    curve.dedup();
    Some(curve)
}

fn heaviest(targets: &Targets) -> f32 {
    match &targets.weights {
        Some(weights) => weights.iter().copied().fold(0.0, f32::max),
        None => f32::from(targets.rows() > 0),
    }
}

/// Ranks this worker's rows.
fn rank(scores: &[f32], targets: &Targets, truth: impl Fn(f32) -> f32 + Sync, scale: Scale) -> Ranking {
    // Scores are probabilities, so their bits sort as they do.
    let entry = |(row, score): (usize, &f32)| u64::from(!score.to_bits()) << 32 | row as u64;
    let mut ranked: Vec<u64> = scores.par_iter().enumerate().with_min_len(CHUNK_ROWS).map(entry).collect();
    // By score alone, so that the sort has nothing to do within a tie.
    ranked.par_sort_unstable_by_key(|entry| entry >> 32);

    let (mut chunks, mut rest) = (Vec::new(), &ranked[..]);
    while let Some(last) = rest.get(CHUNK_ROWS).or(rest.last()) {
        let chunk;
        (chunk, rest) = rest.split_at(rest.partition_point(|entry| entry >> 32 <= last >> 32));
        chunks.push(chunk);
    }
    let tie = |&entry: &u64| {
        let row = entry as u32 as usize;
        let (weight, truth) = (f64::from(targets.weight(row)), f64::from(truth(targets.labels[row])));
        Tie {
            key: entry >> 32,
            positives: scale.quantise(weight * truth),
            negatives: scale.quantise(weight * (1.0 - truth)),
        }
    };
    chunks.into_par_iter().map(|chunk| merge(chunk.iter().map(tie))).collect()
}

fn merge(sorted: impl IntoIterator<Item = Tie>) -> Vec<Tie> {
    let mut ties: Vec<Tie> = Vec::new();
    for tie in sorted {
        match ties.last_mut().filter(|last| last.key == tie.key) {
            Some(last) => {
                (last.positives, last.negatives) = (last.positives + tie.positives, last.negatives + tie.negatives)
            }
            None => ties.push(tie),
        }
    }
    ties
}

/// Trades this worker's ties for all workers' ties in one range of the scores. The ranges follow the ranks.
fn take_own_range(ranking: Ranking, peers: &dyn Peers) -> Result<Ranking> {
    if peers.is_alone() {
        return Ok(ranking);
    }
    let ties: Vec<Tie> = ranking.into_iter().flatten().collect();
    let shown: Vec<u64> = ties.iter().step_by(ties.len().div_ceil(SAMPLES).max(1)).map(|tie| tie.key).collect();
    let mut sample = peers.concatenate(&shown)?;
    sample.sort_unstable();
    let start = |rank: usize| match sample.get(sample.len() * rank / peers.workers()) {
        Some(&first) => ties.partition_point(|tie| tie.key < first),
        None => ties.len(),
    };
    let ranges: Vec<&[Tie]> = (0..peers.workers()).map(|rank| &ties[start(rank)..start(rank + 1)]).collect();
    let mut own = peers.deal(&ranges)?;
    // The stable sort merges runs that are already in order.
    own.sort_by_key(|tie| tie.key);
    Ok(vec![merge(own)])
}

fn integrate(metric: Metric, ranking: &Ranking, peers: &dyn Peers) -> Result<Curve> {
    let add = |[positives, negatives]: [i64; 2], more: [i64; 2]| [positives + more[0], negatives + more[1]];
    let weights = |tie: &Tie| [tie.positives, tie.negatives];
    let by_chunk: Vec<[i64; 2]> = ranking.par_iter().map(|ties| ties.iter().map(weights).fold([0; 2], add)).collect();
    let by_worker = peers.gather(by_chunk.iter().copied().fold([0; 2], add))?;
    let before = |rank: usize| by_worker[..rank].iter().copied().fold([0; 2], add);

    let starts = by_chunk.iter().scan(before(peers.rank()), |so_far, &own| Some(replace(so_far, add(*so_far, own))));
    let strips = |(ties, mut so_far): (&Vec<Tie>, [i64; 2])| {
        let strip = |tie| {
            let after = add(so_far, weights(tie));
            strip(metric, replace(&mut so_far, after), after)
        };
        ties.iter().map(strip).fold(0, u128::wrapping_add)
    };
    let own = ranking.par_iter().zip(starts.collect::<Vec<_>>()).map(strips).reduce(|| 0, u128::wrapping_add);
    let [positives, negatives] = before(peers.workers());
    Ok(Curve { area: peers.concatenate(&[own])?.into_iter().fold(0, u128::wrapping_add), positives, negatives })
}

/// The area between two points of the curve, each given as the weights of its true and its false positives.
fn strip(metric: Metric, [true_before, false_before]: [i64; 2], [true_after, false_after]: [i64; 2]) -> u128 {
    if metric == Metric::Auc {
        return (false_after - false_before) as u128 * (true_before as u128 + true_after as u128);
    } else if true_after == true_before {
        return 0;
    }
    // Within a tie both counts grow in step, so precision is t / (slope t + intercept): integrate that.
    let (true_gain, false_gain) = ((true_after - true_before) as f64, (false_after - false_before) as f64);
    let slope = 1.0 + false_gain / true_gain;
    let seen = (true_before + false_before) as f64;
    let intercept = seen - slope * true_before as f64;
    let bend = if seen > 0.0 { intercept / slope * ln(1.0 + (true_gain + false_gain) / seen) } else { 0.0 };
    (((true_gain - bend) / slope).round_ties_even() as u64).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::Alone;

    #[test]
    fn ties_that_span_chunks_count_half() {
        const ROWS: usize = 5 * CHUNK_ROWS;
        for levels in [1, 3, 1000, ROWS] {
            let mut random = fastrand::Rng::with_seed(1);
            let steps: Vec<usize> = (0..ROWS).map(|_| random.usize(..levels)).collect();
            let labels: Vec<f32> = steps.iter().map(|&step| f32::from(random.usize(..2 * levels) <= step)).collect();

            let mut counts = vec![[0.0; 2]; levels];
            steps.iter().zip(&labels).for_each(|(&step, &label)| counts[step][label as usize] += 1.0);
            let (mut wins, mut negatives, mut positives) = (0.0, 0.0, 0.0);
            for [tied_negatives, tied_positives] in counts {
                wins += tied_positives * (negatives + tied_negatives / 2.0);
                (negatives, positives) = (negatives + tied_negatives, positives + tied_positives);
            }

            let scores = steps.iter().map(|&step| step as f32 / levels as f32).collect();
            let auc = area(Metric::Auc, &[scores], &Targets { labels, ..Targets::default() }, &Alone).unwrap();
            assert!((auc - wins / (positives * negatives)).abs() < 1e-12, "{levels} levels: {auc}");
        }
    }
}
