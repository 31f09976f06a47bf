//! Slots that are found by number.

use core::num::NonZeroU32;
use core::ops::{Index, IndexMut};
use core::{array, mem};

use allocator_api2::vec::Vec;

use super::Heap;
use crate::{Error, Result};

const BLOCKS: usize = 32;
const LARGEST_BLOCK: usize = u32::MAX as usize / BLOCKS;
/// Block 0 stays empty, so that no [`Id`] is 0.
const FIRST_BLOCK: usize = 1;

/// A slot in a [`Slab`] or a [`Tree`](super::Tree): its block, and its position there. It is
/// reused after a removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(NonZeroU32);

impl Id {
    fn new(block: usize, position: usize) -> Self {
        Self(NonZeroU32::new((position * BLOCKS + block) as u32).unwrap_or(NonZeroU32::MAX))
    }

    #[inline]
    fn split(self) -> (usize, usize) {
        let bits = self.0.get() as usize;
        (bits % BLOCKS, bits / BLOCKS)
    }
}

enum Slot<T> {
    Used(T),
    Free { next: Option<Id> },
}

/// Values that are added and removed in constant time, and never move.
pub struct Slab<T> {
    blocks: [Vec<Slot<T>, Heap>; BLOCKS],
    /// The block that new slots are added to.
    newest: usize,
    free: Option<Id>,
}

impl<T> Slab<T> {
    /// An empty slab with room for `capacity` values.
    #[inline(never)] // Its array of blocks is large to make in place.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        let mut blocks = array::from_fn(|_| Vec::new_in(heap));
        blocks[FIRST_BLOCK] = heap.reserve(capacity.min(LARGEST_BLOCK))?;
        Ok(Self { blocks, newest: FIRST_BLOCK, free: None })
    }

    #[cold]
    fn add_block(&mut self) -> Result<()> {
        let full = &self.blocks[self.newest];
        let (heap, size) = (*full.allocator(), (2 * full.len()).clamp(1, LARGEST_BLOCK));
        heap.allow_growth()?;
        *self.blocks.get_mut(self.newest + 1).ok_or(Error::TableFull)? = heap.reserve(size)?;
        self.newest += 1;
        Ok(())
    }

    /// Stores `value`.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Result<Id> {
        if let Some(id) = self.free {
            if let Slot::Free { next } = mem::replace(self.slot_mut(id), Slot::Used(value)) {
                self.free = next;
            }
            return Ok(id);
        }
        if self.blocks[self.newest].len() == self.blocks[self.newest].capacity() {
            self.add_block()?;
        }
        let block = &mut self.blocks[self.newest];
        block.push(Slot::Used(value));
        Ok(Id::new(self.newest, block.len() - 1))
    }

    /// Takes the value out of the slot `id`.
    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> T {
        let next = self.free.replace(id);
        match mem::replace(self.slot_mut(id), Slot::Free { next }) {
            Slot::Used(value) => value,
            Slot::Free { .. } => stale(),
        }
    }

    #[inline]
    fn slot_mut(&mut self, id: Id) -> &mut Slot<T> {
        let (block, position) = id.split();
        &mut self.blocks[block][position]
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id) -> &T {
        let (block, position) = id.split();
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

/// Ids never come from user input, so only a bug in this crate can get here.
#[cold]
fn stale() -> ! {
    panic!("an id outlived its slot")
}
