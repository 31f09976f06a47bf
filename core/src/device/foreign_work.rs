//! Freeing memory whose address the program had, and may have given to another library.
//!
//! The driver's own `cuMemFree` waits for all queued work. LLVM calls it for each block of over
//! 8 KiB, so programs that leave out a wait for cuBLAS work there, and must work here.

use core::mem;

use super::Device;
use crate::Result;
use crate::memory::Block;
use crate::sync::Mutex;

const LARGEST_WITHOUT_A_WAIT: usize = 8 << 10;

/// Small blocks that are not reused until the next wait.
pub(super) type Quarantine = Mutex<heapless::Vec<Block, 64>>;

impl Device {
    /// As [`Pool::release`](crate::memory::Pool::release), once no other library can be using it.
    ///
    /// # Safety
    ///
    /// The block must have come from this device's pool, and none of our work may use it.
    pub(crate) unsafe fn release_exposed(&self, block: Block) -> Result<()> {
        // SAFETY: each block is of this pool, and out of everyone's use.
        let release = |block| unsafe { self.pool.release(self.backend(), block) };
        let is_shared =
            || self.services.process.is_some_and(|process| process.has_other_cuda_users());
        let Some(gpu) = self.backend().gpu().filter(|_| is_shared()) else { return release(block) };

        let mut quarantine = self.quarantine.lock();
        if block.end() - block.place().address <= LARGEST_WITHOUT_A_WAIT
            && quarantine.push(block).is_ok()
        {
            return Ok(());
        }
        let earlier = mem::take(&mut *quarantine);
        drop(quarantine);
        gpu.synchronize()?;
        earlier.into_iter().chain([block]).try_for_each(release)
    }
}
