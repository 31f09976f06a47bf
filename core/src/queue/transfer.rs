//! The choice of route for each copy.
//!
//! | Size | Route |
//! | --- | --- |
//! | Small | Packed with its neighbours in the queue's staging buffer |
//! | Medium, or pinned already | Straight to the driver |
//! | Large | Through [`Bulk`]'s threads |

#![allow(unsafe_code, reason = "it copies raw ranges")]

use core::mem;
use core::ops::Range;

use super::host_side::HostSide;
use super::{Queue, StreamState};
use crate::Result;
use crate::device::activity::Work;
use crate::device::{Batch, Bulk, Device, stage};
use crate::driver::{Direction, Span};
use crate::pool::Place;

/// Up to this size, *packing* (copying into the staging buffer, to be sent with other small copies)
/// costs less than a driver call, even for memory that is already pinned.
const ALWAYS_WORTH_PACKING: usize = 16 << 10;

/// The largest upload that is sure to be packed.
pub(crate) fn always_packed(device: &Device) -> usize {
    packing_limit(device, Direction::Up).min(ALWAYS_WORTH_PACKING)
}

/// The largest copy in this direction that may be packed.
fn packing_limit(device: &Device, direction: Direction) -> usize {
    match (device.properties().sm, direction) {
        // The host device copies as fast as it packs.
        (None, _) => 256,
        // For pageable memory the driver would spin inside the call until the stream is idle.
        (Some(_), Direction::Down) => Batch::CAPACITY,
        // Above this, the driver's own staging is as fast as ours.
        (Some(_), _) => 128 << 10,
    }
}

impl<'d> Queue<'d> {
    /// Copies `bytes` from `host` to `place`. The `slack` bytes before `place` are unused, and may
    /// be overwritten to merge this copy with the previous one.
    ///
    /// # Safety
    ///
    /// Both ranges must stay valid, and the host's unchanged, until the next wait.
    pub unsafe fn write(
        &mut self,
        place: Place,
        host: usize,
        bytes: usize,
        slack: usize,
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        if self.check(Direction::Up, host, bytes)? == HostSide::DriverOnly {
            // SAFETY: both ranges stay valid, and are device memory.
            return unsafe {
                self.copy_across(self.device, Span { to: place.address, from: host, bytes })
            };
        }
        if !self.would_pack(Direction::Up, host, bytes) {
            // SAFETY: both ranges stay valid, and the host's unchanged, until the next wait.
            return unsafe { self.copy_unpacked(Direction::Up, host, place.address, bytes) };
        }
        if self.downloads.has_unsent() {
            self.send()?;
        }
        loop {
            if let Some(staged) = self.uploads.reserve(place, bytes, slack)? {
                // SAFETY: `staged` has `bytes` reserved for this copy, and `host` is readable.
                unsafe { stage(Span { to: staged, from: host, bytes }, bytes) };
                return Ok(());
            }
            self.make_room()?;
        }
    }

    /// Whether the staging buffer has uploads that are not yet submitted to the stream.
    pub(crate) fn has_staged_writes(&self) -> bool {
        self.uploads.has_unsent()
    }

    /// Stores `word` at `place`.
    ///
    /// # Safety
    ///
    /// The place must stay valid until the next wait.
    pub unsafe fn write_word(&mut self, place: Place, word: usize) -> Result<()> {
        // SAFETY: `place` stays valid until the next wait. A copy this small is always packed, so
        // `word` is read before `write` returns.
        unsafe { self.write(place, &raw const word as usize, size_of::<usize>(), 0) }
    }

    /// Copies `bytes` from `place` to `host`, by the end of the next wait.
    ///
    /// # Safety
    ///
    /// Both ranges must stay valid, and the host's unused, until then.
    pub unsafe fn read(&mut self, host: usize, place: Place, bytes: usize) -> Result<()> {
        if self.check(Direction::Down, host, bytes)? == HostSide::DriverOnly {
            // SAFETY: both ranges stay valid, and are device memory.
            return unsafe {
                self.copy_across(self.device, Span { to: host, from: place.address, bytes })
            };
        }
        if !self.would_pack(Direction::Down, host, bytes) {
            // SAFETY: both ranges stay valid, and the host's unused, until the next wait.
            return unsafe { self.copy_unpacked(Direction::Down, host, place.address, bytes) };
        }
        // SAFETY: as above.
        while !unsafe { self.stage_read(host, place, bytes) }? {
            self.wait()?;
        }
        Ok(())
    }

    /// Reads the word at `place`, and waits for all queued work.
    ///
    /// # Safety
    ///
    /// The place must be valid.
    pub unsafe fn read_word(&mut self, place: Place) -> Result<usize> {
        let mut word = 0;
        // SAFETY: `place` is valid, and the download is delivered or discarded before `word` goes
        // out of scope.
        let read = unsafe { self.read(&raw mut word as usize, place, size_of::<usize>()) };
        read.and_then(|()| self.wait()).inspect_err(|_| self.discard()).map(|()| word)
    }

    #[inline]
    fn would_pack(&self, direction: Direction, host: usize, bytes: usize) -> bool {
        bytes <= packing_limit(self.device, direction)
            && (bytes <= ALWAYS_WORTH_PACKING
                || !self.device.backend().is_pinned(host..host + bytes))
    }

    /// Copies into the staging buffer only, so that the caller can still [`discard`] the result.
    /// Returns `false` if this copy cannot go that way now.
    ///
    /// # Safety
    ///
    /// As for [`read`](Self::read).
    ///
    /// [`discard`]: Self::discard
    pub(crate) unsafe fn read_ahead(
        &mut self,
        host: usize,
        place: Place,
        bytes: usize,
    ) -> Result<bool> {
        if self.find_obstruction(Direction::Down, host, bytes).is_some() {
            return Ok(false);
        }
        // SAFETY: `stage_read` has the same requirements as this function.
        unsafe { self.stage_read(host, place, bytes) }
    }

    /// # Safety
    ///
    /// As for [`read`](Self::read).
    unsafe fn stage_read(&mut self, host: usize, place: Place, bytes: usize) -> Result<bool> {
        if bytes == 0 || !self.would_pack(Direction::Down, host, bytes) {
            return Ok(bytes == 0);
        }
        if self.uploads.has_unsent() {
            self.send()?;
        }
        // Any slack is allowed: reading the gap between two device ranges is harmless.
        let Some(staged) = self.downloads.reserve(place, bytes, usize::MAX)? else {
            return Ok(false);
        };
        Ok(self.deliveries.push(Span { to: host, from: staged, bytes }).is_ok())
    }

    /// # Safety
    ///
    /// As for [`write`](Self::write) or [`read`](Self::read).
    unsafe fn copy_unpacked(
        &mut self,
        direction: Direction,
        host: usize,
        device: usize,
        bytes: usize,
    ) -> Result<()> {
        let (backend, span) =
            (self.device.backend(), Span::between(direction, host, device, bytes));
        let work = Work::copy(direction);
        let is_bulky = Bulk::threads_for(self.device, direction, bytes) > 1;
        let is_pageable =
            (is_bulky || direction == Direction::Down) && !backend.is_pinned(host..host + bytes);
        if is_pageable && direction == Direction::Down {
            // A pageable download blocks until the stream is idle. Wait here, where the thread can
            // sleep, and not spinning inside the copy.
            self.make_room()?;
        }
        self.send()?;
        self.state = StreamState::LongCopy;
        let (device, owned) = (self.device, &self.progress.stream);
        // SAFETY: both ranges stay valid until the next wait (see `write` and `read`).
        self.progress.submit(device, work, |stream| unsafe {
            let is_done =
                is_bulky && is_pageable && device.bulk().copy(device, owned, direction, span)?;
            if is_done { Ok(()) } else { backend.copy(stream, direction, span) }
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

    /// Submits the staged copies to the stream. At most one direction has any.
    pub(super) fn send(&mut self) -> Result<()> {
        for (batch, work) in
            [(&mut self.uploads, Work::Upload), (&mut self.downloads, Work::Download)]
        {
            if batch.has_unsent() {
                self.state = StreamState::Busy;
                // SAFETY: the device ranges stay valid until the next wait (see `write` and
                // `read`), and a queue waits before it clears or drops a batch.
                self.progress.submit(self.device, work, |stream| unsafe { batch.send(stream) })?;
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
    ///
    /// # Safety
    ///
    /// The range must stay valid until the next wait.
    pub unsafe fn fill(&mut self, range: Range<usize>, value: u8) -> Result<()> {
        // SAFETY: `range` is device memory that stays valid until the next wait.
        unsafe { self.device.backend().fill(self.stream()?, range, value) }
    }

    /// Copies from this device's memory to that of `target`, which may be this device too.
    ///
    /// If the peer copy or its setup fails, the failure is recorded, and the driver copies through
    /// host memory.
    ///
    /// # Safety
    ///
    /// Both ranges must stay valid until the next wait.
    pub unsafe fn copy_across(&mut self, target: &Device, span: Span) -> Result<()> {
        let (device, stream) = (self.device, self.stream()?);
        if let (Some(gpu), Some(peer)) = (device.gpu(), target.gpu())
            && gpu.context() != peer.context()
        {
            let direct = gpu.connect(peer).and_then(|connected| {
                // SAFETY: both ranges stay valid until the next wait.
                connected.then(|| unsafe { gpu.copy_to_peer(stream, peer, span) }).transpose()
            });
            if device.ok_or_record(direct).flatten().is_some() {
                return Ok(());
            }
        }
        // SAFETY: both ranges stay valid until the next wait.
        unsafe { device.backend().copy(stream, Direction::Across, span) }
    }
}
