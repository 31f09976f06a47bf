//! Waiting for a lane's work.

use super::Lane;
use super::signal::Awaited;
use crate::Result;
use crate::sync::Patience;

/// How a wait learns that the work has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// By asking the driver.
    Polled,
    /// By a signal, if nothing follows the kernel that was launched just now.
    Signalled,
}

impl Lane<'_> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_idle(&mut self) -> Result<bool> {
        self.publish()?;
        Ok(!self.is_busy || self.device.backend().is_idle(self.progress.channel.stream())?)
    }

    /// As [`is_idle`](Self::is_idle), but asks again for as long as `patience` is fresh.
    pub fn becomes_idle(&mut self, patience: Patience) -> Result<bool> {
        loop {
            let is_idle = self.is_idle()?;
            if is_idle || !patience.is_fresh() {
                return Ok(is_idle);
            }
        }
    }

    /// Completes everything so far.
    pub fn wait(&mut self) -> Result<()> {
        self.settle(Ending::Polled)?;
        self.deliver();
        Ok(())
    }

    /// Waits for the device, but leaves small downloads in the staging buffer. The next wait
    /// delivers them, unless they are [`discard`](Self::discard)ed first.
    pub(crate) fn settle(&mut self, ending: Ending) -> Result<()> {
        let stream = self.progress.channel.stream();
        let ends_in_kernel =
            ending == Ending::Signalled && !self.downloads.has_unsent() && !self.has_output;
        self.publish()?;
        if self.is_busy {
            let awaited = ends_in_kernel.then(|| self.signal.raise(self.device, stream)).flatten();
            self.drain(awaited)?;
            if self.has_output {
                self.device.backend().flush_output(stream)?;
            }
        }
        self.reset();
        Ok(())
    }

    /// Waits for the stream, and makes sure that none of its kernels faulted.
    #[inline]
    pub(super) fn drain(&mut self, awaited: Option<Awaited>) -> Result<()> {
        let (device, channel) = (self.device, &self.progress.channel);
        if !awaited.is_some_and(Awaited::arrives_soon) {
            channel.wait(device.backend())?;
        }
        if let Some(since) = self.watched_since.take() {
            device.confirm(channel, since)?;
        }
        self.progress.set_running(None);
        Ok(())
    }
}
