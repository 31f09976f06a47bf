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
//! # Layers
//!
//! The API is [`embed`], [`image`] and the errors. The other modules are public only for oxload's
//! own crates, and may change at any time. Each module imports only from those above it here:
//!
//! | Module | Its job |
//! | --- | --- |
//! | `image` | Bytes to borrowed views |
//! | `base` | Ranges of memory, errors and their journal, containers, locks, and the loaded files |
//! | `driver` | One trait over CUDA and the host device, with no policy |
//! | `kernel` | Kernel tables and launch geometry |
//! | `pool` | Device memory |
//! | `mapping` | The table of mappings, and OpenMP's items and counts. It calls no device |
//! | `device` | An open device, with what its queues share: staging, graphs and fences |
//! | `queue` | One stream: the route of each copy, launches, and the wait |
//! | `region` | One construct from start to end |
//! | `openmp` | A program's libraries, devices and routines |
//! | `embed` | Owning handles for embedders |
//!
//! The crate never prints, reads the environment or starts a thread.

#![no_std]
#![deny(unsafe_code)]

#[doc(hidden)]
pub mod base;
#[doc(hidden)]
pub mod device;
#[doc(hidden)]
pub mod driver;
pub mod embed;
pub mod image;
#[doc(hidden)]
pub mod kernel;
#[doc(hidden)]
pub mod mapping;
#[doc(hidden)]
pub mod openmp;
#[doc(hidden)]
pub mod pool;
#[doc(hidden)]
pub mod queue;
#[doc(hidden)]
pub mod region;
#[cfg(test)]
mod schedules;

pub use base::{Error, Obstruction, Requirements, Result, Step, Text, Variable};

/// What safe Rust must not be able to do. Each would reach freed or foreign memory.
///
/// A stream cannot be queried after its device is closed, as only its owner can query it:
///
/// ```compile_fail,E0624
/// fn query(device: &oxload_core::device::Device, stale: oxload_core::embed::Stream) {
///     _ = device.backend().is_idle(stale);
/// }
/// ```
///
/// Nor can that owner be had apart from its device:
///
/// ```compile_fail,E0603
/// fn keep(_: oxload_core::device::OwnedStream) {}
/// ```
///
/// A pool cannot be trimmed through another device's back end:
///
/// ```compile_fail,E0603
/// fn trim(_: &oxload_core::pool::Pool) {}
/// ```
///
/// No back end can make up the addresses that the core writes to:
///
/// ```compile_fail,E0603
/// fn open(_: impl oxload_core::driver::Backend) {}
/// ```
#[cfg(doctest)]
struct Soundness;
