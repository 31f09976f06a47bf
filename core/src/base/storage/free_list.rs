//! Idle objects that are costly to make.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::{Heap, List};
use crate::Result;
use crate::base::sync::Mutex;

/// A stack of idle objects shared between threads. The last one in, likeliest to be in cache, is
/// the first out.
pub struct FreeList<T> {
    objects: Mutex<List<T>>,
    /// The number of objects, readable without the lock.
    count: AtomicUsize,
}

impl<T> FreeList<T> {
    /// An empty free list with room for `capacity` objects.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        Ok(Self { objects: Mutex::new(List::new(heap, capacity)?), count: AtomicUsize::new(0) })
    }

    /// Borrows an object, if one is idle.
    pub fn take(&self) -> Option<T> {
        self.change(List::pop)
    }

    /// How many objects are idle.
    pub fn count(&self) -> usize {
        self.count.load(Acquire)
    }

    /// Stores `object`, or drops it if there is no room.
    pub fn put(&self, object: T) {
        _ = self.change(|objects| objects.push(object));
    }

    #[inline]
    fn change<R>(&self, change: impl FnOnce(&mut List<T>) -> R) -> R {
        let mut objects = self.objects.lock();
        let result = change(&mut objects);
        self.count.store(objects.len(), Release);
        result
    }
}
