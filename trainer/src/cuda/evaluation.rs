//! Sends the evaluation rows down finished trees.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::memory::has_room_for;
use super::{Gpu, Queue};
use crate::data::Dataset;
use crate::error::Result;
use crate::model::{Condition, Tree, append_bits};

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
    column_length: u64,
    rows: u32,
    trees: u32,
}

impl Kernel for AddTrees {
    const NAME: &str = "add_trees";
}

/// The evaluation rows' values, one feature after another. They are not binned, since they may be missing where no
/// training row is.
pub(super) struct Evaluation<'a> {
    values: Buffer<'a, f32>,
    rows: usize,
}

impl<'a> Evaluation<'a> {
    /// `None` if the memory that training leaves is too little. The CPU gives the same margins.
    pub fn new(gpu: &'a Gpu, queue: &mut Queue<'_>, data: &Dataset) -> Result<Option<Self>> {
        let (rows, features) = (data.targets.rows(), data.features.len());
        if !has_room_for(gpu, rows * features * size_of::<f32>())? {
            return Ok(None);
        }
        let values = Buffer::new(gpu, rows * features)?;
        for (feature, column) in data.features.iter().enumerate() {
            queue.staging.write(&values, feature * rows, column)?;
        }
        Ok(Some(Self { values, rows }))
    }

    pub fn add_trees(&self, queue: &mut Queue<'_>, trees: &[(usize, Tree)], margins: &mut [Vec<f32>]) -> Result<()> {
        for (output, margins) in margins.iter_mut().enumerate() {
            let mut trees = trees.iter().filter(|(own, _)| *own == output).map(|(_, tree)| tree).peekable();
            while trees.peek().is_some() {
                // They share the staging ring with a piece of the margins.
                self.add_to_column(queue, &Flat::take(&mut trees, queue.tuning.staging_bytes / 4), margins)?;
            }
        }
        Ok(())
    }

    fn add_to_column(&self, queue: &mut Queue<'_>, trees: &Flat, margins: &mut [f32]) -> Result<()> {
        let Flat { roots, nodes, right_categories } = trees;
        let piece_rows = queue.tuning.upload_rows;
        for (piece, first_row) in margins.chunks_mut(piece_rows).zip((0..).step_by(piece_rows)) {
            let parts = [cast_slice(roots), cast_slice(nodes), cast_slice(right_categories), cast_slice(&*piece)];
            let [roots, nodes, right_categories, margins] = queue.staging.send(parts)?;
            let arguments = AddTrees {
                roots,
                nodes,
                right_categories,
                values: self.values.at(first_row),
                margins,
                column_length: self.rows as u64,
                rows: piece.len() as u32,
                trees: trees.roots.len() as u32,
            };
            // SAFETY: the trees were grown on these features, and each row of the piece has a value for each.
            unsafe {
                queue.launcher.launch(piece.len().div_ceil(queue.tuning.stream_threads), arguments)?;
                queue.staging.receive_into(margins, piece)?;
            }
        }
        Ok(())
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
