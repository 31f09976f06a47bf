//! Memory that a program allocates by size and frees by address, as with `omp_target_alloc`.

#![allow(unsafe_code, reason = "it frees device memory")]

use super::Device;
use super::activity::Activity;
use crate::base::DeviceRange;
use crate::base::storage::{Heap, Tree};
use crate::base::sync::Mutex;
use crate::driver::{MemoryKind, Object};
use crate::pool::Block;
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Allocation {
    Pooled(Block),
    Direct(MemoryKind, usize),
}

impl Allocation {
    fn address(self) -> usize {
        match self {
            Self::Pooled(block) => block.range().address(),
            Self::Direct(_, address) => address,
        }
    }

    /// # Safety
    ///
    /// It must belong to `device`, and be out of use.
    unsafe fn release(self, device: &Device) -> Result<()> {
        // SAFETY: the allocation belongs to `device`, and no queued work uses it.
        unsafe {
            match self {
                Self::Pooled(block) => device.release_exposed(block.retire()),
                Self::Direct(kind, address) => {
                    device.backend().destroy(Object::Memory(kind, address))
                }
            }
        }
    }
}

/// The live allocations of one device, so that a wrong address cannot corrupt its pool.
pub struct Allocations<'d> {
    device: &'d Device,
    live: Mutex<Tree<usize, Allocation>>,
}

impl<'d> Allocations<'d> {
    /// An empty table with room for `capacity` allocations.
    pub fn new(heap: Heap, device: &'d Device, capacity: usize) -> Result<Self> {
        Ok(Self { device, live: Mutex::new(Tree::new(heap, capacity)?) })
    }

    /// Allocates `bytes`, which must not be 0, aligned as the driver would.
    pub fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let backend = self.device.backend();
        if kind != MemoryKind::Device {
            self.device.share_memory();
        }
        let allocation = match kind {
            MemoryKind::Device => Allocation::Pooled(self.device.allocate(bytes)?),
            _ => Allocation::Direct(
                kind,
                self.device.retry_after_trim(|| backend.allocate(kind, bytes))?,
            ),
        };
        self.list(allocation, bytes)
    }

    /// Allocates device memory for a caller that a running kernel is waiting for. Idle memory is
    /// not freed to make room, since `cuMemFree` would wait for that kernel and deadlock.
    pub fn allocate_beside_kernels(&self, bytes: usize) -> Result<usize> {
        let block = self.device.allocate_aligned(bytes, Block::ALIGN)?;
        self.list(Allocation::Pooled(block), bytes)
    }

    fn list(&self, allocation: Allocation, bytes: usize) -> Result<usize> {
        let listed = self.live.lock().insert(allocation.address(), allocation);
        if listed.is_err() {
            // SAFETY: it is new, and its address has not been handed out.
            unsafe { allocation.release(self.device) }?;
        }
        let address = listed.map(|_| allocation.address())?;
        self.device.notify(|| Activity::Allocated { address, bytes });
        Ok(address)
    }

    /// Frees the allocation that starts at `address`, if there is one.
    ///
    /// # Safety
    ///
    /// No queued work may use it.
    pub unsafe fn free(&self, address: usize) -> Result<()> {
        let mut live = self.live.lock();
        let id = live.find(address).ok_or(Error::NotAllocated(address))?;
        let allocation = live.remove(id);
        drop(live);
        self.device.notify(|| Activity::Freed { address });
        // SAFETY: it was in this device's table, and no queued work uses it.
        unsafe { allocation.release(self.device) }
    }

    /// How many allocations of device memory are live, and their bytes.
    pub fn usage(&self) -> (usize, usize) {
        let live = self.live.lock();
        live.from(0).fold((0, 0), |(count, bytes), id| match live[id] {
            Allocation::Pooled(block) => (count + 1, bytes + block.range().bytes()),
            Allocation::Direct(..) => (count, bytes),
        })
    }

    /// Frees every allocation, and records any failure.
    ///
    /// # Safety
    ///
    /// No queued work may use them.
    pub unsafe fn free_all(&mut self) {
        let live = self.live.get_mut();
        while let Some(id) = live.around(usize::MAX).0 {
            // SAFETY: it was in this device's table, and no queued work uses it.
            self.device.ok_or_record(unsafe { live.remove(id).release(self.device) });
        }
    }

    /// `range` as a part of its block, so that copies can be merged, and how many bytes just before
    /// it are padding.
    pub fn locate(&self, range: DeviceRange) -> (DeviceRange, usize) {
        let live = self.live.lock();
        match live.around(range.address()).0.map(|id| live[id]) {
            Some(Allocation::Pooled(block)) if range.end() <= block.range().end() => {
                let is_first = range.address() == block.range().address();
                let part = block.range().within(range.address()..range.end());
                (part, if is_first { block.padding() } else { 0 })
            }
            _ => (range, 0),
        }
    }
}

/// Device memory for the runtime's own use. It must be kept until the work that uses it has ended.
pub(crate) struct OwnedBlock<'d> {
    device: &'d Device,
    block: Block,
}

impl<'d> OwnedBlock<'d> {
    pub(crate) fn new(device: &'d Device, bytes: usize) -> Result<Self> {
        Ok(Self { device, block: device.allocate(bytes)? })
    }

    pub(crate) fn range(&self) -> DeviceRange {
        self.block.range()
    }
}

impl Drop for OwnedBlock<'_> {
    fn drop(&mut self) {
        // SAFETY: an `OwnedBlock` is kept until its work has ended.
        self.device.ok_or_record(self.device.release(unsafe { self.block.retire() }));
    }
}
