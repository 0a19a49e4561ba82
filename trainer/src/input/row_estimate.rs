//! A table's number of rows, from a look at a few of its files.

use std::cmp::Reverse;
use std::io::{self, BufRead, BufReader, Read};

use super::{File, Part, Table};
use crate::error::{Error, Result};

/// No more files are opened once about this much has been read.
const BUDGET_BYTES: u64 = 384 << 10;
const TEXT_HEAD_BYTES: u64 = 256 << 10;
const PARQUET_TAIL_BYTES: u64 = 64 << 10;
const MIN_BYTES_PER_FILE: u64 = 8 << 10;

impl Table {
    /// Exact for a small table or a few Parquet files. Otherwise it is scaled up from what was read, by size.
    pub fn estimate_rows(&self) -> Result<u64> {
        let mut largest_first: Vec<&Part> = self.parts.iter().collect();
        largest_first.sort_by_key(|part| Reverse(part.object.size()));
        let mut sample = Sample::default();
        for part in largest_first {
            if sample.cost >= BUDGET_BYTES {
                break;
            }
            match self.open_part(part)? {
                Some(file) => sample.add(part, file)?,
                None => sample.bytes += part.object.size(),
            }
        }
        let all_bytes: u64 = self.parts.iter().map(|part| part.object.size()).sum();
        Ok((sample.rows * all_bytes as f64 / sample.bytes as f64).round() as u64)
    }
}

/// The files that have been looked at.
#[derive(Default)]
struct Sample {
    rows: f64,
    /// Their whole size, as stored.
    bytes: u64,
    /// Roughly how much of that was read.
    cost: u64,
}

impl Sample {
    fn add(&mut self, part: &Part, file: File<'_>) -> Result<()> {
        let size = part.object.size();
        let (rows, cost) = match file {
            File::Parquet(file) => (file.rows() as f64, size.min(PARQUET_TAIL_BYTES)),
            File::Text(file) => match file.first_rows() {
                (rows, None) => (rows as f64, size),
                (rows, Some(length)) => {
                    let expansion = expansion(part).map_err(|cause| Error::reading(&part.name, cause))?;
                    (rows as f64 * size as f64 * expansion / length.max(1) as f64, TEXT_HEAD_BYTES)
                }
            },
        };
        self.rows += rows;
        self.bytes += size;
        self.cost += cost.max(MIN_BYTES_PER_FILE);
        Ok(())
    }
}

/// The bytes of text for each stored byte, at the start of a file.
fn expansion(part: &Part) -> io::Result<f64> {
    // With a small buffer, a decoder takes little more from the file than it has decoded.
    let mut stored = BufReader::with_capacity(256, part.object.stream(0..part.object.size())?.take(u64::MAX));
    let mut text: Box<dyn Read> = match stored.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(&mut stored)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(&mut stored)?),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Ok(0.5),
        _ => return Ok(1.0),
    };
    let (mut buffer, mut length) = (vec![0; TEXT_HEAD_BYTES as usize], 0);
    while length < buffer.len() {
        match text.read(&mut buffer)? {
            0 => break,
            read => length += read,
        }
    }
    drop(text);
    Ok(length as f64 / (u64::MAX - stored.get_ref().limit()) as f64)
}
