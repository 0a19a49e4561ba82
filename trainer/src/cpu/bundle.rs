//! Packs features with few bins into one byte, so that one histogram update serves them all.
//!
//! A bundle's bin is the mixed-radix number of its members' bins. Sums are integers, so adding up the joint histogram
//! gives each member's own exactly.

use std::ops::Range;

use crate::bins::BYTE_BINS;

pub(super) struct Bundle {
    pub members: Vec<Member>,
    pub bins: usize,
}

pub(super) struct Member {
    pub feature: usize,
    /// What its bin is multiplied by.
    pub stride: usize,
    /// Its place in the histogram that is unpacked into.
    pub range: Range<usize>,
}

/// Puts each feature, from the largest down, in the smallest bundle if that has room. `ranges` are the features' places.
pub(super) fn bundle(ranges: Vec<Range<usize>>) -> Vec<Bundle> {
    let mut features: Vec<_> = ranges.into_iter().enumerate().collect();
    features.sort_by_key(|(_, range)| std::cmp::Reverse(range.len()));
    let mut bundles: Vec<Bundle> = Vec::new();
    for (feature, range) in features {
        let bins = range.len();
        match bundles.iter_mut().min_by_key(|bundle| bundle.bins).filter(|bundle| bundle.bins * bins <= BYTE_BINS) {
            Some(bundle) => {
                bundle.members.push(Member { feature, stride: bundle.bins, range });
                bundle.bins *= bins;
            }
            None => bundles.push(Bundle { members: vec![Member { feature, stride: 1, range }], bins }),
        }
    }
    bundles
}
