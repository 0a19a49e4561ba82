//! The other workers of a run, as the algorithm sees them.
//!
//! Each worker holds a consecutive share of the rows, in rank order. All workers make the same calls in the same order.

use crate::error::Result;

pub(crate) trait Peers: Sync {
    /// Replaces each value by its sum over all workers, in one exchange.
    fn sum_slices(&self, slices: Vec<&mut [i64]>) -> Result<()>;

    /// Every worker's values, one worker after another.
    fn concatenate(&self, values: Vec<u64>) -> Result<Vec<u64>>;

    fn rank(&self) -> usize;

    /// Whether sums change nothing, so that a device need not fetch what it would sum.
    fn is_alone(&self) -> bool {
        false
    }
}

impl dyn Peers + '_ {
    pub fn sum(&self, values: &mut [i64]) -> Result<()> {
        self.sum_slices(vec![values])
    }

    pub fn count(&self, own: usize) -> Result<u64> {
        let mut total = [own as i64];
        self.sum(&mut total)?;
        Ok(total[0] as u64)
    }

    /// `own` is not negative. NaN counts as larger than any number.
    pub fn largest(&self, own: f64) -> Result<f64> {
        Ok(f64::from_bits(self.concatenate(vec![own.to_bits()])?.into_iter().max().unwrap_or(0)))
    }

    /// The number, in the whole table, of this worker's first row.
    pub fn first_row(&self, own_rows: usize) -> Result<u64> {
        Ok(self.concatenate(vec![own_rows as u64])?[..self.rank()].iter().sum())
    }
}

/// A run with one worker.
pub(crate) struct Alone;

impl Peers for Alone {
    fn sum_slices(&self, _: Vec<&mut [i64]>) -> Result<()> {
        Ok(())
    }

    fn concatenate(&self, values: Vec<u64>) -> Result<Vec<u64>> {
        Ok(values)
    }

    fn rank(&self) -> usize {
        0
    }

    fn is_alone(&self) -> bool {
        true
    }
}
