//! Small copies in one direction, packed into a staging buffer so that few calls move them all.
//!
//! A *run* is a range of device memory and its staged copy in the buffer. The buffer starts with
//! room to list the runs, where the copy kernel can read them.

use super::{Device, Staging};
use crate::Result;
use crate::base::storage::List;
use crate::base::{DeviceRange, HostRange};
use crate::driver::{Span, Stream, Transfer};

const BUFFER: usize = 512 << 10;
const MAX_RUNS: usize = 2048;
const SPAN_LIST: usize = MAX_RUNS * size_of::<Span>();
/// How far back to look for a run that a range lies in.
const RECENT_RUNS: usize = 8;
/// Copying a gap of this size costs less than a second call.
const WIDEST_GAP: usize = 4 << 10;

pub(crate) struct Batch<'d> {
    device: &'d Device,
    is_download: bool,
    staging: Option<Staging<'d>>,
    /// How much of the buffer is taken.
    filled: usize,
    /// The runs that are not yet sent.
    unsent: List<Transfer>,
    /// How many runs were sent. The device may use them until the next wait.
    sent: usize,
}

impl<'d> Batch<'d> {
    /// The largest range that an empty batch is sure to have room for.
    pub(crate) const CAPACITY: usize = BUFFER - SPAN_LIST - 16;

    pub(crate) fn for_uploads(device: &'d Device) -> Result<Self> {
        Self::new(device, false)
    }

    pub(crate) fn for_downloads(device: &'d Device) -> Result<Self> {
        Self::new(device, true)
    }

    /// The buffer is made on first need.
    fn new(device: &'d Device, is_download: bool) -> Result<Self> {
        let unsent = List::new(device.services().heap, device.services().capacities.items)?;
        Ok(Self { device, is_download, staging: None, filled: SPAN_LIST, unsent, sent: 0 })
    }

    #[inline]
    pub(crate) fn buffer(&mut self) -> Result<HostRange> {
        Ok(match &self.staging {
            Some(staging) => staging.range(),
            None => self.staging.insert(Staging::new(self.device, BUFFER)?).range(),
        })
    }

    pub(crate) fn has_buffer(&self) -> bool {
        self.staging.is_some()
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Whether `count` ranges of `bytes` in all are sure to fit, whatever their gaps.
    pub(crate) fn has_room(&self, count: usize, bytes: usize) -> bool {
        self.has_room_for_runs(count) && self.filled + bytes + count * WIDEST_GAP <= BUFFER
    }

    fn has_room_for_runs(&self, count: usize) -> bool {
        self.sent + self.unsent.len() + count <= MAX_RUNS && self.unsent.has_room(count)
    }

    /// Reserves staging space for `range`, unless the buffer is full.
    ///
    /// Up to `slack` bytes before `range` may be copied too, if that joins two runs.
    pub(crate) fn reserve(
        &mut self,
        range: DeviceRange,
        slack: usize,
    ) -> Result<Option<HostRange>> {
        let (buffer, begin, end) = (self.buffer()?, range.address(), range.end());
        let staged_in = |run: &Transfer| run.host.part(begin - run.device.address(), range.bytes());

        let mut recent = self.unsent.iter().rev().take(RECENT_RUNS);
        if let Some(run) = recent.find(|run| run.device.address() < end && begin < run.device.end())
            && run.device.within(begin..end).bytes() == range.bytes()
        {
            return Ok(Some(staged_in(run)));
        }

        if let Some(last) = self.unsent.last_mut()
            && let Some(device) = last.device.bridge(range)
            && begin - last.device.end() <= slack.min(WIDEST_GAP)
            && last.host.address() + device.bytes() <= buffer.end()
        {
            let offset = last.host.address() - buffer.address();
            (last.device, last.host) = (device, buffer.part(offset, device.bytes()));
            self.filled = offset + device.bytes();
            return Ok(Some(staged_in(last)));
        }

        // Both sides agree modulo 16, so that the copy kernel can move 16 bytes at a time.
        let offset = self.filled + begin.wrapping_sub(self.filled) % 16;
        if !self.has_room_for_runs(1) || offset + range.bytes() > BUFFER {
            return Ok(None);
        }
        let host = buffer.part(offset, range.bytes());
        self.unsent.push(Transfer { is_download: self.is_download, host, device: range })?;
        self.filled = offset + range.bytes();
        Ok(Some(host))
    }

    /// Takes `bytes` of the buffer for a copy of the caller's own, unless it is full. No run may be
    /// unsent.
    pub(crate) fn reserve_staging(&mut self, bytes: usize) -> Result<Option<HostRange>> {
        let offset = self.filled.next_multiple_of(16);
        if offset + bytes > BUFFER {
            return Ok(None);
        }
        let buffer = self.buffer()?;
        self.filled = offset + bytes;
        Ok(Some(buffer.part(offset, bytes)))
    }

    /// The runs that are not yet sent, if a kernel can reach their staged copies.
    #[inline]
    pub(crate) fn pinned_runs(&self) -> &[Transfer] {
        if matches!(self.staging, Some(Staging::Pinned(..))) { &self.unsent } else { &[] }
    }

    /// Notes that the runs have been sent.
    pub(crate) fn close_runs(&mut self) {
        self.sent += self.unsent.len();
        self.unsent.clear();
    }

    /// Queues the unsent runs. Do not clear or drop the batch until a wait on `stream` has ended.
    pub(crate) fn send(&mut self, stream: Stream) -> Result<()> {
        let pinned = self.staging.as_ref().filter(|it| matches!(it, Staging::Pinned(..)));
        let list = pinned
            .map(|it| it.range().part(0, SPAN_LIST).part(self.sent * size_of::<Span>(), SPAN_LIST));
        let result = self.device.copier().copy(self.device, stream, &mut self.unsent, list);
        self.close_runs();
        result
    }

    /// Empties the batch. The copies that were sent must have completed.
    pub(crate) fn clear(&mut self) {
        (self.filled, self.sent) = (SPAN_LIST, 0);
        self.unsent.clear();
    }
}
