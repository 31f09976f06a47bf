//! Makes the program's timers wait for the work that has run ahead, so that they stay true.
//!
//! Each of the program's files has its imports of the clocks pointed at wrappers. Nothing is
//! interposed, so a program that does not run ahead pays nothing, and the runtimes' own clocks never
//! wait.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicUsize, fence};

use oxload_core::base::loaded::LoadedFile;

use crate::loaded::RUNTIMES;

static SETTLE: OnceLock<fn()> = OnceLock::new();

thread_local!(static CONSTRUCTS: Cell<isize> = const { Cell::new(0) });

/// Counts a construct that this thread enters or leaves. A timer inside one, as in a signal handler
/// or a tool's callback, cannot wait.
pub fn set_in_construct(is_inside: bool) {
    CONSTRUCTS.set(CONSTRUCTS.get() + if is_inside { 1 } else { -1 });
}

/// Waits for the device, and leaves `errno` as it was.
fn settle() {
    if let Some(settle) = SETTLE.get().filter(|_| CONSTRUCTS.get() == 0) {
        // SAFETY: `errno` belongs to this thread.
        let errno = unsafe { &mut *libc::__errno_location() };
        let before = *errno;
        settle();
        *errno = before;
    }
}

/// A function that tells the time. None takes more than two words.
struct Clock {
    name: &'static CStr,
    wrapper: *const (),
    original: &'static AtomicUsize,
}

macro_rules! clocks {
    ($($name:literal -> $result:ty,)*) => {[$({
        static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
        unsafe extern "C" fn wrapper(first: usize, second: usize) -> $result {
            type Function = unsafe extern "C" fn(usize, usize) -> $result;
            // The caller read its GOT entry with a plain load, which orders nothing after it.
            fence(Acquire);
            settle();
            // SAFETY: this is the function that the caller meant, and it gets the caller's registers.
            unsafe { mem::transmute::<usize, Function>(ORIGINAL.load(Relaxed))(first, second) }
        }
        Clock { name: $name, wrapper: wrapper as *const (), original: &ORIGINAL }
    }),*]};
}

/// Has the timers of every file that is loaded now call `settle` first.
pub fn wrap(settle_all: fn()) {
    _ = SETTLE.set(settle_all);
    let clocks = clocks! {
        c"omp_get_wtime" -> f64,
        c"omp_get_wtime_" -> f64,
        c"clock_gettime" -> i32,
        c"gettimeofday" -> i32,
        c"timespec_get" -> i32,
        c"getrusage" -> i32,
        c"clock" -> i64,
        c"time" -> i64,
        c"times" -> i64,
    };
    for Clock { name, wrapper, original } in clocks {
        if original.load(Relaxed) == 0 {
            original.store(definition(name).unwrap_or(0), Relaxed);
        }
        let (original, wrapper) = (original.load(Relaxed), wrapper as usize);
        LoadedFile::find_map::<()>(|file| {
            let is_exempt = original == 0 || RUNTIMES.iter().any(|it| file.name().starts_with(it));
            file.symbols().filter(|_| !is_exempt)?.redirect(name, original, wrapper);
            None
        });
    }
}

/// The function `name` of the first file that defines it. `RTLD_DEFAULT` may give an executable's PLT
/// entry instead, which leads back to the wrapper.
fn definition(name: &CStr) -> Option<usize> {
    let path = LoadedFile::find_map(|file| {
        let is_vdso = file.name().starts_with(b"linux-vdso");
        file.symbols().filter(|_| !is_vdso)?.find(name).map(|_| file.path().to_owned())
    })?;
    // SAFETY: both are C strings, and `RTLD_NOLOAD` runs no constructor.
    unsafe {
        let file = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!file.is_null()).then(|| libc::dlsym(file, name.as_ptr()) as usize)
    }
}
