//! Carries a launch's lists to the GPU and its answers back, with one copy each way.

use bytemuck::Pod;
use cudarc::driver::result::{self, stream};
use rayon::prelude::*;

use super::Gpu;
use super::driver::{Address, Buffer, Checked, Pinned, wait};
use crate::error::Result;

/// That of any type in the kernels.
const ALIGNMENT: usize = 16;
/// One thread cannot fill the ring as fast as the bus drains it, so larger parts are copied by several.
const COPY_BYTES: usize = 256 << 10;

/// A ring of page-locked memory, and its mirror on the GPU. Sending waits only when the ring is full.
pub(super) struct Mailbox<'a> {
    gpu: &'a Gpu,
    host: Pinned<'a>,
    mirror: Buffer<'a, u8>,
    /// The bytes before this may still be on their way.
    used: usize,
}

impl<'a> Mailbox<'a> {
    pub fn new(gpu: &'a Gpu, bytes: usize) -> Result<Self> {
        Ok(Self { gpu, host: Pinned::new(gpu, bytes)?, mirror: Buffer::new(gpu, bytes)?, used: 0 })
    }

    /// Returns where each part will be, for work that is queued before the next `send`.
    pub fn send<const PARTS: usize>(&mut self, parts: [&[u8]; PARTS]) -> Result<[Address; PARTS]> {
        let padded = |part: &[u8]| part.len().next_multiple_of(ALIGNMENT);
        let (start, letter) = self.reserve(parts.into_iter().map(padded).sum())?;
        let mut end = 0;
        let offsets = parts.map(|part| {
            let room = &mut letter[end..][..part.len()];
            if part.len() <= COPY_BYTES {
                room.copy_from_slice(part);
            } else {
                let pieces = room.par_chunks_mut(COPY_BYTES).zip(part.par_chunks(COPY_BYTES));
                pieces.for_each(|(room, piece)| room.copy_from_slice(piece));
            }
            end += padded(part);
            end - padded(part)
        });
        // SAFETY: the mirror is as long as the ring, and these bytes are left alone until a wait.
        unsafe { result::memcpy_htod_async(start, letter, stream::null()) }.during("receiving data")?;
        Ok(offsets.map(|offset| start + offset as Address))
    }

    /// Waits for all work so far, and returns what it left at `address`.
    ///
    /// # Safety
    ///
    /// `len` values from `address` must lie in one buffer, or in one part of the last `send`.
    pub unsafe fn receive<T: Pod>(&mut self, address: Address, len: usize) -> Result<Vec<T>> {
        let (_, letter) = self.reserve((len * size_of::<T>()).next_multiple_of(ALIGNMENT))?;
        let letter = &mut letter[..len * size_of::<T>()];
        // SAFETY: the caller's promise, and `letter` is not read before the wait.
        unsafe { result::memcpy_dtoh_async(letter, address, stream::null()) }.during("returning data")?;
        wait()?;
        let mut values = vec![T::zeroed(); len];
        bytemuck::cast_slice_mut(&mut values).copy_from_slice(letter);
        self.used = 0;
        Ok(values)
    }

    /// Bytes of the ring that no copy is using, and their address in the mirror.
    fn reserve(&mut self, bytes: usize) -> Result<(Address, &mut [u8])> {
        if bytes > self.host.len {
            *self = Self::new(self.gpu, bytes.next_power_of_two())?;
        } else if self.used + bytes > self.host.len {
            wait()?;
            self.used = 0;
        }
        let start = self.used;
        self.used += bytes;
        // SAFETY: the range is within the ring, initialised, and beyond all that is on its way.
        Ok((self.mirror.at(start), unsafe { std::slice::from_raw_parts_mut(self.host.start.add(start), bytes) }))
    }
}
