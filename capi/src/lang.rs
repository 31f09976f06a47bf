//! The allocator and panic handler that a `no_std` library must define. Neither should ever run.

use core::alloc::{GlobalAlloc, Layout};
use core::panic::PanicInfo;

struct NoHeap;

// SAFETY: an allocator may refuse every request.
unsafe impl GlobalAlloc for NoHeap {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static HEAP: NoHeap = NoHeap;

/// Only a broken invariant of ours leads here, such as an arena that was overwritten.
#[panic_handler]
fn panic(_: &PanicInfo) -> ! {
    oxload_core::base::processor::trap()
}
