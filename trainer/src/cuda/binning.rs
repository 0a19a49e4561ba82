//! Sends the values to the GPU, which keeps only their bins.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::arena::Arena;
use super::bands::{self, BAND_WORDS, bytes_per_bin};
use super::driver::{Address, Buffer};
use super::launch::Kernel;
use super::memory::Layout;
use super::{Gpu, Queue};
use crate::bins::FeatureBins;
use crate::error::Result;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Feature {
    column: Address,
    first_bin: u64,
    first_rank: u64,
    value_bins: u32,
    bins: u32,
    is_wide: u16,
    is_text: u16,
    direction: i32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    matrix: Address,
    members: [u32; BAND_WORDS * 4],
    member_count: u32,
    words: u32,
    bins_per_word: u32,
    height: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AssignBins {
    feature: Feature,
    values: Address,
    cuts: Address,
    first_row: u64,
    rows: u64,
}

impl Kernel for AssignBins {
    const NAME: &str = "assign_bins";
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PackBand {
    band: Address,
    features: Address,
    rows: u64,
}

impl Kernel for PackBand {
    const NAME: &str = "pack_band";
}

/// Every row's bins, twice: by column through `features`, and by row through `bands`.
pub(super) struct Bins<'a> {
    pub features: Buffer<'a, Feature>,
    pub bands: Buffer<'a, Band>,
    _arena: Arena<'a>,
}

impl<'a> Bins<'a> {
    /// `arena` has the layout's arrays. Frees each column of `values` once it is sent.
    pub fn new(
        gpu: &'a Gpu,
        queue: &mut Queue<'_>,
        layout: &Layout,
        arena: Arena<'a>,
        features: &[FeatureBins],
        directions: &[i8],
        values: Vec<Vec<f32>>,
    ) -> Result<Self> {
        let (rows, (columns, matrices)) = (layout.shape.rows as usize, arena.addresses.split_at(features.len()));
        let (mut described, mut first_rank) = (Vec::new(), 0);
        for (((bins, &direction), values), &column) in features.iter().zip(directions).zip(values).zip(columns) {
            let feature = Feature {
                column,
                first_bin: bins.offset as u64,
                first_rank,
                value_bins: bins.value_bins as u32,
                bins: bins.len() as u32,
                is_wide: (bytes_per_bin(bins.len()) == 2).into(),
                is_text: bins.is_text().into(),
                direction: direction.into(),
            };
            assign(queue, feature, &bins.cuts, &values[..rows])?;
            // Giving a long column back to the system takes time in which the GPU would be idle.
            rayon::spawn(move || drop(values));
            described.push(feature);
            first_rank += if bins.is_text() { bins.value_bins as u64 } else { 0 };
        }
        let features = Buffer::from_slice(gpu, &described)?;

        let describe = |(band, &matrix): (&bands::Band, &Address)| Band {
            matrix,
            members: std::array::from_fn(|index| band.members.get(index).copied().unwrap_or(0)),
            member_count: band.members.len() as u32,
            words: band.words as u32,
            bins_per_word: band.bins_per_word as u32,
            height: band.height.unwrap_or(0) as u32,
        };
        let bands = Buffer::from_slice(gpu, &layout.bands.iter().zip(matrices).map(describe).collect::<Vec<_>>())?;
        for (index, band) in layout.bands.iter().enumerate() {
            let arguments = PackBand { band: bands.at(index), features: features.start(), rows: rows as u64 };
            // SAFETY: each column is filled, and the band's matrix has `words` words for each row.
            unsafe { queue.launcher.launch(queue.tuning.stream_blocks(rows * band.words), arguments) }?;
        }
        Ok(Self { features, bands, _arena: arena })
    }
}

/// In pieces, so that the host fills the staging ring with one while the GPU takes the last.
fn assign(queue: &mut Queue<'_>, feature: Feature, cuts: &[f32], values: &[f32]) -> Result<()> {
    let piece_rows = queue.tuning.upload_rows;
    for (piece, first_row) in values.chunks(piece_rows).zip((0..).step_by(piece_rows)) {
        let [cuts, values] = queue.staging.send([cast_slice(cuts), cast_slice(piece)])?;
        let arguments = AssignBins { feature, values, cuts, first_row, rows: piece.len() as u64 };
        // SAFETY: the column has room for all values, and a numeric feature has a cut for each value bin.
        unsafe { queue.launcher.launch(queue.tuning.stream_blocks(piece.len()), arguments) }?;
    }
    Ok(())
}
