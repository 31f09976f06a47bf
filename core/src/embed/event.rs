//! Points in a queue that the host or another queue can wait for.

use super::state::State;
use super::{Device, Queue};
use crate::Result;
use crate::device::wait_for;
use crate::driver::{self, Owned};

impl Device<'_> {
    /// Makes an event, which counts as done until it is recorded.
    pub fn event(&self) -> Result<Event<'_>> {
        let state = &*self.state;
        let owner = state.record_err(state.device().factory().event())?;
        Ok(Event { state, handle: *owner, owner: Some(owner) })
    }
}

/// A point in a queue, like a `CUevent`. It can be recorded any number of times.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let (mut producer, mut consumer) = (device.queue()?, device.queue()?);
/// let (mut buffer, ready) = (device.allocate::<u8>(1)?, device.event()?);
/// producer.fill(&mut buffer, 7)?;
/// producer.record(&ready)?;
///
/// let mut value = [0];
/// consumer.wait_for(&ready)?;
/// consumer.download(&mut value, &buffer)?;
/// assert!(value == [7] && ready.is_done()?);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Event<'d> {
    state: &'d State,
    handle: driver::Event,
    /// `None` once it is destroyed.
    owner: Option<Owned<'d, driver::Event>>,
}

impl Event<'_> {
    /// Whether the work before it has ended.
    pub fn is_done(&self) -> Result<bool> {
        self.state.record_err(self.state.backend().is_event_done(self.handle))
    }

    /// Waits until the work before it has ended.
    pub fn wait(&self) -> Result<()> {
        self.state.record_err(wait_for(self.state.backend(), self.handle))
    }

    /// Destroys it, like dropping it, but returns any failure.
    pub fn destroy(mut self) -> Result<()> {
        self.release()
    }

    /// No wait is needed: the driver keeps the event alive for work that is already queued.
    fn release(&mut self) -> Result<()> {
        self.state.record_err(self.owner.take().map_or(Ok(()), Owned::close))
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        _ = self.release();
    }
}

impl Queue<'_> {
    /// Records `event` after the work that is now in this queue.
    pub fn record(&mut self, event: &Event<'_>) -> Result<()> {
        self.state.record_err(self.state.check_owner(event.state))?;
        self.run(|queue| queue.device().backend().record_event(queue.stream()?, event.handle))
    }

    /// Makes this queue's later work wait for the latest recording of `event`.
    pub fn wait_for(&mut self, event: &Event<'_>) -> Result<()> {
        self.state.record_err(self.state.check_owner(event.state))?;
        self.run(|queue| queue.device().backend().wait_event(queue.stream()?, event.handle))
    }
}
