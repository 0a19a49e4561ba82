//! Finds the best splits of a batch of nodes. Only the winners come back to the host.

use bytemuck::{Pod, Zeroable, cast_slice, pod_read_unaligned};

use super::binning::Bins;
use super::driver::{Address, Buffer};
use super::histogram::Slot;
use super::launch::Kernel;
use super::tuning::{Tuning, WARP};
use super::{Gpu, Queue};
use crate::bins::FeatureBins;
use crate::boost::{self, CATEGORY_PRIOR, Criteria, MIN_GAIN, Penalties, Split};
use crate::error::Result;
use crate::fixed::Sums;
use crate::random::Key;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Query {
    sums: Sums,
    bounds: [f64; 2],
    baseline: f64,
    histogram: Address,
    is_extra: u64,
    draw: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rules {
    gradient_unit: f64,
    hessian_unit: f64,
    lambda: f64,
    alpha: f64,
    gamma: f64,
    min_child_weight: f64,
    min_gain: f64,
    category_prior: f64,
    dispersion: f64,
    ln_factorials: Address,
    bounded: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Batch {
    rules: Rules,
    queries: Address,
    allowed: Address,
    features: Address,
    ranked: Address,
    ranks_per_query: u64,
    query_count: u32,
    feature_count: u32,
}

/// Only the kernels look inside.
type Ranked = [u64; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    left: Sums,
    merit: f64,
    gain: f64,
    feature: u32,
    filled_bins: u32,
    left_bins: u32,
    last_left_bin: u32,
    missing: u32,
    padding: [u32; 3],
}

const MISSING_ABSENT: u32 = 0;
const MISSING_LEFT: u32 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SortCategories {
    batch: Batch,
    text_features: Address,
    text_feature_count: u64,
}

impl Kernel for SortCategories {
    const NAME: &str = "sort_categories";

    fn threads(tuning: &Tuning) -> usize {
        tuning.sort_threads
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SearchFeatures {
    batch: Batch,
    candidates: Address,
}

impl Kernel for SearchFeatures {
    const NAME: &str = "search_features";

    fn threads(tuning: &Tuning) -> usize {
        tuning.search_threads
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChooseSplits {
    batch: Batch,
    candidates: Address,
    winners: Address,
    orders: Address,
    max_categories: u64,
}

impl Kernel for ChooseSplits {
    const NAME: &str = "choose_splits";

    fn threads(tuning: &Tuning) -> usize {
        tuning.search_threads
    }
}

#[derive(Clone, Copy)]
pub(super) struct SearchShape {
    /// The most in one batch.
    pub nodes: usize,
    pub features: usize,
    /// Of all text features together, and of the largest.
    pub categories: usize,
    pub max_categories: usize,
}

impl SearchShape {
    /// The sizes of `Search`'s ranked categories, candidates and answers.
    pub fn buffer_bytes(self) -> [usize; 3] {
        [self.categories * size_of::<Ranked>(), bytes_per_node(self.features), self.answer_bytes()]
            .map(|bytes| bytes * self.nodes)
    }

    fn answer_bytes(self) -> usize {
        size_of::<Candidate>() + self.max_categories * size_of::<u16>()
    }
}

pub(super) fn bytes_per_node(features: usize) -> usize {
    features * size_of::<Candidate>()
}

pub(super) struct Search<'a> {
    shape: SearchShape,
    features: &'a [FeatureBins],
    text_features: Buffer<'a, u32>,
    ln_factorials: Buffer<'a, f64>,
    ranked: Buffer<'a, u8>,
    candidates: Buffer<'a, u8>,
    /// A batch's winners, and straight after them their orders of categories, so that one copy fetches both.
    answers: Buffer<'a, u8>,
}

impl<'a> Search<'a> {
    pub fn new(gpu: &'a Gpu, shape: SearchShape, features: &'a [FeatureBins], criteria: &Criteria) -> Result<Self> {
        let text_features: Vec<u32> =
            (0..).zip(features).filter(|(_, bins)| bins.is_text()).map(|(at, _)| at).collect();
        let [ranked, candidates, answers] = shape.buffer_bytes().map(|bytes| Buffer::new(gpu, bytes));
        let answers = answers?;
        // Orders are fetched whole, however little of them was written.
        answers.write(0, &vec![0; answers.len()])?;
        Ok(Self {
            shape,
            features,
            text_features: Buffer::from_slice(gpu, &text_features)?,
            ln_factorials: Buffer::from_slice(gpu, &criteria.ln_factorials)?,
            ranked: ranked?,
            candidates: candidates?,
            answers,
        })
    }

    pub fn best_splits(
        &self,
        queue: &mut Queue<'_>,
        bins: &Bins<'_>,
        rules: &boost::Rules<'_>,
        nodes: &[(&Slot, boost::Query<'_>)],
    ) -> Result<Vec<Option<Split>>> {
        assert!(nodes.len() <= self.shape.nodes, "a batch beyond the budget");
        let batch = self.send(queue, bins, rules, nodes)?;
        let SearchShape { features, max_categories, .. } = self.shape;
        let (text_feature_count, candidates) = (self.text_features.len(), self.candidates.start());
        let winner_bytes = nodes.len() * size_of::<Candidate>();
        let sort = SortCategories {
            batch,
            text_features: self.text_features.start(),
            text_feature_count: text_feature_count as u64,
        };
        let choose = ChooseSplits {
            batch,
            candidates,
            winners: self.answers.start(),
            orders: self.answers.at(winner_bytes),
            max_categories: max_categories as u64,
        };
        let blocks_of = |warps: usize| warps.div_ceil(queue.tuning.search_threads.div_ceil(WARP));
        // SAFETY: the buffers hold `shape.nodes` nodes, and each kernel reads only what the one before it wrote.
        let answers: Vec<u8> = unsafe {
            queue.launcher.launch(nodes.len() * text_feature_count, sort)?;
            queue.launcher.launch(blocks_of(nodes.len() * features), SearchFeatures { batch, candidates })?;
            queue.launcher.launch(blocks_of(nodes.len()), choose)?;
            queue.staging.receive(self.answers.start(), nodes.len() * self.shape.answer_bytes())?
        };

        let (winners, orders) = answers.split_at(winner_bytes);
        let winners = winners.chunks(size_of::<Candidate>()).map(pod_read_unaligned::<Candidate>);
        let split = |(node, winner): (usize, Candidate)| {
            let order = &orders[node * max_categories * size_of::<u16>()..];
            (winner.merit > 0.0).then(|| self.split(winner, order, nodes[node].1.sums))
        };
        Ok(winners.enumerate().map(split).collect())
    }

    fn send(
        &self,
        queue: &mut Queue<'_>,
        bins: &Bins<'_>,
        rules: &boost::Rules<'_>,
        nodes: &[(&Slot, boost::Query<'_>)],
    ) -> Result<Batch> {
        let words = self.shape.features.div_ceil(32);
        let (mut queries, mut allowed) = (Vec::new(), vec![0u32; nodes.len() * words]);
        for ((slot, query), allowed) in nodes.iter().zip(allowed.chunks_mut(words)) {
            let bounds = [query.bounds.lower, query.bounds.upper];
            queries.push(Query {
                sums: query.sums,
                bounds,
                baseline: rules.baseline(query),
                histogram: slot.address,
                is_extra: query.draw.is_some().into(),
                draw: query.draw.map_or(0, Key::bits),
            });
            query.features.iter().for_each(|feature| allowed[*feature as usize / 32] |= 1 << (feature % 32));
        }
        let [queries, allowed] = queue.staging.send([cast_slice(&queries), cast_slice(&allowed)])?;
        let (Penalties { lambda, alpha, gamma, min_child_weight }, bounded) = (rules.penalties, rules.criteria.bounded);
        Ok(Batch {
            rules: Rules {
                gradient_unit: rules.scales.gradient.unit,
                hessian_unit: rules.scales.hessian.unit,
                lambda,
                alpha,
                gamma,
                min_child_weight,
                min_gain: MIN_GAIN,
                category_prior: CATEGORY_PRIOR,
                dispersion: rules.dispersion,
                ln_factorials: self.ln_factorials.start(),
                bounded: bounded.into(),
            },
            queries,
            allowed,
            features: bins.features.start(),
            ranked: self.ranked.start(),
            ranks_per_query: self.shape.categories as u64,
            query_count: nodes.len() as u32,
            feature_count: self.shape.features as u32,
        })
    }

    fn split(&self, winner: Candidate, order: &[u8], node: Sums) -> Split {
        let bins = &self.features[winner.feature as usize];
        let (order, count): (Vec<u32>, u32) = if bins.is_text() {
            let codes = order.as_chunks().0[..winner.filled_bins as usize].iter();
            (codes.map(|&code| u16::from_le_bytes(code).into()).collect(), winner.left_bins)
        } else {
            // A threshold depends only on the last bin to its left.
            (vec![winner.last_left_bin], winner.left_bins.min(1))
        };
        let missing_left = (winner.missing != MISSING_ABSENT).then_some(winner.missing == MISSING_LEFT);
        let sums = [winner.left, node - winner.left];
        Split::new((winner.feature as usize, bins), &order, count as usize, missing_left, sums, winner.gain)
    }
}
