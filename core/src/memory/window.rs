//! Host memory that kernels use in place of device memory, which saves a small region its copies.
//!
//! A kernel that works hard on host memory runs a hundred times slower. So this is managed memory,
//! which can be moved to the device under a running kernel.

use core::ptr;

use super::Block;
use crate::backend::MemoryKind;
use crate::backend::cuda::Residence;
use crate::device::{Channel, Device};

/// One lane's window. It has no destructor: its owner calls [`free`](Self::free).
pub(crate) struct Window {
    address: usize,
    /// How much of it the present construct has.
    lent: usize,
    is_evacuated: bool,
    /// Moves it while the lane's own stream is busy.
    mover: Channel,
}

impl Window {
    /// Beyond this, copies are nearly as fast.
    pub(crate) const BYTES: usize = 512 << 10;

    /// Any refusal means `None`. If the device has failed, its next call says so.
    pub(crate) fn open(device: &Device) -> Option<Self> {
        let backend = device.backend();
        let gpu = backend.gpu().filter(|gpu| gpu.moves_memory_in_use())?;
        let mover = Channel::open(device).ok()?;
        let allocate = || backend.allocate(MemoryKind::Managed, Self::BYTES);
        let Some(address) = device.window_budget().spend(Self::BYTES, allocate) else {
            // SAFETY: it was never used.
            unsafe { mover.close(device) };
            return None;
        };
        let window = Self { address, lent: 0, is_evacuated: false, mover };
        if gpu.keep_on_host(address..address + Self::BYTES).is_err() {
            // SAFETY: it was never used.
            unsafe { window.free(device) };
            return None;
        }
        // SAFETY: the memory is ours. Touching it now keeps page faults out of later timings.
        unsafe { ptr::write_bytes(address as *mut u8, 0, Self::BYTES) };
        Some(window)
    }

    /// Cuts a block, if there is room.
    pub(crate) fn lend(&mut self, bytes: usize, align: usize) -> Option<Block> {
        let offset = self.lent.next_multiple_of(align);
        self.lent = offset.checked_add(bytes).filter(|&end| end <= Self::BYTES)?;
        Some(Block::lent(self.address + offset, bytes))
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.lent > 0
    }

    /// Whether `address` is in a block that it has lent.
    #[inline]
    pub(crate) fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.address) < self.lent
    }

    /// Starts to move its blocks to the device. They stay usable from both sides throughout.
    #[cold]
    pub(crate) fn evacuate(&mut self, device: &Device) {
        self.is_evacuated = true;
        self.send_to(device, Residence::Device);
    }

    /// Takes back every block, which must be out of use.
    #[inline]
    pub(crate) fn reclaim(&mut self, device: &Device) {
        if core::mem::take(&mut self.is_evacuated) {
            self.send_to(device, Residence::Host);
            _ = self.mover.wait(device.backend());
        }
        self.lent = 0;
    }

    /// Only speed depends on where the pages are, and a fault shows in the lane's own wait.
    fn send_to(&self, device: &Device, residence: Residence) {
        if let Some(gpu) = device.backend().gpu() {
            _ = gpu.migrate(self.mover.stream(), self.address..self.address + self.lent, residence);
        }
    }

    /// # Safety
    ///
    /// It must have been opened on `device`, and be out of use.
    pub(crate) unsafe fn free(self, device: &Device) {
        // SAFETY: the caller gives both up.
        unsafe {
            self.mover.close(device);
            device.tolerate(device.backend().free(MemoryKind::Managed, self.address));
        }
        device.window_budget().refund(Self::BYTES);
    }
}
