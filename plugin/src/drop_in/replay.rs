//! Refuses to record and replay kernels, which only LLVM's own runtime can do.

use std::sync::Once;

use super::FAILURE;
use crate::{report, settings};

const ADVICE: &str =
    "kernels cannot be recorded or replayed: for that, run with LLVM's libomptarget";

/// Warns, once, if the environment asks for a recording.
pub(super) fn refuse_setting() {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        if settings::switch("LIBOMPTARGET_RECORD") == Some(true) {
            report::warn(format_args!("LIBOMPTARGET_RECORD is ignored: {ADVICE}"));
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_activate_record_replay() -> i32 {
    report::print(format_args!("oxload error: {ADVICE}\n"));
    FAILURE
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_target_kernel_replay() -> i32 {
    __tgt_activate_record_replay()
}
