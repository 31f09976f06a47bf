//! A word of pinned memory that a stream writes after a kernel. Watching it shows the kernel's end
//! 0.4 µs sooner than asking the driver does.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::backend::Stream;
use crate::device::Device;
use crate::memory::Staging;

/// One lane's word. It has no destructor: its owner calls [`free`](Self::free).
#[derive(Default)]
pub(super) struct Signal {
    word: Option<Staging>,
    /// Whether the driver cannot write it, or there is no memory for it.
    is_refused: bool,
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

    #[inline]
    pub(super) fn has_arrived(self) -> bool {
        self.word().load(Acquire) == self.value
    }
}

impl Signal {
    /// Queues a change of the word. The last must have arrived.
    ///
    /// Any refusal means `None`. If the device has failed, the wait says so.
    #[inline]
    pub(super) fn raise(&mut self, device: &Device, stream: Stream) -> Option<Awaited> {
        let gpu = device.backend().gpu().filter(|_| !self.is_refused)?;
        self.word = self.word.take().or_else(|| Staging::pinned(device, size_of::<u32>()));
        let raised = self.word.as_ref().and_then(|word| {
            let mut awaited = Awaited { address: word.address(), value: 0 };
            awaited.value = awaited.word().load(Relaxed).wrapping_add(1);
            // SAFETY: the lane waits for its stream before it frees the word.
            unsafe { gpu.write_word(stream, awaited.address, awaited.value) }.ok().map(|()| awaited)
        });
        self.is_refused = raised.is_none();
        raised
    }

    /// # Safety
    ///
    /// It must belong to `device`, and no change may be on its way.
    pub(super) unsafe fn free(&mut self, device: &Device) {
        if let Some(word) = self.word.take() {
            // SAFETY: the caller vouches that it is out of use.
            unsafe { word.free(device) };
        }
    }
}
