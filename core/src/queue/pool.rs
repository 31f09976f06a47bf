//! Queues that are kept for reuse, since a stream and its staging buffers are slow to make.

use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::base::storage::{AppendVec, FreeList, Heap};
use crate::base::sync::{Mutex, MutexGuard};

/// A front end's queues on one device. `T` is a queue with whatever the front end keeps beside it.
pub struct QueuePool<T> {
    all: AppendVec<Mutex<T>>,
    idle: FreeList<usize>,
    made: AtomicUsize,
}

/// The exclusive use of one queue. Dropping it gives the queue back, unless it is kept.
pub struct Lease<'p, T> {
    queue: MutexGuard<'p, T>,
    // Declared last, so that the queue is unlocked before another thread can take it.
    on_drop: ReturnOnDrop<'p>,
}

struct ReturnOnDrop<'p> {
    idle: &'p FreeList<usize>,
    index: usize,
    is_kept: bool,
}

impl<T> QueuePool<T> {
    /// An empty pool with room for `capacity` queues.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        let (all, idle) = (AppendVec::new(heap, capacity)?, FreeList::new(heap, capacity)?);
        Ok(Self { all, idle, made: AtomicUsize::new(0) })
    }

    /// Adds the queue that `make` gives, and lends it.
    #[cold]
    pub fn add(&self, make: impl FnOnce() -> Result<T>) -> Result<Lease<'_, T>> {
        self.made.fetch_add(1, Relaxed);
        let added = self.all.add(|| make().map(Mutex::new));
        let (index, queue) = added.inspect_err(|_| _ = self.made.fetch_sub(1, Relaxed))?;
        Ok(self.lend(index, queue.lock(), false))
    }

    /// Lends the queue that became idle last, if any is idle.
    #[inline(always)]
    pub fn take(&self) -> Option<Lease<'_, T>> {
        let index = self.idle.take()?;
        Some(self.lend(index, self.all.get(index)?.lock(), false))
    }

    /// Locks a queue that was [kept](Lease::set_kept), and still keeps it.
    pub fn resume(&self, index: usize) -> Option<Lease<'_, T>> {
        Some(self.lend(index, self.all.get(index)?.lock(), true))
    }

    /// As [`resume`](Self::resume), unless another thread has it locked.
    pub fn try_resume(&self, index: usize) -> Option<Lease<'_, T>> {
        Some(self.lend(index, self.all.get(index)?.try_lock()?, true))
    }

    fn lend<'p>(&'p self, index: usize, queue: MutexGuard<'p, T>, is_kept: bool) -> Lease<'p, T> {
        Lease { queue, on_drop: ReturnOnDrop { idle: &self.idle, index, is_kept } }
    }

    /// How many queues are lent or kept.
    #[inline]
    pub fn in_use(&self) -> usize {
        let idle = self.idle.count();
        self.made.load(Relaxed).saturating_sub(idle)
    }
}

impl<T> Lease<'_, T> {
    /// Sets whether the queue stays taken after this lease.
    pub fn set_kept(&mut self, is_kept: bool) {
        self.on_drop.is_kept = is_kept;
    }

    /// The index by which a kept queue is [resumed](QueuePool::resume).
    pub fn index(&self) -> usize {
        self.on_drop.index
    }
}

impl<T> Deref for Lease<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.queue
    }
}

impl<T> DerefMut for Lease<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.queue
    }
}

impl Drop for ReturnOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_kept {
            self.idle.put(self.index);
        }
    }
}
