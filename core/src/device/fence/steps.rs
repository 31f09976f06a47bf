//! How far a queue's steps have come, readable with no lock. `tests/orderings` checks it under loom.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The last step to have reached each state. The first step is 1.
#[derive(Default)]
pub(super) struct Steps {
    published: AtomicU64,
    done: AtomicU64,
    failed: AtomicU64,
    announced: AtomicU64,
}

/// What a follower of a published step must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    /// Nothing: the step has failed.
    Failure,
    /// The flag that its uploads raise, or else its end, after which the flag may be lowered again.
    Flag,
    /// Its end.
    End,
}

impl Steps {
    pub(super) fn last_published(&self) -> u64 {
        self.published.load(Acquire)
    }

    #[inline]
    pub(super) fn is_done(&self, step: u64) -> bool {
        self.done.load(Acquire) >= step
    }

    /// Notes that `step` was seen to end on the device.
    pub(super) fn set_done(&self, step: u64) {
        self.done.fetch_max(step, Release);
    }

    /// `None` until `step` is published.
    pub(super) fn awaited(&self, step: u64) -> Option<Awaited> {
        (self.last_published() >= step).then(|| {
            if self.failed.load(Relaxed) == step {
                Awaited::Failure
            } else if self.announced.load(Acquire) == step {
                Awaited::Flag
            } else {
                // A later step is announced only once this one has ended, which the caller now sees.
                Awaited::End
            }
        })
    }

    // Only the owning queue calls the methods below.

    #[inline]
    pub(super) fn next(&self) -> u64 {
        self.published.load(Relaxed) + 1
    }

    #[inline]
    pub(super) fn announce(&self) {
        self.announced.store(self.next(), Release);
    }

    #[inline]
    pub(super) fn publish(&self) -> u64 {
        let step = self.next();
        self.published.store(step, Release);
        step
    }

    pub(super) fn publish_failure(&self) {
        self.failed.store(self.next(), Relaxed);
        self.publish();
    }

    #[inline]
    pub(super) fn finish(&self) {
        self.done.store(self.published.load(Relaxed), Release);
    }
}
