//! Shares out the time in which calls overlap, so that the rows of a profile add up to the run.

use std::time::{Duration, Instant};

/// While `n` calls are in progress, each is charged an `n`th of the time.
#[derive(Clone, Default)]
struct Clock {
    calls: u64,
    last_change: Option<Instant>,
    /// Nanoseconds that a call would have been charged by now, had it always been in progress.
    charge: u64,
    /// Nanoseconds in which any call was in progress.
    busy: u64,
}

impl Clock {
    /// Counts a call in or out, and gives the charge so far.
    fn change(&mut self, now: Instant, by: i64) -> u64 {
        // Threads can arrive here in another order than they read the time in.
        let then = self.last_change.unwrap_or(now);
        let passed = now.saturating_duration_since(then).as_nanos() as u64;
        if let Some(each) = passed.checked_div(self.calls) {
            (self.charge, self.busy) = (self.charge + each, self.busy + passed);
        }
        (self.calls, self.last_change) =
            (self.calls.saturating_add_signed(by), Some(now.max(then)));
        self.charge
    }
}

/// A clock for each device, and one for all.
#[derive(Default)]
pub struct Timeline {
    all: Clock,
    devices: Vec<Clock>,
}

impl Timeline {
    /// Gives what [`end`](Self::end) needs.
    pub fn begin(&mut self, device: usize, now: Instant) -> u64 {
        if device >= self.devices.len() {
            self.devices.resize(device + 1, Clock::default());
        }
        self.all.change(now, 1);
        self.devices[device].change(now, 1)
    }

    /// Gives the call's share of the time since it began.
    pub fn end(&mut self, device: usize, now: Instant, begun: u64) -> Duration {
        self.all.change(now, -1);
        Duration::from_nanos(self.devices[device].change(now, -1) - begun)
    }

    /// How long any call has been in progress.
    pub fn busy(&self) -> Duration {
        Duration::from_nanos(self.all.busy)
    }
}
