//! Waiting for a queue's work.

use super::{Queue, StreamState};
use crate::Result;
use crate::base::sync::Backoff;

impl Queue<'_> {
    /// Queues a write to a pinned word after all work so far, so that a short wait can poll the
    /// word and not the driver. It costs a driver call, so it pays off only while the device is
    /// busy and no other thread is calling the driver.
    #[inline]
    pub fn signal_end(&mut self) -> Result<()> {
        self.send()?;
        // Only a synchronization through the driver flushes a kernel's `printf` output.
        if self.state == StreamState::Busy
            && !self.has_output
            && self.signal.raise(self.device, self.progress.stream.handle())
        {
            self.state = StreamState::Signalled;
        }
        Ok(())
    }

    #[inline]
    fn sees_signal(&self, backoff: impl FnOnce() -> Backoff) -> bool {
        self.state == StreamState::Signalled && self.signal.arrives(backoff())
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_idle(&mut self) -> Result<bool> {
        self.publish()?;
        Ok(!self.is_busy() || self.device.backend().is_idle(self.progress.stream.handle())?)
    }

    /// As [`is_idle`](Self::is_idle), but polls until `backoff`'s spin phase ends.
    pub fn becomes_idle(&mut self, backoff: Backoff) -> Result<bool> {
        self.publish()?;
        while !(self.sees_signal(|| backoff) || self.is_idle()?) {
            if !backoff.is_spinning() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Waits for all queued work, and copies staged downloads to their destinations.
    pub fn wait(&mut self) -> Result<()> {
        self.wait_keeping_staged()?;
        self.copy_from_staging();
        Ok(())
    }

    /// Waits for the device, but leaves small downloads in the staging buffer. The next wait
    /// delivers them, unless they are [`discard`](Self::discard)ed first.
    pub(crate) fn wait_keeping_staged(&mut self) -> Result<()> {
        self.publish()?;
        if self.is_busy() {
            self.wait_for_stream()?;
            if self.has_output {
                self.device.backend().flush_output(self.progress.stream.handle())?;
            }
        }
        self.reset();
        Ok(())
    }

    /// Waits for the stream, and makes sure that none of its kernels faulted.
    #[inline]
    pub(super) fn wait_for_stream(&mut self) -> Result<()> {
        let (device, stream) = (self.device, &self.progress.stream);
        if !self.sees_signal(Backoff::start) {
            stream.wait()?;
        }
        if let Some(since) = self.watched_since.take() {
            device.check_for_fault(stream, since)?;
        }
        self.rpc_server.take().inspect(|server| server.end_kernels());
        self.progress.set_running(None);
        Ok(())
    }
}
