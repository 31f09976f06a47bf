//! Whether the program has only one thread, apart from the driver's and ours.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use oxload_core::base::loaded::LoadedFile;

/// The count of threads that glibc keeps for debuggers. It exports that since 2.34.
static THREADS: LazyLock<Option<&AtomicU32>> = LazyLock::new(|| {
    // SAFETY: it is an `unsigned` that glibc changes atomically, and that is never unloaded.
    LoadedFile::symbol(c"__nptl_nthreads").map(|at| unsafe { AtomicU32::from_ptr(at as *mut u32) })
});

/// How many of them run none of the program's code.
static SERVANTS: AtomicU32 = AtomicU32::new(0);
static IS_HIRING: AtomicBool = AtomicBool::new(false);

fn others() -> Option<u32> {
    THREADS.map(|threads| threads.load(Relaxed).saturating_sub(1))
}

/// Whether the caller's is that thread.
pub fn is_alone() -> bool {
    let servants = SERVANTS.load(Relaxed);
    others().is_some_and(|others| {
        if others < servants {
            SERVANTS.store(others, Relaxed);
        }
        others <= servants
    })
}

/// Starts a stretch in which the caller runs none of the program's code. If it is alone, any thread
/// that appears before [`end_hiring`] is the driver's or ours.
pub fn begin_hiring() {
    IS_HIRING.store(is_alone(), Relaxed);
}

/// Ends that stretch.
pub fn end_hiring() {
    if IS_HIRING.swap(false, Relaxed) {
        SERVANTS.store(others().unwrap_or(0), Relaxed);
    }
}
