//! An NVIDIA GPU as a [`Device`]. Each stage has a file here, and its kernels one of the same name in `kernels/`.
//!
//! The rows stay on the GPU. For each level of a tree the host sends short lists of nodes, and waits twice: for the
//! children's row counts, and for their best splits.

mod arena;
mod bands;
mod binning;
mod curve;
mod derivatives;
mod driver;
mod evaluation;
mod examples;
mod gpu;
mod histogram;
mod launch;
mod leaves;
mod memory;
mod metric;
mod module;
mod partition;
mod search;
mod sort;
mod staging;
mod startup;
mod tuning;

pub(crate) use gpu::Gpu;
pub use memory::{GpuMemory, estimate_gpu_memory};
pub(crate) use startup::{close_gpu_during, open_gpu_during};

use crate::bins::FeatureBins;
use crate::boost::{Branch, Budget, Device, NodeId, Query, Rules, Run, Split, WeightedValues};
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales, Sums};
use crate::metric::Metric;
use crate::model::Forest;
use crate::objective::Loss;
use crate::peers::Peers;
use crate::precision::Magnitudes;
use crate::random::RowSample;
use arena::Arena;
use binning::Bins;
use curve::Curves;
use derivatives::Rows;
use driver::Buffer;
use evaluation::Evaluation;
use examples::Examples;
use histogram::{Histograms, Slot};
use launch::Launcher;
use leaves::Residual;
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
    residuals: Buffer<'a, Residual>,
    measured: Measured<'a>,
    curves: Option<Curves<'a>>,
}

/// The rows that the run's metrics are of.
enum Measured<'a> {
    Training,
    Evaluation(Evaluation<'a>),
    /// Evaluation rows that do not fit.
    OnHost,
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
        let Run { settings, features, criteria, targets, evaluation, peers, .. } = *run;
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
        let bins = Bins::new(gpu, &mut queue, &layout, arena, features, &criteria.directions, values)?;
        let rows = Rows::new(gpu, Examples::new(gpu, &mut queue, targets, base_margins)?, first_row)?;
        let order = Order::new(gpu, targets.rows())?;
        let histograms = Histograms::new(gpu, &layout)?;
        let search = Search::new(gpu, layout.search, features, criteria)?;
        let residuals = Buffer::new(gpu, if layout.has_residuals { targets.rows() } else { 0 })?;

        // Measuring gets only the memory that training leaves.
        let measured = match evaluation {
            None => Measured::Training,
            Some(data) => {
                Evaluation::new(gpu, &mut queue, data, base_margins)?.map_or(Measured::OnHost, Measured::Evaluation)
            }
        };
        let has_curves = settings.metrics.iter().any(|metric| metric.is_area()) && peers.is_alone();
        let curves = match has_curves && !matches!(measured, Measured::OnHost) {
            true => Curves::new(gpu, evaluation.map_or(targets, |data| &data.targets))?,
            false => None,
        };
        let budget = layout.budget;
        Ok(Self { features, budget, queue, bins, rows, order, histograms, search, residuals, measured, curves })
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
        self.rows.start_tree(output, scales);
        self.order.restart(&mut self.queue)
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
        leaves::residuals(&mut self.queue, &self.rows, &self.residuals, &self.order, leaves)
    }

    fn add_leaves(&mut self, leaves: &[(NodeId, f32)]) -> Result<()> {
        leaves::add(&mut self.queue, &self.rows, &self.order, leaves)
    }

    fn measure(&mut self, forest: &Forest, metrics: &[Metric], peers: &dyn Peers) -> Result<Option<Vec<f64>>> {
        let examples = match &mut self.measured {
            Measured::Training => &self.rows.examples,
            Measured::Evaluation(rows) => rows.at(&mut self.queue, forest)?,
            Measured::OnHost => return Ok(None),
        };
        let curves = self.curves.as_ref();
        let measure = |&metric| metric::measure(&mut self.queue, examples, curves, forest.link, metric, peers);
        metrics.iter().map(measure).collect::<Result<_>>().map(Some)
    }

    fn margins(&mut self) -> Result<Vec<Vec<f32>>> {
        self.rows.examples.read_margins(&mut self.queue)
    }

    fn set_margins(&mut self, margins: &[Vec<f32>]) -> Result<()> {
        self.rows.examples.write_margins(margins)
    }
}
