//! LLVM's queues and events, as queues and fences.
//!
//! LLVM records an event after every upload. Ours cost no call to the driver unless another queue
//! waits for one that is still pending.

use std::ffi::c_void;
use std::ptr;

use oxload_core::Result;
use oxload_core::base::storage::FreeList;
use oxload_core::base::sync::{Backoff, Mutex, MutexGuard, RwLock};
use oxload_core::device::{Device, Fence};
use oxload_core::driver::Stream;
use oxload_core::queue::Queue;

/// A queue behind a lock, so that a thread that waits for its uploads can send them.
pub(super) struct SharedQueue {
    stream: Stream,
    queue: Mutex<Queue<'static>>,
}

impl SharedQueue {
    pub(super) fn lock(&self) -> MutexGuard<'_, Queue<'static>> {
        self.queue.lock()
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
    idle: FreeList<&'static SharedQueue>,
    /// In order of stream.
    all: RwLock<Vec<&'static SharedQueue>>,
}

impl Queues {
    pub(super) fn new(device: &'static Device) -> Result<Self> {
        let idle = FreeList::new(device.services().heap, device.services().capacities.queues)?;
        Ok(Self { device, idle, all: RwLock::new(Vec::new()) })
    }

    fn take(&self) -> Result<&'static SharedQueue> {
        if let Some(shared) = self.idle.take() {
            return Ok(shared);
        }
        let mut queue = Queue::new(self.device)?;
        let shared = &*Box::leak(Box::new(SharedQueue {
            stream: queue.stream()?,
            queue: Mutex::new(queue),
        }));
        let mut all = self.all.write();
        all.push(shared);
        all.sort_unstable_by_key(|shared| shared.stream.as_raw::<c_void>());
        Ok(shared)
    }

    /// The queue that `info` has, if it has one.
    pub(super) fn of(&self, info: &AsyncInfo) -> Option<&'static SharedQueue> {
        let all = self.all.read();
        all.binary_search_by_key(&info.stream, |shared| shared.stream.as_raw())
            .ok()
            .map(|index| all[index])
    }

    /// The queue of `info`, which gets one now if it has none.
    pub(super) fn attach(&self, info: &mut AsyncInfo) -> Result<&'static SharedQueue> {
        let shared = self.of(info).map_or_else(|| self.take(), Ok)?;
        info.stream = shared.stream.as_raw();
        Ok(shared)
    }

    /// Queues a completion signal, unless other queues are busy: the driver call would delay them.
    fn signal_end(&self, queue: &mut Queue<'static>) -> Result<()> {
        if self.idle.count() + 1 < self.all.read().len() { Ok(()) } else { queue.signal_end() }
    }

    /// Completes the work of `info`, and takes its queue back.
    pub(super) fn finish(&self, info: &mut AsyncInfo) -> Result<()> {
        let Some(shared) = self.of(info) else { return Ok(()) };
        let mut queue = shared.lock();
        let result = self
            .signal_end(&mut queue)
            .and_then(|()| queue.wait())
            .inspect_err(|_| queue.abandon());
        drop(queue);
        info.stream = ptr::null_mut();
        self.idle.put(shared);
        result
    }

    /// Runs `work` on the queue of `info`. With no `info`, runs it on a spare queue and waits.
    pub(super) fn on(
        &self,
        info: Option<&mut AsyncInfo>,
        work: impl FnOnce(&mut Queue<'static>) -> Result<()>,
    ) -> Result<()> {
        match info {
            Some(info) => work(&mut self.attach(info)?.lock()),
            None => self.blocking(|shared| work(&mut shared.lock())),
        }
    }

    /// Runs `work` on a spare queue, and waits for it.
    pub(super) fn blocking<T>(&self, work: impl FnOnce(&SharedQueue) -> Result<T>) -> Result<T> {
        let mut info = AsyncInfo::default();
        let value = work(self.attach(&mut info)?);
        let finished = self.finish(&mut info);
        value.and_then(|value| finished.map(|()| value))
    }
}

/// A point in a queue, once it has been recorded.
#[derive(Default)]
pub(super) struct Event(Mutex<Option<(&'static SharedQueue, Fence<'static>)>>);

impl Event {
    pub(super) fn record(&self, shared: &'static SharedQueue) {
        *self.0.lock() = Some((shared, shared.lock().fence()));
    }

    /// The fence to follow, unless it is done or is that of `own`. Its work is in its stream when
    /// this returns: its thread may be waiting for a lock of LLVM's that the caller holds.
    pub(super) fn pending(&self, own: Option<&SharedQueue>) -> Result<Option<Fence<'static>>> {
        let recorded = self.0.lock().filter(|&(shared, fence)| {
            !fence.is_done() && !own.is_some_and(|own| ptr::eq(own, shared))
        });
        let Some((shared, fence)) = recorded else { return Ok(None) };
        let backoff = Backoff::start();
        while !fence.is_published() {
            match shared.queue.try_lock() {
                Some(mut queue) => _ = queue.publish()?,
                None => _ = backoff.pause(),
            }
        }
        Ok(Some(fence))
    }
}
