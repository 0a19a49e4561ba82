//! Grows one tree, on any device and with any number of workers.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::device::{Branch, Device, NodeId};
use super::quantile::weighted_quantiles;
use super::schedule::{Schedule, Splittable};
use super::split::{Bounds, Query, Rules, Split, Test};
use crate::bins::{FeatureBins, total_bins};
use crate::error::Result;
use crate::fixed::Sums;
use crate::model::{Condition, Fork, Node, Tree};
use crate::peers::Peers;
use crate::random::{Key, Purpose, RowSample};
use crate::settings::Settings;

/// How a device wants its work. None of it changes the tree.
///
/// `lossguide` fills a batch with splits that may be pruned, and so has up to twice `max_leaves` leaves for a while.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Budget {
    /// How many histograms are handled at once, and how many are kept for subtraction.
    pub batch: usize,
    pub kept: usize,
}

impl Budget {
    pub fn new(features: &[FeatureBins]) -> Self {
        let bytes = total_bins(features) * size_of::<Sums>();
        let batch_bytes = (4 << 20) * rayon::current_num_threads().min(64);
        Self { batch: (batch_bytes / bytes).max(2), kept: ((512 << 20) / bytes).max(8) }
    }

    /// The least of all workers'. Whatever their devices, they must ask for the same histograms at the same time.
    pub fn agree(self, peers: &dyn Peers) -> Result<Self> {
        Ok(peers
            .gather(self)?
            .into_iter()
            .fold(self, |least, other| Self { batch: least.batch.min(other.batch), kept: least.kept.min(other.kept) }))
    }
}

pub(super) struct Grower<'a, D: Device> {
    device: &'a mut D,
    peers: &'a dyn Peers,
    plan: TreePlan<'a>,
    tree_features: Vec<u32>,
    /// Whether it is one of the `extra_trees`.
    is_extra: bool,
    nodes: Vec<GrowingNode>,
    /// Leaves that have a split, oldest first.
    frontier: Vec<Candidate<D::Histogram>>,
    schedule: Schedule,
}

#[derive(Clone, Copy)]
pub(super) struct TreePlan<'a> {
    /// The tree's number in the model.
    pub index: u64,
    pub settings: &'a Settings,
    pub features: &'a [FeatureBins],
    pub rules: Rules<'a>,
    pub budget: Budget,
}

struct GrowingNode {
    sums: Sums,
    bounds: Bounds,
    depth: u32,
    /// Derived from the turns that lead here, so that it does not depend on the order of growth.
    key: Key,
    /// That of its best split, once one is found.
    gain: Option<f64>,
    /// The split, and the left child.
    fork: Option<(Split, NodeId)>,
}

struct Candidate<H> {
    node: NodeId,
    split: Split,
    histogram: Option<H>,
}

impl<'a, D: Device> Grower<'a, D> {
    /// Grows a tree on a device that has started one, and adds it to the device's margins.
    pub fn grow(device: &'a mut D, peers: &'a dyn Peers, plan: TreePlan<'a>) -> Result<Tree> {
        let key = |purpose| Key::new(plan.settings.seed, purpose).with(plan.index);
        let all_features: Vec<u32> = (0..plan.features.len() as u32).collect();
        let tree_features = key(Purpose::TreeFeatures).choose(&all_features, plan.settings.colsample_bytree);
        let histogram = device.build_histograms(&[0], peers)?.remove(0);
        let root = GrowingNode {
            sums: device.total(&histogram)?,
            bounds: plan.rules.criteria.root_bounds,
            depth: 0,
            key: key(Purpose::NodeFeatures),
            gain: None,
            fork: None,
        };
        let (nodes, schedule) = (vec![root], Schedule::new(plan.settings));
        let is_extra = RowSample::new(key(Purpose::ExtraTrees), plan.settings.extra_trees).takes(0);
        let mut grower = Self { device, peers, plan, tree_features, is_extra, nodes, frontier: Vec::new(), schedule };

        grower.find_splits(vec![(0, histogram)])?;
        while let batch = grower.next_batch()
            && !batch.is_empty()
        {
            let children = grower.expand(batch)?;
            grower.find_splits(children)?;
        }
        grower.finish()
    }

    fn next_batch(&mut self) -> Vec<Candidate<D::Histogram>> {
        let Self { nodes, frontier, plan: TreePlan { budget, .. }, .. } = self;
        let size = budget.batch.min(frontier.len());
        match &mut self.schedule {
            // Newest first keeps the fewest histograms alive.
            Schedule::Unlimited => frontier.split_off(frontier.len() - size),
            Schedule::Depthwise { splits_left } => {
                let size = size.min(*splits_left);
                *splits_left -= size;
                frontier.drain(..size).collect()
            }
            Schedule::Lossguide(order) => {
                let find = |node: NodeId| {
                    Some(Splittable { gain: nodes[node].gain?, left: nodes[node].fork.as_ref().map(|fork| fork.1) })
                };
                let batch = order.next_batch(size, find);
                frontier.extract_if(.., |candidate| batch.contains(&candidate.node)).collect()
            }
        }
    }

    /// Makes the batch's splits, and returns the children that may be split in turn, with their histograms.
    fn expand(&mut self, batch: Vec<Candidate<D::Histogram>>) -> Result<Vec<(NodeId, D::Histogram)>> {
        let mut branches = Vec::new();
        for Candidate { node, split, .. } in &batch {
            branches.push(Branch { node: *node, left: self.add_children(*node, split), split });
        }
        let mut counts = self.device.partition(&branches)?;
        let lefts: Vec<NodeId> = branches.iter().map(|branch| branch.left).collect();
        if !lefts.iter().any(|&left| self.may_split(left) || self.may_split(left + 1)) {
            return Ok(Vec::new());
        }
        self.peers.sum(counts.as_flattened_mut())?;

        // Only the child with fewer rows is read. Its sibling's histogram is what it leaves of the parent's.
        let (mut to_build, mut inherited) = (Vec::new(), Vec::new());
        for ((parent, left), [left_rows, right_rows]) in batch.into_iter().zip(lefts).zip(counts) {
            let (smaller, larger) = if left_rows <= right_rows { (left, left + 1) } else { (left + 1, left) };
            match parent.histogram {
                Some(histogram) if self.may_split(larger) => {
                    inherited.push((larger, histogram, to_build.len()));
                    to_build.push(smaller);
                }
                _ => to_build.extend([smaller, larger].into_iter().filter(|&child| self.may_split(child))),
            }
        }
        let built = self.device.build_histograms(&to_build, self.peers)?;
        self.device.subtract(inherited.iter_mut().map(|(_, parent, sibling)| (parent, &built[*sibling])).collect())?;

        let inherited = inherited.into_iter().map(|(node, histogram, _)| (node, histogram));
        let mut children: Vec<_> = to_build.into_iter().zip(built).chain(inherited).collect();
        children.retain(|(node, _)| self.may_split(*node));
        children.sort_by_key(|(node, _)| *node);
        Ok(children)
    }

    fn add_children(&mut self, parent: NodeId, split: &Split) -> NodeId {
        let left = self.nodes.len();
        let GrowingNode { bounds, depth, key, .. } = self.nodes[parent];
        let sides = [split.left, split.right].into_iter().zip(self.plan.rules.child_bounds(split, bounds));
        for ((sums, bounds), side) in sides.zip(0..) {
            // Counted down from the top, since the key's low indices draw the node's features.
            self.nodes.push(GrowingNode {
                sums,
                bounds,
                depth: depth + 1,
                key: key.with(u64::MAX / 2 - side),
                gain: None,
                fork: None,
            });
        }
        self.nodes[parent].fork = Some((split.clone(), left));
        left
    }

    fn may_split(&self, node: NodeId) -> bool {
        let Settings { max_depth, min_child_weight, .. } = *self.plan.settings;
        let GrowingNode { depth, sums, .. } = self.nodes[node];
        let fills_two_children = self.plan.rules.scales.hessian.restore(sums.hessian) >= 2.0 * min_child_weight;
        (max_depth == 0 || depth < max_depth) && fills_two_children && !self.schedule.is_last_batch()
    }

    fn find_splits(&mut self, leaves: Vec<(NodeId, D::Histogram)>) -> Result<()> {
        if leaves.is_empty() {
            return Ok(());
        }
        let features: Vec<Vec<u32>> = leaves.iter().map(|(node, _)| self.features_of(&self.nodes[*node])).collect();
        let queries = leaves.iter().zip(&features).map(|((node, histogram), features)| {
            let GrowingNode { sums, bounds, key, .. } = self.nodes[*node];
            (histogram, Query { sums, bounds, features, draw: self.is_extra.then(|| key.with(u64::MAX / 2 + 1)) })
        });
        let splits = self.device.best_splits(&self.plan.rules, &queries.collect::<Vec<_>>())?;

        let mut kept = self.frontier.iter().filter(|candidate| candidate.histogram.is_some()).count();
        for ((node, histogram), split) in leaves.into_iter().zip(splits) {
            if let Some(split) = split {
                self.nodes[node].gain = Some(split.gain);
                self.frontier.push(Candidate {
                    node,
                    split,
                    histogram: (kept < self.plan.budget.kept).then_some(histogram),
                });
                kept += 1;
            }
        }
        Ok(())
    }

    fn features_of(&self, node: &GrowingNode) -> Vec<u32> {
        let settings = self.plan.settings;
        let level_key = Key::new(settings.seed, Purpose::LevelFeatures).with(self.plan.index).with(node.depth.into());
        node.key.choose(&level_key.choose(&self.tree_features, settings.colsample_bylevel), settings.colsample_bynode)
    }

    /// Undoes the splits that the schedule never reached. Returns each of the device's leaves, and the tree's leaf
    /// that it is part of.
    fn prune(&mut self) -> (Vec<NodeId>, Vec<NodeId>) {
        let mut owners: Vec<NodeId> = (0..self.nodes.len()).collect();
        let mut device_leaves = Vec::new();
        for (id, node) in self.nodes.iter_mut().enumerate() {
            if node.fork.is_none() {
                device_leaves.push((id, owners[id]));
            } else if let Some((_, left)) = node.fork.take_if(|_| !self.schedule.keeps(id)) {
                (owners[left], owners[left + 1]) = (owners[id], owners[id]);
            }
        }
        device_leaves.into_iter().unzip()
    }

    /// Shortens the step from a node to its children by `eta_bylevel` for each level above it.
    ///
    /// The result is a weighted mean of the tree cut off at each depth, so it keeps to the monotone constraints.
    fn shrink_by_level(&self, mut weights: Vec<f64>) -> Vec<f64> {
        let forks = || self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.fork.as_ref()?)));
        if self.plan.settings.loss().leaf_quantile().is_some() {
            // Only the leaves have quantiles.
            for (id, (split, left)) in forks().rev() {
                let share = split.right.hessian as f64 / (split.left + split.right).hessian as f64;
                weights[id] = weights[*left] + share * (weights[left + 1] - weights[*left]);
            }
        }
        let (mut shrunk, mut rates) = (weights.clone(), vec![1.0; weights.len()]);
        for (id, &(_, left)) in forks() {
            for child in [left, left + 1] {
                shrunk[child] = shrunk[id] + rates[id] * (weights[child] - weights[id]);
                rates[child] = rates[id] * self.plan.settings.eta_bylevel;
            }
        }
        shrunk
    }

    fn finish(mut self) -> Result<Tree> {
        let TreePlan { settings, rules, .. } = self.plan;
        let (parts, leaves) = self.prune();
        let weight = |node: &GrowingNode| {
            if rules.is_heavy_enough(node.sums) { rules.weight(node.sums, node.bounds) } else { 0.0 }
        };
        let mut weights: Vec<f64> = self.nodes.iter().map(weight).collect();
        if let Some(share) = settings.loss().leaf_quantile() {
            let residuals = self.device.residuals(&parts)?;
            for (leaf, quantile) in weighted_quantiles(residuals, &leaves, share, rules.scales.hessian, self.peers)? {
                weights[leaf] = self.nodes[leaf].bounds.clamp(quantile);
            }
        }
        if settings.eta_bylevel < 1.0 {
            weights = self.shrink_by_level(weights);
        }
        let value = |node: NodeId| (weights[node] * settings.eta) as f32;
        self.device.add_leaves(&parts.into_iter().zip(leaves.into_iter().map(value)).collect::<Vec<_>>())?;

        // Numbered level by level, so that the file does not show the order of growth.
        let (mut nodes, mut queue) = (Vec::new(), VecDeque::from([0]));
        while let Some(id) = queue.pop_front() {
            let fork = self.nodes[id].fork.as_ref().map(|(split, left)| {
                let first_child = nodes.len() + 1 + queue.len();
                queue.extend([*left, left + 1]);
                let condition = match &split.test {
                    Test::From(bin) => Condition::AtLeast(self.plan.features[split.feature].cuts[*bin]),
                    Test::OneOf(categories) => Condition::OneOf(categories.clone()),
                };
                let gain = split.gain.min(f32::MAX.into()) as f32;
                Fork { feature: split.feature, condition, missing_left: split.missing_left, left: first_child, gain }
            });
            nodes.push(Node {
                value: value(id),
                hessian: rules.scales.hessian.restore(self.nodes[id].sums.hessian) as f32,
                fork,
            });
        }
        Ok(Tree { nodes })
    }
}
