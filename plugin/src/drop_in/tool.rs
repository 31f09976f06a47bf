//! Joins the OMPT tool that libomp has started, if any.

use std::env;

use oxload_core::openmp::Hardware;
use oxload_diagnostics::listeners;
use oxload_diagnostics::ompt::{self, Guest};
use oxload_diagnostics::report::Context;

use super::{RUNTIME, libomp};
use crate::services::SERVICES;

/// Has libomp load a tool of `OMP_TOOL_LIBRARIES` before the program queues its exit handlers, as
/// under LLVM. Loaded later, the tool's globals would be destroyed before its devices are finalised.
pub(super) fn load_early() {
    if env::var_os("OMP_TOOL_LIBRARIES").is_some_and(|names| !names.is_empty()) {
        // Any question makes libomp start.
        libomp::policy();
    }
}

/// Connects to the tool and initialises every device in it, as tools expect to know a device before
/// its first use. Call it before the first event. It does nothing until the devices are counted.
pub(super) fn connect() {
    let count = RUNTIME.hardware().count();
    let listen = || listeners::attach(&SERVICES);
    if count == 0 || !ompt::connect(count as i32, libomp::wall_time, libomp::offer, listen) {
        return;
    }
    for (number, hardware) in RUNTIME.hardware().enumerate() {
        let gpu = match *hardware {
            Hardware::Gpu(cuda, ordinal) => {
                Some(Context::on(number).require(cuda.properties(ordinal)))
            }
            Hardware::Host => None,
        };
        ompt::introduce(number, gpu.as_ref());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_libomptarget_connect(guest: Option<&Guest>) {
    // Counting the devices also connects to the tool.
    super::queries::omp_get_num_devices();
    // SAFETY: `guest` is an `ompt_start_tool_result_t`, whose functions have OMPT's signatures.
    guest.inspect(|guest| unsafe { ompt::admit(guest) });
}
