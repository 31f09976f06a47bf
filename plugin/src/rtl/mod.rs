//! The plugin: the `__tgt_rtl_*` interface under LLVM's own `libomptarget`, which keeps the
//! mappings itself and gives us allocations, copies and launches.

mod devices;
mod fresh_address;
mod queue;
mod refusal;
mod separate_arguments;
mod work;

use oxload_core::Result;
use oxload_diagnostics::report::Context;

const SUCCESS: i32 = 0;
const FAILURE: i32 = -1;

fn context(device: i32) -> Context {
    Context { device: device.try_into().ok(), ..Context::default() }
}

/// Reports a failure, and gives LLVM its status.
fn status(device: i32, work: impl FnOnce() -> Result<()>) -> i32 {
    context(device).check(work()).map_or(FAILURE, |()| SUCCESS)
}
