//! Locks, the clock, and ways to wait.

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

/// Waits by offering the core to other threads.
#[derive(Debug)]
pub struct Yield;

impl RelaxStrategy for Yield {
    fn relax() {
        #[cfg(test)]
        crate::schedules::switch();
        rustix::thread::sched_yield();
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

/// Paces a polling loop: it spins at first, then yields, and after a millisecond sleeps briefly.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    since: Duration,
}

impl Backoff {
    /// Long enough for the copies and the kernel of a small construct.
    const SPIN: Duration = Duration::from_micros(20);
    const AWAKE: Duration = Duration::from_millis(1);
    /// A thread that the driver puts to sleep can wake 0.4 ms late, which is 2% of this.
    const POLLING: Duration = Duration::from_millis(20);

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

    /// Pauses between two polls. Returns `true` once the wait is so long that the caller should
    /// switch to a blocking wait.
    pub fn pause(self) -> bool {
        #[cfg(test)]
        if crate::schedules::switch() {
            return false;
        }
        let waited = self.waited();
        if waited >= Self::AWAKE {
            nap(waited.min(Self::POLLING) / 32);
        } else if waited >= Self::SPIN {
            Yield::relax();
        }
        waited >= Self::POLLING
    }
}

fn nap(length: Duration) {
    #[cfg(test)]
    crate::schedules::switch();
    _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: length.subsec_nanos().into() });
}
