//! The ring of pinned memory that large copies are staged through.
//!
//! Its quarters are used in turn, as the GPU is slow to access lines that are still in a CPU cache.

use crate::Result;
use crate::base::HostRange;
use crate::base::storage::Pages;
use crate::device::{Device, wait_for};
use crate::driver::{Backend, Event, Owned, Stream};

/// The most that one [`Buffer`] holds.
pub(super) const QUARTER: usize = 8 << 20;
pub(crate) const RING_BYTES: usize = 4 * QUARTER;
/// How many events a buffer has.
pub(super) const EVENTS: usize = 4;

/// It must be [closed](Self::close) before it is dropped.
pub(super) struct Ring {
    memory: Pages,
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
    pub(super) fn new(device: &Device) -> Result<Option<Self>> {
        let mut events = heapless::Vec::new();
        while !events.is_full() {
            _ = events.push(device.factory.event()?);
        }
        // The driver takes 14 ms to allocate this much, as it uses small pages.
        let pinned = |pages: &Pages| device.gpu().is_none_or(|gpu| gpu.pin(pages.range()).is_ok());
        let memory = Pages::for_pinning(RING_BYTES).filter(pinned);
        Ok(memory.map(|memory| Self { memory, events, quarter: 0, taken: None }))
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
            range: self.memory.range().part(self.quarter * QUARTER + offset, bytes),
            events: core::array::from_fn(|index| *self.events[self.quarter * EVENTS + index]),
        })
    }

    /// Waits for its copies, and unpins it.
    pub(super) fn close(self, device: &Device) {
        for event in &self.events {
            // If the wait fails the device has failed, and no longer accesses the ring.
            _ = wait_for(event.backend(), **event);
        }
        device.ok_or_record(
            device.gpu().map_or(Ok(()), |gpu| gpu.unpin(self.memory.range().address())),
        );
    }
}
