//! Device memory, pinned host memory, and reading the first into a slice.

#![allow(unsafe_code, reason = "it frees memory, and converts between slices and ranges")]

use core::mem::MaybeUninit;
use core::slice;

use super::state::State;
use super::{Device, MemoryKind, Pod, Queue, Slice, SliceMut};
use crate::base::{DeviceRange, HostRange};
use crate::device::Fence;
use crate::pool::Block;
use crate::{Error, Result};

impl Device<'_> {
    /// Allocates `len` values on the device, aligned to 256 bytes. Their contents are arbitrary,
    /// but can be read.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<'_, T>> {
        Buffer::new(&self.state, MemoryKind::Device, len)
    }

    /// Allocates `len` zeroed values on the host, which the device can copy without the CPU.
    pub fn allocate_pinned<T: Pod>(&self, len: usize) -> Result<Pinned<'_, T>> {
        let buffer = Buffer::<T>::new(&self.state, MemoryKind::Pinned, len)?;
        // SAFETY: it is host memory, which is freed or lent out only after a wait for its copies.
        let range = unsafe { HostRange::new(buffer.0.address, buffer.0.range.bytes()) };
        range.fill(0);
        Ok(Pinned { buffer, range, last_copy: None })
    }

    /// Allocates memory that no handle owns. It lives until [`free_raw`](Self::free_raw), or until
    /// the device is closed. A size of 0 gives the address 0.
    pub fn allocate_raw(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        self.state.allocate(kind, bytes)
    }

    /// Waits for the device's queues, and frees the allocation that starts at `address`. Any other
    /// address but 0 is an error that changes nothing.
    ///
    /// # Safety
    ///
    /// It must not be a handle's memory, and must not be used again.
    pub unsafe fn free_raw(&self, address: usize) -> Result<()> {
        // SAFETY: no handle owns the memory, and it is not used again.
        unsafe { self.state.free(address) }
    }
}

impl Queue<'_> {
    /// Copies to the host, and so waits for the queue.
    pub fn download<'s, T: Pod>(
        &mut self,
        to: &mut [T],
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        // SAFETY: a download writes only initialised bytes, and any of those are values of `T`.
        let to = unsafe { slice::from_raw_parts_mut(to.as_mut_ptr().cast(), to.len()) };
        self.download_uninit(to, from)
    }

    /// As [`download`](Self::download), to memory that is initialised only once this has succeeded.
    pub fn download_uninit<'s, T: Pod>(
        &mut self,
        to: &mut [MaybeUninit<T>],
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        let from = self.check(from.into(), size_of_val(to), true)?;
        // SAFETY: the slice is borrowed until `finish` has delivered or abandoned the download.
        let to = unsafe { HostRange::new(to.as_mut_ptr() as usize, from.bytes()) };
        self.finish(|queue| queue.read(to, from))
    }
}

impl State {
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        if bytes == 0 { Ok(0) } else { self.record_err(self.allocations.allocate(kind, bytes)) }
    }

    /// If the wait fails, the memory stays allocated until the device is closed.
    ///
    /// # Safety
    ///
    /// No more work that uses the memory may be queued.
    unsafe fn free(&self, address: usize) -> Result<()> {
        if address == 0 {
            return Ok(());
        }
        // SAFETY: the wait has ended all work that uses the memory, and no more is queued.
        self.record_err(
            self.device().wait().and_then(|()| unsafe { self.allocations.free(address) }),
        )
    }
}

/// Device memory. Dropping it waits for the work that the device's queues have been given.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let (mut queue, mut buffer) = (device.queue()?, device.allocate::<u16>(3)?);
/// queue.fill(&mut buffer, 0)?;
/// queue.upload(buffer.slice_mut().get(1..3).unwrap(), &[7, 8])?;
///
/// let mut values = [1; 3];
/// queue.download(&mut values, &buffer)?;
/// assert_eq!(values, [0, 7, 8]);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Buffer<'d, T>(pub(super) Slice<'d, T>);

impl<'d, T: Pod> Buffer<'d, T> {
    fn new(state: &'d State, kind: MemoryKind, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= Block::ALIGN) };
        let bytes = len.checked_mul(size_of::<T>()).ok_or(Error::OutOfMemory(usize::MAX));
        let bytes = state.record_err(bytes)?;
        // SAFETY: the memory is new, and is freed only after a wait for the device's queues.
        Ok(Self(Slice::new(state, unsafe {
            DeviceRange::new(state.allocate(kind, bytes)?, bytes)
        })))
    }

    /// All of it, for reading.
    pub fn slice(&self) -> Slice<'_, T> {
        self.0
    }

    /// All of it, for writing.
    pub fn slice_mut(&mut self) -> SliceMut<'_, T> {
        SliceMut(self.0)
    }
}

impl<'a, T: Pod> From<&'a Buffer<'_, T>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<'_, T>) -> Self {
        buffer.slice()
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<'_, T>> for SliceMut<'a, T> {
    fn from(buffer: &'a mut Buffer<'_, T>) -> Self {
        buffer.slice_mut()
    }
}

impl<T> Drop for Buffer<'_, T> {
    fn drop(&mut self) {
        // SAFETY: every slice of the buffer borrows this handle, so no more work can use it.
        _ = unsafe { self.0.state.free(self.0.address) };
    }
}

/// Host memory for copies that overlap with the host's own work.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let (mut queue, mut buffer) = (device.queue()?, device.allocate::<u8>(2)?);
/// let mut pinned = device.allocate_pinned::<u8>(2)?;
/// queue.fill(&mut buffer, 5)?;
/// queue.download_pinned(&mut pinned, &buffer)?;
/// assert_eq!(pinned.contents()?, [5, 5]);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Pinned<'d, T> {
    pub(super) buffer: Buffer<'d, T>,
    pub(super) range: HostRange,
    /// The fence of its latest copy. Each copy waits for the one before, so this covers them all.
    pub(super) last_copy: Option<Fence<'static>>,
}

impl<T: Pod> Pinned<'_, T> {
    /// Waits for the copies that use it, and gives its values.
    pub fn contents(&mut self) -> Result<&mut [T]> {
        let values = self.buffer.0;
        values.state.record_err(self.last_copy.map_or(Ok(()), |fence| fence.wait()))?;
        if values.is_empty() {
            return Ok(&mut []);
        }
        // SAFETY: the memory is ours, aligned and initialised. No copy uses it now, and none can
        // be queued while the handle is borrowed.
        Ok(unsafe { slice::from_raw_parts_mut(values.address as *mut T, values.len()) })
    }
}
