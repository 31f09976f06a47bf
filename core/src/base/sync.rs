//! Locks, the clock, and ways to wait.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};
use spin::RelaxStrategy;

/// A lock for short work. Waiters yield, as its holder may be waiting for their core.
pub type Mutex<T> = spin::mutex::SpinMutex<T, Yield>;
/// A locked [`Mutex`].
pub type MutexGuard<'a, T> = spin::mutex::SpinMutexGuard<'a, T, Yield>;
/// As [`Mutex`], for data that is mostly read.
pub type RwLock<T> = spin::rwlock::RwLock<T, Yield>;
/// A lock for slow work, such as loading an image. Waiters sleep.
pub type SleepLock<T> = spin::mutex::SpinMutex<T, Nap>;
/// A value that is slow to make, and made once. Waiters sleep.
pub type Once<T> = spin::once::Once<T, Nap>;

/// A nap of this length lasts as long as the system's timer slack.
pub(crate) const BRIEFEST_NAP: Duration = Duration::from_micros(1);
/// The time, in microseconds, until which [`is_core_shared`].
static SHARED_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Whether a waiter has lately lost a time slice to a thread that computes. Waiters should then
/// nap, since a thread that wakes gets its core back.
pub(crate) fn is_core_shared(now: Duration) -> bool {
    now < Duration::from_micros(SHARED_UNTIL.load(Relaxed))
}

/// Notes that a waiter which did not sleep has been away for `length`.
pub(crate) fn note_absence(length: Duration) {
    const TIME_SLICE: Duration = Duration::from_micros(500);
    if length > TIME_SLICE {
        SHARED_UNTIL.store((now() + 64 * length.min(8 * TIME_SLICE)).as_micros() as u64, Relaxed);
    }
}

/// Waits by offering the core to other threads.
#[derive(Debug)]
pub struct Yield;

impl RelaxStrategy for Yield {
    fn relax() {
        #[cfg(test)]
        if crate::schedules::switch() {
            return;
        }
        let start = now();
        if is_core_shared(start) {
            return nap(BRIEFEST_NAP);
        }
        rustix::thread::sched_yield();
        note_absence(now().saturating_sub(start));
    }
}

/// Waits by sleeping briefly.
#[derive(Debug)]
pub struct Nap;

impl RelaxStrategy for Nap {
    fn relax() {
        nap(Duration::from_micros(50));
    }
}

/// The time on the monotonic clock.
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Paces a wait for another thread: it spins at first, then yields, and then sleeps briefly.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    since: Duration,
}

impl Backoff {
    /// Long enough for the copies and the kernel of a small construct.
    pub(crate) const SPIN: Duration = Duration::from_micros(20);
    /// A nap can end 0.1 ms late, which before this would be over 5% of the wait.
    pub(crate) const AWAKE: Duration = Duration::from_millis(2);

    /// Starts the clock.
    pub fn start() -> Self {
        Self { since: now() }
    }

    /// How long ago the clock started.
    pub fn waited(self) -> Duration {
        now().saturating_sub(self.since)
    }

    /// Whether the wait is still in its spin phase, too short to be worth a system call.
    pub fn is_spinning(self) -> bool {
        self.waited() < Self::SPIN
    }

    /// Pauses between two polls.
    pub fn pause(self) {
        #[cfg(test)]
        crate::schedules::switch();
        let waited = self.waited();
        if waited >= Self::AWAKE {
            nap(waited / 64);
        } else if waited >= Self::SPIN {
            Yield::relax();
        }
    }
}

/// Sleeps for `length`, or for 10 ms if that is less.
pub(crate) fn nap(length: Duration) {
    #[cfg(test)]
    crate::schedules::switch();
    let length = length.min(Duration::from_millis(10));
    _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: length.subsec_nanos().into() });
}
