//! What Kubernetes expects of a container's process.

use crate::error::Error;
use crate::progress;

/// Lets a Job tell a worker that failed from those that only lost it.
const LOST_WORKER_STATUS: &str = "GPUPLAN_LOST_WORKER_STATUS";

/// Process 1 ignores a signal that it has no handler for, and would be killed only after the pod's grace period.
pub(super) fn end_on_signals() {
    extern "C" fn end(signal: libc::c_int) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(128 + signal) }
    }
    if std::process::id() == 1 {
        for signal in [libc::SIGTERM, libc::SIGINT] {
            // SAFETY: the handler has the signature that `signal` expects.
            unsafe { libc::signal(signal, end as *const () as libc::sighandler_t) };
        }
    }
}

pub(super) fn exit_if_only_lost(error: &Error) {
    let status = std::env::var(LOST_WORKER_STATUS).ok().and_then(|status| status.parse().ok());
    if let Some(status) = status.filter(|_| error.is_lost_worker) {
        progress::say(format_args!("error: {error}"));
        std::process::exit(status);
    }
}
