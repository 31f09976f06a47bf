//! A word of pinned memory that a stream writes at the end of its work. One look at the word costs
//! nothing, where asking the driver takes over a microsecond.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Acquire;

use crate::base::sync::Backoff;
use crate::device::{Device, Staging};
use crate::driver::{Backend, Stream};

/// One queue's word. It has no destructor: its owner calls [`close`](Self::close).
#[derive(Default)]
pub(super) struct Signal {
    word: Option<Staging>,
    /// The device cannot write it, or there is no memory for it.
    is_refused: bool,
    /// The value that was queued last.
    value: u32,
}

impl Signal {
    /// Makes the word, unless that was tried before.
    #[inline]
    pub(super) fn prepare(&mut self, device: &Device) {
        if self.word.is_none() && !self.is_refused {
            let gpu = device.backend().gpu().filter(|gpu| !gpu.properties().needs_synchronization);
            self.word = gpu.and_then(|_| Staging::pinned(device, size_of::<u32>()));
            self.is_refused = self.word.is_none();
            self.value = self.read().unwrap_or(0);
        }
    }

    #[inline]
    fn read(&self) -> Option<u32> {
        // SAFETY: it is aligned pinned memory, which lives as long as `self.word`.
        Some(unsafe { AtomicU32::from_ptr(self.word.as_ref()?.address() as _) }.load(Acquire))
    }

    /// Queues a change of the word, and returns whether it could. If the device has failed, the
    /// wait says so.
    #[inline]
    pub(super) fn raise(&mut self, device: &Device, stream: Stream) -> bool {
        self.prepare(device);
        if let (Some(word), Some(gpu), false) =
            (&self.word, device.backend().gpu(), self.is_refused)
        {
            self.value = self.value.wrapping_add(1);
            // SAFETY: the queue waits for its stream before it closes the signal.
            self.is_refused = unsafe { gpu.signal(stream, word.address(), self.value) }.is_err();
        }
        !self.is_refused
    }

    /// Whether the last change arrives while `backoff` is fresh. Only the driver sees a fault, so
    /// a longer wait must ask that.
    #[inline]
    pub(super) fn arrives(&self, backoff: Backoff) -> bool {
        while self.read() != Some(self.value) {
            if !backoff.is_fresh() {
                return false;
            }
        }
        true
    }

    /// # Safety
    ///
    /// It must belong to `device`, and no change may be on its way.
    pub(super) unsafe fn close(&mut self, device: &Device) {
        if let Some(word) = self.word.take() {
            // SAFETY: the caller vouches that it is out of use.
            unsafe { word.free(device) };
        }
    }
}
