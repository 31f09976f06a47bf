//! The ring of pinned memory that large copies are staged through.
//!
//! Its quarters are used in turn, as the GPU is slow to access lines that are still in a CPU cache.

use crate::Result;
use crate::base::HostRange;
use crate::device::wait_for;
use crate::driver::{Backend, Event, Factory, Memory, MemoryKind, Owned, Stream};

/// The most that one [`Buffer`] holds.
pub(super) const QUARTER: usize = 8 << 20;
pub(crate) const RING_BYTES: usize = 4 * QUARTER;
/// How many events a buffer has.
pub(super) const EVENTS: usize = 4;

/// Dropping it waits for its copies.
pub(super) struct Ring {
    memory: Owned<'static, Memory>,
    /// [`EVENTS`] events for each quarter, in order.
    events: heapless::Vec<Owned<'static, Event>, { 4 * EVENTS }>,
    quarter: usize,
    /// How much of that quarter is taken, and for which stream.
    taken: Option<(usize, Stream)>,
}

/// A part of the ring that no queued copy uses.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub(super) range: HostRange,
    /// The user must either wait for its copies, or record `events[0]` after them.
    pub(super) events: [Event; EVENTS],
}

impl Ring {
    /// `None` if so much memory cannot be pinned.
    pub(super) fn new(factory: Factory<'static>) -> Result<Option<Self>> {
        let Ok(memory) = factory.memory(MemoryKind::Pinned, RING_BYTES) else { return Ok(None) };
        let mut ring = Self { memory, events: heapless::Vec::new(), quarter: 0, taken: None };
        while !ring.events.is_full() {
            _ = ring.events.push(factory.event()?);
        }
        Ok(Some(ring))
    }

    /// Reserves up to a [`QUARTER`] for copies in `stream`. A quarter serves one stream at a time,
    /// so that its first event is recorded after all of its copies.
    pub(super) fn take(
        &mut self,
        backend: &dyn Backend,
        stream: Stream,
        bytes: usize,
    ) -> Result<Buffer> {
        let offset = match self.taken.take() {
            Some((taken, user)) if user == stream && taken + bytes <= QUARTER => taken,
            _ => {
                self.quarter = (self.quarter + 1) % 4;
                wait_for(backend, *self.events[self.quarter * EVENTS])?;
                0
            }
        };
        self.taken = Some(((offset + bytes).next_multiple_of(4096), stream));
        Ok(Buffer {
            range: self.memory.on_host().part(self.quarter * QUARTER + offset, bytes),
            events: core::array::from_fn(|index| *self.events[self.quarter * EVENTS + index]),
        })
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        for event in &self.events {
            // If the wait fails the device has failed, and no longer accesses the ring.
            _ = wait_for(event.backend(), **event);
        }
    }
}
