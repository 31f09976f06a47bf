//! `target nowait`: a region that is waiting for the GPU holds no thread.
//!
//! The compiler calls us from a task. If we leave a handle in that task's slot, libomp queues the
//! task again, and calls [`__tgt_target_nowait_query`] in its place until the slot is null.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use oxload_core::region::Region;
use oxload_diagnostics::report::Context;

use super::lifetime;

/// # Safety
///
/// `slot` must be the calling task's.
pub(super) unsafe fn finish_or_park(
    mut region: Region<'static, 'static>,
    slot: NonNull<*mut c_void>,
) {
    let context =
        Context { site: region.site(), ..Context::on(region.environment().device().number()) };
    // At exit libomp ends its helper threads, and would wait for ever for a requeued task.
    let finished =
        if lifetime::is_exiting() { region.finish().map(|()| true) } else { region.try_finish() };
    let handle = if context.require(finished) { ptr::null_mut() } else { region.park().as_ptr() };
    // SAFETY: only this task uses its slot.
    unsafe { slot.write(handle) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_nowait_query(slot: Option<NonNull<*mut c_void>>) {
    // SAFETY: libomp passes the slot of a task that we parked a region in.
    unsafe {
        if let Some(slot) = slot
            && let Some(parked) = NonNull::new(slot.read())
        {
            finish_or_park(Region::resume(parked), slot);
        }
    }
}
