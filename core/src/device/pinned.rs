//! Staging buffers, and the budget of pinned memory for them.

#![allow(unsafe_code, reason = "it maps pages where none can be pinned")]

use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use super::bulk::RING_BYTES;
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
pub(crate) struct Staging<'d> {
    address: usize,
    bytes: usize,
    pinned: Option<(Owned<'d, Memory>, &'d PinnedBudget)>,
}

impl<'d> Staging<'d> {
    pub(crate) fn new(device: &'d Device, bytes: usize) -> Result<Self> {
        if let Some(staging) = Self::pinned(device, bytes) {
            return Ok(staging);
        }
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(Error::HeapExhausted),
            address => Ok(Self { address: address as usize, bytes, pinned: None }),
        }
    }

    /// A pinned buffer, or `None` on any failure. If the device has failed, its next call says so.
    pub(crate) fn pinned(device: &'d Device, bytes: usize) -> Option<Self> {
        let budget = &device.staging_budget;
        let memory = budget.spend(bytes, || device.factory().memory(MemoryKind::Pinned, bytes))?;
        Some(Self { address: memory.address, bytes, pinned: Some((memory, budget)) })
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.pinned.is_some()
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        match self.pinned {
            Some((_, budget)) => budget.refund(self.bytes),
            // SAFETY: this is the mapping that `new` made.
            None => _ = unsafe { libc::munmap(self.address as _, self.bytes) },
        }
    }
}
