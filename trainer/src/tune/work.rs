//! What trees cost to grow, from their shape alone. A unit is about a nanosecond on one core, but no clock is read.

use crate::bins::{FeatureBins, total_bins};

#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// Of a pass over the rows, of a pass over a histogram, and of the rest of a split.
    rows: u64,
    histogram: u64,
    split: u64,
}

impl Cost {
    pub fn new(rows: usize, features: &[FeatureBins]) -> Self {
        let (rows, bins, features) = (rows as u64, total_bins(features) as u64, features.len() as u64);
        Self { rows: rows * (8 + features) / 8, histogram: bins, split: 1000 + 30 * features }
    }

    pub fn of_tree(self, nodes: usize) -> u64 {
        self.rows * u64::from(nodes.ilog2() + 2) + (self.histogram + self.split) * nodes.div_ceil(2) as u64
    }

    /// No trial starts once this is spent. It is about what 2,000 to 3,000 rounds of depth 6 take.
    pub fn budget(self, outputs: usize) -> u64 {
        100_000_000 + outputs as u64 * (14_000 * self.rows + 200_000 * self.histogram)
    }
}
