//! oxload's drop-in libomptarget, and its plugin for LLVM's.
pub mod fault;
