//! The time that goes on starting the driver, opening devices and loading images.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

static NANOSECONDS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static OPENING: Cell<Option<StartUp>> = const { Cell::new(None) };
}

/// A stretch of start-up. Stretches may nest and overlap, and their common time counts once.
#[derive(Clone, Copy)]
#[must_use]
pub struct StartUp {
    start: Instant,
    nanoseconds_before: u64,
}

impl StartUp {
    /// Begins one.
    pub fn begin() -> Self {
        Self { start: Instant::now(), nanoseconds_before: NANOSECONDS.load(Relaxed) }
    }

    /// Ends it.
    pub fn end(self) {
        let length = self.start.elapsed().as_nanos() as u64;
        NANOSECONDS.fetch_max(self.nanoseconds_before + length, Relaxed);
    }

    pub(super) fn total() -> Duration {
        Duration::from_nanos(NANOSECONDS.load(Relaxed))
    }

    /// Begins the one in which this thread opens a device and loads its images.
    pub fn opening_device() {
        OPENING.set(Some(Self::begin()));
    }

    /// Ends that one, if there is one.
    pub fn images_loaded() {
        OPENING.take().into_iter().for_each(Self::end);
    }
}
