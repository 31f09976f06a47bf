//! The numbers that every call returns.

use core::ffi::{c_char, c_int};

use oxload_core::embed::Misuse;
use oxload_core::{Error, Step};
use oxload_cuda_sys::CUresult;

use crate::words;
pub use oxload_status::*;

/// How a call ended. These numbers never change.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum oxload_status {
    /// It succeeded.
    OXLOAD_OK = 0,
    /// A pointer is null, or a number is out of range.
    OXLOAD_INVALID_ARGUMENT = 1,
    /// A handle is null, stale, or of another device.
    OXLOAD_INVALID_HANDLE = 2,
    /// The arena is too short, or the hook gave no memory.
    OXLOAD_NO_HOST_MEMORY = 3,
    /// One of the capacities is used up.
    OXLOAD_TABLE_FULL = 4,
    /// The device has no room.
    OXLOAD_NO_DEVICE_MEMORY = 5,
    /// The NVIDIA driver is missing or too old.
    OXLOAD_NO_DRIVER = 6,
    /// There is no such GPU.
    OXLOAD_NO_DEVICE = 7,
    /// The image is damaged, or not for this device.
    OXLOAD_BAD_IMAGE = 8,
    /// There is no such kernel, global, allocation, mapping or record.
    OXLOAD_NOT_FOUND = 9,
    /// A range lies partly inside a mapping.
    OXLOAD_OVERLAP = 10,
    /// The driver refused a call. The device can still be used.
    OXLOAD_DRIVER_FAILED = 11,
    /// A kernel faulted. The driver refuses all further work in this process.
    OXLOAD_FAULT = 12,
    /// The work has not ended yet.
    OXLOAD_NOT_READY = 13,
    /// The text was cut short to fit the buffer.
    OXLOAD_TRUNCATED = 14,
}

pub type Result<T = ()> = core::result::Result<T, oxload_status>;

/// Runs the body of an export.
#[inline]
pub fn call(body: impl FnOnce() -> Result) -> oxload_status {
    body().err().unwrap_or(OXLOAD_OK)
}

impl From<Error> for oxload_status {
    #[cold]
    fn from(error: Error) -> Self {
        match error {
            _ if error.is_fault() => OXLOAD_FAULT,
            Error::Driver(_, CUresult::CUDA_ERROR_NO_DEVICE) => OXLOAD_NO_DEVICE,
            Error::Driver(
                Step::Load,
                CUresult::CUDA_ERROR_INVALID_IMAGE
                | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
                | CUresult::CUDA_ERROR_INVALID_PTX
                | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
            ) => OXLOAD_BAD_IMAGE,
            Error::Driver(..) | Error::FailedElsewhere => OXLOAD_DRIVER_FAILED,
            Error::NoDriver(_) => OXLOAD_NO_DRIVER,
            Error::NoGpu | Error::NoSuchDevice { .. } => OXLOAD_NO_DEVICE,
            Error::HeapExhausted | Error::Misuse(Misuse::ShortArena { .. }) => {
                OXLOAD_NO_HOST_MEMORY
            }
            Error::TableFull => OXLOAD_TABLE_FULL,
            Error::OutOfMemory(_) => OXLOAD_NO_DEVICE_MEMORY,
            Error::Misuse(Misuse::ForeignHandle) => OXLOAD_INVALID_HANDLE,
            Error::Image(_)
            | Error::HostLoader(_)
            | Error::NoFittingImage { .. }
            | Error::NeedsJit
            | Error::Misuse(Misuse::UnterminatedPtx | Misuse::NotHostImage | Misuse::NotListable) => {
                OXLOAD_BAD_IMAGE
            }
            Error::MissingKernel(_)
            | Error::MissingGlobal(_)
            | Error::NotAllocated(_)
            | Error::NotPresent { .. } => OXLOAD_NOT_FOUND,
            Error::Overlap { .. } => OXLOAD_OVERLAP,
            _ => OXLOAD_INVALID_ARGUMENT,
        }
    }
}

/// A constant string that says what a status means. Any number may be given.
#[no_mangle]
pub extern "C" fn oxload_status_text(status: c_int) -> *const c_char {
    words::of_status(status).as_ptr()
}
