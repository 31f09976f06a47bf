//! A vector whose growth can fail.

use core::ops::{Deref, DerefMut};

use allocator_api2::vec::Vec;

use super::Heap;
use crate::{Error, Result};

/// A sequence that keeps its memory when it is cleared, so that refilling it allocates nothing.
pub struct List<T>(Vec<T, Heap>);

impl<T> List<T> {
    /// An empty list with room for `capacity` values.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        heap.reserve(capacity).map(Self)
    }

    /// Appends `value`, and returns its index.
    #[inline(always)]
    pub fn push(&mut self, value: T) -> Result<usize> {
        self.push_with(|| value)
    }

    /// As [`push`](Self::push). The room is made first, so that a large value is built in place.
    #[inline(always)]
    pub fn push_with(&mut self, make: impl FnOnce() -> T) -> Result<usize> {
        // A loop, so that the compiler knows that `push` has room, and calls nothing.
        while self.0.len() == self.0.capacity() {
            self.grow()?;
        }
        self.0.push(make());
        Ok(self.0.len() - 1)
    }

    /// Whether `count` more values fit, if need be by growing.
    pub fn has_room(&self, count: usize) -> bool {
        self.0.allocator().grows() || count <= self.0.capacity() - self.0.len()
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        self.0.allocator().allow_growth()?;
        self.0.try_reserve(1).map_err(|_| Error::HeapExhausted)
    }

    /// Takes the last value.
    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Takes the last value that `matches`, keeping the order of the rest.
    pub fn take_last(&mut self, matches: impl FnMut(&T) -> bool) -> Option<T> {
        let index = self.0.iter().rposition(matches)?;
        Some(self.0.remove(index))
    }

    /// Takes the first value.
    pub fn take_first(&mut self) -> Option<T> {
        (!self.0.is_empty()).then(|| self.0.remove(0))
    }

    /// Drops every value.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
