//! Host memory that the program asked to have pinned.

use oxload_cuda_sys::CUresult;

use crate::base::HostRange;
use crate::base::storage::{Id, Tree};
use crate::base::sync::SleepLock;
use crate::device::Device;
use crate::{Error, Result};

struct Lock {
    end: usize,
    count: usize,
    is_pinned: bool,
}

/// One device's locked (pinned) ranges. Locking inside a locked range only adds to its count.
pub struct PinnedRanges<'d> {
    device: &'d Device,
    ranges: SleepLock<Tree<usize, Lock>>,
}

fn containing(ranges: &Tree<usize, Lock>, address: usize) -> Option<Id> {
    ranges.around(address).0.filter(|&id| address < ranges[id].end)
}

impl<'d> PinnedRanges<'d> {
    pub(super) fn new(device: &'d Device) -> Result<Self> {
        Ok(Self { device, ranges: SleepLock::new(Tree::new(device.services().heap, 0)?) })
    }

    /// Locks `range`, which must not be empty. Memory that cannot be pinned is only slower to copy,
    /// so that is recorded and is no failure.
    pub fn lock(&self, range: HostRange) -> Result<()> {
        self.device.share_memory();
        let mut ranges = self.ranges.lock();
        if let Some(id) = containing(&ranges, range.address()) {
            ranges[id].count += 1;
            return Ok(());
        }
        let id = ranges
            .insert(range.address(), Lock { end: range.end(), count: 1, is_pinned: false })?;
        let backend = self.device.backend();
        if let Some(gpu) = self.device.gpu().filter(|_| !backend.is_pinned(range)) {
            ranges[id].is_pinned = match gpu.pin(range) {
                Err(Error::Driver(_, CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)) => false,
                pinned => self.device.ok_or_record(pinned).is_some(),
            };
        }
        Ok(())
    }

    /// Undoes one [`lock`](Self::lock) of the range that holds `address`.
    pub fn unlock(&self, address: usize) -> Result<()> {
        let mut ranges = self.ranges.lock();
        let id = containing(&ranges, address).ok_or(Error::NotLocked(address))?;
        ranges[id].count -= 1;
        let start = ranges.key(id);
        let was_pinned = ranges[id].count == 0 && ranges.remove(id).is_pinned;
        let gpu = self.device.gpu().filter(|_| was_pinned);
        gpu.map_or(Ok(()), |gpu| gpu.unpin(start))
    }
}
