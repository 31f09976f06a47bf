//! Waiting for a queue's work.

use super::{Queue, StreamState};
use crate::Result;
use crate::base::sync::Backoff;
use crate::device::{Flag, SERVES_OPENMP, wait_until};

impl Queue<'_> {
    /// Submits all work so far, followed by the raising of a flag, so that the wait can poll that
    /// and not the driver. If that takes a driver call, it is done only if this queue `is_alone`, as
    /// the call would hold up other threads.
    #[inline]
    pub fn signal_end(&mut self, is_alone: bool) -> Result<()> {
        let mut flag = None;
        if self.chain.len() > 0 && self.downloads.has_unsent() {
            if self.chain_staged(Self::next_flag)? {
                self.state = StreamState::Signalled;
            }
        } else if let Some(kernels) = self.kernels_for_bare_flag() {
            flag = self.next_flag();
            if flag.map_or(Ok(false), |flag| self.send_chain_with(kernels, flag))? {
                self.state = StreamState::Signalled;
            }
        }
        self.send()?;
        if self.state == StreamState::Busy
            && is_alone
            && let Some(flag) = flag.or_else(|| self.next_flag())
        {
            // If the device has failed, the wait reports it.
            match self.device.backend().signal(self.progress.stream.handle(), flag.word, flag.value)
            {
                Ok(()) => self.state = StreamState::Signalled,
                Err(_) => self.done_value = None,
            }
        }
        Ok(())
    }

    /// The flag for the work that is being submitted to raise. It keeps its value if it can, so that
    /// a graph needs no new arguments.
    #[inline]
    fn next_flag(&mut self) -> Option<Flag> {
        // Only a synchronization through the driver flushes a kernel's `printf` output.
        let last = self.done_flag().filter(|_| !self.has_output)?;
        if last.value != 0 && last.is_raised() {
            last.lower();
            return Some(last);
        }
        self.done_value = Some(last.value % u32::MAX + 1);
        self.done_flag()
    }

    #[inline]
    fn done_flag(&self) -> Option<Flag> {
        Some(self.progress.flags(self.device)?.done(self.done_value?))
    }

    #[inline]
    fn awaited_flag(&self) -> Option<Flag> {
        (self.state == StreamState::Signalled).then(|| self.done_flag())?
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_idle(&mut self) -> Result<bool> {
        self.publish()?;
        Ok(!self.is_busy() || self.progress.stream.is_idle()?)
    }

    /// As [`is_idle`](Self::is_idle), but polls until `backoff`'s spin phase ends.
    pub fn becomes_idle(&mut self, backoff: Backoff) -> Result<bool> {
        self.publish()?;
        let flag = self.awaited_flag();
        while backoff.is_spinning() {
            if flag.map_or_else(|| self.is_idle(), |flag| Ok(flag.is_raised()))? {
                return Ok(true);
            }
        }
        Ok(flag.is_some_and(Flag::is_raised) || self.is_idle()?)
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
        let has_arrived = self.awaited_flag().map(|flag| move || flag.is_raised());
        wait_until(core::mem::take(&mut self.signature), has_arrived, || stream.is_idle())?;
        if SERVES_OPENMP && let Some(since) = self.watched_since.take() {
            device.check_for_fault(stream, since)?;
        }
        self.rpc_server.take().inspect(|server| server.end_kernels());
        self.progress.set_running(None);
        self.progress.set_marked(false);
        (self.launches, self.last_sent) = (0, None);
        Ok(())
    }
}
