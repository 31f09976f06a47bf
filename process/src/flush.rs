//! Flushes the program's output, before a report or an abort that runs no exit handlers.

use std::ffi::CStr;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{mem, ptr};

use oxload_core::base::loaded::LoadedFile;

use crate::{loaded, threads};

const COUT: &CStr = c"_ZSt4cout";
/// `std::ostream::flush()`.
const FLUSH_STREAM: &CStr = c"_ZNSo5flushEv";
/// `Fortran::runtime::io::FlushOutputOnCrash(const Terminator &)`.
const FLUSH_FORTRAN: &CStr = c"_ZN7Fortran7runtime2io18FlushOutputOnCrashERKNS0_10TerminatorE";

type Flush = unsafe extern "C" fn(*const usize);

/// The longest wait for a stream that another thread has locked, as one does while it reads.
const TIMEOUT: Duration = Duration::from_millis(500);

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Flushes every stream that can be, for a process that is about to end.
pub fn all() {
    static FLUSHES: (Mutex<u32>, Condvar) = (Mutex::new(0), Condvar::new());
    fn flush_files() -> ! {
        // SAFETY: null stands for every stream.
        unsafe { libc::fflush(ptr::null_mut()) };
        *FLUSHES.0.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        FLUSHES.1.notify_all();
        loop {
            // SAFETY: `pause` has no preconditions.
            unsafe { libc::pause() };
        }
    }
    standard_output();
    let flushes = FLUSHES.0.lock().unwrap_or_else(PoisonError::into_inner);
    let before = *flushes;
    if threads::spawn(c"oxload-flush", flush_files) {
        drop(FLUSHES.1.wait_timeout_while(flushes, TIMEOUT, |flushes| *flushes == before));
    }
}

/// Flushes C's `stdout`, and the buffers that `std::cout` and flang's runtime keep for themselves.
pub fn standard_output() {
    // Flang links its runtime into the program, which does not export it.
    let fortran =
        LoadedFile::symbol(FLUSH_FORTRAN).or_else(|| loaded::symbol_of_program(FLUSH_FORTRAN));
    // SAFETY: each function takes one pointer. A `Terminator` of zeros only lacks a source line.
    unsafe {
        if let (Some(cout), Some(flush)) = (LoadedFile::symbol(COUT), LoadedFile::symbol(FLUSH_STREAM))
            // Its virtual table is null until a file that includes <iostream> has been initialised.
            && *(cout as *const usize) != 0
        {
            mem::transmute::<usize, Flush>(flush)(cout as _);
        }
        if let Some(flush) = fortran {
            mem::transmute::<usize, Flush>(flush)([0; 8].as_ptr());
        }
        libc::fflush(stdout);
    }
}
