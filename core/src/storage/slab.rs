//! Slots that are found by number.

use core::mem;
use core::num::NonZeroU32;
use core::ops::{Index, IndexMut};

use allocator_api2::vec::Vec;

use super::{BLOCKS, Doubling, Heap};
use crate::{Error, Result};

/// The number of a slot in a [`Slab`] or a [`Tree`](super::Tree). It is reused after a removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(NonZeroU32);

impl Id {
    fn new(index: usize) -> Option<Self> {
        NonZeroU32::new(u32::try_from(index + 1).ok()?).map(Self)
    }

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

enum Slot<T> {
    Used(T),
    Free { next: Option<Id> },
}

/// Values that are added and removed in constant time, and never move.
pub struct Slab<T> {
    heap: Heap,
    shape: Doubling,
    blocks: heapless::Vec<Vec<Slot<T>, Heap>, BLOCKS>,
    touched: usize,
    free: Option<Id>,
}

impl<T> Slab<T> {
    /// An empty slab with room for `capacity` values.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        let shape = Doubling::new(heap, capacity);
        let mut slab = Self { heap, shape, blocks: heapless::Vec::new(), touched: 0, free: None };
        slab.add_block()?;
        Ok(slab)
    }

    fn add_block(&mut self) -> Result<()> {
        let block = self.heap.reserve(self.shape.block_size(self.blocks.len()))?;
        self.blocks.push(block).map_err(|_| Error::TableFull)
    }

    /// Stores `value`.
    pub fn insert(&mut self, value: T) -> Result<Id> {
        if let Some(id) = self.free {
            if let Slot::Free { next } = mem::replace(self.slot_mut(id), Slot::Used(value)) {
                self.free = next;
            }
            return Ok(id);
        }
        if self.touched >= self.shape.first {
            self.heap.allow_growth()?;
        }
        let id = Id::new(self.touched).ok_or(Error::TableFull)?;
        let (block, _) = self.shape.locate(self.touched);
        if block == self.blocks.len() {
            self.add_block()?;
        }
        self.blocks[block].push(Slot::Used(value));
        self.touched += 1;
        Ok(id)
    }

    /// Takes the value out of the slot `id`.
    pub fn remove(&mut self, id: Id) -> T {
        let next = self.free.replace(id);
        match mem::replace(self.slot_mut(id), Slot::Free { next }) {
            Slot::Used(value) => value,
            Slot::Free { .. } => stale(),
        }
    }

    #[inline]
    fn slot_mut(&mut self, id: Id) -> &mut Slot<T> {
        let (block, position) = self.shape.locate(id.index());
        &mut self.blocks[block][position]
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        let (block, position) = self.shape.locate(id.index());
        match &self.blocks[block][position] {
            Slot::Used(value) => value,
            Slot::Free { .. } => stale(),
        }
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut T {
        match self.slot_mut(id) {
            Slot::Used(value) => value,
            Slot::Free { .. } => stale(),
        }
    }
}

/// Ids never come from outside, so no input leads here: only a fault of ours does.
#[cold]
fn stale() -> ! {
    panic!("an id outlived its slot")
}
