//! All that differs between processors. Each file defines the same names:
//!
//! - `MACHINE`, the ELF machine of a twin;
//! - `jump!`, the instruction that goes to a symbol, through the PLT if it is an import;
//! - `enter`, which calls a function with at least `REGISTER_ARGUMENTS` words, and an even number;
//! - `leave_on_return`, with which a signal handler makes that `enter` return an error.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod native;

pub(crate) use native::*;
