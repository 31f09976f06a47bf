//! What is counted for each region.

use std::time::Duration;

use oxload_core::device::activity::Work;

use super::launches::Launches;
use super::repeats::Repeats;
use crate::stopwatch::Lap;

#[derive(Clone, Default)]
pub struct Tally {
    pub calls: u64,
    pub is_on_gpu: bool,
    /// From the start of each call to its end, on the host.
    pub wall: Duration,
    /// The same, with the time in which calls overlap on a device shared among them.
    pub elapsed: Duration,
    pub bytes_up: u64,
    pub bytes_down: u64,
    pub repeats: Repeats,
    pub launches: Option<Launches>,
    /// How many calls were timed on the device.
    pub timed_calls: u64,
    /// How many calls those stand for, and their times by [`Work`], each multiplied to match.
    weight: u64,
    weighted: [Duration; 3],
}

/// Seconds on the device.
#[derive(Clone, Copy)]
pub struct DeviceTime {
    pub kernel: f64,
    pub transfer: f64,
}

impl DeviceTime {
    pub fn total(self) -> f64 {
        self.kernel + self.transfer
    }

    /// Cut to fit. The copies give way first, as a timed call makes small ones more slowly.
    pub fn cut_to(self, seconds: f64) -> Self {
        let kernel = self.kernel.min(seconds);
        Self { kernel, transfer: self.transfer.min(seconds - kernel) }
    }

    /// Scaled down to fit, if need be.
    pub fn within(self, seconds: f64) -> Self {
        let scale = if self.total() > seconds { seconds / self.total() } else { 1.0 };
        Self { kernel: (self.kernel * scale).min(seconds), transfer: self.transfer * scale }
    }
}

impl Tally {
    /// Adds the laps of a call that stands for `weight` calls.
    pub fn add_sample(&mut self, laps: &[Lap], weight: u32) {
        self.timed_calls += 1;
        self.weight += u64::from(weight);
        laps.iter().for_each(|lap| self.weighted[lap.work as usize] += lap.length * weight);
    }

    pub fn add_launches(&mut self, new: &Launches) {
        match &mut self.launches {
            Some(launches) => launches.merge(new),
            none => *none = Some(*new),
        }
    }

    /// Adds what another queue saw of the same region.
    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.is_on_gpu |= other.is_on_gpu;
        self.wall += other.wall;
        self.elapsed += other.elapsed;
        self.bytes_up += other.bytes_up;
        self.bytes_down += other.bytes_down;
        self.repeats.merge(&other.repeats);
        other.launches.inspect(|launches| self.add_launches(launches));
        self.timed_calls += other.timed_calls;
        self.weight += other.weight;
        self.weighted.iter_mut().zip(other.weighted).for_each(|(ours, theirs)| *ours += theirs);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes_up + self.bytes_down
    }

    /// The seconds of one kind of work in all calls, going by the timed ones.
    pub fn estimate(&self, work: Work) -> f64 {
        self.weighted[work as usize].as_secs_f64() * self.calls as f64 / self.weight.max(1) as f64
    }

    /// The estimate for all kinds, of which each call that overlaps others has its whole time.
    pub fn device_time(&self) -> DeviceTime {
        let [up, kernel, down] = Work::ALL.map(|work| self.estimate(work));
        DeviceTime { kernel, transfer: up + down }
    }
}
