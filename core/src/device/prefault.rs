//! Takes a download's page faults while the kernel before it runs, when the cores are idle.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use crate::base::HostRange;

/// What a thread takes at a time. One page table covers this much, and has one lock.
const PIECE: usize = 2 << 20;

impl Device {
    /// Whether `range` is large, and seems never to have been touched.
    pub(crate) fn is_worth_prefaulting(&self, range: HostRange) -> bool {
        range.bytes() >= PIECE && self.properties().is_gpu() && range.seems_untouched()
    }

    /// Gives `range`, which must be writable, its pages.
    pub(crate) fn prefault(&self, range: HostRange) {
        let next = AtomicUsize::new(0);
        let work = || {
            let pieces =
                core::iter::repeat_with(|| range.part(next.fetch_add(PIECE, Relaxed), PIECE));
            pieces.take_while(|piece| piece.bytes() > 0).for_each(HostRange::fault_in);
        };
        match self.services.workers {
            Some(workers) => workers.run(workers.count().min(8).min(range.bytes() / PIECE), &work),
            None => work(),
        }
    }
}
