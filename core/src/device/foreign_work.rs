//! Freeing memory whose address the program had, and may have given to another library.
//!
//! The driver's own `cuMemFree` waits for all queued work. LLVM calls it for each block of over
//! 8 KiB, so programs that leave out a wait for cuBLAS work there, and must work here.

#![allow(unsafe_code, reason = "it frees device memory")]

use core::iter;

use super::Device;
use crate::Result;
use crate::base::sync::Mutex;
use crate::pool::Block;

const LARGEST_WITHOUT_A_WAIT: usize = 8 << 10;

/// Freed small blocks, oldest first. Each is reused only after the next `cuCtxSynchronize`, a trim,
/// or its eviction by newer ones.
pub(super) type Quarantine = Mutex<heapless::Deque<Block, 256>>;

impl Device {
    /// As [`release`](Self::release), once no other library can be using it.
    ///
    /// # Safety
    ///
    /// The block must have come from this device's pool, and none of our work may use it.
    pub(crate) unsafe fn release_exposed(&self, block: Block) -> Result<()> {
        // SAFETY: each block is from this pool, and none of our queued work uses it.
        let release = |block| unsafe { self.release(block) };
        let is_shared =
            || self.services.process.is_some_and(|process| process.has_other_cuda_users());
        if !self.properties().is_gpu() || !is_shared() {
            return release(block);
        }

        if block.end() - block.place().address > LARGEST_WITHOUT_A_WAIT {
            let earlier = self.quarantine.lock().len();
            self.backend().synchronize()?;
            return self.release_quarantined(earlier).and(release(block));
        }
        let mut quarantine = self.quarantine.lock();
        let oldest = if quarantine.is_full() { quarantine.pop_front() } else { None };
        _ = quarantine.push_back(block);
        drop(quarantine);
        oldest.map_or(Ok(()), release)
    }

    /// Returns the oldest `count` quarantined blocks to the pool.
    pub(super) fn release_quarantined(&self, count: usize) -> Result<()> {
        let mut blocks = iter::from_fn(|| self.quarantine.lock().pop_front()).take(count);
        // SAFETY: each block is from this pool, and none of our queued work uses it.
        blocks.try_for_each(|block| unsafe { self.release(block) })
    }
}
