//! oxload's drop-in `libomptarget`, and its plugin for LLVM's.
//!
//! This crate adds `std` to the core: it reads the settings, lends threads, and prints. It is
//! linked twice, and the lists in `exports/` pick which front end each library shows.

mod census;
mod cores;
mod device_info;
mod driver;
mod drop_in;
mod fault;
mod info;
mod kernel_arguments;
mod listeners;
mod loaded;
mod ompt;
mod process;
mod profile;
mod rank;
mod report;
mod rpc;
mod rtl;
mod services;
mod settings;
mod threads;
mod workers;
