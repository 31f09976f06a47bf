//! Small copies in one direction, packed into a staging buffer so that few calls move them all.
//!
//! The buffer starts with a list of *runs*, where the copy kernel can read it. A run is a range of
//! device memory and its staged copy in the rest of the buffer.

#![allow(unsafe_code, reason = "it writes into a staging buffer, and queues its copies")]

use core::slice;

use super::Device;
use super::Staging;
use crate::Result;
use crate::driver::{Direction, Span, Stream};
use crate::pool::Place;

const BUFFER: usize = 512 << 10;
const MAX_RUNS: usize = 2048;
const LIST: usize = MAX_RUNS * size_of::<Span>();
/// How far back to look for a run that a range lies in.
const RECENT_RUNS: usize = 8;
/// Copying a gap of this size costs less than a second call.
const WIDEST_GAP: usize = 4 << 10;

pub(crate) struct Batch<'d> {
    device: &'d Device,
    direction: Direction,
    staging: Option<Staging<'d>>,
    /// How much of the buffer is taken.
    filled: usize,
    /// The device may read runs below `sent` until the next wait. From there to `runs` they are
    /// open (not yet sent).
    sent: usize,
    runs: usize,
    /// [`Place::allocation`] of the last run.
    allocation: usize,
}

impl<'d> Batch<'d> {
    /// The largest range that an empty batch is sure to have room for.
    pub(crate) const CAPACITY: usize = BUFFER - LIST - 16;

    /// The buffer is made on first need.
    pub(crate) fn new(device: &'d Device, direction: Direction) -> Self {
        Self { device, direction, staging: None, filled: LIST, sent: 0, runs: 0, allocation: 0 }
    }

    /// The buffer's address.
    #[inline]
    pub(crate) fn buffer(&mut self) -> Result<usize> {
        Ok(match &self.staging {
            Some(staging) => staging.address(),
            None => self.staging.insert(Staging::new(self.device, BUFFER)?).address(),
        })
    }

    pub(crate) fn has_buffer(&self) -> bool {
        self.staging.is_some()
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.runs > self.sent
    }

    /// Whether `count` ranges of `bytes` in all are sure to fit, whatever their gaps.
    pub(crate) fn has_room(&self, count: usize, bytes: usize) -> bool {
        self.runs + count <= MAX_RUNS && self.filled + bytes + count * WIDEST_GAP <= BUFFER
    }

    /// Until they are sent, `to` is the device's side of each run and `from` is the buffer's.
    fn open_runs(&mut self) -> &mut [Span] {
        let Some(staging) = &self.staging else { return &mut [] };
        let list = staging.address() as *mut Span;
        // SAFETY: these runs are initialised, and have not been sent to the device.
        unsafe { slice::from_raw_parts_mut(list.add(self.sent), self.runs - self.sent) }
    }

    /// Reserves staging space for `bytes` at `place`. Returns its address, or `None` if it is full.
    ///
    /// Up to `slack` bytes before `place` may be copied too, if that joins two runs.
    pub(crate) fn reserve(
        &mut self,
        place: Place,
        bytes: usize,
        slack: usize,
    ) -> Result<Option<usize>> {
        let buffer = self.buffer()?;
        let (begin, end) = (place.address, place.address + bytes);
        let is_neighbour = place.allocation != 0 && place.allocation == self.allocation;
        let runs = self.open_runs();

        let mut recent = runs.iter().rev().take(RECENT_RUNS);
        let newest_overlap = recent.find(|run| run.to < end && begin < run.to + run.bytes);
        if let Some(run) = newest_overlap.filter(|run| run.to <= begin && end <= run.to + run.bytes)
        {
            return Ok(Some(run.from + (begin - run.to)));
        }

        if let Some(last) = runs.last_mut().filter(|_| is_neighbour)
            && begin
                .checked_sub(last.to + last.bytes)
                .is_some_and(|gap| gap <= slack.min(WIDEST_GAP))
            && last.from + (end - last.to) <= buffer + BUFFER
        {
            last.bytes = end - last.to;
            let staged = last.from + (begin - last.to);
            self.filled = staged + bytes - buffer;
            return Ok(Some(staged));
        }

        // Both sides agree modulo 16, so that the copy kernel can move 16 bytes at a time.
        let offset = self.filled + begin.wrapping_sub(self.filled) % 16;
        if self.runs == MAX_RUNS || offset + bytes > BUFFER {
            return Ok(None);
        }
        let run = Span { to: begin, from: buffer + offset, bytes };
        // SAFETY: the list has room, and this slot is not one that was sent.
        unsafe { (buffer as *mut Span).add(self.runs).write(run) };
        (self.runs, self.filled, self.allocation) =
            (self.runs + 1, offset + bytes, place.allocation);
        Ok(Some(run.from))
    }

    /// Takes `bytes` of the buffer for a copy of the caller's own, unless it is full. No run may be
    /// open.
    pub(crate) fn reserve_staging(&mut self, bytes: usize) -> Result<Option<usize>> {
        let offset = self.filled.next_multiple_of(16);
        if offset + bytes > BUFFER {
            return Ok(None);
        }
        let buffer = self.buffer()?;
        self.filled = offset + bytes;
        Ok(Some(buffer + offset))
    }

    /// Queues the open runs.
    ///
    /// # Safety
    ///
    /// Their places must be device memory. The batch must not be cleared or dropped until a wait
    /// on `stream` has ended.
    pub(crate) unsafe fn send(&mut self, stream: Stream) -> Result<()> {
        let (device, direction, all) = (self.device, self.direction, self.runs);
        let is_pinned = self.staging.as_ref().is_some_and(Staging::is_pinned);
        let runs = self.open_runs();
        for run in runs.iter_mut() {
            *run = Span::between(direction, run.from, run.to, run.bytes);
        }
        // SAFETY: each run is device memory on one side and the buffer on the other, equal modulo
        // 16, and the buffer is neither cleared nor dropped until a wait on `stream` has ended.
        let result = unsafe { device.copier().copy(device, stream, direction, runs, is_pinned) };
        self.sent = all;
        result
    }

    /// Empties the batch. The copies that were sent must have completed.
    pub(crate) fn clear(&mut self) {
        (self.filled, self.sent, self.runs) = (LIST, 0, 0);
    }
}
