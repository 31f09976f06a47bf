//! Large copies of memory that is not pinned.
//!
//! The driver stages these on one thread, at a fifth of the link's speed. Here several threads
//! each take the next chunk, and fill or empty one pinned buffer while the device works on another.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Staging, stage};
use crate::backend::{Direction, Span};
use crate::device::{Channel, Device};
use crate::sync::Mutex;
use crate::{Error, Result};

/// Below this, waking other threads costs more than it saves.
const SMALLEST_COPY: usize = 512 << 10;
const SMALLEST_CHUNK: usize = 128 << 10;
const LARGEST_CHUNK: usize = 2 << 20;
/// A pipe's chunks take turns in a ring that is larger than a core's cache, as the device is slow
/// to use lines that are still there.
const RING: usize = 2 * LARGEST_CHUNK;
/// More do not make the link faster.
const MOST_THREADS: usize = 8;

/// One thread's ring, with a stream for each of its two chunks in flight.
struct Pipe {
    staging: Staging,
    /// Where in the ring the last chunk ended.
    cursor: AtomicUsize,
    channels: [Channel; 2],
}

/// One device's pipes, made on first need.
pub(crate) struct Bulk(Mutex<heapless::Vec<Pipe, MOST_THREADS>>);

/// One copy, as the threads that share it see it.
struct Job<'a> {
    device: &'a Device,
    direction: Direction,
    whole: Span,
    chunk: usize,
    claimed: AtomicUsize,
}

impl Bulk {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(heapless::Vec::new()))
    }

    /// How many threads would share a copy of this size. Below two, the driver does as well.
    pub(crate) fn threads_for(device: &Device, bytes: usize) -> usize {
        let workers = device.services().workers.filter(|_| bytes >= SMALLEST_COPY);
        workers.map_or(1, |workers| workers.count().min(MOST_THREADS).min(bytes / SMALLEST_CHUNK))
    }

    /// Copies `whole` and waits for it. Returns `false`, having done nothing, if another thread
    /// has the pipes or too few can be made.
    ///
    /// # Safety
    ///
    /// As for [`Backend::copy`](crate::backend::Backend::copy), with no queued work using it.
    pub(crate) unsafe fn copy(
        &self,
        device: &Device,
        direction: Direction,
        whole: Span,
    ) -> Result<bool> {
        let (Some(workers), Some(mut pipes)) = (device.services().workers, self.0.try_lock())
        else {
            return Ok(false);
        };
        let wanted = Self::threads_for(device, whole.bytes);
        while pipes.len() < wanted
            && let Some(pipe) = Pipe::new(device)?
        {
            _ = pipes.push(pipe);
        }
        let (pipes, threads) = (&pipes[..], pipes.len().min(wanted));
        if threads < 2 {
            return Ok(false);
        }

        // A power of two divides the ring evenly.
        let chunk = (1 << (whole.bytes / threads / 2).ilog2()).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        let job = Job { device, direction, whole, chunk, claimed: AtomicUsize::new(0) };
        let failure = Mutex::new(None::<Error>);
        workers.run(threads, &|thread| {
            // SAFETY: the caller vouches for the copy, and each thread has a pipe to itself.
            if let Err(error) = unsafe { job.work(&pipes[thread]) } {
                failure.lock().get_or_insert(error);
                // No copy may outlive this call.
                pipes[thread]
                    .channels
                    .iter()
                    .for_each(|channel| _ = channel.wait(device.backend()));
            }
        });
        failure.into_inner().map_or(Ok(true), Err)
    }

    /// Frees the pipes, unless they are in use.
    pub(crate) fn close(&self, device: &Device) {
        let Some(mut pipes) = self.0.try_lock() else { return };
        while let Some(Pipe { staging, channels, .. }) = pipes.pop() {
            // SAFETY: every job waits for its pipes, and nothing else knows of them.
            unsafe {
                channels.iter().for_each(|channel| channel.close(device));
                staging.free(device);
            }
        }
    }
}

impl Pipe {
    fn new(device: &Device) -> Result<Option<Self>> {
        let channels = [Channel::open(device)?, Channel::open(device)?];
        let Some(staging) = Staging::pinned(device, RING) else {
            // SAFETY: they were never used.
            channels.iter().for_each(|channel| unsafe { channel.close(device) });
            return Ok(None);
        };
        Ok(Some(Self { staging, cursor: AtomicUsize::new(0), channels }))
    }

    /// A buffer of `bytes`, a power of two, that does not overlap the last of that size.
    fn next_buffer(&self, bytes: usize) -> usize {
        let offset = self.cursor.load(Relaxed).next_multiple_of(bytes) % RING;
        self.cursor.store(offset + bytes, Relaxed);
        self.staging.address() + offset
    }
}

impl Job<'_> {
    fn claim(&self) -> Option<Span> {
        let offset = self.claimed.fetch_add(self.chunk, Relaxed);
        let Span { to, from, bytes } = self.whole;
        (offset < bytes).then(|| Span {
            to: to + offset,
            from: from + offset,
            bytes: self.chunk.min(bytes - offset),
        })
    }

    /// Takes chunks until none is left, and waits for them.
    ///
    /// # Safety
    ///
    /// As for [`Bulk::copy`]; and no other thread may be using `pipe`.
    unsafe fn work(&self, pipe: &Pipe) -> Result<()> {
        let (backend, direction) = (self.device.backend(), self.direction);
        let mut in_flight = [None::<(Span, usize)>; 2];
        for side in [0, 1].into_iter().cycle() {
            let channel = &pipe.channels[side];
            if let Some((chunk, buffer)) = in_flight[side].take() {
                channel.wait(backend)?;
                if direction == Direction::Down {
                    // SAFETY: the device has filled the buffer, and the chunk is this thread's.
                    unsafe { Span { from: buffer, ..chunk }.copy_here() };
                }
            }
            in_flight[side] = self.claim().map(|chunk| (chunk, pipe.next_buffer(self.chunk)));
            let over_the_link = match (in_flight[side], direction) {
                (None, _) if in_flight[1 - side].is_none() => break,
                (None, _) => continue,
                (Some((chunk, buffer)), Direction::Down) => Span { to: buffer, ..chunk },
                (Some((chunk, buffer)), _) => {
                    // SAFETY: the device has done with the buffer, and the chunk is this thread's.
                    unsafe { stage(Span { to: buffer, ..chunk }, self.whole.bytes) };
                    Span { from: buffer, ..chunk }
                }
            };
            // SAFETY: the buffer is left alone until the wait above.
            unsafe { backend.copy(channel.stream(), direction, over_the_link) }?;
        }
        Ok(())
    }
}
