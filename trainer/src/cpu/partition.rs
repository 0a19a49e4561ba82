//! Moves a node's rows to its children.

use super::block::Block;
use crate::bins::{Bin, Column, FeatureBins};
use crate::boost::{Branch, NodeId, Test};

/// A branch, prepared for routing many rows.
pub(super) struct Router<'a> {
    node: NodeId,
    left: NodeId,
    column: &'a Column,
    /// For each bin.
    goes_right: Vec<bool>,
}

impl<'a> Router<'a> {
    pub fn new(branch: &Branch<'_>, bins: &FeatureBins, column: &'a Column) -> Self {
        let mut goes_right = vec![false; (bins.value_bins + 1).max(256)];
        match &branch.split.test {
            Test::From(bin) => goes_right[*bin..].fill(true),
            Test::OneOf(categories) => categories.iter().for_each(|&category| goes_right[category as usize] = true),
        }
        goes_right[bins.value_bins] = !branch.split.missing_left;
        Self { node: branch.node, left: branch.left, column, goes_right }
    }

    /// Returns how many rows went each way. `spare` is at least as long as the block.
    pub fn apply(&self, block: &mut Block, spare: &mut [u16]) -> [i64; 2] {
        let span = block.span(self.node);
        let rows = &mut block.order[span.clone()];
        let left_rows = match self.column {
            Column::Narrow(bins) => self.divide(rows, &bins[block.rows.clone()], spare),
            Column::Wide(bins) => self.divide(rows, &bins[block.rows.clone()], spare),
        };
        let middle = span.start + left_rows;
        debug_assert_eq!(block.spans.len(), self.left);
        block.spans.extend([span.start as u16..middle as u16, middle as u16..span.end as u16]);
        [left_rows as i64, (span.len() - left_rows) as i64]
    }

    /// A stable partition without a branch: each row is written to both sides, and only one side advances.
    fn divide<B: Bin>(&self, rows: &mut [u16], bins: &[B], spare: &mut [u16]) -> usize {
        let (mut lefts, mut rights) = (0, 0);
        for index in 0..rows.len() {
            let row = rows[index];
            let right = usize::from(self.goes_right[bins[usize::from(row)].into()]);
            rows[lefts] = row;
            spare[rights] = row;
            lefts += 1 - right;
            rights += right;
        }
        rows[lefts..].copy_from_slice(&spare[..rights]);
        lefts
    }
}
