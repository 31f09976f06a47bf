//! Pinned memory that kernels use in place of device memory, which saves a small region its copies.

use super::Block;
use crate::backend::MemoryKind;
use crate::device::Device;

/// One lane's window. It has no destructor: its owner calls [`free`](Self::free).
pub(crate) struct Window {
    address: usize,
    /// How much of it the present construct has.
    lent: usize,
}

impl Window {
    /// Beyond this, copies are nearly as fast.
    pub(crate) const BYTES: usize = 512 << 10;

    /// Any refusal means `None`. If the device has failed, its next call says so.
    pub(crate) fn open(device: &Device) -> Option<Self> {
        device.backend().gpu()?;
        let allocate = || device.backend().allocate(MemoryKind::Pinned, Self::BYTES);
        let address = device.window_budget().spend(Self::BYTES, allocate)?;
        Some(Self { address, lent: 0 })
    }

    /// Cuts a block, if there is room.
    pub(crate) fn lend(&mut self, bytes: usize, align: usize) -> Option<Block> {
        let offset = self.lent.next_multiple_of(align);
        self.lent = offset.checked_add(bytes).filter(|&end| end <= Self::BYTES)?;
        Some(Block::lent(self.address + offset, bytes))
    }

    /// Whether `address` is in a block that it has lent.
    #[inline]
    pub(crate) fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.address) < self.lent
    }

    /// Takes back every block, which must be out of use.
    #[inline]
    pub(crate) fn reclaim(&mut self) {
        self.lent = 0;
    }

    /// # Safety
    ///
    /// It must have been opened on `device`, and be out of use.
    pub(crate) unsafe fn free(self, device: &Device) {
        // SAFETY: the caller gives it up.
        device.tolerate(unsafe { device.backend().free(MemoryKind::Pinned, self.address) });
        device.window_budget().refund(Self::BYTES);
    }
}
