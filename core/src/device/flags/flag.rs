//! The host's side of one flag. `tests/orderings` checks it under loom.
//!
//! The device raises a flag after a fence at system scope: `membar.sys` in the copy kernel, and by
//! default in `cuStreamWriteValue32`. Work that writes no host memory needs none. The other way, a
//! submission to the driver orders the host's earlier writes before the work, as it must for any copy
//! from pinned memory.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::base::HostRange;

/// A word, and the value that the device is to write to it.
#[derive(Clone, Copy)]
pub(crate) struct Flag {
    pub(crate) word: HostRange,
    pub(crate) value: u32,
}

impl Flag {
    /// If so, the host sees what the work before it wrote, and may overwrite what that read.
    #[inline]
    pub(crate) fn is_raised(self) -> bool {
        self.word.atomically(|word| word.load(Acquire)) == Some(self.value)
    }

    /// No queued work may be about to raise it.
    pub(crate) fn lower(self) {
        self.word.atomically(|word| word.store(0, Relaxed));
    }
}
