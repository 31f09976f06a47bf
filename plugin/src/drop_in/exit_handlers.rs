//! Keeps the driver alive while the program's exit handlers and destructors run.
//!
//! `cuInit` queues exit handlers that shut the driver down. After a late start they would run
//! before the destructors of the program's globals, which may still offload. So while it starts,
//! its calls of `__cxa_atexit` come here, and its handlers are run last of all.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::base::loaded::LoadedFile;
use oxload_core::base::sync::Mutex;
use oxload_core::driver::cuda::Cuda;

type Handler = unsafe extern "C" fn(*mut c_void);

static POSTPONED: Mutex<Vec<(Handler, usize)>> = Mutex::new(Vec::new());

extern "C" fn catch(handler: Handler, argument: *mut c_void, _library: *mut c_void) -> c_int {
    POSTPONED.lock().push((handler, argument as usize));
    0
}

pub(super) fn run_postponed() {
    let handlers = std::mem::take(&mut *POSTPONED.lock());
    for (handler, argument) in handlers.into_iter().rev() {
        // SAFETY: the driver asked for this call at exit, and its library is never closed.
        unsafe { handler(argument as *mut c_void) };
    }
}

/// Runs `start`, and postpones the exit handlers that the driver queues meanwhile. If the driver
/// is not linked as expected, they stay where they are.
pub(super) fn postpone<T>(cuda: &Cuda, start: impl FnOnce() -> T) -> T {
    /// How many threads are starting the driver, and the function that the first one replaced.
    static STARTS: Mutex<(usize, usize)> = Mutex::new((0, 0));
    let change_starts = |change: isize| {
        LoadedFile::find_map(|file| {
            let driver = file.holds(cuda.driver().cuInit as usize).then(|| file.symbols())??;
            let slot = driver.import_slots(c"__cxa_atexit").next()?;
            let (count, original) = &mut *STARTS.lock();
            if *count == 0 {
                *original = slot.load(Relaxed);
            }
            *count = count.wrapping_add_signed(change);
            slot.store(if *count == 0 { *original } else { catch as *const () as usize }, Relaxed);
            Some(())
        })
    };
    change_starts(1);
    let result = start();
    change_starts(-1);
    result
}
