//! Borrowed ranges of device memory.

#![allow(unsafe_code, reason = "it takes raw device addresses")]

use core::marker::PhantomData;
use core::ops::Range;

use super::state::State;
use super::{Device, Pod};

/// Values on a device, which a copy may read. Buffers, mappings and globals give one.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let buffer = device.allocate::<u32>(8)?;
/// let tail = buffer.slice().get(6..8).unwrap();
/// assert_eq!((tail.address(), tail.len()), (buffer.slice().address() + 24, 2));
/// assert!(buffer.slice().get(6..9).is_none());
/// # Ok::<(), oxload_core::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Slice<'a, T> {
    pub(super) state: &'a State,
    pub(super) address: usize,
    len: usize,
    values: PhantomData<T>,
}

impl<'a, T: Pod> Slice<'a, T> {
    pub(super) fn new(state: &'a State, address: usize, len: usize) -> Self {
        const { assert!(size_of::<T>() > 0) };
        Self { state, address, len, values: PhantomData }
    }

    /// Views memory that came from elsewhere, such as `cuMemAlloc`.
    ///
    /// # Safety
    ///
    /// The values must lie in one allocation on `device`, for `'a` and until the work that is
    /// queued with them has ended. No other thread may write them meanwhile.
    pub unsafe fn from_raw(device: &'a Device<'_>, address: usize, len: usize) -> Self {
        Self::new(&device.state, address, len)
    }

    /// The device's address of the first value.
    pub fn address(&self) -> usize {
        self.address
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A part of it, unless `range` is out of bounds.
    pub fn get(self, Range { start, end }: Range<usize>) -> Option<Self> {
        let len = end.checked_sub(start).filter(|_| end <= self.len)?;
        Some(Self { address: self.address + start * size_of::<T>(), len, ..self })
    }

    /// Lets copies write to it.
    ///
    /// # Safety
    ///
    /// The memory must be writable, and no other thread may use it for `'a`.
    pub unsafe fn assume_exclusive(self) -> SliceMut<'a, T> {
        SliceMut(self)
    }

    pub(super) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

/// Values on a device, which a copy may write.
pub struct SliceMut<'a, T>(pub(super) Slice<'a, T>);

impl<T: Pod> SliceMut<'_, T> {
    /// A part of it, unless `range` is out of bounds.
    pub fn get(self, range: Range<usize>) -> Option<Self> {
        self.0.get(range).map(Self)
    }
}
