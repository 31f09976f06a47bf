//! The C library. Each export checks and converts its arguments, and calls `oxload_core::embed`.
//!
//! Items have their C names, and their documentation is the header's.

#![no_std]
#![allow(non_camel_case_types)]
// The callers are C programs, so the header states the safety conditions in C's terms.
#![allow(clippy::missing_safety_doc)]

mod check;
mod device;
mod event;
mod journal;
mod memory;
mod module;
mod prepared;
mod queue;
mod rows;
mod status;
mod workers;

/// cbindgen:ignore
mod instance;
/// cbindgen:ignore
mod kernels;
/// cbindgen:ignore
mod lang;
/// cbindgen:ignore
mod table;
/// cbindgen:ignore
mod words;
