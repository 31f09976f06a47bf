//! LLVM's queues and events, as lanes and tickets.
//!
//! LLVM records an event after every upload. Ours cost no call to the driver unless another queue
//! waits for one that is still pending.

use std::ffi::c_void;
use std::ptr;

use oxload_core::Result;
use oxload_core::backend::Stream;
use oxload_core::device::Device;
use oxload_core::lane::{Lane, Ticket};
use oxload_core::storage::Shelf;
use oxload_core::sync::{Mutex, MutexGuard, Patience, RwLock};

/// A lane behind a lock, so that a thread that waits for its uploads can send them.
pub(super) struct Queue {
    stream: Stream,
    lane: Mutex<Lane<'static>>,
}

impl Queue {
    pub(super) fn lane(&self) -> MutexGuard<'_, Lane<'static>> {
        self.lane.lock()
    }
}

/// `__tgt_async_info`. LLVM shows its first word to programs as a `CUstream`, so it holds that.
#[derive(Default)]
#[repr(C)]
pub(super) struct AsyncInfo {
    stream: *mut c_void,
}

/// One device's queues, which are never freed.
pub(super) struct Queues {
    device: &'static Device,
    idle: Shelf<&'static Queue>,
    /// In order of stream.
    all: RwLock<Vec<&'static Queue>>,
}

impl Queues {
    pub(super) fn new(device: &'static Device) -> Result<Self> {
        let idle = Shelf::new(device.services().heap, device.services().capacities.lanes)?;
        Ok(Self { device, idle, all: RwLock::new(Vec::new()) })
    }

    fn take(&self) -> Result<&'static Queue> {
        if let Some(queue) = self.idle.take() {
            return Ok(queue);
        }
        let mut lane = Lane::new(self.device)?;
        let queue = &*Box::leak(Box::new(Queue { stream: lane.stream()?, lane: Mutex::new(lane) }));
        let mut all = self.all.write();
        all.push(queue);
        all.sort_unstable_by_key(|queue| queue.stream.as_raw::<c_void>());
        Ok(queue)
    }

    /// The queue that `info` has, if it has one.
    pub(super) fn of(&self, info: &AsyncInfo) -> Option<&'static Queue> {
        let all = self.all.read();
        all.binary_search_by_key(&info.stream, |queue| queue.stream.as_raw())
            .ok()
            .map(|index| all[index])
    }

    /// The queue of `info`, which gets one now if it has none.
    pub(super) fn attach(&self, info: &mut AsyncInfo) -> Result<&'static Queue> {
        let queue = self.of(info).map_or_else(|| self.take(), Ok)?;
        info.stream = queue.stream.as_raw();
        Ok(queue)
    }

    /// Asks for a signal, unless its call would hold up the users of other queues.
    fn signal_end(&self, lane: &mut Lane<'static>) -> Result<()> {
        if self.idle.count() + 1 < self.all.read().len() { Ok(()) } else { lane.signal_end() }
    }

    /// Completes the work of `info`, and takes its queue back.
    pub(super) fn finish(&self, info: &mut AsyncInfo) -> Result<()> {
        let Some(queue) = self.of(info) else { return Ok(()) };
        let mut lane = queue.lane();
        let result =
            self.signal_end(&mut lane).and_then(|()| lane.wait()).inspect_err(|_| lane.abandon());
        drop(lane);
        info.stream = ptr::null_mut();
        self.idle.put(queue);
        result
    }

    /// Runs `work` on the queue of `info`; with none, on one of its own, to the end.
    pub(super) fn on(
        &self,
        info: Option<&mut AsyncInfo>,
        work: impl FnOnce(&mut Lane<'static>) -> Result<()>,
    ) -> Result<()> {
        match info {
            Some(info) => work(&mut self.attach(info)?.lane()),
            None => self.blocking(|queue| work(&mut queue.lane())),
        }
    }

    /// Runs `work` on a queue of its own, to the end.
    pub(super) fn blocking<T>(&self, work: impl FnOnce(&Queue) -> Result<T>) -> Result<T> {
        let mut info = AsyncInfo::default();
        let value = work(self.attach(&mut info)?);
        let finished = self.finish(&mut info);
        value.and_then(|value| finished.map(|()| value))
    }
}

/// A point in a queue, once it has been recorded.
#[derive(Default)]
pub(super) struct Event(Mutex<Option<(&'static Queue, Ticket<'static>)>>);

impl Event {
    pub(super) fn record(&self, queue: &'static Queue) {
        *self.0.lock() = Some((queue, queue.lane().ticket()));
    }

    /// The ticket to follow, unless it is done or is that of `own`. Its work is in its stream when
    /// this returns: its thread may be waiting for a lock of LLVM's that the caller holds.
    pub(super) fn pending(&self, own: Option<&Queue>) -> Result<Option<Ticket<'static>>> {
        let recorded = self.0.lock().filter(|&(queue, ticket)| {
            !ticket.is_done() && !own.is_some_and(|own| ptr::eq(own, queue))
        });
        let Some((queue, ticket)) = recorded else { return Ok(None) };
        let patience = Patience::start();
        while !ticket.is_published() {
            match queue.lane.try_lock() {
                Some(mut lane) => _ = lane.publish()?,
                None => _ = patience.pause(),
            }
        }
        Ok(Some(ticket))
    }
}
