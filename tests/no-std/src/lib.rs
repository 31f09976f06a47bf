//! A runtime with no `std` and no heap that embeds oxload.
//!
//! It builds only while nothing under these crates uses `std`, whose panic handler would be a second.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::panic::PanicInfo;

use oxload_core::Result;
use oxload_core::embed::{Capacities, Contents, Device, Geometry, Source};
use oxload_text::Described;

/// Runs the kernel `step(float *)` of `image` on `values`, and describes any failure in `log`.
///
/// # Safety
///
/// The image must be trusted, and the kernel must touch only one value for each of its threads.
pub unsafe fn step(
    arena: &mut [MaybeUninit<u8>],
    image: &[u8],
    values: &mut [f32; 256],
    log: &mut dyn Write,
) -> Result<()> {
    let device = Device::open(Source::Gpu(0), &Capacities::default(), arena)?;
    let mut run = || {
        // SAFETY: the image may run, as this function requires.
        let module = unsafe { device.load(image) }?;
        let (kernel, mapped) = (module.kernel(c"step")?, device.map(values, Contents::Copied)?);
        // SAFETY: there is a value for each thread.
        unsafe { device.queue()?.launch(&kernel, &Geometry::linear(1, 256), &[&mapped]) }?;
        mapped.unmap(Contents::Copied)
    };
    let result = run();
    while let Some(failure) = device.take_failure() {
        _ = writeln!(log, "{}", Described(&failure));
    }
    result
}

/// The containers link the `alloc` crate, so Rust wants an allocator. It is never called.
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

#[panic_handler]
fn panic(_: &PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}
