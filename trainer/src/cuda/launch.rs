//! Launches kernels and, on request, times them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::CString;

use bytemuck::Pod;
use cudarc::driver::result::{self, DriverError, event, stream};
use cudarc::driver::sys::{self, CUevent_flags, CUfunction_attribute};

use super::Gpu;
use super::driver::Checked;
use super::tuning::Tuning;
use crate::error::Result;
use crate::progress;

/// When set, each kernel's time is written to stderr at the end. Every launch is then waited for.
const PROFILE_VARIABLE: &str = "GPUPLAN_GPU_PROFILE";
/// A kernel must ask for any more shared memory than this.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

/// A kernel's only argument, laid out as the struct of the same name in `kernels/`.
pub(super) trait Kernel: Pod {
    const NAME: &str;

    /// In a block.
    fn threads(tuning: &Tuning) -> usize {
        tuning.stream_threads
    }
}

pub(super) struct Launcher<'a> {
    gpu: &'a Gpu,
    kernels: BTreeMap<&'static str, Loaded>,
    stopwatch: Option<[Event; 2]>,
}

struct Loaded {
    function: sys::CUfunction,
    allowed_shared_bytes: usize,
    launches: u64,
    milliseconds: f64,
}

impl<'a> Launcher<'a> {
    pub fn new(gpu: &'a Gpu) -> Result<Self> {
        let is_profiling = std::env::var_os(PROFILE_VARIABLE).is_some_and(|value| !value.is_empty());
        let stopwatch = if is_profiling { Some([Event::new()?, Event::new()?]) } else { None };
        Ok(Self { gpu, kernels: BTreeMap::new(), stopwatch })
    }

    /// Queues `blocks` blocks, if any.
    ///
    /// # Safety
    ///
    /// Each address in `arguments` must hold what the kernel expects there, for that many blocks.
    pub unsafe fn launch<K: Kernel>(&mut self, blocks: usize, arguments: K) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_with_shared(blocks, 0, arguments) }
    }

    /// # Safety
    ///
    /// As for `launch`, and `shared_bytes` must be all the dynamic shared memory that a block uses.
    pub unsafe fn launch_with_shared<K: Kernel>(
        &mut self,
        blocks: usize,
        shared_bytes: usize,
        mut arguments: K,
    ) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        // Too many for the driver are its to refuse.
        let grid = (u32::try_from(blocks).unwrap_or(u32::MAX), 1, 1);
        let block = (K::threads(self.gpu.tuning()) as u32, 1, 1);
        let mut queue = || {
            let kernel = match self.kernels.entry(K::NAME) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Loaded::find(self.gpu, K::NAME)?),
            };
            kernel.allow_shared(shared_bytes)?;
            let (function, parameters) = (kernel.function, &mut [(&raw mut arguments).cast()]);
            // SAFETY: the caller's promise. The driver copies `arguments` before it returns.
            let mut launch = || unsafe {
                result::launch_kernel(function, grid, block, shared_bytes as u32, stream::null(), parameters)
            };
            let Some([start, end]) = &self.stopwatch else { return launch() };
            start.record()?;
            launch()?;
            end.record()?;
            kernel.milliseconds += f64::from(end.since(start)?);
            kernel.launches += 1;
            Ok(())
        };
        queue().or_else(|cause| Err(cause).during(&format!("launching {}", K::NAME)))
    }
}

impl Drop for Launcher<'_> {
    fn drop(&mut self) {
        if self.stopwatch.is_some() {
            for (name, Loaded { launches, milliseconds, .. }) in &self.kernels {
                progress::say(format_args!("kernel {name:20} {launches:8} launches {milliseconds:12.3} ms"));
            }
        }
    }
}

impl Loaded {
    fn find(gpu: &Gpu, name: &str) -> Result<Self, DriverError> {
        // SAFETY: the module lives as long as `gpu`.
        let function = unsafe { result::module::get_function(gpu.module.handle, CString::new(name).expect("a name")) }?;
        Ok(Self { function, allowed_shared_bytes: DEFAULT_SHARED_BYTES, launches: 0, milliseconds: 0.0 })
    }

    fn allow_shared(&mut self, bytes: usize) -> Result<(), DriverError> {
        if bytes > self.allowed_shared_bytes {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function's module is loaded.
            unsafe { result::function::set_function_attribute(self.function, limit, bytes as i32) }?;
            self.allowed_shared_bytes = bytes;
        }
        Ok(())
    }
}

struct Event(sys::CUevent);

impl Event {
    fn new() -> Result<Self> {
        event::create(CUevent_flags::CU_EVENT_DEFAULT).map(Self).during("creating a timer")
    }

    fn record(&self) -> Result<(), DriverError> {
        // SAFETY: the event lives as long as `self`.
        unsafe { event::record(self.0, stream::null()) }
    }

    /// Waits for this event, and returns the milliseconds between the two.
    fn since(&self, start: &Self) -> Result<f32, DriverError> {
        // SAFETY: both events are alive.
        unsafe { event::synchronize(self.0).and_then(|()| event::elapsed(start.0, self.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        let _ = unsafe { event::destroy(self.0) };
    }
}
