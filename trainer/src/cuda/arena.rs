//! Room for the bins: on the GPU as far as they fit, and then in host memory, which kernels read over the bus.

use super::Gpu;
use super::driver::{Address, Buffer, Pinned};
use super::memory::amount;
use crate::error::Result;
use crate::progress;

pub(super) struct Arena<'a> {
    /// For each array.
    pub addresses: Vec<Address>,
    _on_gpu: Buffer<'a, u8>,
    _on_host: Option<Pinned<'a>>,
}

impl<'a> Arena<'a> {
    /// The first arrays that together fit in `room` bytes get the GPU's memory.
    pub fn new(gpu: &'a Gpu, array_bytes: &[u64], room: u64) -> Result<Self> {
        let mut ends = vec![0];
        array_bytes.iter().for_each(|bytes| ends.push(ends[ends.len() - 1] + bytes));
        let resident = ends.partition_point(|&end| end <= room) - 1;
        let (gpu_bytes, host_bytes) = (ends[resident], ends[array_bytes.len()] - ends[resident]);

        let on_gpu = Buffer::new(gpu, gpu_bytes as usize)?;
        let on_host = (host_bytes > 0).then(|| Pinned::new(gpu, host_bytes as usize)).transpose()?;
        if on_host.is_some() {
            progress::note(format_args!(
                "{} of the bins do not fit the GPU and are read from host memory, which is slower; \
                 more workers or a larger GPU would avoid that",
                amount(host_bytes)
            ));
        }
        let address = |index: usize| match &on_host {
            Some(host) if index >= resident => host.address() + (ends[index] - gpu_bytes),
            _ => on_gpu.at(ends[index] as usize),
        };
        Ok(Self { addresses: (0..array_bytes.len()).map(address).collect(), _on_gpu: on_gpu, _on_host: on_host })
    }
}
