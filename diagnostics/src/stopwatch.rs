//! Times the pieces of work that one call gives to a stream.
//!
//! The time between two CUDA events around a kernel is not the kernel's alone. It includes what an
//! event itself takes, and any time that the stream spent waiting for the launch call. Both are
//! measured and taken off, which leaves about what CUPTI reports.

use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{env, mem};

use oxload_core::Result;
use oxload_core::device::Device;
use oxload_core::device::activity::Work;
use oxload_core::driver::cuda::Gpu;
use oxload_core::driver::{Event, Stream};

/// The time between two events with nothing in between.
static EVENT_TIME: OnceLock<Duration> = OnceLock::new();
/// Whether a launch call lasts until its kernel has ended, and so tells nothing of its start.
static LAUNCHES_BLOCK: LazyLock<bool> =
    LazyLock::new(|| env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"));

/// A run of work of one kind.
#[derive(Clone, Copy)]
pub struct Lap {
    pub work: Work,
    pub start: Instant,
    pub length: Duration,
}

/// The host device works as it is called, so the host's clock times it. A GPU times itself.
#[derive(Default)]
pub struct Stopwatch {
    laps: Vec<Lap>,
    /// The start and the end of each lap on a GPU. They are kept for later calls.
    timestamps: Vec<[Event; 2]>,
    /// Set by a failure of the driver's, which is reported and leaves the call untimed.
    has_failed: bool,
    is_running: bool,
}

impl Stopwatch {
    pub fn reset(&mut self) {
        self.laps.clear();
        self.has_failed = false;
    }

    /// Starts a lap, unless the last one is of the same kind and can go on.
    pub fn start(&mut self, device: &Device, stream: Stream, work: Work) {
        self.is_running = true;
        if self.laps.last().is_some_and(|lap| lap.work == work) {
            return;
        }
        let index = self.laps.len();
        self.on_gpu(device, |this, gpu| {
            if index == this.timestamps.len() {
                this.timestamps.push([gpu.create_timed_event()?, gpu.create_timed_event()?]);
            }
            if work == Work::Kernel && EVENT_TIME.get().is_none() {
                _ = EVENT_TIME.set(time_events(gpu, stream, this.timestamps[index])?);
            }
            // SAFETY: the stream is that of an activity in progress, on the timestamp's GPU.
            unsafe { gpu.stamp(stream, this.timestamps[index][0]) }
        });
        self.laps.push(Lap { work, start: Instant::now(), length: Duration::ZERO });
    }

    /// Moves the end of the last lap to here, if that was started since the last stop.
    pub fn stop(&mut self, device: &Device, stream: Stream) {
        let was_running = mem::take(&mut self.is_running);
        let Some(index) = self.laps.len().checked_sub(1).filter(|_| was_running) else { return };
        self.laps[index].length = self.laps[index].start.elapsed();
        // SAFETY: the stream is that of an activity in progress, on the timestamp's GPU.
        self.on_gpu(device, |this, gpu| unsafe { gpu.stamp(stream, this.timestamps[index][1]) });
    }

    /// Waits for the laps, and gives them. One starts when it was queued or when the one before it
    /// ended, whichever is later, which needs no mapping between the two clocks.
    pub fn read(&mut self, device: &Device) -> Option<&[Lap]> {
        self.on_gpu(device, |this, gpu| {
            let mut busy_until = None;
            for (lap, &[start, end]) in this.laps.iter_mut().zip(&this.timestamps) {
                // SAFETY: both timestamps are of this GPU, which is never closed.
                let between = unsafe { gpu.time_between(start, end) }?;
                let (queued, start) =
                    (lap.start + lap.length, lap.start.max(busy_until.unwrap_or(lap.start)));
                lap.length = match lap.work {
                    Work::Kernel => kernel_time(between, queued.saturating_duration_since(start)),
                    _ => between,
                };
                lap.start = start + (between - lap.length);
                busy_until = Some(start + between);
            }
            Ok(())
        });
        (!self.has_failed).then_some(&self.laps)
    }

    fn on_gpu(&mut self, device: &Device, work: impl FnOnce(&mut Self, &Gpu) -> Result<()>) {
        if let Some(gpu) = device.gpu().filter(|_| !self.has_failed) {
            self.has_failed = device.ok_or_record(work(self, gpu)).is_none();
        }
    }
}

/// The least time of a few pairs of events.
fn time_events(gpu: &Gpu, stream: Stream, [start, end]: [Event; 2]) -> Result<Duration> {
    // SAFETY: the stream is that of an activity in progress, on the timestamps' GPU.
    (0..4).try_fold(Duration::MAX, |least, _| unsafe {
        gpu.stamp(stream, start)?;
        gpu.stamp(stream, end)?;
        Ok(least.min(gpu.time_between(start, end)?))
    })
}

/// The length of a kernel whose events lay `between` apart, and whose launch call returned `late`
/// after the stream had reached the first.
fn kernel_time(between: Duration, late: Duration) -> Duration {
    let event = EVENT_TIME.get().copied().unwrap_or_default();
    let late = if *LAUNCHES_BLOCK { Duration::ZERO } else { late };
    // The factors were fitted to CUPTI's times on an H100 and an H200, where an event takes 1.25 µs.
    let overhead = (late + event * 3 / 5).max(event * 3 / 2);
    between.saturating_sub(overhead).max(between.min(event / 2))
}
