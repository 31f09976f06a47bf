//! Values that are added and read through a shared reference.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use allocator_api2::vec::Vec;

use super::Heap;
use crate::base::sync::Once;
use crate::{Error, Result};

const BLOCKS: usize = 24;

/// A collection that only grows, and whose values stay where they are until it is dropped.
pub struct AppendVec<T> {
    heap: Heap,
    /// The size of the first block. Each further one is twice as large as the last.
    first: usize,
    claimed: AtomicUsize,
    blocks: [Once<Vec<Once<T>, Heap>>; BLOCKS],
}

impl<T> AppendVec<T> {
    /// An empty vector with room for `capacity` values.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        let first = capacity.max(1);
        let blocks = [const { Once::new() }; BLOCKS];
        let list = Self { heap, first, claimed: AtomicUsize::new(0), blocks };
        list.block(0)?;
        Ok(list)
    }

    fn block(&self, number: usize) -> Result<&[Once<T>]> {
        let block = self.blocks.get(number).ok_or(Error::TableFull)?.try_call_once(|| {
            let size = self.first << number;
            let mut block = self.heap.reserve(size)?;
            block.resize_with(size, Once::new);
            Ok(block)
        });
        block.map(Vec::as_slice)
    }

    /// The block that holds `index`, and its place there.
    fn locate(&self, index: usize) -> (usize, usize) {
        let block = (index / self.first + 1).ilog2() as usize;
        (block, index + self.first - (self.first << block))
    }

    /// Adds the value that `make` gives, which is called only if there is room. Gives its index too.
    pub fn add(&self, make: impl FnOnce() -> Result<T>) -> Result<(usize, &T)> {
        let index = self.claimed.fetch_add(1, Relaxed);
        if index >= self.first {
            self.heap.allow_growth()?;
        }
        let (block, place) = self.locate(index);
        Ok((index, self.block(block)?[place].try_call_once(make)?))
    }

    /// The value at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        let (block, place) = if index < self.first { (0, index) } else { self.locate(index) };
        self.blocks.get(block)?.get()?.get(place)?.get()
    }

    /// Every value so far.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.blocks.iter().filter_map(Once::get).flatten().filter_map(Once::get)
    }
}
