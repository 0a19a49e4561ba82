//! An NVIDIA GPU as a [`Device`]. Each stage has a file here, and its kernels one of the same name in `kernels/`.
//!
//! The rows stay on the GPU. For each level of a tree the host sends short lists of nodes, and waits twice: for the
//! children's row counts, and for their best splits.

mod arena;
mod bands;
mod binning;
mod derivatives;
mod driver;
mod evaluation;
mod gpu;
mod histogram;
mod launch;
mod leaves;
mod memory;
mod module;
mod partition;
mod search;
mod staging;
mod startup;
mod tuning;

pub(crate) use gpu::Gpu;
pub use memory::{GpuMemory, estimate_gpu_memory};
pub(crate) use startup::open_gpu_during;

use crate::bins::FeatureBins;
use crate::boost::{Branch, Budget, Device, NodeId, Query, Rules, Run, Split, WeightedValues};
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales, Sums};
use crate::model::{Tree, add_trees};
use crate::objective::Loss;
use crate::peers::Peers;
use crate::precision::Magnitudes;
use crate::random::RowSample;
use arena::Arena;
use binning::Bins;
use derivatives::Rows;
use evaluation::Evaluation;
use histogram::{Histograms, Slot};
use launch::Launcher;
use memory::{Layout, Shape};
use partition::Order;
use search::Search;
use staging::Staging;
use tuning::Tuning;

/// One worker's share of the rows, before it is on the GPU.
pub(crate) struct Share<'a> {
    /// A column for each feature.
    pub values: Vec<Vec<f32>>,
    pub base_margins: &'a [f32],
    /// The number, in the whole table, of the first row.
    pub first_row: u64,
    pub all_rows: u64,
}

pub(crate) struct Cuda<'a> {
    features: &'a [FeatureBins],
    budget: Budget,
    queue: Queue<'a>,
    bins: Bins<'a>,
    rows: Rows<'a>,
    order: Order<'a>,
    histograms: Histograms<'a>,
    search: Search<'a>,
    evaluation: Option<Evaluation<'a>>,
}

/// The way that every stage gives work to the GPU.
struct Queue<'a> {
    staging: Staging<'a>,
    launcher: Launcher<'a>,
    tuning: &'a Tuning,
}

impl<'a> Cuda<'a> {
    /// Refuses a share that will not fit, before it sends any.
    pub fn new(gpu: &'a Gpu, run: &Run<'a>, share: Share<'_>) -> Result<Self> {
        let Run { settings, features, criteria, targets, evaluation, .. } = *run;
        let Share { values, base_margins, first_row, all_rows } = share;
        let shape = Shape {
            rows: targets.rows() as u64,
            all_rows,
            outputs: base_margins.len(),
            weighted: targets.weights.is_some(),
            bins: features.iter().map(FeatureBins::len).collect(),
            categories: features.iter().filter(|bins| bins.is_text()).map(|bins| bins.value_bins).collect(),
        };
        let tuning = gpu.tuning();
        let layout = Layout::new(shape, settings, tuning, gpu.shared_bytes);
        let arena = Arena::new(gpu, &layout.bin_arrays(), layout.room_for_bins(gpu)?)?;

        let mut queue =
            Queue { staging: Staging::new(gpu, tuning.staging_bytes)?, launcher: Launcher::new(gpu)?, tuning };
        Ok(Self {
            features,
            budget: layout.budget,
            bins: Bins::new(gpu, &mut queue, &layout, arena, features, &criteria.directions, values)?,
            rows: Rows::new(gpu, &mut queue, targets, base_margins, first_row)?,
            order: Order::new(gpu, targets.rows())?,
            histograms: Histograms::new(gpu, &layout)?,
            search: Search::new(gpu, layout.search, features, criteria)?,
            // Last, as it gets only what the others leave.
            evaluation: evaluation.map_or(Ok(None), |data| Evaluation::new(gpu, &mut queue, data))?,
            queue,
        })
    }

    /// The budget that the memory was sized for. Trees must be grown within it.
    pub fn budget(&self) -> Budget {
        self.budget
    }
}

impl Device for Cuda<'_> {
    type Histogram = Slot;

    fn compute_derivatives(&mut self, loss: Loss, sample: RowSample) -> Result<Vec<Magnitudes>> {
        self.rows.compute_derivatives(&mut self.queue, loss, sample)
    }

    fn set_derivatives(&mut self, derivatives: Vec<Derivatives>) -> Result<()> {
        self.rows.derivatives.write(0, &derivatives)
    }

    fn start_tree(&mut self, output: usize, scales: Scales) -> Result<()> {
        self.rows.start_tree(&mut self.queue, &mut self.order, output, scales)
    }

    fn sum_squares(&mut self, squares: Scale) -> Result<Sums> {
        self.rows.sum_squares(&mut self.queue, squares)
    }

    fn build_histograms(&mut self, nodes: &[NodeId], peers: &dyn Peers) -> Result<Vec<Slot>> {
        let slots = self.histograms.build(&mut self.queue, &self.bins, &self.rows, &self.order, nodes)?;
        if !peers.is_alone() {
            self.histograms.sum_over(peers, &slots)?;
        }
        Ok(slots)
    }

    fn subtract(&mut self, pairs: Vec<(&mut Slot, &Slot)>) -> Result<()> {
        self.histograms.subtract(&mut self.queue, &pairs)
    }

    fn total(&mut self, histogram: &Slot) -> Result<Sums> {
        self.histograms.total(histogram, &self.features[0])
    }

    fn best_splits(&mut self, rules: &Rules<'_>, nodes: &[(&Slot, Query<'_>)]) -> Result<Vec<Option<Split>>> {
        self.search.best_splits(&mut self.queue, &self.bins, rules, nodes)
    }

    fn partition(&mut self, branches: &[Branch<'_>]) -> Result<Vec<[i64; 2]>> {
        self.order.partition(&mut self.queue, &self.bins, self.features, branches)
    }

    fn residuals(&mut self, leaves: &[NodeId]) -> Result<impl WeightedValues> {
        leaves::residuals(&mut self.queue, &self.rows, &self.order, leaves)
    }

    fn add_leaves(&mut self, leaves: &[(NodeId, f32)]) -> Result<()> {
        leaves::add(&mut self.queue, &self.rows, &self.order, leaves)
    }

    fn evaluate(&mut self, trees: &[(usize, Tree)], features: &[Vec<f32>], margins: &mut [Vec<f32>]) -> Result<()> {
        match &self.evaluation {
            Some(rows) => rows.add_trees(&mut self.queue, trees, margins)?,
            None => add_trees(trees, features, margins),
        }
        Ok(())
    }

    fn margins(&mut self) -> Result<Vec<Vec<f32>>> {
        let Rows { margins, count, outputs, .. } = &self.rows;
        // SAFETY: `range` checks the bounds.
        let column = |output| unsafe { self.queue.staging.receive(margins.range(output * count, *count), *count) };
        (0..*outputs).map(column).collect()
    }

    fn set_margins(&mut self, margins: &[Vec<f32>]) -> Result<()> {
        let write = |(output, column): (usize, &Vec<f32>)| self.rows.margins.write(output * self.rows.count, column);
        margins.iter().enumerate().try_for_each(write)
    }
}
