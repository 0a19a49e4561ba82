//! Sorts 64-bit entries by their upper halves.

use bytemuck::{Pod, Zeroable};

use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::tuning::{Tuning, WARP};
use super::{Gpu, Queue};
use crate::error::Result;

const DIGITS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SortPass {
    entries: Address,
    sorted: Address,
    counts: Address,
    count: u64,
    tiles: u32,
    shift: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CountDigits(SortPass);

impl Kernel for CountDigits {
    const NAME: &str = "count_digits";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ScanColumns {
    table: Address,
    rows: u32,
    columns: u32,
}

impl Kernel for ScanColumns {
    const NAME: &str = "scan_columns";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ScatterDigits(SortPass);

impl Kernel for ScatterDigits {
    const NAME: &str = "scatter_digits";
}

pub(super) struct Sorter<'a> {
    pub entries: Buffer<'a, u64>,
    spare: Buffer<'a, u64>,
    counts: Buffer<'a, u64>,
}

impl<'a> Sorter<'a> {
    pub fn new(gpu: &'a Gpu, count: usize) -> Result<Self> {
        let [entries, spare, counts] = Self::lengths(gpu.tuning(), count).map(|length| Buffer::new(gpu, length));
        Ok(Self { entries: entries?, spare: spare?, counts: counts? })
    }

    /// Those of its buffers.
    pub fn lengths(tuning: &Tuning, count: usize) -> [usize; 3] {
        [count, count, (tuning.stream_blocks(count) + 1) * DIGITS]
    }

    pub fn sort(&self, queue: &mut Queue<'_>) -> Result<()> {
        let (count, counts) = (self.entries.len() as u64, self.counts.start());
        let tiles = queue.tuning.stream_blocks(self.entries.len());
        let (mut entries, mut sorted) = (self.entries.start(), self.spare.start());
        // An even number of passes, so the entries end where they began.
        for shift in [32, 40, 48, 56] {
            let pass = SortPass { entries, sorted, counts, count, tiles: tiles as u32, shift };
            // SAFETY: both lists have `count` entries, and `counts` has a row for each tile and one more.
            unsafe {
                queue.launcher.launch(tiles, CountDigits(pass))?;
                scan_columns(queue, counts, tiles, DIGITS)?;
                queue.launcher.launch(tiles, ScatterDigits(pass))?;
            }
            (entries, sorted) = (sorted, entries);
        }
        Ok(())
    }
}

/// Replaces each number of a table by the sum of those above it, and writes the totals below the last row.
///
/// # Safety
///
/// `table` must have `rows` rows of `columns` 64-bit numbers, and room for one more row.
pub(super) unsafe fn scan_columns(queue: &mut Queue<'_>, table: Address, rows: usize, columns: usize) -> Result<()> {
    let blocks = (columns * WARP).div_ceil(queue.tuning.stream_threads);
    // SAFETY: the caller's promise.
    unsafe { queue.launcher.launch(blocks, ScanColumns { table, rows: rows as u32, columns: columns as u32 }) }
}
