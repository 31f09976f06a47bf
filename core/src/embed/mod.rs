//! Owning handles for a runtime that embeds oxload. The [crate's page](crate) has a whole program.
//!
//! | Handle | Comes from | Owns |
//! | --- | --- | --- |
//! | [`Device`] | [`Device::open`] | Every table, and the journal of [`Failure`]s |
//! | [`Module`], [`Kernel`] | [`Device::load`], [`Module::kernel`] | A loaded image |
//! | [`Buffer`], [`Pinned`] | [`Device::allocate`], [`Device::allocate_pinned`] | Memory |
//! | [`Mapped`] | [`Device::map`] | The device's copy of a host slice |
//! | [`Queue`] | [`Device::queue`], [`Device::queue_on`] | A stream of copies and launches |
//! | [`Prepared`] | [`Queue::prepare`] | The CUDA graph of one launch |
//! | [`Event`] | [`Device::event`] | A point in a queue |
//!
//! # Memory outlives the work that uses it
//!
//! No borrow has to last until queued work ends, so `mem::forget` cannot break anything. Dropping
//! memory or a module first waits for all of the device's queues, and a copy has finished with an
//! ordinary host slice when it returns. Leaked handles are freed with the device, apart from
//! modules, events and prepared launches.
//!
//! Handles borrow their device, so it cannot be closed under them:
//!
//! ```compile_fail,E0505
//! # use oxload_core::embed::{Capacities, Device, Source};
//! # let mut arena = Box::new_uninit_slice(1 << 20);
//! let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
//! let buffer = device.allocate::<u8>(1)?;
//! drop(device);
//! drop(buffer);
//! # Ok::<(), oxload_core::Error>(())
//! ```
//!
//! # Failures
//!
//! Every call that returns an [`Error`](crate::Error) also leaves a [`Failure`] in the device's
//! journal, and so does a destructor that fails. After an error from the driver the queue is idle.

mod device;
mod event;
mod launch;
mod mapped;
mod memory;
mod module;
mod options;
mod prepared;
mod queue;
mod raw;
mod slice;
mod state;

pub use bytemuck::Pod;
pub use device::Device;
pub use event::Event;
pub use launch::Argument;
pub use mapped::{Contents, Mapped};
pub use memory::{Buffer, Pinned};
pub use module::{Kernel, Module};
pub use options::{Capacities, Context, Source, gpu_count};
pub use prepared::Prepared;
pub use queue::Queue;
pub use slice::{Slice, SliceMut};

pub use crate::base::Misuse;
pub use crate::base::journal::{Failure, Subject};
pub use crate::base::storage::{AllocError, Allocator};
pub use crate::device::Workers;
pub use crate::driver::{Direction, Geometry, MemoryKind, Properties, Span, Stream, Strided};
