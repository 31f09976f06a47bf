//! The `FILE *` that a kernel names.

use libc::FILE;

unsafe extern "C" {
    static stdin: *mut FILE;
    static stdout: *mut FILE;
    static stderr: *mut FILE;
}

pub const STDOUT: u64 = 2;
pub const STDERR: u64 = 3;

/// A kernel has the host's pointer from `fopen`, or in its low bits the number of a standard stream.
pub fn stream(handle: u64) -> *mut FILE {
    // SAFETY: libc sets these before any of the program's code runs.
    unsafe {
        match handle & 0b11 {
            1 => stdin,
            STDOUT => stdout,
            STDERR => stderr,
            _ => handle as *mut FILE,
        }
    }
}
