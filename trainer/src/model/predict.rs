//! Sends rows down trees.

use rayon::prelude::*;

use super::{Condition, Forest, Tree};

/// Rows that go down all trees while their values are in cache.
const CHUNK_ROWS: usize = 1024;
/// Rows that go down a tree in step, so that their loads overlap.
const LANES: usize = 16;

impl Forest {
    /// A column of margins for each output. `features` has a column for each feature.
    pub fn margins(&self, features: &[Vec<f32>]) -> Vec<Vec<f32>> {
        self.prepare().margins(features)
    }

    /// The margins of `rows` rows before any tree.
    pub fn base_margins(&self, rows: usize) -> Vec<Vec<f32>> {
        self.base_scores.iter().map(|&score| vec![self.link.base_margin(score); rows]).collect()
    }

    pub fn prepare(&self) -> Predictor<'_> {
        let output = |(output, &score): (usize, &f32)| (self.link.base_margin(score), walks_of(&self.trees, output));
        Predictor { outputs: self.base_scores.iter().enumerate().map(output).collect() }
    }
}

/// A forest laid out for predicting many batches.
pub(crate) struct Predictor<'a> {
    /// Each output's base margin and trees.
    outputs: Vec<(f32, Vec<Walk<'a>>)>,
}

impl Predictor<'_> {
    pub fn margins(&self, features: &[Vec<f32>]) -> Vec<Vec<f32>> {
        let output = |(base_margin, walks): &(f32, Vec<Walk<'_>>)| {
            let mut margins = vec![*base_margin; features.first().map_or(0, Vec::len)];
            add_walks(walks, features, &mut margins);
            margins
        };
        self.outputs.iter().map(output).collect()
    }
}

/// Adds each tree's leaves to the column of `margins` for its output.
pub(crate) fn add_trees(trees: &[(usize, Tree)], features: &[Vec<f32>], margins: &mut [Vec<f32>]) {
    for (output, margins) in margins.iter_mut().enumerate() {
        add_walks(&walks_of(trees, output), features, margins);
    }
}

fn walks_of(trees: &[(usize, Tree)], output: usize) -> Vec<Walk<'_>> {
    trees.iter().filter(|(own, _)| *own == output).map(|(_, tree)| Walk::new(tree)).collect()
}

/// Leaves are added in the order of the trees, in single precision, as in training and in XGBoost.
fn add_walks(walks: &[Walk<'_>], features: &[Vec<f32>], margins: &mut [f32]) {
    margins.par_chunks_mut(CHUNK_ROWS).enumerate().for_each(|(chunk, margins)| {
        for walk in walks {
            for (group, margins) in margins.chunks_mut(LANES).enumerate() {
                walk.add(features, chunk * CHUNK_ROWS + group * LANES, margins);
            }
        }
    });
}

/// A tree in which a leaf leads to itself, so that every row takes the same number of steps.
struct Walk<'a> {
    tree: &'a Tree,
    steps: Vec<Step>,
    /// The bits of all sets of categories.
    sets: Vec<u64>,
    depth: usize,
}

#[derive(Clone, Copy, Default)]
struct Step {
    feature: u32,
    left: u32,
    /// NaN, which no value reaches, for a leaf or a set.
    threshold: f32,
    missing_right: bool,
    /// The set's words in `sets`.
    set_start: u32,
    set_words: u32,
}

impl<'a> Walk<'a> {
    fn new(tree: &'a Tree) -> Self {
        let (mut steps, mut sets, mut depths) = (Vec::new(), Vec::new(), vec![0; tree.nodes.len()]);
        for (index, node) in tree.nodes.iter().enumerate() {
            let mut step = Step { left: index as u32, threshold: f32::NAN, ..Step::default() };
            if let Some(fork) = &node.fork {
                step = Step {
                    feature: fork.feature as u32,
                    left: fork.left as u32,
                    missing_right: !fork.missing_left,
                    ..step
                };
                let depth = depths[index] + 1;
                depths[fork.left..][..2].fill(depth);
                match &fork.condition {
                    Condition::AtLeast(threshold) => step.threshold = *threshold,
                    Condition::OneOf(codes) => {
                        let start = sets.len();
                        (step.set_start, step.set_words) = (start as u32, codes.last().map_or(0, |last| last / 64 + 1));
                        sets.resize(start + step.set_words as usize, 0);
                        codes.iter().for_each(|code| sets[start + *code as usize / 64] |= 1 << (code % 64));
                    }
                }
            }
            steps.push(step);
        }
        Self { tree, steps, sets, depth: depths.into_iter().max().unwrap_or(0) }
    }

    fn add(&self, features: &[Vec<f32>], first_row: usize, margins: &mut [f32]) {
        let mut nodes = [0; LANES];
        for _ in 0..self.depth {
            for (node, row) in nodes.iter_mut().zip(first_row..first_row + margins.len()) {
                let step = &self.steps[*node as usize];
                let value = features[step.feature as usize][row];
                let mut right = (value >= step.threshold) | (value.is_nan() & step.missing_right);
                if step.set_words > 0 {
                    let code = value as u32;
                    right |= value >= 0.0
                        && code / 64 < step.set_words
                        && self.sets[(step.set_start + code / 64) as usize] >> (code % 64) & 1 == 1;
                }
                *node = step.left + u32::from(right);
            }
        }
        margins.iter_mut().zip(nodes).for_each(|(margin, leaf)| *margin += self.tree.nodes[leaf as usize].value);
    }
}
