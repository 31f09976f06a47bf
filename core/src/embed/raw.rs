//! The ways in for an embedder's own context, streams and memory, which cannot be checked.

#![allow(unsafe_code, reason = "it takes the embedder's raw handles and addresses")]

use core::ffi::c_void;

use super::{Context, Device, Direction, Pod, Queue, Slice, SliceMut, Span, Stream, Strided};
use crate::Result;
use crate::base::DeviceRange;
use crate::driver::cuda::{Cuda, Gpu};

impl Context {
    /// Wraps a `CUcontext`.
    ///
    /// # Safety
    ///
    /// It must outlive every device that is opened with it.
    pub unsafe fn from_raw(context: *mut c_void) -> Self {
        Self(context as usize)
    }

    pub(super) fn open(self) -> Result<Gpu> {
        // SAFETY: the context outlives every device that is opened with it (see `from_raw`).
        unsafe { Gpu::in_context(&Cuda::open()?, self.0 as _) }
    }
}

impl Device<'_> {
    /// Takes a queue whose work goes to the embedder's own stream, in order with the embedder's.
    ///
    /// # Safety
    ///
    /// The stream must be of this device's context, and outlive the queue, or the device if the
    /// queue is forgotten. It must not be `CU_STREAM_PER_THREAD`, as any thread may wait for it.
    pub unsafe fn queue_on(&self, stream: Stream) -> Result<Queue<'_>> {
        let mut queue = self.queue()?;
        queue.slot.queue.use_stream(Some(stream));
        queue.is_shared = true;
        Ok(queue)
    }
}

impl<'a, T: Pod> Slice<'a, T> {
    /// Views memory that came from elsewhere, such as `cuMemAlloc`.
    ///
    /// # Safety
    ///
    /// The values must lie in one allocation on `device`, for `'a` and until the work that is
    /// queued with them has ended. No other thread may write them meanwhile.
    pub unsafe fn from_raw(device: &'a Device<'_>, address: usize, len: usize) -> Self {
        // SAFETY: the values lie in one allocation until their work has ended.
        Self::new(&device.state, unsafe { DeviceRange::new(address, len * size_of::<T>()) })
    }

    /// Lets copies write to it.
    ///
    /// # Safety
    ///
    /// The memory must be writable, and no other thread may use it for `'a`.
    pub unsafe fn assume_exclusive(self) -> SliceMut<'a, T> {
        SliceMut(self)
    }
}

impl Queue<'_> {
    /// Gives a copy straight to the driver, which returns at once unless host memory is not pinned.
    ///
    /// # Safety
    ///
    /// Each side must lie in one allocation, on the side that `direction` says. Until the copy has
    /// ended both must stay valid, and the host's be left alone.
    pub unsafe fn copy_raw(&mut self, direction: Direction, span: Span) -> Result<()> {
        if span.bytes == 0 {
            return Ok(());
        }
        // SAFETY: each side lies in one allocation, and stays valid until the copy has ended.
        self.run(|queue| unsafe { queue.device().backend().copy(queue.stream()?, direction, span) })
    }

    /// As [`copy_raw`](Self::copy_raw), for many rows in one copy.
    ///
    /// # Safety
    ///
    /// As for that, with all of a side's rows in one allocation. They must [fit](Strided::fits)
    /// their pitches.
    pub unsafe fn copy_rows_raw(&mut self, direction: Direction, rows: Strided) -> Result<()> {
        if rows.count == 0 || rows.first.bytes == 0 {
            return Ok(());
        }
        // SAFETY: each side's rows lie in one allocation, and stay valid until the copy has ended.
        self.run(|queue| unsafe {
            queue.device().backend().copy_rows(queue.stream()?, direction, rows)
        })
    }
}
