//! A word of pinned memory that a stream writes after a kernel. Watching it shows the kernel's end
//! 0.4 µs sooner than asking the driver does.

use core::mem;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::backend::Stream;
use crate::device::Device;
use crate::memory::Staging;
use crate::sync::Patience;

/// One lane's word. It has no destructor: its owner calls [`close`](Self::close).
pub(super) enum Signal {
    Unmade,
    Ready(Staging),
    /// The device cannot write it, or there is no memory for it.
    Refused,
}

/// A value that is on its way to a word.
#[derive(Clone, Copy)]
pub(super) struct Awaited {
    address: usize,
    value: u32,
}

impl Awaited {
    fn word(&self) -> &AtomicU32 {
        // SAFETY: it is aligned pinned memory, which the lane keeps while it has work.
        unsafe { AtomicU32::from_ptr(self.address as *mut u32) }
    }

    /// Watches for as long as a small construct takes. Only the driver sees a fault, so a longer
    /// wait must ask it.
    #[inline]
    pub(super) fn arrives_soon(self) -> bool {
        let patience = Patience::start();
        while self.word().load(Acquire) != self.value {
            if !patience.is_fresh() {
                return false;
            }
        }
        true
    }
}

impl Signal {
    /// Makes the word, unless that was tried before.
    #[inline]
    pub(super) fn prepare(&mut self, device: &Device) {
        if let Self::Unmade = self {
            let word =
                device.backend().gpu().and_then(|_| Staging::pinned(device, size_of::<u32>()));
            *self = word.map_or(Self::Refused, Self::Ready);
        }
    }

    /// Queues a change of the word. The last must have arrived.
    ///
    /// Any refusal means `None`. If the device has failed, the wait says so.
    #[inline]
    pub(super) fn raise(&mut self, device: &Device, stream: Stream) -> Option<Awaited> {
        self.prepare(device);
        let (Self::Ready(word), Some(gpu)) = (&*self, device.backend().gpu()) else { return None };
        let mut awaited = Awaited { address: word.address(), value: 0 };
        awaited.value = awaited.word().load(Relaxed).wrapping_add(1);
        // SAFETY: the lane waits for its stream before it closes the signal.
        let queued = unsafe { gpu.signal(stream, awaited.address, awaited.value) };
        // A refused word stays allocated, as freeing it would wait for the whole device.
        queued.inspect_err(|_| *self = Self::Refused).ok().map(|()| awaited)
    }

    /// # Safety
    ///
    /// It must belong to `device`, and no change may be on its way.
    pub(super) unsafe fn close(&mut self, device: &Device) {
        if let Self::Ready(word) = mem::replace(self, Self::Refused) {
            // SAFETY: the caller vouches that it is out of use.
            unsafe { word.free(device) };
        }
    }
}
