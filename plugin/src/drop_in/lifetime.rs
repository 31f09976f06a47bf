//! Where the process is in its life: forked, exiting, or past the driver's end.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use oxload_core::openmp::Unload;
use oxload_core::sync::Patience;
use oxload_core::{Error, Result};

use super::{RUNTIME, exit_handlers};

/// How long exit waits for other threads' constructs to end.
const GRACE: Duration = Duration::from_millis(200);

static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The thread that is ending the process, once everything that depends on us has been finalised.
static LAST_THREAD: AtomicU64 = AtomicU64::new(0);

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISE: extern "C" fn() = finalise;

/// Notes that a device is in use, which a forked child cannot inherit.
pub(super) fn watch_for_fork() {
    extern "C" fn note_fork() {
        IS_FORKED.store(true, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: our library is never unloaded, so the handler stays.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(note_fork)) });
}

/// Lets [`unload_reason`] tell exit from `dlclose`. Handlers run newest first, so this must be
/// queued after the library's own, which its constructor queues once it has registered.
pub(super) fn watch_for_exit() {
    extern "C" fn note_exit() {
        IS_EXITING.store(true, Relaxed);
    }
    // SAFETY: our library is never unloaded, so the handler stays.
    unsafe { libc::atexit(note_exit) };
}

/// Why the library that holds `address` unregisters; `None` if its images are a parent's.
pub(super) fn unload_reason(address: *const c_void) -> Option<Unload> {
    let base_of = |address| {
        let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: the result is writable, and stays all zeros if no library holds the address.
        unsafe {
            libc::dladdr(address, found.as_mut_ptr());
            found.assume_init().dli_fbase
        }
    };
    // SAFETY: `getauxval` has no preconditions.
    let executable = unsafe { libc::getauxval(libc::AT_ENTRY) } as *const c_void;
    let stays = IS_EXITING.load(Relaxed) || base_of(address) == base_of(executable);
    (!IS_FORKED.load(Relaxed)).then_some(if stays { Unload::Exit } else { Unload::Close })
}

/// Must come before any use of a device.
#[inline]
pub(super) fn admit() -> Result<()> {
    stay_out_if_over();
    if IS_FORKED.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

/// Stops this thread for good if another is about to end the process, and the driver with it.
#[inline]
pub fn stay_out_if_over() {
    let last = LAST_THREAD.load(SeqCst);
    // SAFETY: neither call has preconditions.
    unsafe {
        while last != 0 && last != libc::pthread_self() {
            libc::pause();
        }
    }
}

/// The driver is shut down only if no thread is inside it. Otherwise the kernel cleans up.
extern "C" fn finalise() {
    if IS_FORKED.load(Relaxed) || !exit_handlers::are_postponed() {
        return;
    }
    // SAFETY: `pthread_self` has no preconditions.
    LAST_THREAD.store(unsafe { libc::pthread_self() }, SeqCst);
    let patience = Patience::start();
    while !RUNTIME.open_devices().all(|open| open.environment().is_idle()) {
        if patience.waited() > GRACE {
            return;
        }
        patience.pause();
    }
    exit_handlers::run_postponed();
}
