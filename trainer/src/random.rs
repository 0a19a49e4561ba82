//! Randomness without state: every draw is a hash of the seed and of what it is drawn for.

/// A point in a tree of random streams.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Key(u64);

/// Keeps draws for different ends apart.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    CutRows,
    Rows,
    TreeFeatures,
    LevelFeatures,
    NodeFeatures,
    Digest,
    Groups,
    Holdout,
    Folds,
    ExtraTrees,
}

impl Key {
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(seed).with(purpose as u64)
    }

    /// The `index`th output of the SplitMix64 generator that starts at this key.
    #[inline(always)]
    pub fn with(self, index: u64) -> Self {
        let state = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(mixed ^ mixed >> 31)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// A `share` of `items`, rounded down but at least one, in ascending order.
    pub fn choose(self, items: &[u32], share: f64) -> Vec<u32> {
        let count = ((items.len() as f64 * share) as usize).max(1);
        if count >= items.len() {
            return items.to_vec();
        }
        // No two items have the same draw.
        let draw = |item: u32| self.with(item.into()).0;
        let last = *Vec::from_iter(items.iter().map(|&item| draw(item))).select_nth_unstable(count - 1).1;
        let mut chosen = items.to_vec();
        chosen.retain(|&item| draw(item) <= last);
        chosen
    }
}

/// Takes each row with a fixed probability, by its number in the whole table.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RowSample {
    key: Key,
    threshold: u64,
}

impl RowSample {
    pub fn new(key: Key, share: f64) -> Self {
        // The cast saturates, so a share of one takes every row.
        Self { key, threshold: (share * u64::MAX as f64) as u64 }
    }

    /// For a kernel that does what `takes` does.
    pub fn key_and_threshold(self) -> (u64, u64) {
        (self.key.0, self.threshold)
    }

    pub fn takes_all(self) -> bool {
        self.threshold == u64::MAX
    }

    #[inline(always)]
    pub fn takes(self, row: u64) -> bool {
        self.key.with(row).0 <= self.threshold
    }
}
