//! Queues, and the copies in them.

#![allow(unsafe_code, reason = "it copies between slices and device memory")]

use super::launch::LastKernel;
use super::state::State;
use super::{
    Device, Direction, Misuse, Pinned, Pod, Slice, SliceMut, Span, Stream, Strided, Subject,
};
use crate::base::storage::List;
use crate::base::sync::{Mutex, MutexGuard};
use crate::device::Fence;
use crate::pool::Place;
use crate::{Error, Result};

/// The resources behind a [`Queue`]. They are allocated at start-up, and reused by later queues.
pub(super) struct Slot {
    pub(super) queue: crate::queue::Queue<'static>,
    /// The addresses of a launch's arguments, and the words that the host device passes for them.
    pub(super) addresses: List<usize>,
    pub(super) words: List<usize>,
    pub(super) passes_words: bool,
    pub(super) last_kernel: LastKernel,
}

impl Slot {
    #[inline(never)]
    pub(super) fn new(device: &'static crate::device::Device, arguments: usize) -> Result<Self> {
        let heap = device.services().heap;
        Ok(Self {
            addresses: List::new(heap, arguments)?,
            words: List::new(heap, arguments)?,
            queue: crate::queue::Queue::new(device)?,
            passes_words: !device.properties().is_gpu(),
            last_kernel: LastKernel::new(),
        })
    }
}

impl Device<'_> {
    /// Takes one of the device's queues. Its stream does not wait for CUDA's default stream.
    pub fn queue(&self) -> Result<Queue<'_>> {
        let slot = self.state.queues.iter().find_map(Mutex::try_lock).ok_or(Error::TableFull);
        Ok(Queue { state: &self.state, slot: self.state.record_err(slot)?, is_shared: false })
    }

    /// Takes a queue whose work goes to the embedder's own stream, in order with the embedder's.
    ///
    /// # Safety
    ///
    /// The stream must be of this device's context, and outlive the queue, or the device if the
    /// queue is forgotten. It must not be `CU_STREAM_PER_THREAD`, as any thread may wait for it.
    pub unsafe fn queue_on(&self, stream: Stream) -> Result<Queue<'_>> {
        let mut queue = self.queue()?;
        // SAFETY: a queue is idle when it is taken, the stream outlives it, and its drop switches
        // back to its own stream.
        unsafe { queue.slot.queue.use_stream(Some(stream)) };
        queue.is_shared = true;
        Ok(queue)
    }
}

/// Copies and launches that run in order. Each is in the stream when its call returns; on the host
/// device it is complete by then. Dropping a queue waits for it.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let mut queue = device.queue()?;
/// let (mut first, mut second) = (device.allocate(2)?, device.allocate(2)?);
/// queue.upload(&mut first, &[0.5, 1.5])?;
/// queue.copy(&mut second, &first)?;
///
/// let mut values = [0.0; 2];
/// queue.download(&mut values, &second)?;
/// assert_eq!(values, [0.5, 1.5]);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Queue<'d> {
    pub(super) state: &'d State,
    pub(super) slot: MutexGuard<'d, Slot>,
    /// Whether the embedder may put work of its own in the stream.
    is_shared: bool,
}

impl Queue<'_> {
    /// Copies to the device. `from` has been read when this returns: a small copy is staged, and
    /// a large one waits for the queue.
    pub fn upload<'s, T: Pod>(&mut self, to: impl Into<SliceMut<'s, T>>, from: &[T]) -> Result<()> {
        let (to, host, bytes) = (to.into().0, from.as_ptr() as usize, size_of_val(from));
        self.check(to.state, to.bytes(), bytes)?;
        self.run(|queue| {
            // SAFETY: device memory outlives queued work. The host's is either staged at once, or
            // given to the driver as it is, and then this waits.
            unsafe { queue.write(Place::foreign(to.address), host, bytes, 0) }?;
            if bytes == 0 || queue.has_staged_writes() { Ok(()) } else { queue.wait() }
        })
    }

    /// Copies to the host, and so waits for the queue.
    pub fn download<'s, T: Pod>(
        &mut self,
        to: &mut [T],
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        let (from, host, bytes) = (from.into(), to.as_mut_ptr() as usize, size_of_val(to));
        self.check(from.state, bytes, from.bytes())?;
        // SAFETY: both ranges stay borrowed until the wait has ended, or the queue is abandoned.
        self.finish(|queue| unsafe { queue.read(host, Place::foreign(from.address), bytes) })
    }

    /// Copies within the device.
    pub fn copy<'s, T: Pod>(
        &mut self,
        to: impl Into<SliceMut<'s, T>>,
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        self.copy_between(Direction::Across, to.into().0, from.into(), None).map(drop)
    }

    /// Queues a copy to the device, and returns at once.
    pub fn upload_pinned<'s, T: Pod>(
        &mut self,
        to: impl Into<SliceMut<'s, T>>,
        from: &mut Pinned<'_, T>,
    ) -> Result<()> {
        let fence = self.copy_between(Direction::Up, to.into().0, from.buffer.0, from.last_copy)?;
        from.last_copy = Some(fence);
        Ok(())
    }

    /// Queues a copy to the host, and returns at once.
    pub fn download_pinned<'s, T: Pod>(
        &mut self,
        to: &mut Pinned<'_, T>,
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        let fence = self.copy_between(Direction::Down, to.buffer.0, from.into(), to.last_copy)?;
        to.last_copy = Some(fence);
        Ok(())
    }

    /// Gives a copy straight to the driver, which returns at once unless host memory is not pinned.
    ///
    /// # Safety
    ///
    /// Each side must lie in one allocation, on the side that `direction` says. Until the copy has
    /// ended both must stay valid, and the host's be left alone.
    pub unsafe fn copy_raw(&mut self, direction: Direction, span: Span) -> Result<()> {
        // SAFETY: each side lies in one allocation, and stays valid until the copy has ended.
        self.run(|queue| unsafe { start_copy(queue, direction, span) })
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

    /// Sets every byte to `value`.
    pub fn fill<'s, T: Pod>(&mut self, to: impl Into<SliceMut<'s, T>>, value: u8) -> Result<()> {
        let to = to.into().0;
        self.state.record_err(self.state.check_owner(to.state))?;
        if to.is_empty() {
            return Ok(());
        }
        // SAFETY: the slice is device memory, which is not freed until queued work has ended.
        self.run(|queue| unsafe { queue.fill(to.address..to.address + to.bytes(), value) })
    }

    /// Waits until all of its work has ended, and flushes its kernels' `printf` output.
    pub fn wait(&mut self) -> Result<()> {
        self.finish(|_| Ok(()))
    }

    /// Whether all of its work has ended.
    pub fn is_idle(&mut self) -> Result<bool> {
        self.count_shared_work()?;
        self.slot.queue.is_idle().inspect_err(|error| self.fail(error))
    }

    /// Its stream, for work of the embedder's own, such as a call of cuBLAS.
    ///
    /// [`wait`](Self::wait) covers that work. Dropping a buffer does not, so wait first.
    pub fn stream(&mut self) -> Result<Stream> {
        self.is_shared = true;
        self.slot.queue.stream().inspect_err(|error| self.fail(error))
    }

    fn check(&self, owner: &State, to: usize, from: usize) -> Result<()> {
        let is_equal = if to == from { Ok(()) } else { Err(Misuse::Lengths { to, from }.into()) };
        self.state.record_err(self.state.check_owner(owner).and(is_equal))
    }

    fn copy_between<T: Pod>(
        &mut self,
        direction: Direction,
        to: Slice<'_, T>,
        from: Slice<'_, T>,
        after: Option<Fence<'static>>,
    ) -> Result<Fence<'static>> {
        self.state.record_err(self.state.check_owner(from.state))?;
        self.check(to.state, to.bytes(), from.bytes())?;
        let span = Span { to: to.address, from: from.address, bytes: to.bytes() };
        let fence = self.slot.queue.fence();
        self.run(|queue| {
            after.map_or(Ok(()), |earlier| queue.follow(earlier))?;
            // SAFETY: freeing either side waits for queued work, and so does `Pinned::contents`.
            unsafe { start_copy(queue, direction, span) }
        })?;
        Ok(fence)
    }

    /// Queues `work` and publishes it, so that a thread which frees memory can wait for it.
    #[inline]
    pub(super) fn run(
        &mut self,
        work: impl FnOnce(&mut crate::queue::Queue<'static>) -> Result<()>,
    ) -> Result<()> {
        let queue = &mut self.slot.queue;
        work(queue).and_then(|()| queue.publish().map(drop)).inspect_err(|error| self.fail(error))
    }

    #[inline]
    fn finish(
        &mut self,
        work: impl FnOnce(&mut crate::queue::Queue<'static>) -> Result<()>,
    ) -> Result<()> {
        self.count_shared_work()?;
        let queue = &mut self.slot.queue;
        work(queue).and_then(|()| queue.wait()).inspect_err(|error| self.fail(error))?;
        self.slot.last_kernel.is_running = false;
        Ok(())
    }

    /// Marks a shared stream as busy. Otherwise a wait is skipped if we queued nothing ourselves,
    /// and would miss the embedder's work.
    #[inline]
    fn count_shared_work(&mut self) -> Result<()> {
        if self.is_shared { self.stream().map(drop) } else { Ok(()) }
    }

    /// Leaves the queue idle and fit for use, and records `error`.
    #[cold]
    pub(super) fn fail(&mut self, error: &Error) {
        match self.slot.last_kernel.running() {
            Some(name) => self.fail_about(error, Subject::LastKernel, name.get()),
            None => self.fail_about(error, Subject::Nothing, b""),
        }
    }

    #[cold]
    pub(super) fn fail_about(&mut self, error: &Error, subject: Subject, name: &[u8]) {
        self.slot.queue.abandon();
        self.slot.last_kernel.is_running = false;
        self.state.note(error, subject, name);
    }
}

/// # Safety
///
/// As for [`Queue::copy_raw`].
unsafe fn start_copy(
    queue: &mut crate::queue::Queue<'_>,
    direction: Direction,
    span: Span,
) -> Result<()> {
    if span.bytes == 0 {
        return Ok(());
    }
    // SAFETY: each side lies in one allocation, and stays valid until the copy has ended.
    unsafe { queue.device().backend().copy(queue.stream()?, direction, span) }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        _ = self.wait();
        // SAFETY: the queue is idle, even if that failed.
        unsafe { self.slot.queue.use_stream(None) };
    }
}
