//! What is counted for each region.

use std::time::Duration;

use oxload_core::device::activity::Work;

use super::repeats::Repeats;
use super::stopwatch::Lap;

#[derive(Clone, Default)]
pub struct Tally {
    pub calls: u64,
    /// From the start of each call to its end, on the host.
    pub wall: Duration,
    pub bytes_up: u64,
    pub bytes_down: u64,
    pub repeats: Repeats,
    /// How many calls were timed on the device.
    pub timed_calls: u64,
    /// How many calls those stand for, and their times, each multiplied to match.
    weight: u64,
    kernel: Duration,
    transfer: Duration,
}

impl Tally {
    /// Adds the laps of a call that stands for `weight` calls.
    pub fn add_sample(&mut self, laps: &[Lap], weight: u32) {
        self.timed_calls += 1;
        self.weight += u64::from(weight);
        for lap in laps {
            let total =
                if lap.work == Work::Kernel { &mut self.kernel } else { &mut self.transfer };
            *total += lap.length * weight;
        }
    }

    /// Adds what another queue saw of the same region.
    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.wall += other.wall;
        self.bytes_up += other.bytes_up;
        self.bytes_down += other.bytes_down;
        self.repeats.merge(&other.repeats);
        self.timed_calls += other.timed_calls;
        self.weight += other.weight;
        self.kernel += other.kernel;
        self.transfer += other.transfer;
    }

    pub fn kernel_time(&self) -> Duration {
        self.for_all_calls(self.kernel)
    }

    pub fn transfer_time(&self) -> Duration {
        self.for_all_calls(self.transfer)
    }

    fn for_all_calls(&self, weighted: Duration) -> Duration {
        weighted.mul_f64(self.calls as f64 / self.weight.max(1) as f64)
    }
}
