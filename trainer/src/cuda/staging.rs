//! Carries a launch's lists to the GPU and its answers back, with one copy each way.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::Gpu;
use super::driver::{Address, Buffer, Pinned, wait};
use crate::error::Result;

/// That of any type in the kernels.
const ALIGNMENT: usize = 16;
/// One thread cannot fill the ring as fast as the bus drains it, so larger parts are copied by several.
const COPY_BYTES: usize = 256 << 10;

/// A ring of page-locked memory, and its mirror on the GPU. Sending waits only when the ring is full.
pub(super) struct Staging<'a> {
    gpu: &'a Gpu,
    host: Pinned<'a>,
    mirror: Buffer<'a, u8>,
    /// The bytes before this may still be on their way.
    used: usize,
}

impl<'a> Staging<'a> {
    pub fn new(gpu: &'a Gpu, bytes: usize) -> Result<Self> {
        Ok(Self { gpu, host: Pinned::new(gpu, bytes)?, mirror: Buffer::new(gpu, bytes)?, used: 0 })
    }

    /// Returns where each part will be, for work that is queued before the next `send`.
    pub fn send<const PARTS: usize>(&mut self, parts: [&[u8]; PARTS]) -> Result<[Address; PARTS]> {
        let start = self.reserve(parts.iter().map(|part| part.len().next_multiple_of(ALIGNMENT)).sum())?;
        let mut next = start;
        let addresses = parts.map(|part| {
            let place = next..next + part.len();
            next += part.len().next_multiple_of(ALIGNMENT);
            // SAFETY: the place was just reserved.
            copy(part, unsafe { self.host.bytes(place.clone()) });
            self.mirror.at(place.start)
        });
        // SAFETY: the mirror is as long as the ring.
        unsafe { self.host.upload(start..next, self.mirror.at(start)) }?;
        Ok(addresses)
    }

    /// As [`Buffer::write`], but quicker for long arrays, and without waiting.
    pub fn write<T: Pod>(&mut self, buffer: &Buffer<'_, T>, first: usize, values: &[T]) -> Result<()> {
        let piece_len = self.gpu.tuning().upload_rows;
        for (piece, first) in values.chunks(piece_len).zip((first..).step_by(piece_len)) {
            let start = self.reserve(size_of_val(piece))?;
            let place = start..start + size_of_val(piece);
            // SAFETY: the place was just reserved, and `range` checks the buffer's bounds.
            unsafe {
                copy(cast_slice(piece), self.host.bytes(place.clone()));
                self.host.upload(place, buffer.range(first, piece.len()))?;
            }
        }
        Ok(())
    }

    /// Waits for all work so far, and returns what it left at `address`.
    ///
    /// # Safety
    ///
    /// `len` values from `address` must lie in one buffer, or in one part of the last `send`.
    pub unsafe fn receive<T: Pod>(&mut self, address: Address, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); len];
        // SAFETY: the caller's promise.
        unsafe { self.receive_into(address, &mut values) }.map(|()| values)
    }

    /// # Safety
    ///
    /// As for `receive`.
    pub unsafe fn receive_into<T: Pod>(&mut self, address: Address, values: &mut [T]) -> Result<()> {
        let (ring_bytes, answer) = (self.host.len, cast_slice_mut::<T, u8>(values));
        // In pieces, since a larger ring would not have the last `send`.
        for (piece, source) in answer.chunks_mut(ring_bytes).zip((address..).step_by(ring_bytes)) {
            let start = self.reserve(piece.len())?;
            let place = start..start + piece.len();
            // SAFETY: the caller's promise, and the place is read only after the wait.
            unsafe {
                self.host.download(source, place.clone())?;
                wait()?;
                copy(self.host.bytes(place), piece);
            }
            self.used = 0;
        }
        Ok(())
    }

    /// Returns the start of `bytes` bytes of the ring that no copy is using.
    fn reserve(&mut self, bytes: usize) -> Result<usize> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        if bytes > self.host.len {
            *self = Self::new(self.gpu, bytes.next_power_of_two())?;
        } else if self.used + bytes > self.host.len {
            wait()?;
            self.used = 0;
        }
        self.used += bytes;
        Ok(self.used - bytes)
    }
}

fn copy(source: &[u8], target: &mut [u8]) {
    if source.len() <= COPY_BYTES {
        return target.copy_from_slice(source);
    }
    let pieces = target.par_chunks_mut(COPY_BYTES).zip(source.par_chunks(COPY_BYTES));
    pieces.for_each(|(target, source)| target.copy_from_slice(source));
}
