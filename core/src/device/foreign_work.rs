//! Freeing memory whose address the program had, and may have given to another library.
//!
//! The driver's own `cuMemFree` waits for all queued work. LLVM calls it for each block of over
//! 8 KiB, so programs that leave out a wait for cuBLAS work there, and must work here.

use core::iter;

use super::Device;
use crate::Result;
use crate::base::sync::Mutex;
use crate::pool::Retired;

const LARGEST_WITHOUT_A_WAIT: usize = 8 << 10;

/// Freed small blocks, oldest first. Each is reused only after the next `cuCtxSynchronize`, a trim,
/// or its eviction by newer ones.
pub(super) type Quarantine = Mutex<heapless::Deque<Retired, 256>>;

impl Device {
    /// As [`release`](Self::release), once no other library can be using it.
    pub(crate) fn release_exposed(&self, block: Retired) -> Result<()> {
        let release = |block| self.release(block);
        let is_shared =
            || self.services.process.is_some_and(|process| process.has_other_cuda_users());
        if !self.properties().is_gpu() || !is_shared() {
            return release(block);
        }

        if block.bytes() > LARGEST_WITHOUT_A_WAIT {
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
        let blocks = iter::from_fn(|| self.quarantine.lock().pop_front());
        blocks.take(count).try_for_each(|block| self.release(block))
    }
}
