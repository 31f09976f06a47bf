//! The functions that a twin imports and that must answer as the GPU's device runtime does.

use std::cell::Cell;
use std::ffi::c_int;
use std::io;
use std::sync::Mutex;

use crate::kernel::Shape;
use crate::module::Module;

const DEVICE_ENVIRONMENT: &str = "__omp_rtl_device_environment";

/// What a running kernel can ask about itself.
#[derive(Clone, Copy)]
struct Launch {
    shape: Shape,
    device_count: c_int,
    device_number: c_int,
}

thread_local! {
    static RUNNING: Cell<Option<Launch>> = const { Cell::new(None) };
}

/// The newest launch of any thread. It serves libomp's workers, which start no launch themselves.
static NEWEST: Mutex<Option<Launch>> = Mutex::new(None);

/// Runs `kernel` as a launch from `module`.
pub fn with_launch<T>(module: &Module, shape: Shape, kernel: impl FnOnce() -> T) -> T {
    let read = |offset| module.read(DEVICE_ENVIRONMENT, offset).map_or(0, c_int::from_le_bytes);
    let launch = Some(Launch { shape, device_count: read(4), device_number: read(8) });
    *NEWEST.lock().expect("a panic aborts") = launch;
    let outer = RUNNING.replace(launch);
    let outcome = kernel();
    RUNNING.set(outer);
    outcome
}

fn running() -> Option<Launch> {
    RUNNING.get().or_else(|| *NEWEST.lock().expect("a panic aborts"))
}

/// The shape of the launch that the calling kernel belongs to.
pub fn running_shape() -> Option<Shape> {
    running().map(|launch| launch.shape)
}

/// The address of the function that serves the import `name`, if the fake has one.
pub fn replacement(name: &str) -> Option<usize> {
    extern "C" fn device_number() -> c_int {
        running().map_or(0, |launch| launch.device_number)
    }
    extern "C" fn device_count() -> c_int {
        running().map_or(0, |launch| launch.device_count)
    }
    extern "C" fn ignore() -> c_int {
        0
    }
    let function: extern "C" fn() -> c_int = match name {
        "omp_get_device_num" => device_number,
        "omp_get_num_devices" => device_count,
        // A GPU has no exit, and the handler would outlive its module.
        "__cxa_atexit" => ignore,
        _ => return None,
    };
    Some(function as usize)
}

/// Points an import's slot at `function`.
///
/// # Safety
///
/// `slot` must be in a loaded library's offset table, for an import that `function` can serve.
pub unsafe fn redirect(slot: usize, function: usize) -> io::Result<()> {
    // SAFETY: `sysconf` has no preconditions.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page = slot - slot % page_bytes;
    // SAFETY: the page holds only data, so making it writable takes nothing away.
    if unsafe { libc::mprotect(page as _, page_bytes, libc::PROT_READ | libc::PROT_WRITE) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: `slot` is a word of a loaded library's offset table, and its page is now writable.
    unsafe { *(slot as *mut usize) = function };
    Ok(())
}
