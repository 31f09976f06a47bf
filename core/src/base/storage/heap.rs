//! The memory that a front end supplies.

use core::alloc::Layout;
use core::ptr::NonNull;

use allocator_api2::vec::Vec;

use super::{AllocError, Allocator};
use crate::{Error, Result};

/// A value on a [`Heap`].
pub type Box<T> = allocator_api2::boxed::Box<T, Heap>;

/// The allocator for tables, and whether a full table may grow.
#[derive(Clone, Copy)]
pub struct Heap {
    source: &'static (dyn Allocator + Sync),
    grows: bool,
}

impl Heap {
    /// Tables keep the capacity that they were made with, and a full one is an error.
    pub const fn fixed(source: &'static (dyn Allocator + Sync)) -> Self {
        Self { source, grows: false }
    }

    /// Tables double when they are full.
    pub const fn growing(source: &'static (dyn Allocator + Sync)) -> Self {
        Self { source, grows: true }
    }

    /// Whether a full table may grow.
    pub fn grows(self) -> bool {
        self.grows
    }

    /// Moves `value` to this heap.
    pub fn boxed<T>(self, value: T) -> Result<Box<T>> {
        Box::try_new_in(value, self).map_err(|_| Error::HeapExhausted)
    }

    pub(super) fn reserve<T>(self, capacity: usize) -> Result<Vec<T, Self>> {
        let mut vector = Vec::new_in(self);
        vector.try_reserve_exact(capacity).map_err(|_| Error::HeapExhausted)?;
        Ok(vector)
    }

    pub(super) fn allow_growth(self) -> Result<()> {
        if self.grows { Ok(()) } else { Err(Error::TableFull) }
    }
}

// SAFETY: every copy of a `Heap` forwards to the same `'static` allocator.
unsafe impl Allocator for Heap {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.source.allocate(layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: `block` came from `allocate` with this `layout`, and so from `source`.
        unsafe { self.source.deallocate(block, layout) }
    }
}
