//! A GPU offload runtime that neither formats nor allocates behind your back.
//!
//! It is `no_std`, takes all of its host memory from the caller at start-up, and needs only libc
//! and, for a GPU, NVIDIA's driver. Start at [`embed`]:
//!
//! ```
//! use oxload_core::embed::{Capacities, Device, Geometry, Source};
//!
//! # mod compile { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/embed/compile.rs")); }
//! # use compile::shared_object;
//! // The output of `cc -shared`. For `Source::Gpu(0)` it would be a cubin, a fatbin or PTX.
//! let image = shared_object("void scale(int *x, long n, long k) { while (n--) x[n] *= k; }");
//!
//! let capacities = Capacities::default();
//! let mut arena = Box::new_uninit_slice(capacities.arena_bytes()?);
//! let device = Device::open(Source::Host, &capacities, &mut arena)?;
//! // SAFETY: the image has no constructors.
//! let module = unsafe { device.load(&image) }?;
//! let scale = module.kernel(c"scale")?;
//!
//! let mut values = [1, 2, 3];
//! let (mut queue, mut x) = (device.queue()?, device.allocate::<i32>(values.len())?);
//! queue.upload(&mut x, &values)?;
//! // SAFETY: these are the kernel's parameters, and it touches only the `n` values of `x`.
//! unsafe { queue.launch(&scale, &Geometry::linear(1, 32), &[&x, &3_i64, &10_i64]) }?;
//! queue.download(&mut values, &x)?;
//! assert_eq!(values, [10, 20, 30]);
//! # Ok::<(), oxload_core::Error>(())
//! ```
//!
//! # The layers below
//!
//! The other modules are what [`embed`] and the OpenMP runtime are both made of. They are layers,
//! and each uses only those above it here:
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
pub mod embed;
mod error;
pub mod event;
pub mod image;
pub mod journal;
pub mod kernel;
pub mod lane;
mod loaded;
pub mod mapping;
pub mod memory;
pub mod openmp;
pub mod region;
#[cfg(test)]
mod schedules;
mod services;
pub mod storage;
pub mod sync;
mod text;

pub use error::{Error, Obstruction, Result, Step, Variable};
pub use loaded::{Listed, LoadedFile, Symbols};
pub use services::{Capacities, Process, Services, Settings, Workers};
pub use text::Text;
