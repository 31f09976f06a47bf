//! Checks of the arguments that many exports take.

use core::ffi::{CStr, c_char};

use crate::status::*;

/// A pointer that must not be null.
#[inline]
pub fn given<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(OXLOAD_INVALID_ARGUMENT)
}

/// Passes on the start of a range that could exist. An empty one can start anywhere.
#[inline]
pub fn range(start: usize, bytes: usize) -> Result<usize> {
    let fits = isize::try_from(bytes).is_ok() && start.checked_add(bytes).is_some();
    given((fits && (start != 0 || bytes == 0)).then_some(start))
}

/// The start of a slice of this range, which Rust wants to be other than null.
#[inline]
pub fn slice_start<T>(start: *const T, bytes: usize) -> Result<*mut u8> {
    range(start as usize, bytes).map(|start| start.max(1) as *mut u8)
}

/// `name` must be null, or a string that lives for `'a`.
pub unsafe fn string<'a>(name: *const c_char) -> Result<&'a CStr> {
    // SAFETY: `name` is null, or a C string that lives for `'a`.
    given(unsafe { oxload_core::Text::new(name).get() })
}
