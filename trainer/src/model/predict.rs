//! Sends rows down trees.

use std::cell::RefCell;
use std::collections::VecDeque;

use rayon::prelude::*;

use super::keys::{Columns, Comparison, Encoding, SETS_PER_COLUMN, Sets};
use super::{Condition, Forest, Tree};

/// Rows that go down all trees while their keys are in cache.
const CHUNK_ROWS: usize = 256;
/// Rows that go down a tree in step, so that their loads overlap.
const LANES: usize = 8;
/// Beyond this depth, it pays to ask whether the rows have all reached leaves.
const SHALLOW: usize = 8;

thread_local! {
    static KEYS: RefCell<Vec<u32>> = RefCell::default();
}

impl Forest {
    /// A column of margins for each output. `features` has a column for each feature.
    pub fn margins(&self, features: &[Vec<f32>]) -> Vec<Vec<f32>> {
        let mut margins = self.base_margins(features.first().map_or(0, Vec::len));
        add_trees(&self.trees, features, &mut margins);
        margins
    }

    /// The margins of `rows` rows before any tree.
    pub fn base_margins(&self, rows: usize) -> Vec<Vec<f32>> {
        self.base_scores.iter().map(|&score| vec![self.link.base_margin(score); rows]).collect()
    }
}

/// Adds each tree's leaves to the column of `margins` for its output.
pub(crate) fn add_trees(trees: &[(usize, Tree)], features: &[Vec<f32>], margins: &mut [Vec<f32>]) {
    Predictor::new(trees).add(features, margins);
}

/// Trees laid out for predicting many batches.
pub(crate) struct Predictor {
    /// The columns of keys that the trees read, each made from a feature.
    columns: Vec<(usize, Encoding)>,
    /// Each with its output.
    trees: Vec<(usize, FlatTree)>,
}

impl Predictor {
    pub fn new(trees: &[(usize, Tree)]) -> Self {
        let mut columns = Columns::default();
        let trees = trees.iter().map(|(output, tree)| (*output, FlatTree::new(tree, &mut columns))).collect();
        Self { columns: columns.all, trees }
    }

    /// Leaves are added in the order of the trees, in single precision, as in training and in XGBoost.
    pub fn add(&self, features: &[Vec<f32>], margins: &mut [Vec<f32>]) {
        let mut outputs: Vec<_> = margins.iter_mut().map(|column| column.chunks_mut(CHUNK_ROWS)).collect();
        let next_chunk = || outputs.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
        let chunks: Vec<_> = std::iter::from_fn(next_chunk).take_while(|outputs| !outputs.is_empty()).collect();
        chunks.into_par_iter().enumerate().for_each(|(chunk, mut margins)| {
            KEYS.with_borrow_mut(|keys| self.add_chunk(features, chunk * CHUNK_ROWS, &mut margins, keys));
        });
    }

    fn add_chunk(&self, features: &[Vec<f32>], first_row: usize, margins: &mut [&mut [f32]], keys: &mut Vec<u32>) {
        let rows = first_row..first_row + margins[0].len();
        // A leaf reads the first column, so there is always one.
        keys.resize(self.columns.len().max(1) * CHUNK_ROWS, 0);
        let mut unwritten = 0;
        for (output, tree) in &self.trees {
            // Just before their first use, so that they are still in cache.
            for column in unwritten..tree.columns_end {
                let (feature, encoding) = &self.columns[column];
                encoding.write(&features[*feature][rows.clone()], &mut keys[column * CHUNK_ROWS..]);
            }
            unwritten = tree.columns_end;
            // SAFETY: `keys` has all the columns that `new` made, and `margins` at most a chunk's rows.
            unsafe {
                match &tree.test {
                    Test::Above => tree.add(keys, margins[*output], |key, _, last_left| key > last_left),
                    Test::Masked => tree.add(keys, margins[*output], |key, mask, last_left| key & mask > last_left),
                    Test::Lookup(sets) => tree
                        .add(keys, margins[*output], |key, set, last_left| (key > last_left) | sets.contains(set, key)),
                }
            }
        }
    }
}

/// A tree in which a leaf leads to itself, so that every row can take the same number of steps.
struct FlatTree {
    /// A node is the place of its first field. Siblings' fields alternate, so that going right is adding a carry.
    words: Vec<u32>,
    depth: usize,
    test: Test,
    /// How many columns it and the trees before it read.
    columns_end: usize,
}

/// What sends a row right. Each is slower than the one before.
enum Test {
    Above,
    Masked,
    Lookup(Sets),
}

impl Test {
    fn for_tree(tree: &Tree) -> Self {
        /// Filling more columns of keys than this for one tree takes longer than looking codes up.
        const MAX_COLUMNS: usize = 8;
        let forks = tree.nodes.iter().filter_map(|node| node.fork.as_ref());
        match forks.filter(|fork| matches!(fork.condition, Condition::OneOf(_))).count() {
            0 => Self::Above,
            sets if sets <= MAX_COLUMNS * SETS_PER_COLUMN as usize => Self::Masked,
            _ => Self::Lookup(Sets::new()),
        }
    }
}

/// A node's fields. `COLUMN` is where its column starts among a chunk's keys.
const COLUMN: usize = 0;
const MASK: usize = 2;
const LAST_LEFT: usize = 4;
const LEFT: usize = 6;
const VALUE: usize = 8;
const SIBLINGS_WORDS: usize = 10;

impl FlatTree {
    fn new(tree: &Tree, columns: &mut Columns) -> Self {
        let mut flat = Self { words: vec![0; SIBLINGS_WORDS], depth: 0, test: Test::for_tree(tree), columns_end: 0 };
        let mut pending = VecDeque::from([(&tree.nodes[0], 0, 0)]);
        while let Some((node, place, depth)) = pending.pop_front() {
            let (mut comparison, mut left) = (Comparison { column: 0, mask: 0, last_left: u32::MAX }, place);
            if let Some(fork) = &node.fork {
                comparison = match &mut flat.test {
                    Test::Lookup(sets) => columns.lookup(fork, sets),
                    _ => columns.comparison(fork),
                };
                left = flat.words.len();
                flat.words.extend([0; SIBLINGS_WORDS]);
                pending.extend([0, 1].map(|side| (&tree.nodes[fork.left + side], left + side, depth + 1)));
            }
            let (Comparison { column, mask, last_left }, fields) = (comparison, &mut flat.words[place..]);
            let narrow = |index: usize| u32::try_from(index).expect("a model of over 500 million splits");
            (fields[COLUMN], fields[MASK], fields[LAST_LEFT]) = (narrow(column * CHUNK_ROWS), mask, last_left);
            (fields[LEFT], fields[VALUE]) = (narrow(left), node.value.to_bits());
            flat.depth = depth;
        }
        Self { columns_end: columns.all.len(), ..flat }
    }

    /// # Safety
    ///
    /// `keys` must hold a whole chunk of each column that the tree reads, and `margins` be no longer than a chunk.
    #[inline(never)]
    unsafe fn add(&self, keys: &[u32], margins: &mut [f32], goes_right: impl Fn(u32, u32, u32) -> bool) {
        let words = &self.words[..];
        // SAFETY: `new` gave each node all its fields, and only nodes as children.
        let field = |node: usize, field: usize| unsafe { *words.get_unchecked(node + field) };
        for (margins, first_row) in margins.chunks_mut(LANES).zip((0..).step_by(LANES)) {
            let (keys, mut nodes) = (&keys[first_row..], [0; LANES]);
            let mut steps = self.depth.min(SHALLOW);
            while steps > 0 {
                for _ in 0..steps {
                    for (lane, node) in nodes.iter_mut().enumerate() {
                        // SAFETY: the caller's promise.
                        let key = unsafe { *keys.get_unchecked(field(*node, COLUMN) as usize + lane) };
                        let is_right = goes_right(key, field(*node, MASK), field(*node, LAST_LEFT));
                        *node = field(*node, LEFT).wrapping_add(is_right.into()) as usize;
                    }
                }
                let goes_on = self.depth > SHALLOW && nodes.iter().any(|&node| field(node, LEFT) as usize != node);
                steps = 2 * usize::from(goes_on);
            }
            for (margin, leaf) in margins.iter_mut().zip(nodes) {
                *margin += f32::from_bits(field(leaf, VALUE));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Fork, Node};

    const VALUES: [f32; 14] =
        [f32::NAN, f32::MIN, f32::MAX, -1.0, -0.5, -0.0, 0.0, 1e-45, 1.0, 2.5, 31.0, 32.0, 70.0, 5e9];

    fn random_tree(random: &mut fastrand::Rng) -> Tree {
        let leaf = |random: &mut fastrand::Rng| Node { value: random.f32(), hessian: 1.0, fork: None };
        let mut nodes = vec![leaf(random)];
        // Some have enough sets to look them up.
        let most_splits = [80, 80, 1500][random.usize(..3)];
        for _ in 0..random.usize(..most_splits) {
            // Mostly the newest, which makes it deep.
            let index = if random.bool() { nodes.len() - 1 } else { random.usize(..nodes.len()) };
            let condition = match random.bool() {
                true => Condition::AtLeast(VALUES[random.usize(..VALUES.len())]),
                false => Condition::OneOf((0..random.u32(..80)).filter(|_| random.bool()).collect()),
            };
            let (feature, missing_left, left) = (random.usize(..2), random.bool(), nodes.len());
            nodes[index].fork.get_or_insert(Fork { feature, condition, missing_left, left, gain: 0.0 });
            nodes.extend([leaf(random), leaf(random)]);
        }
        Tree { nodes }
    }

    fn plain_walk(tree: &Tree, features: &[Vec<f32>], row: usize) -> f32 {
        let mut node = &tree.nodes[0];
        while let Some(fork) = &node.fork {
            let value = features[fork.feature][row];
            let is_right = match &fork.condition {
                _ if value.is_nan() => !fork.missing_left,
                Condition::AtLeast(threshold) => value >= *threshold,
                Condition::OneOf(codes) => value >= 0.0 && codes.contains(&(value as u32)),
            };
            node = &tree.nodes[fork.left + usize::from(is_right)];
        }
        node.value
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn rows_reach_the_leaves_of_a_plain_walk(seed: u64, rows in 0..600usize, trees in 0..12usize) {
            let random = &mut fastrand::Rng::with_seed(seed);
            let features = [(); 2].map(|()| (0..rows).map(|_| VALUES[random.usize(..VALUES.len())]).collect());
            let trees: Vec<_> = (0..trees).map(|index| (index % 2, random_tree(random))).collect();
            let (mut margins, mut expected) = (vec![vec![0.5; rows]; 2], vec![vec![0.5; rows]; 2]);
            add_trees(&trees, &features, &mut margins);
            for (output, tree) in &trees {
                (0..rows).for_each(|row| expected[*output][row] += plain_walk(tree, &features, row));
            }
            prop_assert_eq!(margins, expected);
        }
    }
}
