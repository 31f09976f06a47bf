//! Waiting for a lane's work.

use super::{Lane, Load};
use crate::Result;
use crate::sync::Patience;

impl Lane<'_> {
    /// Has the device signal the end of everything so far, which lets a short wait end sooner. It
    /// costs a call, so it pays only while the device is busy and no other thread wants the driver.
    #[inline]
    pub fn signal_end(&mut self) -> Result<()> {
        self.send()?;
        // Only the driver's own wait brings out what a kernel has printed.
        if self.load == Load::Busy
            && !self.has_output
            && self.signal.raise(self.device, self.progress.channel.stream())
        {
            self.load = Load::Signalled;
        }
        Ok(())
    }

    #[inline]
    fn sees_signal(&self, patience: impl FnOnce() -> Patience) -> bool {
        self.load == Load::Signalled && self.signal.arrives(patience())
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_idle(&mut self) -> Result<bool> {
        self.publish()?;
        Ok(!self.is_busy() || self.device.backend().is_idle(self.progress.channel.stream())?)
    }

    /// As [`is_idle`](Self::is_idle), but watches for as long as `patience` is fresh.
    pub fn becomes_idle(&mut self, patience: Patience) -> Result<bool> {
        self.publish()?;
        while !(self.sees_signal(|| patience) || self.is_idle()?) {
            if !patience.is_fresh() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Completes everything so far.
    pub fn wait(&mut self) -> Result<()> {
        self.settle()?;
        self.deliver();
        Ok(())
    }

    /// Waits for the device, but leaves small downloads in the staging buffer. The next wait
    /// delivers them, unless they are [`discard`](Self::discard)ed first.
    pub(crate) fn settle(&mut self) -> Result<()> {
        self.publish()?;
        if self.is_busy() {
            self.drain()?;
            if self.has_output {
                self.device.backend().flush_output(self.progress.channel.stream())?;
            }
        }
        self.reset();
        Ok(())
    }

    /// Waits for the stream, and makes sure that none of its kernels faulted.
    #[inline]
    pub(super) fn drain(&mut self) -> Result<()> {
        let (device, channel) = (self.device, &self.progress.channel);
        if !self.sees_signal(Patience::start) {
            channel.wait(device.backend())?;
        }
        if let Some(since) = self.watched_since.take() {
            device.confirm(channel, since)?;
        }
        self.rpc_server.take().inspect(|server| server.end_kernels());
        self.progress.set_running(None);
        Ok(())
    }
}
