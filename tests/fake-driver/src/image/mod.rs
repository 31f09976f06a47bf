//! What a module's image declares.
//!
//! This shares no code with the runtime's parser, so that one mistake cannot hide in both.

mod cubin;
pub mod ptx;

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ops::Range;

use crate::error::{INVALID_IMAGE, INVALID_VALUE, Result, ensure};

/// The kernels and globals of a cubin or of PTX text.
pub struct Image<'a> {
    pub bytes: &'a [u8],
    pub kernels: HashMap<String, Signature>,
    pub globals: HashMap<&'a str, Global<'a>>,
}

/// What a launch of one kernel must satisfy.
#[derive(Default)]
pub struct Signature {
    /// Where each parameter lies in the parameter buffer.
    pub parameters: Vec<Range<usize>>,
    pub max_threads: Option<u32>,
    pub static_shared_bytes: u32,
}

impl Signature {
    pub fn parameter_bytes(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.end)
    }
}

/// A variable in device memory.
pub struct Global<'a> {
    pub bytes: usize,
    /// Empty for one that starts as zeros.
    pub initial: &'a [u8],
}

impl Image<'_> {
    /// Reads an image for a device of the given architecture.
    ///
    /// # Safety
    ///
    /// `start` must be null, a whole ELF file or a C string, and outlive the result.
    pub unsafe fn read(start: *const c_void, architecture: u32) -> Result<Self> {
        ensure(!start.is_null(), INVALID_VALUE)?;
        // SAFETY: an ELF header has a zero in its padding, so either kind holds a C string.
        let text = unsafe { CStr::from_ptr(start.cast()) };
        if text.to_bytes().starts_with(&object::elf::ELFMAG) {
            // SAFETY: it starts as an ELF file does, so it is a whole one that outlives the result.
            cubin::parse(unsafe { cubin::extent(start.cast()) }, architecture)
        } else {
            ptx::parse(text.to_str().map_err(|_| INVALID_IMAGE)?, architecture)
        }
    }
}

/// The `N` bytes at `offset`, for a `from_le_bytes`.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
