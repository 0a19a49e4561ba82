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

/// With several classes: each against the rest, weighted by its size.
pub(super) fn area(metric: Metric, predictions: &[Vec<f32>], targets: &Targets, peers: &dyn Peers) -> Result<f64> {
    let scale = Scale::new(peers.largest(heaviest(targets).abs().into())?, peers.count(targets.rows())?);
    let (mut weighted_area, mut total) = (0.0, 0.0);
    for (class, scores) in predictions.iter().enumerate() {
        let truth = |label: f32| if predictions.len() == 1 { label } else { f32::from(label == class as f32) };
        let ties = take_own_range(rank(scores, targets, truth, scale), peers)?;
        let (area, positives) = integrate(metric, &ties, scale, peers)?;
        if positives > 0.0 {
            weighted_area += area * positives;
            total += positives;
        }
    }
    Ok(weighted_area / total)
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

/// The area under the curve, and the weight of the positives.
fn integrate(metric: Metric, ranking: &Ranking, scale: Scale, peers: &dyn Peers) -> Result<(f64, f64)> {
    let add = |[positives, negatives]: [i64; 2], more: [i64; 2]| [positives + more[0], negatives + more[1]];
    let weights = |tie: &Tie| [tie.positives, tie.negatives];
    let by_chunk: Vec<[i64; 2]> = ranking.par_iter().map(|ties| ties.iter().map(weights).fold([0; 2], add)).collect();
    let by_worker = peers.gather(by_chunk.iter().copied().fold([0; 2], add))?;
    let before = |rank: usize| by_worker[..rank].iter().copied().fold([0; 2], add);

    let starts = by_chunk.iter().scan(before(peers.rank()), |so_far, &own| Some(replace(so_far, add(*so_far, own))));
    let strips = |(ties, mut so_far): (&Vec<Tie>, [i64; 2])| {
        let strip = |tie| {
            let from = so_far.map(|weight| scale.restore(weight));
            so_far = add(so_far, weights(tie));
            strip(metric, from, so_far.map(|weight| scale.restore(weight)))
        };
        ties.iter().map(strip).collect()
    };
    let strips: Vec<Vec<f64>> = ranking.par_iter().zip(starts.collect::<Vec<_>>()).map(strips).collect();
    let area = peers.add_in_order(strips.iter().flatten().copied())?;
    let [positives, negatives] = before(peers.workers()).map(|weight| scale.restore(weight));
    Ok((area / if metric == Metric::Auc { positives * negatives } else { positives }, positives))
}

/// The area between two points of the curve, each given as the weights of its true and its false positives.
fn strip(metric: Metric, [true_before, false_before]: [f64; 2], [true_after, false_after]: [f64; 2]) -> f64 {
    let (true_gain, false_gain) = (true_after - true_before, false_after - false_before);
    if metric == Metric::Auc {
        return false_gain * (true_before + true_gain / 2.0);
    } else if true_gain <= 0.0 {
        return 0.0;
    }
    // Within a tie both counts grow in step, so precision is t / (slope t + intercept): integrate that.
    let slope = 1.0 + false_gain / true_gain;
    let before = true_before + false_before;
    let intercept = before - slope * true_before;
    let bend = if before > 0.0 { intercept / slope * ln(1.0 + (true_gain + false_gain) / before) } else { 0.0 };
    (true_gain - bend) / slope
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
