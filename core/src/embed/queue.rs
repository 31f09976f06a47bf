//! Queues, and the copies in them.

use super::launch::LastKernel;
use super::state::State;
use super::{Device, Misuse, Pinned, Pod, Slice, SliceMut, Stream, Subject};
use crate::base::DeviceRange;
use crate::base::storage::List;
use crate::driver::Transfer;
use crate::queue::{Lease, QueuePool};
use crate::{Error, Result};

type CoreQueue = crate::queue::Queue<'static>;

/// The resources behind a [`Queue`]. They are allocated at start-up, and reused by later queues.
pub(super) struct Slot {
    pub(super) queue: CoreQueue,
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
            queue: CoreQueue::new(device)?,
            passes_words: !device.properties().is_gpu(),
            last_kernel: LastKernel::new(),
        })
    }
}

impl Device<'_> {
    /// Takes one of the device's queues. Its stream does not wait for CUDA's default stream.
    pub fn queue(&self) -> Result<Queue<'_>> {
        let slot = self.state.queues.as_ref().and_then(QueuePool::take).ok_or(Error::TableFull);
        Ok(Queue { state: &self.state, slot: self.state.record_err(slot)?, is_shared: false })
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
    pub(super) slot: Lease<'d, Slot>,
    /// Whether the embedder may put work of its own in the stream.
    pub(super) is_shared: bool,
}

impl Queue<'_> {
    /// Copies to the device. `from` has been read when this returns: a small copy is staged, and
    /// a large one waits for the queue.
    pub fn upload<'s, T: Pod>(&mut self, to: impl Into<SliceMut<'s, T>>, from: &[T]) -> Result<()> {
        let to = self.check(to.into().0, size_of_val(from), false)?;
        self.run(|queue| queue.write_bytes(to, bytemuck::cast_slice(from)))
    }

    /// Copies within the device.
    pub fn copy<'s, T: Pod>(
        &mut self,
        to: impl Into<SliceMut<'s, T>>,
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        let from = from.into();
        self.state.record_err(self.state.check_owner(from.state))?;
        let to = self.check(to.into().0, from.range.bytes(), false)?;
        if from.is_empty() {
            Ok(())
        } else {
            self.run(|queue| queue.copy_across(queue.device(), to, from.range))
        }
    }

    /// Queues a copy to the device, and returns at once.
    pub fn upload_pinned<'s, T: Pod>(
        &mut self,
        to: impl Into<SliceMut<'s, T>>,
        from: &mut Pinned<'_, T>,
    ) -> Result<()> {
        self.copy_pinned(from, to.into().0, false)
    }

    /// Queues a copy to the host, and returns at once.
    pub fn download_pinned<'s, T: Pod>(
        &mut self,
        to: &mut Pinned<'_, T>,
        from: impl Into<Slice<'s, T>>,
    ) -> Result<()> {
        self.copy_pinned(to, from.into(), true)
    }

    /// Sets every byte to `value`.
    pub fn fill<'s, T: Pod>(&mut self, to: impl Into<SliceMut<'s, T>>, value: u8) -> Result<()> {
        let to = to.into().0;
        self.state.record_err(self.state.check_owner(to.state))?;
        if to.is_empty() { Ok(()) } else { self.run(|queue| queue.fill(to.range, value)) }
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
    /// [`wait`](Self::wait) covers that work. Dropping a buffer does not, so wait first. From now
    /// on this queue's waits ask the driver, which is slower than watching a flag.
    pub fn stream(&mut self) -> Result<Stream> {
        self.is_shared = true;
        self.slot.queue.stream().inspect_err(|error| self.fail(error))
    }

    /// The range of `slice`, if it is this device's and has the size of the copy's `other` side.
    pub(super) fn check<T>(
        &self,
        slice: Slice<'_, T>,
        other: usize,
        is_source: bool,
    ) -> Result<DeviceRange> {
        let own = slice.range.bytes();
        let (to, from) = if is_source { (other, own) } else { (own, other) };
        let is_equal =
            if to == from { Ok(slice.range) } else { Err(Misuse::Lengths { to, from }.into()) };
        self.state.record_err(self.state.check_owner(slice.state).and(is_equal))
    }

    fn copy_pinned<T>(
        &mut self,
        pinned: &mut Pinned<'_, T>,
        slice: Slice<'_, T>,
        is_download: bool,
    ) -> Result<()> {
        self.state.record_err(self.state.check_owner(pinned.buffer.0.state))?;
        let (host, fence) = (pinned.range, self.slot.queue.fence());
        let transfer =
            Transfer { is_download, host, device: self.check(slice, host.bytes(), is_download)? };
        self.run(|queue| {
            pinned.last_copy.map_or(Ok(()), |earlier| queue.follow(earlier))?;
            if host.bytes() == 0 {
                Ok(())
            } else {
                queue.device().backend().transfer(queue.stream()?, transfer)
            }
        })?;
        pinned.last_copy = Some(fence);
        Ok(())
    }

    /// Queues `work` and publishes it, so that a thread which frees memory can wait for it.
    #[inline]
    pub(super) fn run(&mut self, work: impl FnOnce(&mut CoreQueue) -> Result<()>) -> Result<()> {
        let queue = &mut self.slot.queue;
        work(queue).and_then(|()| queue.publish().map(drop)).inspect_err(|error| self.fail(error))
    }

    /// Queues `work`, and waits for the queue.
    #[inline]
    pub(super) fn finish(&mut self, work: impl FnOnce(&mut CoreQueue) -> Result<()>) -> Result<()> {
        self.count_shared_work()?;
        // The driver learns of the end a moment after the flag says so. Whoever has the stream could
        // see it busy after the wait, so a shared queue gets no flag.
        let (wants_flag, queue) = (!self.is_shared, &mut self.slot.queue);
        let waited =
            work(queue).and_then(|()| queue.signal_end(wants_flag)).and_then(|()| queue.wait());
        waited.inspect_err(|error| self.fail(error))?;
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

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        _ = self.wait();
        self.slot.queue.use_stream(None);
    }
}
