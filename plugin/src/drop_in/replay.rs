//! Refuses to record and replay kernels, which only LLVM's own runtime can do.

use std::sync::Once;

use oxload_diagnostics::{output, settings};

use super::FAILURE;

const ADVICE: &str =
    "kernels cannot be recorded or replayed: for that, run with LLVM's libomptarget";

/// Warns, once, if the environment asks for a recording.
pub(super) fn refuse_setting() {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        if settings::switch("LIBOMPTARGET_RECORD") == Some(true) {
            output::warn(format_args!("LIBOMPTARGET_RECORD is ignored: {ADVICE}"));
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_activate_record_replay() -> i32 {
    output::print(format_args!("oxload error: {ADVICE}\n"));
    FAILURE
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_target_kernel_replay() -> i32 {
    __tgt_activate_record_replay()
}
