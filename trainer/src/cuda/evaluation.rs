//! Sends the evaluation rows down finished trees.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::driver::{Address, Buffer};
use super::examples::Examples;
use super::launch::Kernel;
use super::memory::has_room_for;
use super::{Gpu, Queue};
use crate::data::Dataset;
use crate::error::Result;
use crate::model::{Condition, Forest, Tree, append_bits};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct TreeNode {
    value: f32,
    left: u32,
    feature: u32,
    missing_goes_right: u32,
    first_word: u32,
    words: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AddTrees {
    roots: Address,
    nodes: Address,
    right_categories: Address,
    values: Address,
    margins: Address,
    rows: u64,
    trees: u64,
}

impl Kernel for AddTrees {
    const NAME: &str = "add_trees";
}

pub(super) struct Evaluation<'a> {
    /// One feature after another. They are not binned, since they may be missing where no training row is.
    values: Buffer<'a, f32>,
    examples: Examples<'a>,
    /// How many of the forest's trees the margins have.
    trees: usize,
}

impl<'a> Evaluation<'a> {
    /// `None` if the memory that training leaves is too little. The CPU gives the same margins.
    pub fn new(gpu: &'a Gpu, queue: &mut Queue<'_>, data: &'a Dataset, base_margins: &[f32]) -> Result<Option<Self>> {
        let (rows, features) = (data.targets.rows(), data.features.len());
        let row_bytes = Examples::row_bytes(data.targets.weights.is_some(), base_margins.len());
        if !has_room_for(gpu, row_bytes.into_iter().chain([features * size_of::<f32>()]).map(|bytes| rows * bytes))? {
            return Ok(None);
        }
        let values = Buffer::new(gpu, rows * features)?;
        for (feature, column) in data.features.iter().enumerate() {
            queue.staging.write(&values, feature * rows, column)?;
        }
        Ok(Some(Self { values, examples: Examples::new(gpu, queue, &data.targets, base_margins)?, trees: 0 }))
    }

    /// The rows with the margins of the whole `forest`, which has grown or been cut back since the last call.
    pub fn at(&mut self, queue: &mut Queue<'_>, forest: &Forest) -> Result<&Examples<'a>> {
        if forest.trees.len() < self.trees {
            self.examples.reset_margins(&forest.base_margins(1).concat())?;
            self.trees = 0;
        }
        for output in 0..self.examples.outputs {
            let own = forest.trees[self.trees..].iter().filter(|(own, _)| *own == output);
            let mut trees = own.map(|(_, tree)| tree).peekable();
            while trees.peek().is_some() {
                // Few enough for the staging ring.
                self.add(queue, &Flat::take(&mut trees, queue.tuning.staging_bytes / 4), output)?;
            }
        }
        self.trees = forest.trees.len();
        Ok(&self.examples)
    }

    fn add(&self, queue: &mut Queue<'_>, trees: &Flat, output: usize) -> Result<()> {
        let parts = [cast_slice(&trees.roots), cast_slice(&trees.nodes), cast_slice(&trees.right_categories)];
        let [roots, nodes, right_categories] = queue.staging.send(parts)?;
        let arguments = AddTrees {
            roots,
            nodes,
            right_categories,
            values: self.values.start(),
            margins: self.examples.margins_of(output),
            rows: self.examples.count as u64,
            trees: trees.roots.len() as u64,
        };
        // SAFETY: the trees were grown on these features, and each row has a value for each.
        unsafe { queue.launcher.launch(self.examples.count.div_ceil(queue.tuning.stream_threads), arguments) }
    }
}

/// Trees as the kernel reads them.
#[derive(Default)]
struct Flat {
    roots: Vec<u32>,
    nodes: Vec<TreeNode>,
    right_categories: Vec<u32>,
}

impl Flat {
    /// Takes trees until it has `bytes` bytes.
    fn take<'a>(trees: &mut impl Iterator<Item = &'a Tree>, bytes: usize) -> Self {
        let mut flat = Self::default();
        for tree in trees {
            let root = flat.nodes.len() as u32;
            flat.roots.push(root);
            for node in &tree.nodes {
                let mut entry = TreeNode { value: node.value, ..TreeNode::zeroed() };
                if let Some(fork) = &node.fork {
                    (entry.left, entry.feature) = (root + fork.left as u32, fork.feature as u32);
                    entry.missing_goes_right = (!fork.missing_left).into();
                    match &fork.condition {
                        Condition::AtLeast(threshold) => entry.value = *threshold,
                        Condition::OneOf(codes) => {
                            (entry.value, entry.words) = (f32::NAN, codes.last().map_or(0, |last| last / 32 + 1));
                            entry.first_word = append_bits(&mut flat.right_categories, entry.words as usize, codes);
                        }
                    }
                }
                flat.nodes.push(entry);
            }
            if size_of_val(&flat.nodes[..]) + size_of_val(&flat.right_categories[..]) >= bytes {
                break;
            }
        }
        flat
    }
}
