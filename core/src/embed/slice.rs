//! Borrowed ranges of device memory.

use core::marker::PhantomData;
use core::ops::Range;

use super::Pod;
use super::state::State;
use crate::base::DeviceRange;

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
    pub(super) range: DeviceRange,
    /// The start of `range`, as a kernel's argument.
    pub(super) address: usize,
    values: PhantomData<T>,
}

impl<'a, T: Pod> Slice<'a, T> {
    pub(super) fn new(state: &'a State, range: DeviceRange) -> Self {
        const { assert!(size_of::<T>() > 0) };
        let range = range.part(0, range.bytes() - range.bytes() % size_of::<T>());
        Self { state, range, address: range.address(), values: PhantomData }
    }

    /// The device's address of the first value.
    pub fn address(&self) -> usize {
        self.address
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.range.bytes() / size_of::<T>()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.range.bytes() == 0
    }

    /// A part of it, unless `range` is out of bounds.
    pub fn get(self, Range { start, end }: Range<usize>) -> Option<Self> {
        let len = end.checked_sub(start).filter(|_| end <= self.len())?;
        Some(Self::new(self.state, self.range.part(start * size_of::<T>(), len * size_of::<T>())))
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
