//! How the Parquet library gets at a column's bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::storage::Object;

/// Far more than a page's header takes.
const HEADER_BYTES: u64 = 64 << 10;

/// A range of a file, addressed by the file's own offsets.
pub(super) struct Window {
    pub range: Range<u64>,
    pub source: Source,
}

pub(super) enum Source {
    Fetched(Bytes),
    /// Each page is fetched when it is wanted, which suits a look at the first rows.
    ByPage(Arc<dyn Object>),
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Window {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let most = if matches!(self.source, Source::Fetched(_)) { u64::MAX } else { HEADER_BYTES };
        self.get_bytes(start, self.range.end.saturating_sub(start).min(most) as usize)?.get_read(0)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.saturating_add(length as u64);
        if start < self.range.start || end > self.range.end {
            return Err(ParquetError::EOF("a page lies outside its column".into()));
        }
        match &self.source {
            Source::Fetched(bytes) => bytes.get_bytes(start - self.range.start, length),
            Source::ByPage(object) => Ok(object.read_range(start..end)?),
        }
    }
}
