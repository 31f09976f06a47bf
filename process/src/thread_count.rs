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

/// How many threads belong to the driver or to oxload, and so run none of the program's code.
static INTERNAL: AtomicU32 = AtomicU32::new(0);
static IS_COUNTING: AtomicBool = AtomicBool::new(false);

fn others() -> Option<u32> {
    THREADS.map(|threads| threads.load(Relaxed).saturating_sub(1))
}

/// Whether the calling thread is the program's only one.
pub fn is_single_threaded() -> bool {
    let internal = INTERNAL.load(Relaxed);
    others().is_some_and(|others| {
        if others < internal {
            INTERNAL.store(others, Relaxed);
        }
        others <= internal
    })
}

/// If the program is single-threaded, counts every thread that starts from now until
/// [`end_internal_threads`] as the driver's or ours. The caller must run none of the program's code
/// in between.
pub fn begin_internal_threads() {
    IS_COUNTING.store(is_single_threaded(), Relaxed);
}

/// Ends the span that [`begin_internal_threads`] started.
pub fn end_internal_threads() {
    if IS_COUNTING.swap(false, Relaxed) {
        INTERNAL.store(others().unwrap_or(0), Relaxed);
    }
}
