//! Staging buffers, and the budget of pinned memory for them.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use super::bulk::RING_BYTES;
use crate::base::HostRange;
use crate::base::storage::Pages;
use crate::driver::{Memory, MemoryKind, Owned};
use crate::{Error, Result};

/// How many more bytes may be pinned for staging on one device.
pub(crate) struct PinnedBudget(AtomicUsize);

impl PinnedBudget {
    const TOTAL: usize = 128 << 20;

    /// The total, less the ring that large copies use.
    pub(crate) const fn for_staging() -> Self {
        Self(AtomicUsize::new(Self::TOTAL - RING_BYTES))
    }

    /// Charges `bytes` and calls `allocate`. Gives `None`, at no charge, if either fails.
    fn spend<T>(&self, bytes: usize, allocate: impl FnOnce() -> Result<T>) -> Option<T> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).ok()?;
        allocate().inspect_err(|_| self.refund(bytes)).ok()
    }

    fn refund(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

/// A buffer that is pinned if the budget and the driver allow, and works more slowly if not.
/// It must be kept until the work that uses it has ended.
pub(crate) enum Staging<'d> {
    Pinned(Owned<'d, Memory>, &'d PinnedBudget),
    Pageable(Pages),
}

impl<'d> Staging<'d> {
    pub(crate) fn new(device: &'d Device, bytes: usize) -> Result<Self> {
        let pageable = || Pages::map(bytes).map(Self::Pageable);
        Self::pinned(device, bytes).or_else(pageable).ok_or(Error::HeapExhausted)
    }

    /// A pinned buffer, or `None` on any failure. If the device has failed, its next call says so.
    fn pinned(device: &'d Device, bytes: usize) -> Option<Self> {
        let budget = &device.staging_budget;
        let memory = budget.spend(bytes, || device.factory().memory(MemoryKind::Pinned, bytes))?;
        Some(Self::Pinned(memory, budget))
    }

    #[inline]
    pub(crate) fn range(&self) -> HostRange {
        match self {
            Self::Pinned(memory, _) => memory.on_host(),
            Self::Pageable(pages) => pages.range(),
        }
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        if let Self::Pinned(memory, budget) = self {
            budget.refund(memory.on_host().bytes());
        }
    }
}
