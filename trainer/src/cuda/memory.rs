//! How much of the GPU's memory a run takes. All of it is allocated before the first tree.

use super::Gpu;
use super::bands::{self, Band, bytes_per_bin};
use super::examples::Examples;
use super::leaves::Residual;
use super::module::embedded_tuning;
use super::search::{self, SearchShape};
use super::tuning::Tuning;
use crate::boost::Budget;
use crate::error::{Error, Result};
use crate::fixed::{Derivatives, Sums};
use crate::objective::Link;
use crate::settings::{GrowPolicy, SettingProblem, Settings};

/// The driver hands out memory in pages of this size.
const PAGE_BYTES: u64 = 2 << 20;
/// For the small tables, and for what the driver allocates at a kernel's first launch.
const RESERVE_BYTES: u64 = 16 << 20;

/// The bytes of free GPU memory that one worker needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GpuMemory {
    /// To keep all its data on the GPU.
    pub resident: u64,
    /// To train at all, with its bins read from host memory.
    pub minimum: u64,
}

/// Estimates the need for `rows` rows of `features` features.
///
/// These are the sums that training checks, for weighted rows and numeric features that fill `max_bin`. They are no
/// bounds: text with more categories than `max_bin` needs more, and a mix of narrow and wide features a little more.
/// `multi:softprob` without `num_class` counts as three classes. The errors are those of
/// [`check_settings`](crate::check_settings).
pub fn estimate_gpu_memory(
    rows: u64,
    features: usize,
    objective: &str,
    params: &[(String, String)],
) -> Result<GpuMemory, Vec<SettingProblem>> {
    let settings = Settings::parse(objective, params)?;
    let outputs = if settings.objective.link() == Link::Softmax { settings.num_class.unwrap_or(3) } else { 1 };
    let bins = vec![settings.max_bin; features.max(1)];
    let shape = Shape { rows, all_rows: rows, outputs, weighted: true, bins, categories: Vec::new() };
    // The widest bands have the most padding.
    let layout = Layout::new(shape, &settings, &embedded_tuning(), usize::MAX);
    let (minimum, bins) = (layout.bytes_besides_bins(), layout.bin_arrays().into_iter().fold(0, u64::saturating_add));
    Ok(GpuMemory { resident: minimum.saturating_add(whole_pages(bins)), minimum })
}

/// What the need for memory depends on, besides the settings.
pub(super) struct Shape {
    /// This worker's.
    pub rows: u64,
    pub all_rows: u64,
    pub outputs: usize,
    pub weighted: bool,
    /// For each feature.
    pub bins: Vec<usize>,
    /// For each text feature.
    pub categories: Vec<usize>,
}

pub(super) struct Layout {
    pub shape: Shape,
    pub bands: Vec<Band>,
    pub budget: Budget,
    /// The most that are alive at once.
    pub histograms: usize,
    pub search: SearchShape,
    /// Whether leaves step to a quantile of their rows' residuals.
    pub has_residuals: bool,
    staging_bytes: usize,
}

impl Layout {
    pub fn new(shape: Shape, settings: &Settings, tuning: &Tuning, shared_bytes: usize) -> Self {
        let histogram_bytes = shape.bins.iter().sum::<usize>() * size_of::<Sums>();
        // With few bins a feature, a node's search takes more room than its histogram.
        let node_bytes = histogram_bytes.max(search::bytes_per_node(shape.bins.len()));
        let budget = Budget {
            batch: (tuning.batch_bytes / node_bytes).max(2),
            kept: (tuning.kept_bytes / histogram_bytes).max(8),
        };

        // Only leaves have histograms: those that are kept, and the children of one batch.
        let by_depth = 1u64.checked_shl(settings.max_depth).filter(|_| settings.max_depth > 0).map(|last| last / 2);
        let with_pruned = if settings.grow_policy == GrowPolicy::Lossguide { 2 } else { 1 };
        let by_count = Some(u64::from(settings.max_leaves) * with_pruned).filter(|&leaves| leaves > 0);
        let leaves = by_depth.into_iter().chain(by_count).fold(shape.all_rows.max(1), u64::min) as usize;
        Self {
            bands: bands::plan(&shape.bins, shared_bytes),
            budget,
            histograms: leaves.min(budget.kept + 2 * budget.batch),
            search: SearchShape {
                nodes: leaves.min(2 * budget.batch),
                features: shape.bins.len(),
                categories: shape.categories.iter().sum(),
                max_categories: shape.categories.iter().copied().max().unwrap_or(0),
            },
            has_residuals: settings.loss().leaf_quantile().is_some(),
            staging_bytes: tuning.staging_bytes,
            shape,
        }
    }

    pub fn total_bins(&self) -> usize {
        self.shape.bins.iter().sum()
    }

    /// The bytes of each column of bins, and then of each band. Columns come first, as partitioning reads more rows.
    pub fn bin_arrays(&self) -> Vec<u64> {
        let columns = self.shape.bins.iter().map(|&bins| bytes_per_bin(bins));
        let bands = self.bands.iter().map(|band| band.words * size_of::<u32>());
        columns.chain(bands).map(|bytes| stride(self.shape.rows).saturating_mul(bytes as u64)).collect()
    }

    fn bytes_besides_bins(&self) -> u64 {
        let Shape { rows, outputs, weighted, .. } = self.shape;
        let for_each_row = Examples::row_bytes(weighted, outputs).into_iter().chain([
            size_of::<Derivatives>() * outputs,
            size_of::<Residual>() * usize::from(self.has_residuals),
            size_of::<u32>() * 2,
        ]);
        let others = [self.histograms * self.total_bins() * size_of::<Sums>(), self.staging_bytes];
        let others = others.into_iter().chain(self.search.buffer_bytes()).map(|bytes| bytes as u64);
        let buffers = for_each_row.map(|bytes| stride(rows).saturating_mul(bytes as u64)).chain(others);
        buffers.map(whole_pages).fold(RESERVE_BYTES, u64::saturating_add)
    }

    /// The bytes that all else leaves for the bins. Fails if even that does not fit.
    pub fn room_for_bins(&self, gpu: &Gpu) -> Result<u64> {
        let (needed, free) = (self.bytes_besides_bins(), gpu.free_bytes()?);
        free.checked_sub(needed).map(|room| gpu.max_bin_bytes.min(room - room % PAGE_BYTES)).ok_or_else(|| {
            let (needed, free) = (amount(needed), amount(free));
            Error::new(format!("the data does not fit the GPU ({gpu}): it needs {needed}, and {free} are free"))
                .help("use fewer rows, more workers, a GPU with more memory, or the device `cpu`")
        })
    }
}

pub(super) fn amount(bytes: u64) -> String {
    format!("{bytes} bytes ({:.2} GiB)", bytes as f64 / f64::from(1 << 30))
}

fn whole_pages(bytes: u64) -> u64 {
    bytes.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES)
}

/// Whether more buffers, of so many bytes each, would leave the reserve alone.
pub(super) fn has_room_for(gpu: &Gpu, buffers: impl IntoIterator<Item = usize>) -> Result<bool> {
    Ok(buffers.into_iter().map(|bytes| whole_pages(bytes as u64)).sum::<u64>() + RESERVE_BYTES <= gpu.free_bytes()?)
}

/// The rows that a column or a band has room for, so that the next one starts on a sector's boundary.
fn stride(rows: u64) -> u64 {
    rows.div_ceil(32).saturating_mul(32)
}
