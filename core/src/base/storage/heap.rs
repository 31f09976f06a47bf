//! The memory that a front end supplies.

#![allow(unsafe_code, reason = "it implements an allocator, and a box that lends its value")]

use core::alloc::Layout;
use core::marker::PhantomData;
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

/// Owns a value that its neighbours borrow. A `Box` would claim to be the only way to it.
///
/// `'a` is the life of the heap's memory.
pub(crate) struct Anchor<'a, T>(NonNull<T>, Heap, PhantomData<&'a mut [u8]>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send + Sync> Send for Anchor<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Anchor<'_, T> {}

impl<T> Anchor<'_, T> {
    pub(crate) fn new(heap: Heap, value: T) -> Result<Self> {
        Ok(Self(Box::leak(heap.boxed(value)?).into(), heap, PhantomData))
    }

    pub(crate) fn get(&self) -> &T {
        // SAFETY: the value lives until `drop`, and is only ever shared.
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    ///
    /// Whatever keeps the reference must be dropped before the anchor.
    pub(crate) unsafe fn lend(&self) -> &'static T {
        // SAFETY: the value is only ever shared, and outlives whatever keeps this reference.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Anchor<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this is the box that `new` leaked, and its borrowers are gone.
        drop(unsafe { Box::from_raw_in(self.0.as_ptr(), self.1) });
    }
}
