//! Host memory of our own that copies pass through.

use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use super::bulk::RING_BYTES;
use crate::driver::MemoryKind;
use crate::{Error, Result};

/// How many more bytes may be pinned for staging on one device.
pub(crate) struct PinnedBudget(AtomicUsize);

impl PinnedBudget {
    const TOTAL: usize = 128 << 20;

    /// What the ring leaves.
    pub(crate) const fn for_staging() -> Self {
        Self(AtomicUsize::new(Self::TOTAL - RING_BYTES))
    }

    /// What `allocate` gives, if the budget has `bytes` for it and it succeeds.
    pub(super) fn spend(
        &self,
        bytes: usize,
        allocate: impl FnOnce() -> Result<usize>,
    ) -> Option<usize> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).ok()?;
        allocate().inspect_err(|_| self.refund(bytes)).ok()
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

/// A buffer that is pinned if the budget and the driver allow, and works more slowly if not.
///
/// It has no destructor, as that would need the device: its owner calls [`free`](Self::free).
pub(crate) struct Staging {
    address: usize,
    bytes: usize,
    pinned: bool,
}

impl Staging {
    pub(crate) fn new(device: &Device, bytes: usize) -> Result<Self> {
        if let Some(staging) = Self::pinned(device, bytes) {
            return Ok(staging);
        }
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) } {
            libc::MAP_FAILED => Err(Error::HeapExhausted),
            address => Ok(Self { address: address as usize, bytes, pinned: false }),
        }
    }

    /// Any refusal means `None`. If the device has failed, its next call says so.
    pub(crate) fn pinned(device: &Device, bytes: usize) -> Option<Self> {
        let allocate = || device.backend().allocate(MemoryKind::Pinned, bytes);
        let address = device.staging_budget().spend(bytes, allocate)?;
        Some(Self { address, bytes, pinned: true })
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    pub(crate) fn is_pinned(&self) -> bool {
        self.pinned
    }

    /// # Safety
    ///
    /// It must have been made for `device`, and no queued work may use it.
    pub(crate) unsafe fn free(self, device: &Device) {
        if self.pinned {
            // SAFETY: the caller vouches that it is out of use.
            device.tolerate(unsafe { device.backend().free(MemoryKind::Pinned, self.address) });
            device.staging_budget().refund(self.bytes);
        } else {
            // SAFETY: this is the mapping that `new` made.
            unsafe { libc::munmap(self.address as _, self.bytes) };
        }
    }
}
