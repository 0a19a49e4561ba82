//! Chooses where a numeric feature's bins begin.
//!
//! A feature with few distinct values gets a bin for each, however rare. Any other gets quantiles of a sample that is
//! drawn by row number. Neither depends on how the rows are divided.

use rayon::prelude::*;

use crate::error::Result;
use crate::math::{from_key, to_key};
use crate::peers::Peers;
use crate::random::{Key, Purpose, RowSample};

const SAMPLES_PER_BIN: usize = 256;
const CHUNK_ROWS: usize = 1 << 20;
const MIN_SAMPLES: usize = 1 << 16;

pub(super) struct Input<'a> {
    /// This worker's rows.
    pub values: &'a [f32],
    /// How many of all workers' values are not missing.
    pub present: u64,
    pub max_bins: usize,
}

/// `first_row` is the number, in the whole table, of this worker's first.
pub(super) fn choose(inputs: &[Input<'_>], first_row: u64, peers: &dyn Peers) -> Result<Vec<Vec<f32>>> {
    let distinct = pool(inputs.par_iter().with_max_len(1).map(Input::distinct).collect(), peers)?;
    let distinct = distinct.into_iter().zip(inputs).map(|(mut keys, input)| {
        keys.sort_unstable();
        keys.dedup();
        (keys.len() <= input.max_bins).then_some(keys)
    });
    let distinct: Vec<Option<Vec<u32>>> = distinct.collect();

    // A smaller share takes some of a larger one's rows, so one pass over the table serves all features.
    let sampled = inputs.iter().zip(&distinct).filter(|(_, distinct)| distinct.is_none()).map(|(input, _)| input);
    let largest = sampled.max_by(|first, second| first.share().total_cmp(&second.share()));
    let candidates = largest.map_or_else(Vec::new, |input| input.sampled_rows(first_row));
    let sample = |(input, distinct): (&Input<'_>, &Option<_>)| {
        if distinct.is_none() { input.sample(&candidates, first_row) } else { Vec::new() }
    };
    let samples = pool(inputs.par_iter().zip(&distinct).with_max_len(1).map(sample).collect(), peers)?;

    let cuts = samples.into_par_iter().zip(distinct).zip(inputs).with_max_len(1).map(|((sample, distinct), input)| {
        let starts = distinct.unwrap_or_else(|| quantiles(sample, input.max_bins));
        [f32::MIN].into_iter().chain(starts.into_iter().skip(1).map(from_key)).collect()
    });
    Ok(cuts.collect())
}

impl Input<'_> {
    /// At most one more than could have a bin each, which is enough to show that there are too many.
    fn distinct(&self) -> Vec<u32> {
        let of_chunk = |values: &[f32]| {
            let mut seen = foldhash::HashSet::default();
            // Most values are found in this small table, which is quicker than the set.
            let mut recent = [f32::NAN.to_bits(); 1 << 12];
            for value in values {
                let slot = &mut recent[(value.to_bits().wrapping_mul(0x9e37_79b1) >> 20) as usize];
                if *slot != value.to_bits() {
                    *slot = value.to_bits();
                    if !value.is_nan() && seen.insert(to_key(*value)) && seen.len() > self.max_bins {
                        break;
                    }
                }
            }
            seen
        };
        let mut keys: Vec<u32> = self.values.par_chunks(CHUNK_ROWS).flat_map_iter(of_chunk).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.truncate(self.max_bins + 1);
        keys
    }

    fn share(&self) -> f64 {
        MIN_SAMPLES.max(self.max_bins * SAMPLES_PER_BIN) as f64 / self.present as f64
    }

    fn row_sample(&self) -> RowSample {
        RowSample::new(Key::new(0, Purpose::CutRows), self.share())
    }

    fn sampled_rows(&self, first_row: u64) -> Vec<usize> {
        let (sample, rows) = (self.row_sample(), (0..self.values.len()).into_par_iter().with_min_len(1 << 16));
        rows.filter(|&row| sample.takes(first_row + row as u64)).collect()
    }

    /// `candidates` must include all of `sampled_rows`.
    fn sample(&self, candidates: &[usize], first_row: u64) -> Vec<u32> {
        let sample = self.row_sample();
        let taken = candidates.iter().filter(|&&row| sample.takes(first_row + row as u64));
        taken.map(|&row| self.values[row]).filter(|value| !value.is_nan()).map(to_key).collect()
    }
}

/// Joins each list with the same list of the other workers.
fn pool(own: Vec<Vec<u32>>, peers: &dyn Peers) -> Result<Vec<Vec<u32>>> {
    if peers.is_alone() {
        return Ok(own);
    }
    let lengths = peers.concatenate(&own.iter().map(|keys| keys.len() as u64).collect::<Vec<_>>())?;
    let mut pooled = vec![Vec::new(); own.len()];
    let mut keys = peers.concatenate(&own.into_iter().flatten().collect::<Vec<_>>())?.into_iter();
    for (length, list) in lengths.into_iter().zip((0..pooled.len()).cycle()) {
        pooled[list].extend(keys.by_ref().take(length as usize));
    }
    Ok(pooled)
}

/// The least key of each bin. Bins hold equal shares, except that a value too common for that has one to itself.
fn quantiles(mut sample: Vec<u32>, max_bins: usize) -> Vec<u32> {
    sample.sort_unstable();
    let runs: Vec<(u32, usize)> = sample.chunk_by(u32::eq).map(|run| (run[0], run.len())).collect();
    let is_common = |count: usize| count * max_bins >= sample.len();
    let mut rare_values: usize = runs.iter().map(|run| run.1).filter(|&count| !is_common(count)).sum();
    let mut common_runs = runs.iter().filter(|run| is_common(run.1)).count();

    let mut starts = Vec::new();
    let (mut filled, mut capacity) = (0, 0);
    for (index, &(key, count)) in runs.iter().enumerate() {
        let free_bins = max_bins - starts.len();
        let is_full = filled + count / 2 >= capacity;
        if free_bins > 0 && (is_full || is_common(count) || runs.len() - index <= free_bins) {
            starts.push(key);
            filled = 0;
            capacity = if is_common(count) { 0 } else { rare_values / free_bins.saturating_sub(common_runs).max(1) };
        }
        filled += count;
        if is_common(count) { common_runs -= 1 } else { rare_values -= count }
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::Alone;

    fn cuts(values: &[f32], max_bins: usize) -> Vec<f32> {
        let input = Input { values, present: values.len() as u64, max_bins };
        choose(&[input], 0, &Alone).unwrap().remove(0)
    }

    #[test]
    fn a_value_too_rare_for_the_sample_still_gets_a_bin() {
        let mut values = vec![-0.0; 2_000_000];
        (values[5], values[77], values[99]) = (3.5, -2.0, 0.0);
        assert_eq!(cuts(&values, 256), [f32::MIN, 0.0, 3.5]);
    }

    #[test]
    fn cuts_do_not_depend_on_the_other_features() {
        let full: Vec<f32> = (0..400_000u64).map(|row| (row * 7919 % 100_003) as f32).collect();
        let sparse: Vec<f32> = full.iter().map(|&value| if value % 3.0 == 0.0 { value } else { f32::NAN }).collect();
        let input = |values| {
            let present = <[f32]>::iter(values).filter(|value| !value.is_nan()).count() as u64;
            Input { values, present, max_bins: 256 }
        };
        let alone = [&full[..], &sparse].map(|values| choose(&[input(values)], 5, &Alone).unwrap().remove(0));
        assert_eq!(choose(&[input(&full), input(&sparse)], 5, &Alone).unwrap(), alone);
    }

    #[test]
    fn a_common_value_leaves_the_other_bins_to_the_rest() {
        let values: Vec<f32> = (1..=900).map(|n| n as f32).chain([0.0; 9000]).collect();
        assert_eq!(cuts(&values, 4), [f32::MIN, 1.0, 301.0, 601.0]);
    }
}
