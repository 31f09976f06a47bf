//! What each executable and shared library calls as it is loaded and unloaded.

use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::Requirements;
use oxload_core::openmp::Descriptor;
use oxload_diagnostics::profile::StartUp;
use oxload_diagnostics::report::Context;
use oxload_diagnostics::{ompt, settings};
use oxload_process::early_start;

use super::{RUNTIME, device, libomp, lifetime, queries, run_ahead};

static LIBRARIES: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: i64) {
    Context::default()
        .require(RUNTIME.add_requirements(Requirements::from_bits_truncate(flags as u64)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: Option<&'static Descriptor>) {
    if let Some(descriptor) = descriptor {
        Context::default().require(RUNTIME.register(descriptor));
        let earlier = LIBRARIES.fetch_add(1, Relaxed);
        if earlier == 0 {
            libomp::keep_loaded();
            super::tool::load_early();
        }
        if lifetime::check_usable().is_err() {
            return;
        }
        run_ahead::watch_timers();
        if early_start::is_needed_by(ptr::from_ref(descriptor) as usize) {
            RUNTIME.start_in_constructor(
                descriptor,
                libomp::default_device().into(),
                libomp::policy(),
            );
        } else if earlier + 1 >= early_start::files_with_images()
            && RUNTIME.wants_gpu()
            && starts_early()
        {
            let start_up = StartUp::begin();
            RUNTIME.start_before_main(libomp::policy());
            start_up.end();
        }
    }
}

/// Whether to keep the driver's start out of the program's own timers.
fn starts_early() -> bool {
    static CHOICE: LazyLock<Option<bool>> = LazyLock::new(|| {
        let choices = [("early", Some(true)), ("late", Some(false)), ("auto", None)];
        let parse = |text: &str| Some(choices.into_iter().find(|&(word, _)| word == text)?.1);
        settings::read("OXLOAD_START", "early, late or auto", parse).flatten()
    });
    CHOICE.unwrap_or_else(early_start::is_safe)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_unregister_lib(descriptor: Option<&Descriptor>) {
    if let Some(descriptor) = descriptor
        && let Some(reason) = lifetime::unload_reason(ptr::from_ref(descriptor) as usize)
    {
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
