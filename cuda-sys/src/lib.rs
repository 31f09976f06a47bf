//! The CUDA driver API, opened at run time.
//!
//! The types are bindgen's, from `cuda.h` 12.6, and are committed so that building needs no
//! toolkit. [`Driver`] is the table of functions. Nothing here checks a result or owns a handle.
//!
//! ```no_run
//! use oxload_cuda_sys::{CUresult, Driver};
//!
//! let driver = Driver::open().expect("an NVIDIA driver");
//! // SAFETY: `cuInit` takes only flags, which must be zero.
//! assert_eq!(unsafe { (driver.cuInit)(0) }, CUresult::CUDA_SUCCESS);
//! ```

#![no_std]

#[macro_use]
#[rustfmt::skip]
#[allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod bindings;
mod driver;
mod version;

pub use bindings::*;
pub use driver::{Driver, Library, OpenError};
pub use version::Version;
