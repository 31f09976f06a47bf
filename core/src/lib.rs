//! A GPU offload runtime that neither formats nor allocates behind your back.
//!
//! The modules are layers, and each uses only those above it here:
//!
//! | Module | Its job |
//! | --- | --- |
//! | [`image`] | Bytes to borrowed views |
//! | [`storage`], [`sync`] | Containers on a [`Heap`](storage::Heap), and locks |
//! | [`journal`] | Fixed rings of failures and launches |
//! | [`backend`] | One narrow trait over CUDA and the host device |
//! | [`kernel`] | Kernel tables and launch geometry |
//! | [`device`], [`memory`] | An open device, with its pools and staging |
//! | [`lane`] | One stream: the route of each copy, launches, and one wait |
//! | [`mapping`] | The table of host ranges that have a copy on a device |
//! | [`region`] | One construct from start to end |
//! | [`openmp`] | A program's libraries and devices |
//!
//! The crate never prints, reads the environment or starts a thread. A *door* gives it
//! [`Services`], and turns its [`Error`]s and [`event`]s into words.

#![no_std]

pub mod backend;
pub mod device;
mod error;
pub mod event;
pub mod image;
pub mod journal;
pub mod kernel;
pub mod lane;
pub mod mapping;
pub mod memory;
pub mod openmp;
pub mod region;
mod services;
pub mod storage;
pub mod sync;
mod text;

pub use error::{Error, Result, Step, Variable};
pub use services::{Capacities, Services, Settings, Workers};
pub use text::Text;
