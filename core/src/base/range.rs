//! Ranges of valid memory, typed by the side that they are on.
//!
//! A range is made with `unsafe` where memory enters the runtime: a map item, an embedder's pointer
//! or an allocation. What is derived from it stays inside that allocation, so the code that plans
//! and makes copies is safe. A range has no lifetime: whoever frees memory must know that its
//! ranges are out of use. So other crates need `unsafe` to get a queue, which is what uses a range.

#![allow(unsafe_code, reason = "it reads and writes the memory of a range")]

use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicU32;

use super::processor;

/// Memory that the CPU reads or writes.
pub type HostRange = Extent<OnHost>;
/// Memory of a device, which lies in one of the driver's allocations.
pub type DeviceRange = Extent<OnDevice>;

/// The side of a [`HostRange`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OnHost;

/// The side of a [`DeviceRange`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OnDevice {
    /// An address in the driver's allocation. Ranges with the same one can share a copy.
    allocation: usize,
}

/// A range of valid memory on one side. The default is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent<S> {
    address: usize,
    bytes: usize,
    side: S,
}

impl<S: Copy + PartialEq> Extent<S> {
    /// Its first address.
    pub fn address(self) -> usize {
        self.address
    }

    /// Its size.
    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// The address after its last byte.
    pub fn end(self) -> usize {
        self.address + self.bytes
    }

    /// Up to `bytes` of it, from `offset` on.
    #[must_use]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        let offset = offset.min(self.bytes);
        Self { address: self.address + offset, bytes: bytes.min(self.bytes - offset), ..self }
    }

    /// The part of it that lies among `addresses`.
    #[must_use]
    pub fn within(self, addresses: Range<usize>) -> Self {
        let start = addresses.start.max(self.address);
        self.part(start - self.address, addresses.end.saturating_sub(start))
    }

    /// Both ranges as one, if `next` starts inside this one or right after it.
    pub(crate) fn join(self, next: Self) -> Option<Self> {
        (self.side == next.side && (self.address..=self.end()).contains(&next.address))
            .then(|| Self { bytes: self.end().max(next.end()) - self.address, ..self })
    }

    /// `count` rows of `bytes` that start `pitch` apart. They must all lie inside it.
    pub(crate) fn rows(self, count: usize, bytes: usize, pitch: usize) -> Pitched<S> {
        let span = count.saturating_sub(1).saturating_mul(pitch).saturating_add(bytes);
        debug_assert!(count == 0 || span <= self.bytes);
        // The core never panics, and a `Pitched` must be valid memory even after a caller's mistake.
        let count = if span <= self.bytes { count } else { 0 };
        Pitched { extent: self.part(0, span), count, bytes, pitch }
    }
}

impl DeviceRange {
    /// Describes device memory.
    ///
    /// # Safety
    ///
    /// It must lie in one allocation of the device that it is used with, and stay allocated until
    /// the work that is queued with it has ended.
    pub unsafe fn new(address: usize, bytes: usize) -> Self {
        Self { address, bytes, side: OnDevice { allocation: address } }
    }

    /// From its start to the end of `next`, with the gap, if `next` is later in its allocation.
    pub(crate) fn bridge(self, next: Self) -> Option<Self> {
        (self.side == next.side && self.end() <= next.address)
            .then(|| Self { bytes: next.end() - self.address, ..self })
    }
}

impl HostRange {
    /// Describes host memory.
    ///
    /// # Safety
    ///
    /// It must be readable if it is copied from, and writable if it is copied to. Until each such
    /// copy has ended, it must stay so and be left alone.
    pub unsafe fn new(address: usize, bytes: usize) -> Self {
        Self { address, bytes, side: OnHost }
    }

    /// Copies as much of `from` as fits. The two may overlap.
    #[inline]
    pub(crate) fn copy_from(self, from: Self) {
        // SAFETY: both ranges are valid for that many bytes (see `new`).
        unsafe {
            ptr::copy(from.address as *const u8, self.address as _, self.bytes.min(from.bytes));
        }
    }

    /// As [`copy_from`](Self::copy_from), for ranges that do not overlap. It bypasses the caches.
    pub(crate) fn stream_from(self, from: Self) {
        // SAFETY: as for `copy_from`.
        unsafe {
            processor::copy_past_cache(self.address, from.address, self.bytes.min(from.bytes));
        }
    }

    /// Copies as much of `bytes` as fits.
    pub(crate) fn write(self, bytes: &[u8]) {
        self.copy_from(Self { address: bytes.as_ptr() as usize, bytes: bytes.len(), ..self });
    }

    /// Its first `N` bytes, padded with zeros.
    #[inline]
    pub(crate) fn read<const N: usize>(self) -> [u8; N] {
        if self.bytes >= N {
            // SAFETY: the range is readable (see `new`), and has that many bytes.
            return unsafe { (self.address as *const [u8; N]).read() };
        }
        let mut bytes = [0; N];
        Self { address: bytes.as_mut_ptr() as usize, bytes: N, ..self }.copy_from(self);
        bytes
    }

    /// Sets every byte to `value`.
    pub(crate) fn fill(self, value: u8) {
        // SAFETY: the range is writable (see `new`).
        unsafe { ptr::write_bytes(self.address as *mut u8, value, self.bytes) }
    }

    /// Runs `access` on its first word, which others may be using, if it has an aligned one.
    #[inline]
    pub(crate) fn atomically<T>(self, access: impl FnOnce(&AtomicU32) -> T) -> Option<T> {
        let word = Some(self.address as *mut u32).filter(|it| it.is_aligned() && self.bytes >= 4);
        // SAFETY: the word is aligned, and lies in the range.
        Some(access(unsafe { AtomicU32::from_ptr(word?) }))
    }
}

/// Evenly spaced rows of valid memory: one side of a 2D copy.
#[derive(Clone, Copy)]
pub(crate) struct Pitched<S> {
    extent: Extent<S>,
    count: usize,
    bytes: usize,
    pitch: usize,
}

impl<S: Copy + PartialEq> Pitched<S> {
    /// From the start of the first row to the end of the last.
    pub(crate) fn extent(self) -> Extent<S> {
        self.extent
    }

    /// The count of rows, the size of each, and their pitch.
    pub(crate) fn shape(self) -> (usize, usize, usize) {
        (self.count, self.bytes, self.pitch)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Extent<S>> {
        (0..self.count).map(move |row| self.extent.part(row * self.pitch, self.bytes))
    }

    /// Splits it into groups of up to `most` rows.
    pub(crate) fn chunks(self, most: usize) -> impl Iterator<Item = Self> {
        (0..self.count).step_by(most).map(move |row| {
            let rest = self.extent.part(row * self.pitch, usize::MAX);
            rest.rows(most.min(self.count - row), self.bytes, self.pitch)
        })
    }
}
