//! The order in which a tree's leaves are split. It decides the tree only where `max_leaves` can be reached.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::device::NodeId;
use crate::settings::{GrowPolicy, Settings};

pub(super) enum Schedule {
    /// Every split will be made, in whatever order.
    Unlimited,
    Depthwise {
        splits_left: usize,
    },
    Lossguide(BestFirst),
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let Settings { max_leaves, max_depth, grow_policy, .. } = *settings;
        let is_reachable = max_leaves > 0 && (max_depth == 0 || max_depth >= 32 || max_leaves < 1 << max_depth);
        match grow_policy {
            _ if !is_reachable => Self::Unlimited,
            GrowPolicy::Depthwise => Self::Depthwise { splits_left: max_leaves as usize - 1 },
            GrowPolicy::Lossguide => Self::Lossguide(BestFirst::new(max_leaves as usize)),
        }
    }

    /// Whether the batch that was taken last completes the tree.
    pub fn is_last_batch(&self) -> bool {
        match self {
            Self::Unlimited => false,
            Self::Depthwise { splits_left } => *splits_left == 0,
            Self::Lossguide(order) => order.queue.splits_left <= 1,
        }
    }

    /// Whether a split that was made belongs in the tree.
    pub fn keeps(&self, node: NodeId) -> bool {
        match self {
            Self::Lossguide(order) => order.kept.contains(&node),
            _ => true,
        }
    }
}

/// What is known of a node that has a split.
#[derive(Clone, Copy)]
pub(super) struct Splittable {
    pub gain: f64,
    /// The left child, once the split is made.
    pub left: Option<NodeId>,
}

/// Splits the leaf with the greatest gain, and the oldest of equals.
///
/// Only one split at a time is certain, which would leave a GPU or other cores idle. So a batch may also hold those
/// that are likely to follow. The order is then replayed over what is known, and the splits it never reaches are pruned.
pub(super) struct BestFirst {
    queue: Queue,
    kept: foldhash::HashSet<NodeId>,
    /// How many more splits may be made on speculation, which bounds the wasted work and the histograms.
    allowance: usize,
}

#[derive(Clone)]
struct Queue {
    /// A gain is positive, so its bits sort as it does. Then comes the order of arrival.
    leaves: BinaryHeap<(u64, Reverse<usize>, NodeId)>,
    arrivals: usize,
    splits_left: usize,
}

impl BestFirst {
    fn new(max_leaves: usize) -> Self {
        let queue = Queue { leaves: BinaryHeap::new(), arrivals: 0, splits_left: max_leaves - 1 };
        Self { queue, kept: Default::default(), allowance: max_leaves }
    }

    /// Up to `size` leaves to split next, of which the first is certain.
    pub fn next_batch(&mut self, size: usize, find: impl Fn(NodeId) -> Option<Splittable> + Copy) -> Vec<NodeId> {
        if self.queue.arrivals == 0 {
            self.queue.push([0], find);
        }
        while let Some(node) = self.queue.best()
            && find(node).is_some_and(|node| node.left.is_some())
        {
            self.queue.split_best(find);
            self.kept.insert(node);
            self.allowance += 1;
        }

        // The second half of the splits is likely to go to leaves that do not exist yet.
        let mut ahead = Queue { splits_left: self.queue.splits_left.div_ceil(2), ..self.queue.clone() };
        let mut batch = Vec::new();
        while batch.len() < size.min(self.allowance)
            && let Some(node) = ahead.best()
        {
            batch.extend(find(node).is_some_and(|node| node.left.is_none()).then_some(node));
            ahead.split_best(find);
        }
        self.allowance -= batch.len();
        batch
    }
}

impl Queue {
    fn best(&self) -> Option<NodeId> {
        self.leaves.peek().filter(|_| self.splits_left > 0).map(|&(_, _, node)| node)
    }

    fn split_best(&mut self, find: impl Fn(NodeId) -> Option<Splittable> + Copy) {
        let left = self.leaves.pop().and_then(|(_, _, node)| find(node)?.left);
        self.push(left.into_iter().flat_map(|left| [left, left + 1]), find);
        self.splits_left -= 1;
    }

    fn push(&mut self, nodes: impl IntoIterator<Item = NodeId>, find: impl Fn(NodeId) -> Option<Splittable>) {
        for node in nodes {
            self.leaves.extend(find(node).map(|found| (found.gain.to_bits(), Reverse(self.arrivals), node)));
            self.arrivals += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Grows a tree whose gains, with many ties, depend on a node's place alone. Nodes are numbered as in a heap.
    /// Returns the splits that are kept, and the size of each batch.
    fn grow(seed: u64, max_leaves: usize, size: usize) -> (Vec<NodeId>, Vec<usize>) {
        let (mut order, mut made, mut batches) = (BestFirst::new(max_leaves), Vec::new(), Vec::new());
        loop {
            let find = |node| {
                gain(seed, node).map(|gain| Splittable { gain, left: made.contains(&node).then(|| 2 * node + 1) })
            };
            let batch = order.next_batch(size, find);
            if batch.is_empty() {
                let mut kept: Vec<NodeId> = order.kept.into_iter().collect();
                kept.sort_unstable();
                return (kept, batches);
            }
            batches.push(batch.len());
            made.extend(batch);
        }
    }

    fn gain(seed: u64, node: NodeId) -> Option<f64> {
        let draw = fastrand::Rng::with_seed(seed ^ node as u64).u8(..8);
        (draw > 0 && node < 1 << 40).then_some(draw.into())
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn any_batch_size_keeps_the_splits_of_a_plain_search(seed: u64, max_leaves in 1..80usize, size in 1..40usize) {
            let (mut leaves, mut expected) = (vec![0], Vec::new());
            while expected.len() + 1 < max_leaves {
                leaves.retain(|&leaf| gain(seed, leaf).is_some());
                let beats = |best: usize, other: usize| gain(seed, leaves[other]) > gain(seed, leaves[best]);
                let Some(best) = (0..leaves.len()).reduce(|best, other| if beats(best, other) { other } else { best }) else {
                    break;
                };
                let node = leaves.remove(best);
                leaves.extend([2 * node + 1, 2 * node + 2]);
                expected.push(node);
            }
            expected.sort_unstable();

            let (kept, batches) = grow(seed, max_leaves, size);
            prop_assert_eq!(&kept, &expected);
            let most_leaves = if size == 1 { max_leaves } else { 2 * max_leaves };
            prop_assert!(batches.iter().sum::<usize>() < most_leaves);
        }
    }
}
