//! Where a run's time went.

use super::summary::Region;
use super::tally::DeviceTime;

/// Seconds that add up to `wall`.
pub struct Account {
    pub wall: f64,
    pub start_up: f64,
    pub device: DeviceTime,
    /// In constructs, with neither a kernel nor a copy to show for it.
    pub waiting: f64,
    pub host: f64,
    pub shut_down: f64,
}

/// What was measured of a whole run, in seconds.
#[derive(Clone, Copy)]
pub struct Totals {
    /// Until the program had ended, and so without `shut_down`.
    pub wall: f64,
    pub start_up: f64,
    pub shut_down: f64,
    /// How long any construct was in progress.
    pub busy: f64,
    pub is_async: bool,
}

impl Account {
    /// Time in which the host and a device both work counts for the device, and devices that work
    /// at once share theirs.
    pub fn new(
        Totals { wall, start_up, shut_down, busy, is_async }: Totals,
        regions: &[Region],
    ) -> Self {
        let sum = |of: fn(&Region) -> f64| regions.iter().map(of).fold(0.0, |sum, it| sum + it);
        // One thread can be in a construct while another opens a device.
        let start_up = start_up.min(wall - busy).max(0.0);
        let device = DeviceTime {
            kernel: sum(|it| it.device.kernel),
            transfer: sum(|it| it.device.transfer),
        };
        let room = if is_async {
            wall - start_up
        } else {
            device.total() * busy / sum(Region::elapsed).max(busy).max(f64::MIN_POSITIVE)
        };
        let device = device.within(room);
        let waiting = (busy - device.total()).max(0.0);
        let host = (wall - start_up - device.total() - waiting).max(0.0);
        Self { wall: wall + shut_down, start_up, device, waiting, host, shut_down }
    }
}
