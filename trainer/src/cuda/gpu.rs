//! Finds a GPU that can run the kernels, and loads them onto it.

use std::ffi::c_int;
use std::fmt;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::driver::{Checked, describe};
use super::module::Module;
use super::tuning::Tuning;
use crate::error::{Error, Result, quoted};

/// Caps on a block's shared memory and on the bins' memory, so that a large GPU can be tried as a small one.
const SHARED_VARIABLE: &str = "GPUPLAN_GPU_SHARED_KIB";
const BINS_VARIABLE: &str = "GPUPLAN_GPU_BINS_MIB";
/// CUDA 12.0, which first reads the PTX's version.
const MIN_DRIVER: c_int = 12_000;
/// Pascal.
const MIN_CAPABILITY: c_int = 6;

/// The first GPU that `CUDA_VISIBLE_DEVICES` leaves. It works on the threads that it is bound to, and is not `Send`.
pub(crate) struct Gpu {
    name: String,
    capability: (c_int, c_int),
    pub(super) multiprocessors: usize,
    /// The most that one block can have.
    pub(super) shared_bytes: usize,
    pub(super) max_bin_bytes: u64,
    /// Dropped before the context.
    pub(super) module: Module,
    context: Context,
}

/// Why there is no GPU to train on.
pub(super) enum NoGpu {
    /// The machine has none, or none was assigned to this process.
    Absent(Error),
    /// There may be one, but it cannot be used.
    Unusable(Error),
}

impl From<Error> for NoGpu {
    fn from(error: Error) -> Self {
        Self::Unusable(error)
    }
}

impl Gpu {
    /// Each visible GPU, as `CUDA_VISIBLE_DEVICES` would name it to another process.
    pub fn visible() -> Vec<String> {
        let count = start_driver().ok().and_then(|()| result::device::get_count().ok()).unwrap_or(0);
        match std::env::var("CUDA_VISIBLE_DEVICES") {
            // The driver stops at the first name that it does not know.
            Ok(names) => names.split(',').take(count as usize).map(|name| name.trim().to_owned()).collect(),
            Err(_) => (0..count).map(|index| index.to_string()).collect(),
        }
    }

    /// It is bound to this thread.
    pub(super) fn open() -> Result<Self, NoGpu> {
        start_driver()?;
        let device = result::device::get(0).during("finding the device")?;
        let name = result::device::get_name(device).during("reading the device's name")?;
        // SAFETY: the driver gave us `device`.
        let read = |attribute| unsafe { result::device::get_attribute(device, attribute) }.during("reading its limits");
        let major = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < MIN_CAPABILITY {
            let message = format!("the GPU, {name}, has compute capability {major}.{minor}");
            let help = format!("use one with {MIN_CAPABILITY}.0 (Pascal) or later, or the device `cpu`");
            return Err(Error::new(message).help(help).into());
        }
        let multiprocessors = read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        // Before Volta there is nothing to opt in to.
        let shared_bytes = read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?) as usize;
        let shared_bytes = shared_bytes.min(limit(SHARED_VARIABLE, 48)?.saturating_mul(1 << 10));
        let max_bin_bytes = limit(BINS_VARIABLE, 0)?.saturating_mul(1 << 20) as u64;

        let context = Context::enter(device)?;
        Ok(Self {
            name,
            capability: (major, minor),
            multiprocessors,
            shared_bytes,
            max_bin_bytes,
            module: Module::load()?,
            context,
        })
    }

    pub(super) fn bind_to_this_thread(&self) -> Result<()> {
        self.context.make_current()
    }

    pub(super) fn tuning(&self) -> &Tuning {
        &self.module.tuning
    }

    pub(super) fn free_bytes(&self) -> Result<u64> {
        result::mem_get_info().map(|(free, _)| free as u64).during("measuring free memory")
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, compute capability {}.{}", self.name, self.capability.0, self.capability.1)
    }
}

/// The number that `variable` is set to, or else no limit.
fn limit(variable: &str, least: usize) -> Result<usize> {
    let Some(text) = std::env::var(variable).ok().filter(|text| !text.is_empty()) else { return Ok(usize::MAX) };
    text.parse().ok().filter(|&number| number >= least).ok_or_else(|| {
        Error::new(format!("{variable} is {}", quoted(&text))).help(format!("give a whole number from {least}"))
    })
}

fn start_driver() -> Result<(), NoGpu> {
    let install = "install NVIDIA's driver, 525 or later, and give any container the GPU; or use the device `cpu`";
    // SAFETY: this only loads the library. It comes first because, without one, cudarc's other calls panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(NoGpu::Absent(Error::new("no NVIDIA driver was found (libcuda.so.1)").help(install)));
    }
    let mut version = 0;
    // SAFETY: the pointer is to a live integer. The call needs no `cuInit`.
    let answer = unsafe { sys::cuDriverGetVersion(&mut version) };
    if answer == CUresult::CUDA_ERROR_STUB_LIBRARY {
        let help = "take the toolkit's `stubs` folder out of LD_LIBRARY_PATH";
        return Err(Error::new("the CUDA toolkit's stub was loaded in place of the driver").help(help).into());
    }
    answer.result().during("reading the driver's version")?;
    if version < MIN_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        let message = format!("the NVIDIA driver is too old: it supports CUDA {major}.{minor}, and 12.0 is needed");
        return Err(Error::new(message).help(install).into());
    }
    match result::init().and_then(|()| result::device::get_count()) {
        Ok(1..) => Ok(()),
        Ok(_) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Err(NoGpu::Absent(no_device())),
        Err(cause) => Err(Error::new(format!("the NVIDIA driver did not start: {}", describe(cause)))
            .help("check that `nvidia-smi` works here, or use the device `cpu`")
            .into()),
    }
}

fn no_device() -> Error {
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(assigned) => Error::new(format!("no GPU is visible: CUDA_VISIBLE_DEVICES is {}", quoted(&assigned)))
            .help("name one that `nvidia-smi -L` lists, or use the device `cpu`"),
        Err(_) => {
            Error::new("the NVIDIA driver finds no GPU").help("run on a machine with one, or use the device `cpu`")
        }
    }
}

/// A device's primary context.
struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
}

impl Context {
    fn enter(device: sys::CUdevice) -> Result<Self> {
        // SAFETY: the driver gave us `device`.
        let handle = unsafe { result::primary_ctx::retain(device) }.during("creating a context")?;
        let context = Self { device, handle };
        context.make_current().map(|()| context)
    }

    fn make_current(&self) -> Result<()> {
        // SAFETY: the handle lives until `self` is dropped.
        unsafe { result::ctx::set_current(self.handle) }.during("creating a context")
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this matches the retain in `enter`.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}
