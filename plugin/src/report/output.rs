//! Writes out what the program has printed, before a report or an end that runs no exit handlers.

use std::ffi::CStr;
use std::{mem, ptr};

use oxload_core::LoadedFile;

use crate::loaded;

const COUT: &CStr = c"_ZSt4cout";
/// `std::ostream::flush()`.
const FLUSH_STREAM: &CStr = c"_ZNSo5flushEv";
/// `Fortran::runtime::io::FlushOutputOnCrash(const Terminator &)`.
const FLUSH_FORTRAN: &CStr = c"_ZN7Fortran7runtime2io18FlushOutputOnCrashERKNS0_10TerminatorE";

type Flush = unsafe extern "C" fn(*const usize);

/// Flushes C's streams, and the buffers that `std::cout` and flang's runtime keep for themselves.
pub fn flush_output() {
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
        libc::fflush(ptr::null_mut());
    }
}
