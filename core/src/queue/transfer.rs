//! The choice of route for each copy.
//!
//! | Size | Route |
//! | --- | --- |
//! | Small | Packed with its neighbours in the queue's staging buffer |
//! | Medium, or pinned already | Straight to the driver |
//! | Large | Through [`Bulk`]'s threads, unless the GPU shares the host's page tables |

#![allow(unsafe_code, reason = "it makes ranges of slices, which it has done with when it returns")]

use core::mem;

use super::host_side::HostSide;
use super::{Queue, StreamState};
use crate::Result;
use crate::base::{DeviceRange, HostRange, Misuse};
use crate::device::activity::Work;
use crate::device::{Batch, Bulk, Device, stage};
use crate::driver::Transfer;

/// Up to this size, *packing* (copying into the staging buffer, to be sent with other small copies)
/// costs less than a driver call, even for memory that is already pinned.
const ALWAYS_WORTH_PACKING: usize = 16 << 10;

/// The largest upload that is sure to be packed.
pub(crate) fn always_packed(device: &Device) -> usize {
    packing_limit(device, false).min(ALWAYS_WORTH_PACKING)
}

/// The largest copy in this direction that may be packed.
fn packing_limit(device: &Device, is_download: bool) -> usize {
    match (device.properties().sm, is_download) {
        // The host device copies as fast as it packs.
        (None, _) => 256,
        // For pageable memory the driver would spin inside the call until the stream is idle.
        (Some(_), true) => Batch::CAPACITY,
        // Above this, the driver's own staging is as fast as ours.
        (Some(_), false) => 128 << 10,
    }
}

impl<'d> Queue<'d> {
    /// A queue for another crate.
    ///
    /// # Safety
    ///
    /// Each range that it is given must be allocated then, and until its next wait has ended.
    pub unsafe fn for_raw_ranges(device: &'d Device) -> Result<Self> {
        Self::new(device)
    }

    /// Queues an upload. The `slack` bytes before `to` are unused, and may be overwritten to merge
    /// this copy with the previous one.
    #[inline]
    pub fn write(&mut self, to: DeviceRange, from: HostRange, slack: usize) -> Result<()> {
        let transfer = Transfer { is_download: false, host: from, device: to };
        if self.enqueue_unless_packed(transfer)? { self.pack(to, from, slack) } else { Ok(()) }
    }

    /// Stages an upload that is neither empty nor too large to be packed.
    #[inline]
    fn pack(&mut self, to: DeviceRange, from: HostRange, slack: usize) -> Result<()> {
        if self.downloads.has_unsent() {
            self.send()?;
        }
        loop {
            if let Some(staged) = self.uploads.reserve(to, slack)? {
                stage(staged, from, from.bytes());
                return Ok(());
            }
            self.make_room()?;
        }
    }

    /// Queues a download, which is complete at the end of the next wait.
    pub fn read(&mut self, to: HostRange, from: DeviceRange) -> Result<()> {
        if self.enqueue_unless_packed(Transfer { is_download: true, host: to, device: from })? {
            while !self.stage_read(to, from)? {
                self.wait()?;
            }
        }
        Ok(())
    }

    /// Uploads `bytes` to the start of `to`. A copy that is too large to be staged is waited for.
    pub(crate) fn write_bytes(&mut self, to: DeviceRange, bytes: &[u8]) -> Result<()> {
        let to = to.part(0, bytes.len());
        // SAFETY: the slice is either staged at once, or borrowed until its copy has ended.
        let from = unsafe { HostRange::new(bytes.as_ptr() as usize, to.bytes()) };
        if (1..=always_packed(self.device)).contains(&to.bytes()) {
            // A slice is readable, so it needs none of the checks of a program's range.
            return self.pack(to, from, 0);
        }
        let written = self.write(to, from, 0);
        if to.bytes() == 0 || self.uploads.has_unsent() {
            return written;
        }
        written.and_then(|()| self.wait()).inspect_err(|_| self.abandon())
    }

    /// Downloads the start of `from`, and waits for all queued work.
    pub(crate) fn read_bytes(&mut self, bytes: &mut [u8], from: DeviceRange) -> Result<()> {
        let from = from.part(0, bytes.len());
        // SAFETY: the slice is borrowed until the download is delivered or abandoned.
        let to = unsafe { HostRange::new(bytes.as_mut_ptr() as usize, from.bytes()) };
        self.read(to, from).and_then(|()| self.wait()).inspect_err(|_| self.abandon())
    }

    /// As [`read_bytes`](Self::read_bytes), for a pointer.
    pub(crate) fn read_word(&mut self, from: DeviceRange) -> Result<usize> {
        let mut word = 0;
        self.read_bytes(bytemuck::bytes_of_mut(&mut word), from).map(|()| word)
    }

    /// Returns `true` if `transfer` is to be packed. Any other is queued here.
    #[inline(always)]
    fn enqueue_unless_packed(&mut self, transfer: Transfer) -> Result<bool> {
        let Transfer { is_download, host, device } = transfer;
        if host.bytes() != device.bytes() {
            return Err(Misuse::Lengths { to: device.bytes(), from: host.bytes() }.into());
        }
        if host.bytes() == 0 {
            return Ok(false);
        }
        if self.check(transfer)? == HostSide::DriverOnly {
            // SAFETY: the range is valid, and the driver says that it is device memory.
            let host = unsafe { DeviceRange::new(host.address(), host.bytes()) };
            self.borrows_host = true;
            let (to, from) = if is_download { (host, device) } else { (device, host) };
            return self.copy_across(self.device, to, from).map(|()| false);
        }
        if self.would_pack(host, is_download) {
            Ok(true)
        } else {
            self.copy_unpacked(transfer).map(|()| false)
        }
    }

    #[inline]
    fn would_pack(&self, host: HostRange, is_download: bool) -> bool {
        host.bytes() <= packing_limit(self.device, is_download)
            && (host.bytes() <= ALWAYS_WORTH_PACKING || !self.device.backend().is_pinned(host))
    }

    /// Downloads into the staging buffer only, so that the caller can still
    /// [`discard`](Self::discard) the result. Returns `false` if this copy cannot go that way now.
    pub(crate) fn read_ahead(&mut self, to: HostRange, from: DeviceRange) -> Result<bool> {
        let is_possible = self.find_obstruction(to, true).is_none() && self.would_pack(to, true);
        Ok(to.bytes() == 0 || is_possible && self.stage_read(to, from)?)
    }

    /// Returns `false` if there is no room.
    fn stage_read(&mut self, to: HostRange, from: DeviceRange) -> Result<bool> {
        if self.uploads.has_unsent() {
            self.send()?;
        }
        // Any slack is allowed: reading the gap between two device ranges is harmless.
        let staged = self.downloads.reserve(from, usize::MAX)?;
        Ok(staged.is_some_and(|staged| self.staged_downloads.push((to, staged)).is_ok()))
    }

    fn copy_unpacked(&mut self, transfer: Transfer) -> Result<()> {
        let (device, owned) = (self.device, &self.progress.stream);
        let is_bulky = Bulk::threads_for(device, transfer) > 1;
        let is_pageable =
            (is_bulky || transfer.is_download) && !device.backend().is_pinned(transfer.host);
        if is_pageable && transfer.is_download {
            // A pageable download blocks until the stream is idle. Wait here, where the thread can
            // sleep, and not spinning inside the copy.
            self.make_room()?;
        }
        self.send()?;
        (self.state, self.borrows_host) = (StreamState::LongCopy, true);
        self.add_to_signature((transfer.is_download.into(), transfer.host.bytes()));
        let comes_back =
            is_bulky && self.label.comes_back && self.readable(transfer.host, true).is_some();
        self.progress.submit(device, Work::copy(transfer.is_download), |stream| {
            let is_done = is_bulky
                && is_pageable
                && device.bulk().copy(device, owned, transfer, comes_back)?;
            if is_done { Ok(()) } else { device.backend().transfer(stream, transfer) }
        })
    }

    /// Empties the staging buffers by completing all work so far. It does not publish, since the
    /// current step has more work to come.
    pub(super) fn make_room(&mut self) -> Result<()> {
        self.send()?;
        if self.is_busy() {
            self.wait_for_stream()?;
        }
        self.uploads.clear();
        self.copy_from_staging();
        Ok(())
    }

    /// Submits the chain and the staged copies to the stream. At most one direction has any.
    #[inline]
    pub(crate) fn send(&mut self) -> Result<()> {
        if self.chain.len() > 0 {
            self.chain_staged(|_| None)?;
            self.send_chain()?;
        }
        for (batch, work) in
            [(&mut self.uploads, Work::Upload), (&mut self.downloads, Work::Download)]
        {
            if batch.has_unsent() {
                self.state = StreamState::Busy;
                self.progress.submit(self.device, work, |stream| batch.send(stream))?;
            }
        }
        Ok(())
    }

    /// Swaps the queue's upload batch with `batch`, to take over or hand over staged writes. No
    /// copy from either batch may be in flight.
    pub(crate) fn swap_uploads(&mut self, batch: &mut Batch<'d>) {
        mem::swap(&mut self.uploads, batch);
    }

    /// Fills device memory with `value`.
    pub fn fill(&mut self, range: DeviceRange, value: u8) -> Result<()> {
        self.device.backend().fill(self.stream()?, range, value)
    }

    /// Copies from this device's memory to that of `target`, which may be this device too.
    ///
    /// If the peer copy or its setup fails, the failure is recorded, and the driver copies through
    /// host memory.
    pub fn copy_across(
        &mut self,
        target: &Device,
        to: DeviceRange,
        from: DeviceRange,
    ) -> Result<()> {
        let (device, stream) = (self.device, self.stream()?);
        if let (Some(gpu), Some(peer)) = (device.gpu(), target.gpu())
            && gpu.context() != peer.context()
        {
            device.share_memory();
            let direct = gpu.connect(peer).and_then(|connected| {
                connected.then(|| gpu.copy_to_peer(stream, peer, to, from)).transpose()
            });
            if device.ok_or_record(direct).flatten().is_some() {
                return Ok(());
            }
        }
        device.backend().copy_across(stream, to, from)
    }
}
