//! The kernels' PTX, and the driver's compiling of it.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_void};
use std::{fs, ptr};

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUjit_option};

use super::driver::describe;
use super::tuning::Tuning;
use crate::error::{Error, Result};

const PTX: &str = include_str!("kernels/kernels.ptx");
/// Names a file to run in place of the embedded PTX, so that a kernel can be tuned without building the trainer.
const PTX_VARIABLE: &str = "GPUPLAN_GPU_PTX";
const LOG_BYTES: usize = 16 << 10;

pub(super) fn embedded_tuning() -> Tuning {
    Tuning::read(PTX).expect("the embedded PTX has its tuning")
}

pub(super) struct Module {
    pub handle: sys::CUmodule,
    pub tuning: Tuning,
}

impl Module {
    /// Loads the kernels into the current context, which must outlive them.
    pub fn load() -> Result<Self> {
        let (ptx, tuning) = match std::env::var_os(PTX_VARIABLE).filter(|path| !path.is_empty()) {
            None => (Cow::Borrowed(PTX), embedded_tuning()),
            Some(path) => {
                let place = format!("{}, which {PTX_VARIABLE} names", path.display());
                let ptx = fs::read_to_string(&path).map_err(|cause| Error::reading(&place, cause))?;
                let tuning = Tuning::read(&ptx).map_err(|error| error.at(place))?;
                (Cow::Owned(ptx), tuning)
            }
        };
        let ptx = CString::new(&*ptx).map_err(|cause| Error::reading("the kernels' PTX", cause))?;

        let (mut handle, mut log) = (ptr::null_mut(), vec![0u8; LOG_BYTES]);
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        // SAFETY: `ptx` ends in a zero, and `log` is as long as the options say.
        let answer = unsafe {
            sys::cuModuleLoadDataEx(&mut handle, ptx.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        };
        answer.result().map(|()| Self { handle, tuning }).map_err(|cause| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            let message = format!("the driver could not compile the kernels: {}\n{log}", describe(cause));
            Error::new(message.trim_end()).help("use the device `cpu`, which gives the same model")
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: whatever holds one of the module's kernels borrows its `Gpu`, and so is gone.
        let _ = unsafe { result::module::unload(self.handle) };
    }
}
