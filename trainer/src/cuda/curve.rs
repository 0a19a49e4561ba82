//! Areas under ROC and precision-recall curves, for a worker that has all the rows.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::memory::has_room_for;
use super::metric::Scored;
use super::sort::{Sorter, scan_columns};
use super::{Gpu, Queue};
use crate::data::Targets;
use crate::error::Result;
use crate::fixed::Scale;
use crate::metric::{Curve, Metric, weight_scale};
use crate::peers::Alone;

/// Those of the positives and of the negatives.
type Weights = [i64; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ranking {
    scored: Scored,
    entries: Address,
    within_tile: Address,
    tiles: Address,
    output: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ListScores(Ranking);

impl Kernel for ListScores {
    const NAME: &str = "list_scores";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WeighRanking {
    ranking: Ranking,
    factor: f64,
}

impl Kernel for WeighRanking {
    const NAME: &str = "weigh_ranking";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SumStrips {
    ranking: Ranking,
    area: Address,
    is_roc: u64,
}

impl Kernel for SumStrips {
    const NAME: &str = "sum_strips";
}

/// Room to put one table's rows in the order of their scores.
pub(super) struct Curves<'a> {
    scale: Scale,
    sorter: Sorter<'a>,
    within_tile: Buffer<'a, Weights>,
    tiles: Buffer<'a, Weights>,
}

impl<'a> Curves<'a> {
    /// `None` if too little memory is left. The CPU gives the same areas.
    pub fn new(gpu: &'a Gpu, targets: &Targets) -> Result<Option<Self>> {
        let (rows, tiles) = (targets.rows(), gpu.tuning().stream_blocks(targets.rows()) + 1);
        let sorting = Sorter::lengths(gpu.tuning(), rows).map(|length| length * size_of::<u64>());
        if !has_room_for(gpu, sorting.into_iter().chain([rows, tiles].map(|length| length * size_of::<Weights>())))? {
            return Ok(None);
        }
        Ok(Some(Self {
            scale: weight_scale(targets, &Alone)?,
            sorter: Sorter::new(gpu, rows)?,
            within_tile: Buffer::new(gpu, rows)?,
            tiles: Buffer::new(gpu, tiles)?,
        }))
    }

    /// `scored` has the rows that this was made for.
    pub fn measure(&self, queue: &mut Queue<'_>, scored: Scored, metric: Metric, output: usize) -> Result<Curve> {
        let ranking = Ranking {
            scored,
            entries: self.sorter.entries.range(0, scored.rows()),
            within_tile: self.within_tile.start(),
            tiles: self.tiles.start(),
            output: output as u64,
        };
        let tiles = queue.tuning.stream_blocks(scored.rows());
        // SAFETY: the buffers were sized by these rows, and each kernel reads only what those before it wrote.
        let (quarters, [positives, negatives]) = unsafe {
            queue.launcher.launch(tiles, ListScores(ranking))?;
            self.sorter.sort(queue)?;
            queue.launcher.launch(tiles, WeighRanking { ranking, factor: self.scale.factor })?;
            scan_columns(queue, ranking.tiles, tiles, 2)?;
            let [area] = queue.staging.send([cast_slice(&[0u64; 4])])?;
            queue.launcher.launch(tiles, SumStrips { ranking, area, is_roc: (metric == Metric::Auc).into() })?;
            (
                queue.staging.receive::<u64>(area, 4)?,
                queue.staging.receive::<Weights>(self.tiles.range(tiles, 1), 1)?[0],
            )
        };
        let area = quarters.into_iter().rev().fold(0, |area, quarter| (area << 32) + u128::from(quarter));
        Ok(Curve { area, positives, negatives })
    }
}
