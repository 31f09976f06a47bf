//! A stream, and the way to wait for it.

use core::ffi::c_void;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use crate::Result;
use crate::base::sync::Backoff;
use crate::driver::{Backend, Event, Stream};

/// A stream with an event to sleep on. It has no destructor: its owner closes it.
#[derive(Debug)]
pub(crate) struct OwnedStream {
    own: Stream,
    /// Its own stream, unless an embedder has lent it another.
    stream: AtomicPtr<c_void>,
    alarm: Event,
}

impl OwnedStream {
    /// Makes a stream on `device`.
    pub(crate) fn open(device: &Device) -> Result<Self> {
        let backend = device.backend();
        let stream = backend.create_stream()?;
        let alarm = backend.create_event().inspect_err(|_| {
            // SAFETY: the stream was never used.
            device.tolerate(unsafe { backend.destroy_stream(stream) });
        })?;
        Ok(Self { own: stream, stream: AtomicPtr::new(stream.as_raw()), alarm })
    }

    /// The stream.
    #[inline]
    pub(crate) fn handle(&self) -> Stream {
        // SAFETY: it was stored from a live stream of this device.
        unsafe { Stream::from_raw(self.stream.load(Relaxed)) }
    }

    /// Goes over to `stream`, or back to its own.
    pub(crate) fn use_stream(&self, stream: Option<Stream>) {
        self.stream.store(stream.unwrap_or(self.own).as_raw(), Relaxed);
    }

    /// Waits for the stream: by polling at first, as a sleeper wakes late, and then asleep, so
    /// that a long kernel does not burn a core.
    #[inline]
    pub(crate) fn wait(&self, backend: &dyn Backend) -> Result<()> {
        if backend.is_idle(self.handle())? {
            return Ok(());
        }
        let backoff = Backoff::start();
        while !backend.is_idle(self.handle())? {
            if backoff.pause() {
                backend.record_event(self.handle(), self.alarm)?;
                return backend.synchronize_event(self.alarm);
            }
        }
        Ok(())
    }

    /// Destroys the stream.
    ///
    /// # Safety
    ///
    /// It must have been opened on `device`, and must not be used again.
    pub(crate) unsafe fn close(&self, device: &Device) {
        // SAFETY: the caller gives both up.
        unsafe {
            device.tolerate(device.backend().destroy_event(self.alarm));
            device.tolerate(device.backend().destroy_stream(self.own));
        }
    }
}

/// Waits for the work before `event`, as [`OwnedStream::wait`] does for a whole stream.
pub(crate) fn wait_for(backend: &dyn Backend, event: Event) -> Result<()> {
    let backoff = Backoff::start();
    while !backend.is_event_done(event)? {
        if backoff.pause() {
            return backend.synchronize_event(event);
        }
    }
    Ok(())
}
