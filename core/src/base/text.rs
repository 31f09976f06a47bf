//! Strings that belong to the program, which the core passes on without reading.

#![allow(unsafe_code, reason = "it reads C strings of the program")]

use core::ffi::{CStr, c_char};
use core::ops::Range;

/// The address of a C string in the program or one of its images, or null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text(usize);

impl Text {
    /// No string.
    pub const NONE: Self = Self(0);

    /// Remembers `string`, which may be null.
    pub fn new(string: *const c_char) -> Self {
        Self(string as usize)
    }

    /// Where the string is.
    pub(crate) fn address(self) -> usize {
        self.0
    }

    /// Resets to [`NONE`](Self::NONE) if the string lies in `memory`.
    pub(crate) fn forget_if_in(&mut self, memory: &Range<usize>) {
        if memory.contains(&self.0) {
            *self = Self::NONE;
        }
    }

    /// The string, unless it was null.
    ///
    /// # Safety
    ///
    /// The library that holds it must stay loaded for `'a`.
    pub unsafe fn get<'a>(self) -> Option<&'a CStr> {
        // SAFETY: the address is not null, and the library that holds the string is loaded for
        // `'a`.
        (self.0 != 0).then(|| unsafe { CStr::from_ptr(self.0 as *const c_char) })
    }
}

impl From<&CStr> for Text {
    fn from(string: &CStr) -> Self {
        Self::new(string.as_ptr())
    }
}
