//! Running out of memory ends in a clear error, whether an allocation fails or the kernel would kill the process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use crate::error::{Error, Result};
use crate::progress;

pub(crate) const OUT_OF_MEMORY: &str = "out of memory";
const HELP: &str = "use fewer rows, features or classes, more memory, or workers on more machines";

thread_local!(static MAY_FAIL: Cell<bool> = const { Cell::new(false) });

/// A smaller block would waste too much of its last huge page.
const MIN_HUGE_PAGE_BLOCK: usize = 8 << 20;

/// The system's allocator, but a failure is an error message and exit status 1, not an abort, and large blocks get
/// huge pages.
pub struct Allocator;

// SAFETY: every call is passed on to the system's allocator as it came.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() && !MAY_FAIL.get() {
        // Nothing here allocates, and the lock leaves the last word to one thread.
        let mut stderr = std::io::stderr().lock();
        let _ = writeln!(stderr, "error: {OUT_OF_MEMORY}");
        if progress::is_shown() {
            let _ = writeln!(stderr, "  help: {HELP}");
        }
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(1) }
    }
    if size >= MIN_HUGE_PAGE_BLOCK && !block.is_null() {
        advise_huge_pages(block, size);
    }
    block
}

/// Many distributions give them only on request. They spare page faults, and TLB misses when rows are gathered.
#[cfg(target_os = "linux")]
fn advise_huge_pages(block: *mut u8, size: usize) {
    // From the start of the page: advice for a part would split the mapping, and `realloc` would then have to copy.
    // SAFETY: the pages are mapped, and this advice changes none of their contents.
    unsafe {
        let offset = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(block.wrapping_sub(offset).cast(), offset + size, libc::MADV_HUGEPAGE);
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: *mut u8, _: usize) {}

/// With no room at all, if there is not that much.
pub(crate) fn with_capacity_if_possible<T>(capacity: usize) -> Vec<T> {
    let mut values = Vec::new();
    MAY_FAIL.set(true);
    let _ = values.try_reserve_exact(capacity);
    MAY_FAIL.set(false);
    values
}

/// Fails if the machine, or the container, has fewer than the `bytes` that `what` is certain to take.
pub(crate) fn require(bytes: usize, what: impl Display) -> Result<()> {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
        system.refresh_memory();
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        if memory == 0 { u64::MAX } else { memory.saturating_add(system.total_swap()) }
    });
    if bytes as u64 <= *LIMIT {
        return Ok(());
    }
    let [needed, limit] = [bytes as u64, *LIMIT].map(|bytes| bytes >> 20);
    Err(Error::new(format!("{OUT_OF_MEMORY}: {what} need over {needed} MiB, and there are {limit} MiB")).help(HELP))
}
