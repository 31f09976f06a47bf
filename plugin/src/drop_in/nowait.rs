//! `target nowait`: a region that is waiting for the GPU holds no thread.
//!
//! The compiler calls us from a task. If we leave a handle in that task's slot, libomp queues the
//! task again, and calls [`__tgt_target_nowait_query`] in its place until the slot is null.

use std::ffi::c_void;
use std::ptr::NonNull;

use oxload_core::region::Region;
use oxload_diagnostics::report::Context;

use super::{RUNTIME, lifetime};

/// A handle is a parked region's index times this, plus one more than its device's number.
const DEVICES: usize = 1 << 16;

/// # Safety
///
/// `slot` must be the calling task's.
pub(super) unsafe fn finish_or_park(
    mut region: Region<'static, 'static>,
    slot: NonNull<*mut c_void>,
) {
    let device = region.environment().device().number();
    let context = Context { site: region.site(), ..Context::on(device) };
    // At exit libomp ends its helper threads, and would wait for ever for a requeued task.
    let finished =
        if lifetime::is_exiting() { region.finish().map(|()| true) } else { region.try_finish() };
    let handle = if context.require(finished) { 0 } else { region.park() * DEVICES + device + 1 };
    // SAFETY: only this task uses its slot.
    unsafe { slot.write(handle as _) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_nowait_query(slot: Option<NonNull<*mut c_void>>) {
    // SAFETY: libomp passes the slot of a task that we parked a region in.
    unsafe {
        if let Some(slot) = slot
            && let Some(handle) = (slot.read() as usize).checked_sub(1)
            && let Some(open) =
                RUNTIME.open_devices().find(|it| it.device().number() == handle % DEVICES)
            && let Some(region) = open.environment().resume(handle / DEVICES)
        {
            finish_or_park(region, slot);
        }
    }
}
