//! `OXLOAD_ASYNC`: the points outside constructs and routines at which queued work must have ended.

use std::sync::Once;

use oxload_diagnostics::output;
use oxload_diagnostics::report::Context;
use oxload_process::{cuda_users, timers};

use super::{RUNTIME, lifetime};
use crate::services::SERVICES;

/// Makes the timers of the files that are loaded, and `fork`, wait. This takes the loader's lock.
pub(super) fn watch_timers() {
    static FORK: Once = Once::new();
    extern "C" fn before_fork() {
        settle();
    }
    if SERVICES.settings.runs_ahead {
        timers::wrap(settle);
        // SAFETY: our library is never unloaded, so the handler stays.
        FORK.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), None, None) });
    }
}

/// Says once why kernels cannot run ahead on an open GPU, if that was asked for.
pub(super) fn explain_refusal() {
    static WARNED: Once = Once::new();
    let gpus = RUNTIME
        .open_devices()
        .filter(|open| SERVICES.settings.runs_ahead && open.device().gpu().is_some());
    let mut reasons = gpus.filter_map(|open| match open.environment().runs_ahead() {
        false if cuda_users::exist() => Some("another library in the process can call CUDA"),
        false => Some("the GPU cannot signal through pinned memory"),
        true => open
            .device()
            .properties()
            .reaches_host_memory
            .then_some("kernels can reach all of the host's memory"),
    });
    if let Some(reason) = reasons.next() {
        WARNED.call_once(|| {
            output::warn(format_args!("OXLOAD_ASYNC: regions still wait, as {reason}"));
        });
    }
}

/// Waits for all queued work, and reports a fault.
pub(super) fn settle() {
    if SERVICES.settings.runs_ahead
        && !lifetime::is_forked()
        && let Err((device, error)) = RUNTIME.settle()
    {
        Context::on(device).abort(error);
    }
}
