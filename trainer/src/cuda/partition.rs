//! Which rows are in which node, and moving them to a node's children.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::binning::Bins;
use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::{Gpu, Queue};
use crate::bins::FeatureBins;
use crate::boost::{Branch, NodeId, Test};
use crate::error::Result;
use crate::model::append_bits;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    rows: Address,
    count: u32,
    first_tile: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ListRows {
    rows: Address,
    count: u64,
}

impl Kernel for ListRows {
    const NAME: &str = "list_rows";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PartitionJob {
    span: Span,
    target: Address,
    feature: u32,
    missing_goes_right: u32,
    first_right_bin: u32,
    first_word: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PartitionRows {
    jobs: Address,
    features: Address,
    right_categories: Address,
    counts: Address,
    job_count: u64,
}

impl Kernel for PartitionRows {
    const NAME: &str = "partition_rows";
}

/// Where a node's rows are listed. Leaves cover all rows once, whichever side each is on.
#[derive(Clone, Copy)]
pub(super) struct Place {
    side: usize,
    pub start: usize,
    pub count: usize,
}

/// The rows' numbers, grouped by leaf.
pub(super) struct Order<'a> {
    /// Two lists of `rows` entries. Children are written to the side that their parent is not on.
    sides: Buffer<'a, u32>,
    rows: usize,
    /// For each node.
    pub places: Vec<Place>,
}

impl<'a> Order<'a> {
    pub fn new(gpu: &'a Gpu, rows: usize) -> Result<Self> {
        Ok(Self { sides: Buffer::new(gpu, 2 * rows)?, rows, places: Vec::new() })
    }

    /// Forgets all nodes, and puts every row in the root.
    pub fn restart(&mut self, queue: &mut Queue<'_>) -> Result<()> {
        self.places = vec![Place { side: 0, start: 0, count: self.rows }];
        let arguments = ListRows { rows: self.address(self.places[0]), count: self.rows as u64 };
        // SAFETY: a side has an entry for each row.
        unsafe { queue.launcher.launch(queue.tuning.stream_blocks(self.rows), arguments) }
    }

    fn address(&self, place: Place) -> Address {
        self.sides.at(place.side * self.rows + place.start)
    }

    /// The spans of `nodes` for one launch, and how many tiles they make.
    pub fn spans(&self, nodes: impl IntoIterator<Item = NodeId>, tile_rows: usize) -> (Vec<Span>, usize) {
        let (mut spans, mut tiles) = (Vec::new(), 0);
        for place in nodes.into_iter().map(|node| self.places[node]) {
            spans.push(Span { rows: self.address(place), count: place.count as u32, first_tile: tiles as u32 });
            tiles += place.count.div_ceil(tile_rows);
        }
        (spans, tiles)
    }

    pub fn partition(
        &mut self,
        queue: &mut Queue<'_>,
        bins: &Bins<'_>,
        features: &[FeatureBins],
        branches: &[Branch<'_>],
    ) -> Result<Vec<[i64; 2]>> {
        let (spans, tiles) = self.spans(branches.iter().map(|branch| branch.node), queue.tuning.stream_tile());
        let (mut jobs, mut right_categories) = (Vec::new(), Vec::<u32>::new());
        for (Branch { node, split, .. }, span) in branches.iter().zip(spans) {
            let (first_right_bin, first_word) = match &split.test {
                Test::From(bin) => (*bin as u32, 0),
                Test::OneOf(codes) => {
                    (0, append_bits(&mut right_categories, features[split.feature].value_bins.div_ceil(32), codes))
                }
            };
            let parent = self.places[*node];
            jobs.push(PartitionJob {
                span,
                target: self.address(Place { side: 1 - parent.side, ..parent }),
                feature: split.feature as u32,
                missing_goes_right: (!split.missing_left).into(),
                first_right_bin,
                first_word,
            });
        }
        let zeros = vec![0u64; branches.len()];
        let [jobs, right_categories, counts] =
            queue.staging.send([cast_slice(&jobs), cast_slice(&right_categories), cast_slice(&zeros)])?;
        let (features, job_count) = (bins.features.start(), branches.len() as u64);
        // SAFETY: the spans are leaves, so no other leaf has rows in their targets. `counts` was just sent.
        let counts: Vec<[u32; 2]> = unsafe {
            queue.launcher.launch(tiles, PartitionRows { jobs, features, right_categories, counts, job_count })?;
            queue.staging.receive(counts, branches.len())?
        };

        for (branch, &[lefts, rights]) in branches.iter().zip(&counts) {
            let Place { side, start, .. } = self.places[branch.node];
            let left = Place { side: 1 - side, start, count: lefts as usize };
            debug_assert_eq!(self.places.len(), branch.left);
            self.places.extend([left, Place { start: start + left.count, count: rights as usize, ..left }]);
        }
        Ok(counts.into_iter().map(|sides| sides.map(i64::from)).collect())
    }
}
