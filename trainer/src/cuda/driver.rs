//! Owned memory and readable errors, over cudarc's thin bindings.
//!
//! All work goes to the default stream, so it happens in the order in which it was asked for.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use cudarc::driver::result::{self, DriverError, stream};
use cudarc::driver::sys::{self, CUresult};

use super::Gpu;
use crate::error::{Error, Result};

/// A pointer into the GPU's memory.
pub(super) type Address = sys::CUdeviceptr;

pub(super) trait Checked<T> {
    fn during(self, activity: &str) -> Result<T>;
}

impl<T> Checked<T> for Result<T, DriverError> {
    fn during(self, activity: &str) -> Result<T> {
        self.map_err(|cause| {
            Error::new(format!("the GPU failed while {activity}: {}", describe(cause))).help(match cause.0 {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    "see what else uses it with `nvidia-smi`, or use the device `cpu`"
                }
                _ => "check it with `nvidia-smi`, or use the device `cpu`, which gives the same model",
            })
        })
    }
}

pub(super) fn describe(error: DriverError) -> String {
    // By number, since a newer driver has codes that cudarc has no name for.
    match error.error_string() {
        Ok(text) => format!("{} (CUDA error {})", text.to_string_lossy(), error.0 as u32),
        Err(_) => format!("CUDA error {}", error.0 as u32),
    }
}

/// Waits for all work so far. A kernel's failure shows here.
pub(super) fn wait() -> Result<()> {
    // SAFETY: the default stream always exists.
    unsafe { stream::synchronize(stream::null()) }.during("running kernels")
}

/// An array in the GPU's memory, uninitialised at first.
pub(super) struct Buffer<'a, T> {
    address: Address,
    len: usize,
    _holds: PhantomData<(&'a Gpu, T)>,
}

impl<'a, T: Pod> Buffer<'a, T> {
    pub fn new(_: &'a Gpu, len: usize) -> Result<Self> {
        // SAFETY: the GPU's context is current. The driver refuses a size of zero.
        let address = unsafe { result::malloc_sync((len * size_of::<T>()).max(1)) }.during("allocating memory")?;
        Ok(Self { address, len, _holds: PhantomData })
    }

    pub fn from_slice(gpu: &'a Gpu, values: &[T]) -> Result<Self> {
        let buffer = Self::new(gpu, values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn start(&self) -> Address {
        self.address
    }

    /// `index` may be the end.
    pub fn at(&self, index: usize) -> Address {
        assert!(index <= self.len, "an index beyond a GPU buffer");
        self.address + (index * size_of::<T>()) as Address
    }

    /// The address of `len` values, which are checked to be there.
    pub fn range(&self, start: usize, len: usize) -> Address {
        self.at(start + len) - (len * size_of::<T>()) as Address
    }

    /// Waits for earlier work, as does `read`. What is frequent goes through the staging ring instead.
    pub fn write(&self, start: usize, values: &[T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        // SAFETY: `range` checks the bounds.
        unsafe { result::memcpy_htod_sync(self.range(start, values.len()), values) }.during("receiving data")
    }

    pub fn read(&self, start: usize, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); len];
        // SAFETY: `range` checks the bounds, and any bytes are a `T`.
        unsafe { result::memcpy_dtoh_sync(&mut values, self.range(start, len)) }.during("returning data")?;
        Ok(values)
    }
}

impl Buffer<'_, f32> {
    pub fn fill(&self, start: usize, len: usize, value: f32) -> Result<()> {
        // SAFETY: `range` checks the bounds.
        unsafe { sys::cuMemsetD32_v2(self.range(start, len), value.to_bits(), len) }.result().during("filling memory")
    }
}

impl<T> Drop for Buffer<'_, T> {
    fn drop(&mut self) {
        // After an error, kernels that use the buffer may still be queued.
        let _ = wait();
        // SAFETY: the allocation is ours, and no work is left that could use it.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Page-locked host memory, which the GPU copies without the host waiting.
pub(super) struct Pinned<'a> {
    start: *mut u8,
    pub len: usize,
    _gpu: PhantomData<&'a Gpu>,
}

impl<'a> Pinned<'a> {
    pub fn new(_: &'a Gpu, len: usize) -> Result<Self> {
        // SAFETY: the GPU's context is current.
        let start = unsafe { result::malloc_host(len, 0) }.during("locking host memory")?.cast::<u8>();
        // SAFETY: these are the bytes just allocated. Zeroed, they may be borrowed as a slice.
        unsafe { start.write_bytes(0, len) };
        Ok(Self { start, len, _gpu: PhantomData })
    }

    /// Where kernels find it. A 64-bit process has unified addressing, so that is where the host does.
    pub fn address(&self) -> Address {
        self.start as Address
    }

    /// # Safety
    ///
    /// No copy of these bytes may be queued.
    pub unsafe fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: the bytes are ours and initialised, and the caller keeps the GPU from them.
        unsafe { std::slice::from_raw_parts_mut(self.at(&range), range.len()) }
    }

    /// Queues a copy to the GPU.
    ///
    /// # Safety
    ///
    /// `target` must have room for it.
    pub unsafe fn upload(&self, range: Range<usize>, target: Address) -> Result<()> {
        // SAFETY: `at` checks our bounds, and the caller the GPU's.
        let answer = unsafe { sys::cuMemcpyHtoDAsync_v2(target, self.at(&range).cast(), range.len(), stream::null()) };
        answer.result().during("receiving data")
    }

    /// Queues a copy from the GPU.
    ///
    /// # Safety
    ///
    /// `source` must have that many bytes.
    pub unsafe fn download(&mut self, source: Address, range: Range<usize>) -> Result<()> {
        // SAFETY: `at` checks our bounds, and the caller the GPU's.
        let answer = unsafe { sys::cuMemcpyDtoHAsync_v2(self.at(&range).cast(), source, range.len(), stream::null()) };
        answer.result().during("returning data")
    }

    fn at(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len, "a range beyond the page-locked memory");
        self.start.wrapping_add(range.start)
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        let _ = wait();
        // SAFETY: the allocation is ours, and no copy is left that could use it.
        let _ = unsafe { result::free_host(self.start.cast()) };
    }
}
