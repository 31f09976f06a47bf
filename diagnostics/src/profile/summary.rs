//! Everything that was measured, put together at exit.

use std::collections::BTreeMap;
use std::time::Duration;

use oxload_core::device::activity::Work;

use super::account::{Account, Totals};
use super::label::Label;
use super::tally::{DeviceTime, Tally};
use super::waste::Finding;

pub struct Summary {
    pub account: Account,
    pub is_async: bool,
    /// The costliest first.
    pub regions: Vec<Region>,
}

/// One region, on all devices and queues.
pub struct Region {
    pub label: &'static Label,
    pub tally: Tally,
    /// Its device time, of which calls that overlap each have their whole.
    pub summed: DeviceTime,
    /// Its device time, of which calls that overlap each have their share.
    pub device: DeviceTime,
    pub waste: Vec<Finding>,
}

impl Summary {
    pub fn new(
        totals: Totals,
        tallies: BTreeMap<&'static Label, Tally>,
        findings: Vec<Finding>,
    ) -> Self {
        let mut waste = BTreeMap::<_, Vec<_>>::new();
        findings.into_iter().for_each(|it| waste.entry(it.region).or_default().push(it));
        let region = |(label, tally): (_, Tally)| {
            // Only under `--async` can a call's work outlast it.
            let limit =
                |time: Duration| if totals.is_async { totals.wall } else { time.as_secs_f64() };
            let summed = tally.device_time().cut_to(limit(tally.wall));
            let device = summed.within(limit(tally.elapsed));
            Region { label, tally, summed, device, waste: waste.remove(label).unwrap_or_default() }
        };
        let mut regions: Vec<_> = tallies.into_iter().map(region).collect();
        regions.sort_by(|a, b| b.summed.total().total_cmp(&a.summed.total()));
        Self { account: Account::new(totals, &regions), is_async: totals.is_async, regions }
    }
}

impl Region {
    pub fn elapsed(&self) -> f64 {
        self.tally.elapsed.as_secs_f64()
    }

    /// The rate of its uploads and of its downloads, in bytes per second, where they were timed.
    pub fn rates(&self) -> [Option<f64>; 2] {
        let share = self.device.transfer / self.tally.device_time().transfer;
        [(Work::Upload, self.tally.bytes_up), (Work::Download, self.tally.bytes_down)].map(
            |(work, bytes)| {
                Some(bytes as f64 / (self.tally.estimate(work) * share))
                    .filter(|rate| rate.is_normal())
            },
        )
    }
}
