//! Opening and closing a device, and draining its journal.

use core::mem::MaybeUninit;

use oxload_cuda_sys::CUcontext;

use super::state::State;
use super::{Capacities, Failure, Misuse, Properties, Source, Workers};
use crate::Result;
use crate::base::storage::{Allocator, Anchor, Box, Heap};
use crate::device::Services;
use crate::driver::cuda::Gpu;

/// An open device, with its tables in memory that lives for `'a`. Any number of threads may share
/// it. Dropping it waits for its queues and frees all of its memory.
///
/// ```
/// use oxload_core::embed::{Capacities, Device, Source};
///
/// let capacities = Capacities::default();
/// let mut arena = Box::new_uninit_slice(capacities.arena_bytes()?);
/// let device = Device::open(Source::Host, &capacities, &mut arena)?;
/// assert_eq!(device.properties().sm, None);
/// device.close()?;
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Device<'a> {
    pub(super) state: Box<State>,
    /// Declared last, so that it is dropped after the state that borrows it.
    services: Anchor<'a, Services>,
}

impl<'a> Device<'a> {
    /// Opens a device, and makes all of its tables in `arena`, which needs no alignment.
    ///
    /// An arena that is shorter than [`Capacities::arena_bytes`] is refused, and left untouched.
    pub fn open(
        source: Source,
        capacities: &Capacities,
        arena: &'a mut [MaybeUninit<u8>],
    ) -> Result<Self> {
        Self::open_with_workers(source, capacities, arena, None)
    }

    /// As [`open`](Self::open), with threads that share large copies of ordinary memory. They copy
    /// through 32 MiB that is pinned here, and kept until the device is closed. The host device does
    /// not use them.
    pub fn open_with_workers(
        source: Source,
        capacities: &Capacities,
        arena: &'a mut [MaybeUninit<u8>],
        workers: Option<&'a dyn Workers>,
    ) -> Result<Self> {
        let needed = capacities.arena_bytes()?;
        if arena.len() < needed {
            return Err(Misuse::ShortArena { needed }.into());
        }
        State::in_arena(source, capacities, arena, workers).and_then(Self::prepare)
    }

    /// As [`open`](Self::open), with memory from `allocator`. That is called only here and when
    /// the device is closed.
    pub fn open_with(
        source: Source,
        capacities: &Capacities,
        allocator: &'static (dyn Allocator + Sync),
    ) -> Result<Self> {
        State::new(source, capacities, Heap::fixed(allocator), None).and_then(Self::prepare)
    }

    fn prepare((state, services): (Box<State>, Anchor<'a, Services>)) -> Result<Self> {
        let device = Self { state, services };
        device.state.prepare()?;
        Ok(device)
    }

    /// The device's attributes and limits.
    pub fn properties(&self) -> &Properties {
        self.state.backend().properties()
    }

    /// A GPU's context, for the embedder's own calls of the driver.
    pub fn context(&self) -> Option<CUcontext> {
        self.state.device().gpu().map(Gpu::context)
    }

    /// Waits for all that its queues have been given so far, by any thread.
    pub fn wait(&self) -> Result<()> {
        self.state.record_err(self.state.device().wait())
    }

    /// Gives the memory that was freed, and is being kept for reuse, back to the driver.
    pub fn trim(&self) -> Result<()> {
        self.state.record_err(self.state.device().trim())
    }

    /// Takes the oldest record from the journal, which holds
    /// [`RECORDS`](crate::base::journal::RECORDS).
    pub fn take_failure(&self) -> Option<Failure> {
        self.services.get().journal.take_failure()
    }

    /// How many failures found the journal full since this was last called.
    pub fn take_lost(&self) -> u64 {
        self.services.get().journal.take_lost()
    }

    /// Closes the device, like dropping it, but returns the first failure.
    pub fn close(self) -> Result<()> {
        let waited = self.wait();
        // Earlier failures are not this call's.
        while self.take_failure().is_some() {}
        let Self { state, services } = self;
        drop(state);
        waited.and(services.get().journal.take().map_or(Ok(()), |record| Err(record.error)))
    }
}
