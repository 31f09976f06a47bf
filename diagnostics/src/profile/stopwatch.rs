//! Times the pieces of work that one call gives to a stream.

use std::time::{Duration, Instant};

use oxload_core::Result;
use oxload_core::device::activity::Work;
use oxload_core::driver::cuda::Gpu;
use oxload_core::driver::{Event, Stream};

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
}

impl Stopwatch {
    pub fn reset(&mut self) {
        self.laps.clear();
    }

    /// Starts a lap, unless the last one is of the same kind and can go on.
    pub fn start(&mut self, gpu: Option<&Gpu>, stream: Stream, work: Work) -> Result<()> {
        if self.laps.last().is_some_and(|lap| lap.work == work) {
            return Ok(());
        }
        let index = self.laps.len();
        if let Some(gpu) = gpu {
            if index == self.timestamps.len() {
                self.timestamps.push([gpu.create_timed_event()?, gpu.create_timed_event()?]);
            }
            // SAFETY: the stream is that of an activity in progress, on the timestamp's GPU.
            unsafe { gpu.stamp(stream, self.timestamps[index][0]) }?;
        }
        self.laps.push(Lap { work, start: Instant::now(), length: Duration::ZERO });
        Ok(())
    }

    /// Moves the end of the last lap to here.
    pub fn stop(&mut self, gpu: Option<&Gpu>, stream: Stream) -> Result<()> {
        let Some(index) = self.laps.len().checked_sub(1) else { return Ok(()) };
        self.laps[index].length = self.laps[index].start.elapsed();
        // SAFETY: the stream is that of an activity in progress, on the timestamp's GPU.
        gpu.map_or(Ok(()), |gpu| unsafe { gpu.stamp(stream, self.timestamps[index][1]) })
    }

    /// The laps of a call that is over. One starts when it was queued or when the one before it
    /// ended, whichever is later, which needs no mapping between the two clocks.
    pub fn read(&mut self, gpu: Option<&Gpu>) -> Result<&[Lap]> {
        let Some(gpu) = gpu else { return Ok(&self.laps) };
        let mut busy_until = None;
        for (lap, &[start, end]) in self.laps.iter_mut().zip(&self.timestamps) {
            // SAFETY: both timestamps are of this GPU, which is never closed.
            lap.length = unsafe { gpu.time_between(start, end) }?;
            lap.start = lap.start.max(busy_until.unwrap_or(lap.start));
            busy_until = Some(lap.start + lap.length);
        }
        Ok(&self.laps)
    }
}
