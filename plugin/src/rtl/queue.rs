//! LLVM's queues and events, as queues and fences.
//!
//! LLVM records an event after every upload. Ours cost no call to the driver unless another queue
//! waits for one that is still pending.

use std::collections::BTreeMap;

use oxload_core::base::sync::{Backoff, Mutex, RwLock};
use oxload_core::device::{Device, Fence};
use oxload_core::queue::{Lease, Queue, QueuePool};
use oxload_core::{Error, Result};

/// `__tgt_async_info`. LLVM shows its first word to programs as a `CUstream`, so it holds that.
#[derive(Default)]
#[repr(C)]
pub(super) struct AsyncInfo {
    stream: usize,
}

/// One device's queues. Each is kept for an [`AsyncInfo`] between LLVM's calls.
pub(super) struct Queues {
    device: &'static Device,
    pool: QueuePool<(usize, Queue<'static>)>,
    /// The pool's index of each stream.
    indices: RwLock<BTreeMap<usize, usize>>,
}

impl Queues {
    pub(super) fn new(device: &'static Device) -> Result<Self> {
        let pool = QueuePool::new(device.services().heap, device.services().capacities.queues)?;
        Ok(Self { device, pool, indices: RwLock::default() })
    }

    fn index_of(&self, info: &AsyncInfo) -> Option<usize> {
        self.indices.read().get(&info.stream).copied()
    }

    /// The queue of `info` with its stream. It gets one now if it has none.
    fn attach(&self, info: &mut AsyncInfo) -> Result<Lease<'_, (usize, Queue<'static>)>> {
        let make = || {
            // SAFETY: libomptarget frees memory only after it has synchronised the queue.
            let mut queue = unsafe { Queue::for_raw_ranges(self.device) }?;
            let stream = queue.stream()?.as_raw::<u8>() as usize;
            let lease = self.pool.add(|| Ok((stream, queue)))?;
            self.indices.write().insert(stream, lease.index());
            Ok::<_, Error>(lease)
        };
        let kept = self.index_of(info).and_then(|index| self.pool.resume(index));
        let mut lease = kept.or_else(|| self.pool.take()).map_or_else(make, Ok)?;
        lease.set_kept(true);
        info.stream = lease.0;
        Ok(lease)
    }

    /// Completes the work of `info`, and takes its queue back.
    pub(super) fn finish(&self, info: &mut AsyncInfo) -> Result<()> {
        let Some(mut lease) = self.index_of(info).and_then(|it| self.pool.resume(it)) else {
            return Ok(());
        };
        lease.set_kept(false);
        info.stream = 0;
        let signalled = lease.1.signal_end(self.pool.in_use() <= 1);
        signalled.and_then(|()| lease.1.wait()).inspect_err(|_| lease.1.abandon())
    }

    /// As [`finish`](Self::finish), unless the work goes on for more than a moment.
    pub(super) fn try_finish(&self, info: &mut AsyncInfo) -> Result<()> {
        let is_idle =
            self.index_of(info).is_some() && self.attach(info)?.1.becomes_idle(Backoff::start())?;
        if is_idle { self.finish(info) } else { Ok(()) }
    }

    /// Runs `work` on the queue of `info`. With no `info`, runs it on a spare queue and waits.
    pub(super) fn on<T>(
        &self,
        info: Option<&mut AsyncInfo>,
        work: impl FnOnce(&mut Queue<'static>) -> Result<T>,
    ) -> Result<T> {
        let mut spare = AsyncInfo::default();
        let value = work(&mut self.attach(info.unwrap_or(&mut spare))?.1);
        let finished = if spare.stream == 0 { Ok(()) } else { self.finish(&mut spare) };
        value.and_then(|value| finished.map(|()| value))
    }

    pub(super) fn record(&self, event: &Event, info: &mut AsyncInfo) -> Result<()> {
        let lease = self.attach(info)?;
        *event.0.lock() = Some((lease.index(), lease.1.fence()));
        Ok(())
    }

    /// Makes the queue of `info`, or with `None` this thread, wait for `event`.
    pub(super) fn follow(&self, event: &Event, info: Option<&mut AsyncInfo>) -> Result<()> {
        let own = info.as_deref().and_then(|info| self.index_of(info));
        let pending =
            event.0.lock().filter(|&(index, fence)| !fence.is_done() && own != Some(index));
        let Some((index, fence)) = pending else { return Ok(()) };
        // Send the event's work from here: its thread may be waiting for a lock of LLVM's that the
        // caller holds.
        let backoff = Backoff::start();
        while !fence.is_published() {
            match self.pool.try_resume(index) {
                Some(mut lease) => _ = lease.1.publish()?,
                None => backoff.pause(),
            }
        }
        self.on(info, |queue| queue.follow(fence))
    }
}

/// A queue's index and a point in it, once the event has been recorded.
#[derive(Default)]
pub(super) struct Event(Mutex<Option<(usize, Fence<'static>)>>);
