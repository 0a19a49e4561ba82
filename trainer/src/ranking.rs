//! Learning to rank: LambdaMART's derivatives, and the metrics of a ranking.
//!
//! A query's rows may be anywhere in the table. Each query belongs to one worker, by its hash, which is sent those rows'
//! scores in the table's order. So no result depends on how the rows are divided.

use std::f64::consts::LN_2;
use std::ops::Range;

use bytemuck::Pod;
use rayon::prelude::*;

use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{self, Derivatives};
use crate::math::{exp, ln, sigmoid};
use crate::objective::{Loss, Objective};
use crate::peers::{Peers, out_of_step};
use crate::random::RowSample;

/// A label's gain doubles with each step, so XGBoost takes no more either.
pub(crate) const MAX_RELEVANCE: f32 = 31.0;

pub(crate) struct Queries {
    /// For each worker, this one's rows that belong to its queries.
    sent: Vec<Vec<u32>>,
    /// How many rows each worker sends to this one.
    received: Vec<usize>,
    /// The received rows, query by query.
    order: Vec<u32>,
    /// In that order.
    labels: Vec<f32>,
    queries: Vec<Query>,
    /// By rank.
    discounts: Vec<f64>,
    first_row: u64,
}

struct Query {
    rows: Range<usize>,
    /// The mean of its rows'.
    weight: f64,
}

impl Queries {
    pub fn new(targets: &Targets, peers: &dyn Peers) -> Result<Self> {
        let groups = targets.groups.as_deref().expect("a ranking has groups");
        let mut sent = vec![Vec::new(); peers.workers()];
        groups
            .iter()
            .zip(0..)
            .for_each(|(&group, row)| sent[(group as u64 % peers.workers() as u64) as usize].push(row));
        let counts = peers.gather(sent.iter().map(Vec::len).collect::<Vec<_>>())?;
        let received = counts.iter().map(|counts| counts.get(peers.rank()).copied().unwrap_or(0)).collect();
        let first_row = peers.first_row(targets.rows())?;
        let mut all = Self {
            sent,
            received,
            order: Vec::new(),
            labels: Vec::new(),
            queries: Vec::new(),
            discounts: Vec::new(),
            first_row,
        };

        let keys = all.deal(|row| groups[row], peers)?;
        all.order = (0..keys.len() as u32).collect();
        all.order.par_sort_by_key(|&row| keys[row as usize]);
        all.labels = all.collect(|row| targets.labels[row], peers)?;
        let weights = all.collect(|row| targets.weight(row), peers)?;
        for rows in all.order.chunk_by(|&a, &b| keys[a as usize] == keys[b as usize]) {
            let start = all.queries.last().map_or(0, |previous| previous.rows.end);
            let rows = start..start + rows.len();
            let weight = weights[rows.clone()].iter().copied().map(f64::from).sum::<f64>() / rows.len() as f64;
            all.queries.push(Query { rows, weight });
        }
        let longest = all.queries.iter().map(|query| query.rows.len()).max().unwrap_or(0);
        all.discounts = (0..longest).map(|rank| LN_2 / ln(rank as f64 + 2.0)).collect();
        Ok(all)
    }

    /// Sends each row's value to its query's worker, and returns those that come here.
    fn deal<T: Pod>(&self, value: impl Fn(usize) -> T, peers: &dyn Peers) -> Result<Vec<T>> {
        let shares: Vec<Vec<T>> =
            self.sent.iter().map(|rows| rows.iter().map(|&row| value(row as usize)).collect()).collect();
        let dealt = peers.deal(&shares.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        Some(dealt)
            .filter(|dealt| dealt.len() == self.received.iter().sum::<usize>())
            .ok_or_else(|| out_of_step(peers.rank()))
    }

    /// The same, query by query.
    fn collect<T: Pod>(&self, value: impl Fn(usize) -> T, peers: &dyn Peers) -> Result<Vec<T>> {
        self.deal(value, peers).map(|dealt| self.order.iter().map(|&row| dealt[row as usize]).collect())
    }

    /// For each of this worker's rows, from their `scores`. Rows outside `sample` get zeros.
    pub fn derivatives(
        &self,
        scores: &[f32],
        loss: Loss,
        sample: RowSample,
        peers: &dyn Peers,
    ) -> Result<Vec<Derivatives>> {
        let scores_here = self.collect(|row| scores[row], peers)?;
        let of_query = |query: &Query| self.query_derivatives(query, &scores_here[query.rows.clone()], loss);
        let computed: Vec<Derivatives> = self.queries.par_iter().flat_map_iter(of_query).collect();
        let mut as_received = vec![Derivatives::default(); computed.len()];
        self.order.iter().zip(computed).for_each(|(&row, own)| as_received[row as usize] = own);

        let mut rest = &as_received[..];
        let shares: Vec<&[Derivatives]> = self.received.iter().filter_map(|&rows| rest.split_off(..rows)).collect();
        let mut derivatives = vec![Derivatives::default(); scores.len()];
        for (&row, own) in self.sent.iter().flatten().zip(peers.deal(&shares)?) {
            if sample.takes(self.first_row + u64::from(row)) {
                derivatives[row as usize] = own;
            }
        }
        Ok(derivatives)
    }

    /// Each pair with different labels pulls apart, by how much swapping it would change the metric.
    fn query_derivatives(&self, query: &Query, scores: &[f32], loss: Loss) -> Vec<Derivatives> {
        let (labels, ranked, top_k) = (&self.labels[query.rows.clone()], ranked(scores), loss.top_k as usize);
        let gains: Vec<f64> = labels.iter().copied().map(gain).collect();
        let ideal = self.ideal_gain(labels, top_k);
        let is_tied = scores[ranked[0]] == scores[ranked[ranked.len() - 1]];
        let (mut sums, mut total) = (vec![[0.0; 2]; scores.len()], 0.0);
        for (rank, &row) in ranked.iter().enumerate().take(top_k) {
            for (other_rank, &other) in ranked.iter().enumerate().skip(rank + 1) {
                if labels[row] == labels[other] {
                    continue;
                }
                let (better, worse) = if labels[row] > labels[other] { (row, other) } else { (other, row) };
                let lead = scores[better] - scores[worse];
                let stake = match loss.objective {
                    Objective::RankNdcg if ideal > 0.0 => {
                        (gains[better] - gains[worse]) * (self.discounts[rank] - self.discounts[other_rank]) / ideal
                    }
                    _ => 1.0,
                };
                let stake = if is_tied { stake } else { stake / (f64::from(lead.abs()) + 0.01) };
                let chance = f64::from(sigmoid(lead));
                let (pull, curvature) = ((1.0 - chance) * stake, 2.0 * (chance * (1.0 - chance)).max(1e-16) * stake);
                sums[better] = [sums[better][0] - pull, sums[better][1] + curvature];
                sums[worse] = [sums[worse][0] + pull, sums[worse][1] + curvature];
                total += 2.0 * pull;
            }
        }
        // So that a query with many pairs does not outweigh all others.
        let factor = query.weight * if total > 0.0 { ln(1.0 + total) / LN_2 / total } else { 1.0 };
        let scaled = |sums: [f64; 2]| sums.map(|sum| (sum * factor) as f32);
        sums.into_iter().map(scaled).map(|[gradient, hessian]| Derivatives { gradient, hessian }).collect()
    }

    /// The normalised discounted cumulative gain of the first `top_k` rows. As in XGBoost, a query without a relevant
    /// row counts as perfect.
    pub fn ndcg(&self, scores: &[f32], top_k: usize, peers: &dyn Peers) -> Result<f64> {
        self.mean(scores, peers, |labels| match self.ideal_gain(labels, top_k) {
            0.0 => 1.0,
            ideal => self.discounted_gain(labels, top_k) / ideal,
        })
    }

    /// Any label above 0 is relevant.
    pub fn mean_average_precision(&self, scores: &[f32], top_k: usize, peers: &dyn Peers) -> Result<f64> {
        self.mean(scores, peers, |labels| {
            let hits = || labels.iter().zip(1..).filter(|(label, _)| **label > 0.0).map(|(_, rank)| rank);
            let precisions =
                hits().take_while(|&rank| rank <= top_k).zip(1..).map(|(rank, hits)| f64::from(hits) / rank as f64);
            match hits().count().min(top_k) {
                0 => 1.0,
                possible => precisions.sum::<f64>() / possible as f64,
            }
        })
    }

    /// Over all workers' queries. `measure` gets one's labels, from the best score down.
    fn mean(&self, scores: &[f32], peers: &dyn Peers, measure: impl Fn(&[f32]) -> f64 + Sync) -> Result<f64> {
        let scores = self.collect(|row| scores[row], peers)?;
        let term = |Query { rows, weight }: &Query| {
            let labels = ranked(&scores[rows.clone()]).into_iter().map(|row| self.labels[rows.start + row]);
            measure(&labels.collect::<Vec<_>>()) * weight
        };
        let (terms, count): (Vec<f64>, _) = (self.queries.par_iter().map(term).collect(), self.queries.len());
        Ok(fixed::sum(peers, count, |query| terms[query])?
            / fixed::sum(peers, count, |query| self.queries[query].weight)?)
    }

    fn discounted_gain(&self, labels: &[f32], top_k: usize) -> f64 {
        labels.iter().zip(&self.discounts).take(top_k).map(|(&label, discount)| gain(label) * discount).sum()
    }

    fn ideal_gain(&self, labels: &[f32], top_k: usize) -> f64 {
        let mut best_first = labels.to_vec();
        best_first.sort_unstable_by(|a, b| b.total_cmp(a));
        self.discounted_gain(&best_first, top_k)
    }
}

/// The rows from the best score down. Ties keep the table's order.
fn ranked(scores: &[f32]) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..scores.len()).collect();
    rows.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    rows
}

/// 2 to the power of `label`, less 1.
fn gain(label: f32) -> f64 {
    (1u64 << label as u32) as f64 * f64::from(exp(label.fract() * LN_2 as f32)) - 1.0
}
