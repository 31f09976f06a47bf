//! Holds launches back, so that a region's small copies and its kernel can be one graph.
//!
//! The launches of the chain come before the copies that are staged and not yet sent.

use super::{Queue, StreamState};
use crate::device::activity::Work;
use crate::device::{CopyKernels, Flag, SERVES_OPENMP};
use crate::{Result, Text};

impl<'d> Queue<'d> {
    /// The copy kernels, if copies go into the chain. They do not while they are timed.
    #[inline]
    pub(super) fn copy_kernels(&self) -> Option<&'d CopyKernels> {
        let device = self.device;
        let is_wanted = device.has_graphs() && !device.is_timing(self.id());
        is_wanted.then(|| device.copier().kernels(device, self.uploads.pinned_runs().len()))?
    }

    /// Moves the staged copies to the end of the chain, if one kernel can make them. If that can
    /// raise a flag too, it raises the one that `flag` gives, and this returns `true`.
    #[inline]
    pub(super) fn chain_staged(
        &mut self,
        flag: impl FnOnce(&mut Self) -> Option<Flag>,
    ) -> Result<bool> {
        if !SERVES_OPENMP {
            return Ok(false);
        }
        let is_download = self.downloads.has_unsent();
        let batch = if is_download { &self.downloads } else { &self.uploads };
        let Some(geometry) = CopyKernels::fit(batch.pinned_runs()) else { return Ok(false) };
        let Some(kernels) = self.copy_kernels() else { return Ok(false) };
        let flag = (geometry.blocks[0] == 1).then(|| flag(self)).flatten();
        let batch = if is_download { &mut self.downloads } else { &mut self.uploads };
        kernels.push_copies(&mut self.chain, batch.pinned_runs(), geometry, flag)?;
        batch.close_runs();
        self.state = StreamState::Busy;
        Ok(flag.is_some())
    }

    /// Puts the staged uploads before the kernel that is about to be added to the chain.
    ///
    /// Another queue that needs them must not wait for the kernel too, which may be waiting for
    /// that queue. So they are announced by a flag, or else published with an event.
    #[inline]
    pub(super) fn chain_uploads(&mut self) -> Result<()> {
        let flag = |queue: &mut Self| {
            // With work in flight, an earlier step could still raise the flag.
            let flags = (queue.is_awaited && queue.launches == 0 && !queue.runs_ahead)
                .then(|| queue.progress.flags(queue.device))??;
            Some(flags.uploaded()).inspect(|flag| flag.lower())
        };
        if self.chain_staged(flag)? {
            self.progress.announce();
            (self.is_awaited, self.writes_flags) = (false, true);
        }
        if self.is_awaited || self.uploads.has_unsent() || self.downloads.has_unsent() {
            self.publish()?;
        }
        Ok(())
    }

    /// Lets a fault be traced to the kernel `name`, which is about to be added to the chain, though
    /// others are in flight too.
    pub(super) fn mark(&mut self, name: Text) -> Result<()> {
        let (flags, kernels) =
            (self.progress.flags(self.device), self.device.copier().load(self.device));
        let Some((flags, kernels)) = flags.zip(kernels) else { return Ok(()) };
        self.progress.set_marked(self.launches > 0);
        if self.launches == 0 {
            flags.mark().write(&name.address().to_ne_bytes());
        } else if name != self.last_kernel {
            kernels.push_store(&mut self.chain, flags.mark(), name.address())?;
            self.writes_flags = true;
        }
        self.last_kernel = name;
        Ok(())
    }

    /// Submits the chain to the stream.
    #[inline]
    pub(super) fn send_chain(&mut self) -> Result<()> {
        self.submit_chain(self.chain.len()).map(drop)
    }

    /// The kernels, if the chain can end with one that raises a flag with no fence. A fence takes
    /// 0.6 µs, and only orders writes to the host's memory, so none may be in flight.
    #[inline]
    pub(super) fn kernels_for_bare_flag(&self) -> Option<&'d CopyKernels> {
        let is_last = SERVES_OPENMP && self.chain.len() > 0 && !self.uploads.has_unsent();
        let may_write_host = || {
            !self.staged_downloads.is_empty()
                || self.borrows_host
                || self.writes_flags
                || self.rpc_server.is_some()
                || self.device.has_shared_memory()
                || self.device.has_other_cuda_users()
        };
        (is_last && !may_write_host()).then(|| self.copy_kernels())?
    }

    /// Submits the chain, and returns whether it ends by raising `flag`. Only a graph does, as a
    /// plain launch costs more than the driver's own way to raise it.
    #[inline]
    pub(super) fn send_chain_with(&mut self, kernels: &CopyKernels, flag: Flag) -> Result<bool> {
        let required = self.chain.len();
        kernels.push_store(&mut self.chain, flag.word, flag.value as usize)?;
        self.submit_chain(required)
    }

    #[inline]
    fn submit_chain(&mut self, required: usize) -> Result<bool> {
        let (device, id, chain) = (self.device, self.id(), &mut self.chain);
        let submit = |stream| device.submit_chain(id, stream, chain, required);
        let sent = self.progress.submit(device, Work::Kernel, submit);
        chain.clear();
        let is_graph = sent.inspect_err(|_| self.progress.set_running(self.last_sent))?;
        self.last_sent = self.progress.running();
        Ok(is_graph)
    }

    /// Whether more work can be queued before the next wait. If not, the caller must wait: a copy
    /// still uses the program's memory, or the backlog is at its bound.
    pub(crate) fn may_run_ahead(&self) -> bool {
        const MOST_LAUNCHES: usize = 4096;
        self.runs_ahead && !self.borrows_host && self.launches < MOST_LAUNCHES
    }

    /// Whether its unsent work should be left to travel with later work. A burst's first kernels
    /// are sent at once, so that the device starts early; then they go in graphs of several.
    pub(crate) fn may_hold_back(&self) -> bool {
        const SENT_AT_ONCE: usize = 8;
        const LONGEST_CHAIN: usize = 24;
        let has_room = self.launches > SENT_AT_ONCE && self.chain.len() < LONGEST_CHAIN;
        self.chain.len() == 0 || has_room && !self.device.is_timing(self.id())
    }

    /// Lets its constructs return before their work has ended, if the device allows.
    pub(crate) fn enable_running_ahead(&mut self) -> bool {
        let device = self.device;
        self.runs_ahead =
            self.progress.flags(device).is_some() && device.copier().load(device).is_some();
        self.runs_ahead
    }
}
