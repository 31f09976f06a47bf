//! What an embedder chooses before a device is opened.

use super::Misuse;
use super::state::State;
use crate::driver::cuda::{Cuda, Gpu};
use crate::{Error, Result};

/// Which device to open.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// The host device, which needs no GPU and runs the functions of shared objects.
    Host,
    /// The GPU with this ordinal, in its primary context, which CUDA's libraries use too.
    Gpu(usize),
    /// The GPU of the embedder's own context.
    Context(Context),
}

/// A CUDA context that the embedder owns.
#[derive(Clone, Copy, Debug)]
pub struct Context(pub(super) usize);

/// Starts the CUDA driver, and says how many GPUs it offers.
pub fn gpu_count() -> Result<usize> {
    let cuda = Cuda::open()?;
    cuda.start()?;
    cuda.device_count()
}

pub(super) fn open_gpu(ordinal: usize) -> Result<Gpu> {
    let count = gpu_count()?;
    if ordinal >= count {
        return Err(Error::NoSuchDevice { number: ordinal as i64, count });
    }
    Gpu::retain(&Cuda::open()?, ordinal)
}

/// The sizes of a device's tables, which never grow. A full one gives [`Error::TableFull`].
///
/// ```
/// use oxload_core::embed::Capacities;
///
/// let small = Capacities { queues: 1, mappings: 0, ..Capacities::default() };
/// assert!(small.arena_bytes()? < Capacities::default().arena_bytes()?);
/// # Ok::<(), oxload_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacities {
    /// Queues in use at once. Each takes a stream and 1 MiB of the driver's pinned memory.
    pub queues: usize,
    /// Live buffers, pinned ones included.
    pub allocations: usize,
    /// Live mappings. Unless this is 0, they take a queue of their own.
    pub mappings: usize,
    /// Arguments of one launch.
    pub arguments: usize,
}

impl Default for Capacities {
    fn default() -> Self {
        Self { queues: 4, allocations: 256, mappings: 64, arguments: 64 }
    }
}

impl Capacities {
    /// The most queues.
    pub const MAX_QUEUES: usize = 1 << 10;
    /// The limit on each of the other capacities.
    pub const MAX: usize = 1 << 22;

    /// The size of the arena that [`Device::open`](super::Device::open) needs, for any device.
    ///
    /// It is found by making the tables in scratch pages, with neither `malloc` nor the driver.
    pub fn arena_bytes(&self) -> Result<usize> {
        State::measure(self)
    }

    pub(super) fn for_core(&self) -> Result<crate::device::Capacities> {
        let Self { queues, allocations, mappings, arguments } = *self;
        if queues > Self::MAX_QUEUES || allocations.max(mappings).max(arguments) > Self::MAX {
            return Err(Misuse::Capacity.into());
        }
        Ok(crate::device::Capacities {
            queues: queues + 1,
            constructs: 1,
            allocations,
            mappings,
            items: 1,
        })
    }
}
