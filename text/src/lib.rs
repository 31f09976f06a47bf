//! Words for oxload's journal records and kernel names.

#![no_std]

#[cfg(feature = "demangle")]
extern crate alloc;

#[cfg(feature = "demangle")]
mod demangle;
mod error;
mod escape;
mod failure;
mod image;
mod name;
mod reason;
mod remedy;
mod site;

#[cfg(feature = "demangle")]
pub use demangle::{Demangled, Readable};
pub use error::{Names, step_text, write_error};
pub use escape::Escaped;
pub use failure::Described;
pub use image::ImageProblem;
pub use name::{write_kernel_name, write_mangled};
pub use reason::Reason;
pub use remedy::{NewerCompiler, remedy};
pub use site::{Site, variable_name};
