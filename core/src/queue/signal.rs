//! A word of pinned memory that a stream writes when its work is done. Polling the word is nearly
//! free, whereas querying the driver takes over a microsecond.

use crate::base::sync::Backoff;
use crate::device::{Device, Staging};
use crate::driver::Stream;

/// One queue's word. The queue waits for its stream before it drops this.
#[derive(Default)]
pub(super) struct Signal<'d> {
    word: Option<Staging<'d>>,
    /// Set if the device cannot write the word, or it could not be allocated.
    is_refused: bool,
    /// The value that was queued last.
    value: u32,
}

impl<'d> Signal<'d> {
    /// Allocates the word, unless that was tried before.
    #[inline]
    pub(super) fn prepare(&mut self, device: &'d Device) {
        if self.word.is_none() && !self.is_refused {
            let is_usable =
                device.properties().is_gpu() && !device.properties().needs_synchronization;
            self.word = is_usable.then(|| Staging::pinned(device, size_of::<u32>())).flatten();
            self.is_refused = self.word.is_none();
            self.value = self.read().unwrap_or(0);
        }
    }

    #[inline]
    fn read(&self) -> Option<u32> {
        self.word.as_ref()?.range().load()
    }

    /// Queues a write of the next value on `stream`, and returns whether that succeeded. The error
    /// is dropped: if the device has failed, the wait reports it.
    #[inline]
    pub(super) fn raise(&mut self, device: &'d Device, stream: Stream) -> bool {
        self.prepare(device);
        if let (Some(word), false) = (&self.word, self.is_refused) {
            self.value = self.value.wrapping_add(1);
            self.is_refused = device.backend().signal(stream, word.range(), self.value).is_err();
        }
        !self.is_refused
    }

    /// Spins until the last queued value appears, or returns `false` when `backoff`'s spin phase
    /// ends. A kernel fault never writes the word, so a longer wait must query the driver.
    #[inline]
    pub(super) fn arrives(&self, backoff: Backoff) -> bool {
        while self.read() != Some(self.value) {
            if !backoff.is_spinning() {
                return false;
            }
        }
        true
    }
}
