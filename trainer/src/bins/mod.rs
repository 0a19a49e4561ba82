//! Replaces each value by the number of its bin. Trees are grown on bins alone.

mod cuts;

use std::ops::Range;

use rayon::prelude::*;

use crate::data::{Schema, Values};
use crate::error::Result;
use crate::peers::Peers;
use crate::settings::Settings;

pub(crate) const MAX_BINS: usize = 1 << 16;
/// A feature with no more bins than this takes one byte a row.
pub(crate) const BYTE_BINS: usize = 1 << 8;
/// Cuts are chosen for this many features at a time, so that their samples stay small beside the data.
const GROUP_FEATURES: usize = 32;

/// One feature's bins: those of its values in order, then one for missing values if it has any.
#[derive(Debug, Clone)]
pub(crate) struct FeatureBins {
    /// The least value of each bin, the first being `f32::MIN`. Empty for text, where a bin is a category.
    pub cuts: Vec<f32>,
    pub value_bins: usize,
    pub has_missing: bool,
    /// Where the feature starts in a node's histogram.
    pub offset: usize,
}

impl FeatureBins {
    pub fn is_text(&self) -> bool {
        self.cuts.is_empty()
    }

    pub fn len(&self) -> usize {
        self.value_bins + usize::from(self.has_missing)
    }

    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.len()
    }
}

/// The length of a histogram over consecutive `features`.
pub(crate) fn total_bins(features: &[FeatureBins]) -> usize {
    features.iter().map(FeatureBins::len).sum()
}

/// One feature's bin for each row.
pub(crate) enum Column {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl Column {
    /// Frees each column of `values` once it has its bins.
    pub fn assign_all(values: Vec<Vec<f32>>, features: &[FeatureBins], peers: &dyn Peers) -> Result<Vec<Self>> {
        let column = |(values, bins): (Vec<f32>, &FeatureBins)| {
            peers.check_in()?;
            Ok(if bins.len() <= BYTE_BINS {
                Self::Narrow(assign(&values, bins))
            } else {
                Self::Wide(assign(&values, bins))
            })
        };
        values.into_par_iter().zip(features).with_max_len(1).map(column).collect()
    }
}

/// `u8` or `u16`.
pub(crate) trait Bin: bytemuck::Pod + Into<usize> + Send + Sync {
    fn truncate(bin: usize) -> Self;
}

impl Bin for u8 {
    #[inline(always)]
    fn truncate(bin: usize) -> Self {
        bin as u8
    }
}

impl Bin for u16 {
    #[inline(always)]
    fn truncate(bin: usize) -> Self {
        bin as u16
    }
}

/// Chooses the bins for each column of `values`, together with `peers`.
pub(crate) fn choose(
    values: &[Vec<f32>],
    schema: &Schema,
    settings: &Settings,
    peers: &dyn Peers,
) -> Result<Vec<FeatureBins>> {
    let rows = values.first().map_or(0, Vec::len);
    let (first_row, all_rows) = (peers.first_row(rows)?, peers.count(rows)?);
    let count_present = |column: &Vec<f32>| column.iter().filter(|value| !value.is_nan()).count() as i64;
    let mut present: Vec<i64> = values.par_iter().map(count_present).collect();
    peers.sum(&mut present)?;

    let mut features = Vec::<FeatureBins>::new();
    let inputs: Vec<_> = values.iter().zip(&schema.features).zip(present).collect();
    for group in inputs.chunks(GROUP_FEATURES) {
        let numeric = group.iter().filter(|((_, feature), _)| feature.values.is_ordered());
        let numeric = numeric.map(|((values, _), present)| cuts::Input {
            values,
            present: *present as u64,
            max_bins: value_bin_limit(settings.max_bin, *present as u64 != all_rows),
        });
        peers.check_in()?;
        let mut cuts = cuts::choose(&numeric.collect::<Vec<_>>(), first_row, peers)?.into_iter();
        for ((_, feature), present) in group {
            let (value_bins, cuts) = match &feature.values {
                Values::Words(categories) => (categories.len(), Vec::new()),
                _ => cuts.next().map(|cuts| (cuts.len(), cuts)).expect("cuts for each numeric feature"),
            };
            let offset = features.last().map_or(0, |previous| previous.range().end);
            features.push(FeatureBins { cuts, value_bins, has_missing: *present as u64 != all_rows, offset });
        }
    }
    Ok(features)
}

/// Missing values get a bin on top of `max_bin`, except where that one bin would need another byte.
fn value_bin_limit(max_bin: usize, has_missing: bool) -> usize {
    max_bin - usize::from(has_missing && [BYTE_BINS, MAX_BINS].contains(&max_bin))
}

fn assign<B: Bin>(values: &[f32], bins: &FeatureBins) -> Vec<B> {
    let or_missing = |value: f32, bin: usize| B::truncate(if value.is_nan() { bins.value_bins } else { bin });
    if bins.is_text() {
        return values.iter().map(|&code| or_missing(code, code as usize)).collect();
    }
    let mut cuts = bins.cuts.clone();
    cuts.resize(cuts.len().next_power_of_two(), f32::INFINITY);
    // Binary searches of several values in step, so that none waits for its own previous comparison.
    const LANES: usize = 8;
    let search = |values: &[f32; LANES]| {
        let mut found = [0; LANES];
        let mut step = cuts.len() / 2;
        while step > 0 {
            for (bin, value) in found.iter_mut().zip(values) {
                *bin = std::hint::select_unpredictable(cuts[*bin + step] <= *value, *bin + step, *bin);
            }
            step /= 2;
        }
        std::array::from_fn::<B, LANES, _>(|lane| or_missing(values[lane], found[lane]))
    };
    let (whole, rest) = values.as_chunks();
    let mut assigned = Vec::with_capacity(values.len());
    whole.iter().for_each(|values| assigned.extend_from_slice(&search(values)));
    assigned
        .extend_from_slice(&search(&std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0)))[..rest.len()]);
    assigned
}
