//! Tracks `fork` and exit, and shuts the driver down last.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use oxload_core::base::loaded::LoadedFile;
use oxload_core::base::sync::Backoff;
use oxload_core::openmp::Unload;
use oxload_core::{Error, Result};
use oxload_diagnostics::{check, profile};
use oxload_process::shutdown;

use super::{RUNTIME, exit_handlers, run_ahead};

/// How long exit waits for other threads' constructs to end.
const GRACE: Duration = Duration::from_millis(200);

/// Complete once a device has been used.
static USED: Once = Once::new();
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Runs after the destructors of everything that depends on us, which may still offload.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISE: extern "C" fn() = finalise;

/// Notes that a device is in use, which a forked child cannot inherit.
pub(super) fn watch_for_fork() {
    extern "C" fn note_fork() {
        IS_FORKED.store(true, Relaxed);
    }
    // SAFETY: our library is never unloaded, so the handler stays.
    USED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(note_fork)) });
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

/// Whether the process has begun to exit since an image was loaded.
pub(super) fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// Whether this is a child that was forked after a device was used.
pub(super) fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

/// Why the library that holds `address` unregisters; `None` if its images are a parent's.
pub(super) fn unload_reason(address: usize) -> Option<Unload> {
    // SAFETY: `getauxval` has no preconditions.
    let entry_point = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
    let stays = is_exiting()
        || LoadedFile::at(address).is_some_and(|file| file.extent.contains(&entry_point));
    (!is_forked()).then_some(if stays { Unload::Exit } else { Unload::Close })
}

/// Fails in a forked child, and waits while another thread exits. Call it before using a device.
#[inline]
pub(super) fn check_usable() -> Result<()> {
    shutdown::wait_if_begun();
    if is_forked() { Err(Error::Forked) } else { Ok(()) }
}

/// Stops other threads at their next construct. Returns whether none is in one.
fn stop_others() -> bool {
    shutdown::begin();
    let backoff = Backoff::start();
    while !RUNTIME.open_devices().all(|open| open.environment().is_idle()) {
        if backoff.waited() > GRACE {
            return false;
        }
        backoff.pause();
    }
    true
}

/// libomp's destructor comes after this one. Other threads must stay out of it, but it waits for
/// any `nowait` regions that are left, so they go on if exit stalls.
///
/// Those regions need the driver. So its handlers are left to one more exit handler, which glibc runs
/// after every library's destructor, as it belongs to none of them.
extern "C" fn finalise() {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            library: *mut c_void,
        ) -> c_int;
    }
    extern "C" fn shut_driver_down(_: *mut c_void) {
        if stop_others() {
            exit_handlers::run_postponed();
        }
    }
    let has_devices = USED.is_completed() && !is_forked();
    if has_devices {
        run_ahead::settle();
    }
    let is_idle = has_devices && stop_others();
    // Its exit handler ends the process, so it must be queued first, to run last.
    check::finish();
    if has_devices {
        // SAFETY: our library is never unloaded, so the handler stays.
        unsafe { __cxa_atexit(shut_driver_down, ptr::null_mut(), ptr::null_mut()) };
        if is_idle {
            // SAFETY: no construct is in progress, and other threads are held back.
            return unsafe { profile::finish_and_close_devices() };
        }
    }
    profile::finish();
}
