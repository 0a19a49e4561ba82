//! Starts the GPU while the data is read, and stops it while the model is saved. The driver takes about as long as
//! millions of rows do.

use std::sync::OnceLock;
use std::{panic, thread};

use super::gpu::{Gpu, NoGpu};
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::progress;

/// Opens a GPU on a thread of its own while `work` runs on this one.
///
/// A GPU that `is_required` and cannot be had is the error, and ends `work` when it next checks in with its peers.
/// Otherwise a note says why, if one that may be there is passed over.
pub(crate) fn open_gpu_during<T>(
    is_required: bool,
    peers: &dyn Peers,
    work: impl FnOnce(&dyn Peers) -> Result<T>,
) -> Result<(Option<Gpu>, T)> {
    let failure = OnceLock::new();
    let open = || match Gpu::open() {
        Ok(gpu) => Some(Unbound(gpu)),
        Err(NoGpu::Absent(error) | NoGpu::Unusable(error)) if is_required => {
            failure.get_or_init(|| error);
            None
        }
        Err(NoGpu::Absent(_)) => None,
        Err(NoGpu::Unusable(error)) => {
            progress::note(format_args!("not using a GPU: {error}"));
            None
        }
    };
    let (gpu, done) = thread::scope(|scope| {
        let opening = thread::Builder::new().spawn_scoped(scope, open);
        let opening = opening.map_err(|cause| Error::new(format!("cannot start a thread: {cause}")))?;
        let done = work(&Interruptible { peers, failure: &failure });
        Ok((opening.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), done))
    })?;
    let gpu = gpu.map(Unbound::bind).transpose()?;
    failure.into_inner().map_or(done, Err).map(|done| (gpu, done))
}

/// Closes `gpu` on a thread of its own while `work` runs on this one.
pub(crate) fn close_gpu_during<T>(gpu: Option<Gpu>, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        if let Some(gpu) = gpu.map(Unbound) {
            // Without a thread, it is closed here.
            let _ = thread::Builder::new().spawn_scoped(scope, || drop(gpu.bind()));
        }
        work()
    })
}

/// A GPU on its way to another thread.
struct Unbound(Gpu);

impl Unbound {
    fn bind(self) -> Result<Gpu> {
        self.0.bind_to_this_thread().map(|()| self.0)
    }
}

// SAFETY: the driver's handles belong to a context, not to a thread, and the receiver makes that context current.
unsafe impl Send for Unbound {}

struct Interruptible<'a> {
    peers: &'a dyn Peers,
    failure: &'a OnceLock<Error>,
}

impl Peers for Interruptible<'_> {
    fn rank(&self) -> usize {
        self.peers.rank()
    }

    fn workers(&self) -> usize {
        self.peers.workers()
    }

    fn send(&self, to: usize, message: &[u8]) -> Result<()> {
        self.peers.send(to, message)
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        self.peers.receive(from)
    }

    fn check_in(&self) -> Result<()> {
        self.failure.get().cloned().map_or_else(|| self.peers.check_in(), Err)
    }

    fn bytes_sent(&self) -> u64 {
        self.peers.bytes_sent()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::peers::Alone;

    #[test]
    fn a_missing_gpu_interrupts_the_work_that_needs_it() {
        if !Gpu::visible().is_empty() {
            return;
        }
        let (start, mut was_interrupted) = (Instant::now(), false);
        let outcome = open_gpu_during(true, &Alone, |peers| {
            while !was_interrupted && start.elapsed() < Duration::from_secs(60) {
                was_interrupted = peers.check_in().is_err();
            }
            Ok(())
        });
        assert!(was_interrupted && outcome.is_err());
    }
}
