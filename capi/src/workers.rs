//! Threads that the caller lends for large copies.

use core::ffi::c_void;

use oxload_core::embed::Workers;

/// A share of a large copy. It divides the work by itself, so any number of threads can call it.
pub type oxload_job = unsafe extern "C" fn(context: *mut c_void);

/// Threads of the caller's that share large copies of ordinary memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_workers {
    /// How many threads can run at once, the calling one included. Up to 8 are used.
    pub threads: usize,
    /// Must call `job(context)` on this thread, offer that call to `threads - 1` others, and return
    /// when every call that began has ended. A thread that is busy or asleep may be left out.
    pub run: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            threads: usize,
            job: oxload_job,
            context: *mut c_void,
        ),
    >,
    pub user: *mut c_void,
}

// SAFETY: the header says that any thread which copies calls the hook.
unsafe impl Sync for oxload_workers {}

impl Workers for oxload_workers {
    fn count(&self) -> usize {
        self.threads
    }

    fn run(&self, count: usize, mut job: &(dyn Fn() + Sync)) {
        unsafe extern "C" fn call(context: *mut c_void) {
            // SAFETY: the context is `job`, which lives until the hook returns.
            let job = unsafe { *context.cast::<&(dyn Fn() + Sync)>() };
            job();
        }
        match self.run {
            // SAFETY: the hook takes the `user` pointer that was given with it.
            Some(run) => unsafe { run(self.user, count, call, (&raw mut job).cast()) },
            None => job(),
        }
    }
}
