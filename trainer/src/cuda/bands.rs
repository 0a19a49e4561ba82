//! Groups features into bands, each with a histogram that fits a block's shared memory.

use std::cmp::Reverse;

use crate::bins::BYTE_BINS;

/// The most words that a band takes of each row, as in `kernels/binning.cuh`.
pub(super) const BAND_WORDS: usize = 8;
/// A gradient and a hessian of 32 bits. So the widest band of one-byte bins just fits a T4's 64 KiB.
const SHARED_BIN_BYTES: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) struct Band {
    pub members: Vec<u32>,
    /// The 32-bit words that the members' bins take in each row: a power of two.
    pub words: usize,
    pub bins_per_word: usize,
    /// The most bins of any member. `None` if that is too many, so that the histogram is built in global memory.
    pub height: Option<usize>,
}

impl Band {
    pub fn shared_bytes(&self) -> usize {
        self.height.unwrap_or(0) * self.words * self.bins_per_word * SHARED_BIN_BYTES
    }
}

pub(super) fn bytes_per_bin(bins: usize) -> usize {
    if bins <= BYTE_BINS { 1 } else { 2 }
}

/// `bins` has each feature's number of bins. Features of like size go together, as a band is as high as its highest.
pub(super) fn plan(bins: &[usize], shared_bytes: usize) -> Vec<Band> {
    let bins_of = |feature: u32| bins[feature as usize];
    let bins_per_word = |feature: u32| 4 / bytes_per_bin(bins_of(feature));
    let words_that_fit = |feature: u32| shared_bytes / (bins_of(feature) * bins_per_word(feature) * SHARED_BIN_BYTES);
    let kind = |feature: u32| (bins_per_word(feature), words_that_fit(feature) > 0);

    let mut features: Vec<u32> = (0..bins.len() as u32).collect();
    features.sort_by_key(|&feature| Reverse(bins_of(feature)));
    let mut bands = Vec::new();
    for mut rest in features.chunk_by(|&first, &second| kind(first) == kind(second)) {
        while let Some(&highest) = rest.first() {
            let (bins_per_word, fits) = kind(highest);
            let most_words = if fits { BAND_WORDS.min(1 << words_that_fit(highest).ilog2()) } else { BAND_WORDS };
            let words = rest.len().div_ceil(bins_per_word).next_power_of_two().min(most_words);
            let members;
            (members, rest) = rest.split_at(rest.len().min(words * bins_per_word));
            bands.push(Band {
                members: members.to_vec(),
                words,
                bins_per_word,
                height: fits.then(|| bins_of(highest)),
            });
        }
    }
    bands
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn each_feature_gets_one_place_that_holds_it(
            bins in prop::collection::vec(prop_oneof![1..=256usize, 1..=18_000usize], 1..100),
            shared_bytes in 48usize << 10..228 << 10,
        ) {
            let bands = plan(&bins, shared_bytes);
            let mut placed: Vec<u32> = bands.iter().flat_map(|band| band.members.clone()).collect();
            placed.sort_unstable();
            prop_assert_eq!(placed, (0..bins.len() as u32).collect::<Vec<_>>());
            for band in &bands {
                let highest = band.members.iter().map(|&member| bins[member as usize]).max().unwrap();
                prop_assert!(band.shared_bytes() <= shared_bytes && band.words.is_power_of_two());
                prop_assert!(band.members.len() <= band.words * band.bins_per_word);
                prop_assert!(highest <= 1 << (32 / band.bins_per_word));
                prop_assert!(band.height.map_or(band.bins_per_word == 2, |height| height == highest));
            }
        }
    }
}
