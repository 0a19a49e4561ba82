//! The host's view of `kernels/tuning.cuh`, which is where the values are set and explained.
//!
//! They are read from the comments that `scripts/build_ptx.py` puts in the PTX, so they are always the kernels' own.

use crate::error::{Error, Result};

pub const WARP: usize = 32;

pub(super) struct Tuning {
    pub stream_threads: usize,
    stream_rows: usize,
    pub histogram_threads: usize,
    pub histogram_tile_rows: usize,
    pub search_threads: usize,
    pub sort_threads: usize,
    pub batch_bytes: usize,
    pub kept_bytes: usize,
    pub staging_bytes: usize,
    pub upload_rows: usize,
}

impl Tuning {
    pub fn read(ptx: &str) -> Result<Self> {
        let value = |name: &str| {
            let found = ptx.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(name)?.strip_prefix(" = "));
            let value = found.and_then(|digits| digits.parse::<u32>().ok()).filter(|&value| value > 0);
            value.map(|value| value as usize).ok_or_else(|| {
                Error::new(format!("it gives {name} no positive value")).help("write it with scripts/build_ptx.py")
            })
        };
        Ok(Self {
            stream_threads: value("STREAM_THREADS")?,
            stream_rows: value("STREAM_ROWS")?,
            histogram_threads: value("HISTOGRAM_THREADS")?,
            histogram_tile_rows: value("HISTOGRAM_TILE_ROWS")?,
            search_threads: value("SEARCH_THREADS")?,
            sort_threads: value("SORT_THREADS")?,
            batch_bytes: value("BATCH_MEBIBYTES")? << 20,
            kept_bytes: value("KEPT_MEBIBYTES")? << 20,
            staging_bytes: value("STAGING_MEBIBYTES")? << 20,
            upload_rows: value("UPLOAD_ROWS")?,
        })
    }

    /// The items that one block of a streaming kernel takes.
    pub fn stream_tile(&self) -> usize {
        self.stream_threads * self.stream_rows
    }

    pub fn stream_blocks(&self, items: usize) -> usize {
        items.div_ceil(self.stream_tile())
    }
}
