//! A CUDA stream, and waiting for it by polling and then sleeping.

use crate::Result;
use crate::base::sync::Backoff;
use crate::driver::{AtomicStream, Backend, Event, Factory, Owned, Stream};

/// A stream, with a blocking-sync event on which a waiting thread can sleep.
pub(crate) struct OwnedStream<'b> {
    own: Owned<'b, Stream>,
    /// The stream in use: `own`, unless an embedder has supplied its own.
    stream: AtomicStream,
    sleep_event: Owned<'b, Event>,
}

impl<'b> OwnedStream<'b> {
    pub(crate) fn open(factory: Factory<'b>) -> Result<Self> {
        let own = factory.stream()?;
        Ok(Self { stream: AtomicStream::new(*own), own, sleep_event: factory.event()? })
    }

    /// The stream.
    #[inline]
    pub(crate) fn handle(&self) -> Stream {
        self.stream.get()
    }

    /// Switches to `stream`, or with `None` back to its own.
    pub(crate) fn use_stream(&self, stream: Option<Stream>) {
        self.stream.set(stream.unwrap_or(*self.own));
    }

    /// Waits for the stream. It polls at first, since waking from sleep adds latency, and then
    /// sleeps, so that a long kernel does not keep a core busy.
    #[inline]
    pub(crate) fn wait(&self) -> Result<()> {
        let backend = self.own.backend();
        if backend.is_idle(self.handle())? {
            return Ok(());
        }
        let backoff = Backoff::start();
        while !backend.is_idle(self.handle())? {
            if backoff.pause() {
                backend.record_event(self.handle(), *self.sleep_event)?;
                return backend.synchronize_event(*self.sleep_event);
            }
        }
        Ok(())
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
