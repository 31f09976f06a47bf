//! Idle objects that are costly to make.

use super::{Heap, List};
use crate::Result;
use crate::sync::Mutex;

/// Objects that any thread may borrow. The one put back last, and so the warmest, goes out first.
pub struct Shelf<T>(Mutex<List<T>>);

impl<T> Shelf<T> {
    /// An empty shelf with room for `capacity` objects.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        Ok(Self(Mutex::new(List::new(heap, capacity)?)))
    }

    /// Borrows an object, if one is idle.
    pub fn take(&self) -> Option<T> {
        self.0.lock().pop()
    }

    /// How many objects are idle.
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// Stores `object`, or drops it if there is no room.
    pub fn put(&self, object: T) {
        _ = self.0.lock().push(object);
    }
}
