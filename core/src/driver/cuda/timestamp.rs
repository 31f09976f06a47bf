//! Timing GPU work with CUDA events.

use core::ptr;
use core::time::Duration;

use super::{Gpu, call};
use crate::driver::Stream;
use crate::{Result, Step};

/// A CUDA event with timing enabled. It lives as long as the GPU's context.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp(usize);

impl Gpu {
    /// Makes a timestamp, for use with this GPU.
    pub fn create_timestamp(&self) -> Result<Timestamp> {
        let mut event = ptr::null_mut();
        // SAFETY: the result is writable.
        self.current(|| unsafe {
            call!(self.cuda, Step::Stream, cuEventCreate(&raw mut event, 0))
        })?;
        Ok(Timestamp(event as usize))
    }

    /// Records `timestamp` after the work that is now in `stream`.
    ///
    /// # Safety
    ///
    /// Both must be of this GPU, and the stream must be live.
    pub unsafe fn stamp(&self, stream: Stream, timestamp: Timestamp) -> Result<()> {
        // SAFETY: both handles are live.
        self.current(|| unsafe {
            call!(self.cuda, Step::Time, cuEventRecord(timestamp.0 as _, stream.as_raw()))
        })
    }

    /// Waits for `end`, and returns the time from `start` to it.
    ///
    /// # Safety
    ///
    /// Both must be of this GPU.
    pub unsafe fn time_between(&self, start: Timestamp, end: Timestamp) -> Result<Duration> {
        let (mut milliseconds, start, end) = (0.0, start.0 as _, end.0 as _);
        // SAFETY: both handles are live, and the result is writable.
        self.current(|| unsafe {
            call!(self.cuda, Step::Time, cuEventSynchronize(end))?;
            call!(self.cuda, Step::Time, cuEventElapsedTime(&raw mut milliseconds, start, end))
        })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}
