//! The CPU as a [`Device`], with a file for each stage.

mod block;
mod bundle;
mod chunk;
mod histogram;
mod joint;
mod partition;
mod pool;
mod search;
mod simd;

use std::cell::RefCell;

use rayon::prelude::*;

pub(crate) use simd::Simd;

use crate::bins::{Column, FeatureBins, total_bins};
use crate::boost::{Branch, Device, NodeId, Query, Rules, Split, WeightedValues};
use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales, Sums};
use crate::objective::Loss;
use crate::peers::Peers;
use crate::precision::Magnitudes;
use crate::random::RowSample;
use block::{BLOCK_ROWS, Block};
use histogram::{BAND_FEATURES, Band, Task};
use partition::{Router, Spare};
use pool::{Buffer, Pool};
use search::Search;

thread_local! {
    // Working memory. Making it anew for each task would cost as much as a small task does.
    static SEARCH: RefCell<Search> = RefCell::default();
    static SPARE: RefCell<Spare> = RefCell::new(Spare::new(BLOCK_ROWS));
}

pub(crate) struct Cpu<'a> {
    features: &'a [FeatureBins],
    /// The bins twice over: by column for partitioning, and by row for histograms.
    columns: &'a [Column],
    bands: Vec<Band>,
    targets: &'a Targets,
    /// The number, in the whole table, of this worker's first row.
    first_row: u64,
    blocks: Vec<Block>,
    /// For each output and row.
    derivatives: Vec<Vec<Derivatives>>,
    is_sampled: bool,
    histograms: Pool,
    /// The growing tree's output and scales.
    tree: Option<(usize, Scales)>,
    simd: Simd,
}

impl<'a> Cpu<'a> {
    pub fn new(
        features: &'a [FeatureBins],
        columns: &'a [Column],
        targets: &'a Targets,
        base_margins: &[f32],
        first_row: u64,
        simd: Simd,
    ) -> Self {
        let rows = targets.rows();
        let bands = features.chunks(BAND_FEATURES).zip(columns.chunks(BAND_FEATURES));
        // Equal blocks, as many for each thread.
        let blocks = rows.div_ceil(BLOCK_ROWS).next_multiple_of(rayon::current_num_threads()).min(rows.div_ceil(1024));
        let block = |index| Block::new(rows * index / blocks..rows * (index + 1) / blocks, base_margins);
        Self {
            features,
            columns,
            bands: bands.map(|(features, columns)| Band::new(features, columns, rows)).collect(),
            targets,
            first_row,
            blocks: (0..blocks).into_par_iter().map(block).collect(),
            derivatives: vec![vec![Derivatives::default(); rows]; base_margins.len()],
            histograms: Pool::new(total_bins(features)),
            is_sampled: false,
            tree: None,
            simd,
        }
    }

    fn tree(&self) -> (usize, Scales) {
        self.tree.expect("a tree was started")
    }
}

impl Device for Cpu<'_> {
    type Histogram = Buffer;

    fn compute_derivatives(&mut self, loss: Loss, sample: RowSample) -> Result<Vec<Magnitudes>> {
        self.is_sampled = !sample.takes_all();
        let outputs = self.derivatives.len();
        let mut rest: Vec<&mut [Derivatives]> = self.derivatives.iter_mut().map(Vec::as_mut_slice).collect();
        let own_part =
            |block: &Block| rest.iter_mut().filter_map(|rest| rest.split_off_mut(..block.rows.len())).collect();
        let parts: Vec<Vec<&mut [Derivatives]>> = self.blocks.iter().map(own_part).collect();
        let compute = |(block, outputs): (&Block, _)| {
            self.simd.run(
                #[inline(always)]
                || block.compute_derivatives(outputs, loss, self.targets, sample, self.first_row),
            )
        };
        let none = || vec![Magnitudes::default(); outputs];
        Ok(self.blocks.par_iter().zip(parts).map(compute).reduce(none, Magnitudes::merge_each))
    }

    fn set_derivatives(&mut self, derivatives: Vec<Derivatives>) -> Result<()> {
        // Many are zero: those of a query whose labels are all alike.
        (self.derivatives[0], self.is_sampled) = (derivatives, true);
        Ok(())
    }

    fn start_tree(&mut self, output: usize, scales: Scales) -> Result<()> {
        self.tree = Some((output, scales));
        self.blocks.par_iter_mut().for_each(Block::start_tree);
        Ok(())
    }

    fn sum_squares(&mut self, squares: Scale) -> Result<Sums> {
        let (output, scales) = self.tree();
        let of_block = |block: &Block| {
            let rows = &self.derivatives[output][block.rows.clone()];
            self.simd.run(
                #[inline(always)]
                || rows.iter().map(|&row| scales.quantise_square(squares, row)).sum::<Sums>(),
            )
        };
        Ok(self.blocks.par_iter().map(of_block).sum())
    }

    fn build_histograms(&mut self, nodes: &[NodeId], peers: &dyn Peers) -> Result<Vec<Buffer>> {
        let (output, scales) = self.tree();
        let derivatives = &self.derivatives[output];
        let rows: usize = self.blocks.iter().flat_map(|block| nodes.iter().map(|&node| block.span(node).len())).sum();
        let rows_per_thread = (rows * self.bands.len() / (4 * rayon::current_num_threads())).max(2048);

        let mut histograms: Vec<Buffer> = nodes.iter().map(|_| self.histograms.take()).collect();
        let mut parts = Vec::new();
        for (histogram, &node) in histograms.iter_mut().zip(nodes) {
            let mut rest = &mut histogram[..];
            for band in &self.bands {
                let part;
                (part, rest) = rest.split_at_mut(band.bins);
                parts.push((
                    band,
                    Task { node, derivatives, scales, is_sampled: self.is_sampled, rows_per_thread, simd: self.simd },
                    part,
                ));
            }
        }
        parts.into_par_iter().with_max_len(1).for_each(|(band, task, part)| band.build(task, &self.blocks, part));
        peers.sum_slices(histograms.iter_mut().map(|histogram| bytemuck::cast_slice_mut(histogram)).collect())?;
        Ok(histograms)
    }

    fn subtract(&mut self, pairs: Vec<(&mut Buffer, &Buffer)>) -> Result<()> {
        const PIECE_BINS: usize = 1 << 14;
        pairs.into_par_iter().for_each(|(parent, child)| {
            parent.par_chunks_mut(PIECE_BINS).zip(child.par_chunks(PIECE_BINS)).for_each(|(parent, child)| {
                self.simd.run(
                    #[inline(always)]
                    || parent.iter_mut().zip(child).for_each(|(total, &sums)| *total = *total - sums),
                );
            });
        });
        Ok(())
    }

    fn total(&mut self, histogram: &Buffer) -> Result<Sums> {
        Ok(histogram[self.features[0].range()].iter().copied().sum())
    }

    fn best_splits(&mut self, rules: &Rules<'_>, nodes: &[(&Buffer, Query<'_>)]) -> Result<Vec<Option<Split>>> {
        let best_split = |(histogram, query): &(&Buffer, Query<'_>)| {
            let by_band = query.features.par_chunks(BAND_FEATURES).map(|features| {
                let query = Query { features, ..*query };
                SEARCH.with_borrow_mut(|search| {
                    self.simd.run(
                        #[inline(always)]
                        || match rules.criteria.bounded {
                            true => search.best::<true>(*rules, self.features, histogram, &query),
                            false => search.best::<false>(*rules, self.features, histogram, &query),
                        },
                    )
                })
            });
            let best = by_band.flatten_iter().reduce_with(|first, later| if later.0 > first.0 { later } else { first });
            best.map(|(_, split)| split)
        };
        Ok(nodes.par_iter().map(best_split).collect())
    }

    fn partition(&mut self, branches: &[Branch<'_>]) -> Result<Vec<[i64; 2]>> {
        let router = |branch: &Branch<'_>| {
            Router::new(branch, &self.features[branch.split.feature], &self.columns[branch.split.feature])
        };
        let routers: Vec<Router<'_>> = branches.iter().map(router).collect();
        let by_block = self.blocks.par_iter_mut().map(|block| {
            SPARE.with_borrow_mut(|spare| routers.iter().map(|router| router.apply(block, spare, self.simd)).collect())
        });
        let add = |mut total: Vec<[i64; 2]>, counts: Vec<[i64; 2]>| {
            total.as_flattened_mut().iter_mut().zip(counts.as_flattened()).for_each(|(total, count)| *total += count);
            total
        };
        Ok(by_block.reduce(|| vec![[0; 2]; branches.len()], add))
    }

    fn residuals(&mut self, leaves: &[NodeId]) -> Result<impl WeightedValues> {
        let (output, _) = self.tree();
        let of_leaf = |&leaf: &NodeId| {
            let mut residuals = Vec::new();
            for block in &self.blocks {
                let (labels, margins) = (&self.targets.labels[block.rows.clone()], block.margins(output));
                let derivatives = &self.derivatives[output][block.rows.clone()];
                let rows = block.rows_of(leaf).iter().map(|&row| usize::from(row));
                residuals.extend(rows.map(|row| (labels[row] - margins[row], derivatives[row].hessian)));
            }
            residuals
        };
        Ok(leaves.par_iter().map(of_leaf).collect::<Vec<_>>())
    }

    fn add_leaves(&mut self, leaves: &[(NodeId, f32)]) -> Result<()> {
        let (output, _) = self.tree();
        self.blocks.par_iter_mut().for_each(|block| block.add_leaves(output, leaves));
        Ok(())
    }

    fn margins(&mut self) -> Result<Vec<Vec<f32>>> {
        let column = |output| self.blocks.iter().flat_map(|block| block.margins(output)).copied().collect();
        Ok((0..self.derivatives.len()).map(column).collect())
    }

    fn set_margins(&mut self, margins: &[Vec<f32>]) -> Result<()> {
        self.blocks.par_iter_mut().for_each(|block| block.set_margins(margins));
        Ok(())
    }
}
