//! A CUDA stream, and waiting for it.

use super::wait_until;
use crate::Result;
use crate::driver::{AtomicStream, Backend, Event, Factory, Owned, Stream};

/// A stream, which an embedder's own can stand in for.
pub(crate) struct OwnedStream<'b> {
    own: Owned<'b, Stream>,
    /// The stream in use: `own`, unless an embedder has supplied its own.
    stream: AtomicStream,
}

impl<'b> OwnedStream<'b> {
    pub(crate) fn open(factory: Factory<'b>) -> Result<Self> {
        let own = factory.stream()?;
        Ok(Self { stream: AtomicStream::new(*own), own })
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

    pub(crate) fn is_idle(&self) -> Result<bool> {
        self.own.backend().is_idle(self.handle())
    }

    pub(crate) fn wait(&self) -> Result<()> {
        wait_until(0, None::<fn() -> bool>, || self.is_idle())
    }
}

/// Waits for the work before `event`.
pub(crate) fn wait_for(backend: &dyn Backend, event: Event) -> Result<()> {
    wait_until(0, None::<fn() -> bool>, || backend.is_event_done(event))
}
