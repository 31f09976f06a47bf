//! The buffer of the GPU's `printf`, which the driver overwrites in silence once it is full.
//!
//! The driver does not say how full the buffer was, so its output is counted. Driver 580 prints a
//! record with one `vfprintf` for each conversion and a last one, of `"%s"`, for the text after them.
//! It calls `fflush` when the buffer is empty. With a driver that does otherwise there is no warning.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

use oxload_core::base::loaded::LoadedFile;
use oxload_core::driver::cuda::Gpu;
use oxload_cuda_sys::{CUlimit, CUresult};

use crate::{output, settings};

const VARIABLE: &str = "OXLOAD_PRINTF_BUFFER_SIZE";
/// Each MiB adds 0.3 ms to the first launch.
const AMPLE: usize = 32 << 20;
/// What one call of `printf` takes.
const RECORD_BYTES: usize = 256;

/// How many records the buffer holds, and how many have been printed since it was last empty.
static CAPACITY: AtomicUsize = AtomicUsize::new(usize::MAX);
static RECORDS: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn vfprintf(stream: *mut libc::FILE, format: *const c_char, values: *mut c_void) -> c_int;
}

/// Sizes the buffer of `gpu`, and watches it from now on. The driver keeps the size that it has once
/// any kernel that prints has run.
pub fn prepare(gpu: &Gpu) {
    static WANTED: LazyLock<Option<usize>> =
        LazyLock::new(|| settings::size(VARIABLE).filter(|&bytes| bytes > 0));
    static WATCH: Once = Once::new();
    let (driver, limit, mut bytes) = (gpu.cuda().driver(), CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE, 0);
    // SAFETY: the context is current, and the result is writable.
    _ = gpu.current(|| unsafe {
        _ = (driver.cuCtxGetLimit)(&raw mut bytes, limit);
        let wanted = WANTED.unwrap_or(AMPLE.max(bytes));
        if wanted != bytes && (driver.cuCtxSetLimit)(limit, wanted) == CUresult::CUDA_SUCCESS {
            _ = (driver.cuCtxGetLimit)(&raw mut bytes, limit);
        } else if wanted != bytes && WANTED.is_some() && !WATCH.is_completed() {
            output::warn(format_args!("{VARIABLE} is ignored: the driver keeps {bytes} bytes"));
        }
        Ok(())
    });
    CAPACITY.fetch_min((bytes / RECORD_BYTES).max(1), Relaxed);
    WATCH.call_once(|| {
        LoadedFile::find_map(|file| {
            let symbols = file.holds(driver.cuInit as usize).then(|| file.symbols())??;
            let stand_ins = [(c"vfprintf", count as *const ()), (c"fflush", judge as *const ())];
            for (name, stand_in) in stand_ins {
                symbols.import_slots(name).for_each(|slot| slot.store(stand_in as usize, Relaxed));
            }
            Some(())
        });
    });
}

unsafe extern "C" fn count(
    stream: *mut libc::FILE,
    format: *const c_char,
    values: *mut c_void,
) -> c_int {
    // SAFETY: these are the arguments of a `vfprintf`. A `va_list` is passed as a pointer.
    unsafe {
        RECORDS.fetch_add((CStr::from_ptr(format) == c"%s").into(), Relaxed);
        vfprintf(stream, format, values)
    }
}

unsafe extern "C" fn judge(stream: *mut libc::FILE) -> c_int {
    static WARNING: Once = Once::new();
    // SAFETY: this is the argument of an `fflush`.
    let status = unsafe { libc::fflush(stream) };
    let capacity = CAPACITY.load(Relaxed);
    // The driver starts to empty a buffer that is nearly full while the kernel goes on.
    if RECORDS.swap(0, Relaxed) >= capacity - capacity / 8 {
        WARNING.call_once(|| {
            output::warn(format_args!(
                "lines of a kernel's printf may have been dropped: the buffer holds {capacity} calls; \
                 raise {VARIABLE} by {RECORD_BYTES} bytes for each further one"
            ));
        });
    }
    status
}
