//! What each executable and shared library calls as it is loaded and unloaded.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use oxload_core::openmp::{Descriptor, Requirements, Unload};

use super::{RUNTIME, device, queries};
use crate::ompt;
use crate::report::Context;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static LIBRARIES: AtomicUsize = AtomicUsize::new(0);

/// Lets [`__tgt_unregister_lib`] tell exit from `dlclose`. Handlers run newest first, so this must
/// be queued after the library's own, which its constructor queues once it has registered.
pub(super) fn watch_for_exit() {
    extern "C" fn note_exit() {
        IS_EXITING.store(true, Relaxed);
    }
    // SAFETY: our library is never unloaded, so the handler stays.
    unsafe { libc::atexit(note_exit) };
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: i64) {
    Context::default().require(RUNTIME.require(Requirements::from_bits_truncate(flags as u64)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: Option<&'static Descriptor>) {
    if let Some(descriptor) = descriptor {
        // SAFETY: the compiler unregisters a library before it is unloaded.
        Context::default().require(unsafe { RUNTIME.register(descriptor) });
        LIBRARIES.fetch_add(1, Relaxed);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_unregister_lib(descriptor: Option<&Descriptor>) {
    if let Some(descriptor) = descriptor {
        let reason = if IS_EXITING.load(Relaxed) { Unload::Exit } else { Unload::Close };
        // SAFETY: a library that is being closed runs no more regions.
        Context::default().require(unsafe { RUNTIME.unregister(descriptor, reason) });
        // libomp finalises the tool later, and tells us only after that.
        if LIBRARIES.fetch_sub(1, Relaxed) == 1 {
            ompt::finalize_devices();
        }
    }
}

/// Opens every device now.
#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    for number in 0..queries::omp_get_num_devices() {
        Context::default().require(device(number));
    }
}

/// The runtime starts when it is first needed, so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {}

/// The runtime stays usable until the process ends, so there is nothing to do.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}
