//! Large copies of pageable memory.
//!
//! The driver stages these on one thread, at a fifth of the host-device link's bandwidth. Here a
//! copy is split into *rounds*, each staged in one buffer of a pinned ring. A round is transferred
//! as a few *chunks*, one `cuMemcpy` each, while several threads fill or empty it in small
//! *pieces*.

#![allow(unsafe_code, reason = "it copies the program's memory through a pinned ring")]

mod ring;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(super) use ring::RING_BYTES;
use ring::{Buffer, EVENTS, QUARTER, Ring};

use super::stage::{stage, unstage};
use crate::Result;
use crate::base::sync::{Backoff, Mutex};
use crate::device::{Device, OwnedStream, Workers};
use crate::driver::{Backend, Direction, Span, Stream};

/// Below these sizes, a multi-threaded copy is slower than the driver's in some processes.
const SMALLEST_UPLOAD: usize = 768 << 10;
const SMALLEST_DOWNLOAD: usize = 512 << 10;
/// A copy gets one thread for each this many bytes.
const BYTES_PER_THREAD: usize = 128 << 10;
/// Each chunk costs a driver call, and leaves the link idle for a moment.
const SMALLEST_CHUNK: usize = 256 << 10;
/// More threads add no bandwidth.
const MOST_THREADS: usize = 8;

/// One device's ring, made on first need.
pub(crate) struct Bulk(Mutex<Option<Ring>>);

/// One copy.
struct Job<'a> {
    backend: &'a dyn Backend,
    workers: &'a dyn Workers,
    threads: usize,
    stream: Stream,
    whole: Span,
    piece: usize,
}

/// A part of a copy, and its buffer in the ring.
#[derive(Clone, Copy)]
struct Round {
    span: Span,
    buffer: Buffer,
    /// The chunk size in bytes: a multiple of the piece size.
    chunk: usize,
}

impl Bulk {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// How many threads would share a copy of this size. Below two, leave the copy to the driver.
    pub(crate) fn threads_for(device: &Device, direction: Direction, bytes: usize) -> usize {
        let smallest =
            if direction == Direction::Down { SMALLEST_DOWNLOAD } else { SMALLEST_UPLOAD };
        let workers = device.services().workers.filter(|_| bytes >= smallest);
        workers.map_or(1, |workers| workers.count().min(MOST_THREADS).min(bytes / BYTES_PER_THREAD))
    }

    /// Copies `whole` in `stream`. The host range has been read or written when this returns, but
    /// an upload may still be in flight. Returns `false`, having done nothing, if another thread is
    /// using the ring or it cannot be allocated.
    ///
    /// # Safety
    ///
    /// As for [`Backend::copy`].
    pub(crate) unsafe fn copy(
        &self,
        device: &Device,
        stream: &OwnedStream<'_>,
        direction: Direction,
        whole: Span,
    ) -> Result<bool> {
        let (Some(workers), Some(mut ring)) = (device.services().workers, self.0.try_lock()) else {
            return Ok(false);
        };
        if ring.is_none() {
            *ring = Ring::new(device.factory)?;
        }
        let Some(ring) = ring.as_mut() else { return Ok(false) };
        let job = Job {
            backend: device.backend(),
            workers,
            threads: Self::threads_for(device, direction, whole.bytes),
            stream: stream.handle(),
            whole,
            // Small pieces let the first transfer start sooner, and large ones are read faster.
            piece: if whole.bytes < QUARTER { 64 << 10 } else { 128 << 10 },
        };
        // SAFETY: `whole` is valid for `Backend::copy` in this direction.
        let copied = unsafe {
            if direction == Direction::Down { job.download(ring) } else { job.upload(ring) }
        };
        // After a failure, queued copies may have no event after them, so wait before reuse.
        copied.inspect_err(|_| _ = stream.wait()).map(|()| true)
    }

    /// Frees the ring, unless it is in use.
    pub(crate) fn close(&self) {
        drop(self.0.try_lock().and_then(|mut ring| ring.take()));
    }
}

impl Round {
    fn chunks(self) -> usize {
        self.span.bytes.div_ceil(self.chunk)
    }

    /// From the copy's source to the buffer.
    fn first_leg(self) -> Span {
        Span { to: self.buffer.address, ..self.span }
    }

    /// From the buffer to the copy's destination.
    fn second_leg(self) -> Span {
        Span { from: self.buffer.address, ..self.span }
    }
}

impl Job<'_> {
    fn rounds(&self) -> impl Iterator<Item = Span> {
        (0..self.whole.bytes).step_by(QUARTER).map(|offset| self.whole.part(offset, QUARTER))
    }

    fn begin(&self, ring: &mut Ring, span: Span) -> Result<Round> {
        let chunk = span.bytes.div_ceil(EVENTS).max(SMALLEST_CHUNK).next_multiple_of(self.piece);
        Ok(Round { span, buffer: ring.take(self.backend, self.stream, span.bytes)?, chunk })
    }

    /// Has the threads call `work` with the offset of each piece, in order. A thread stops at its
    /// first failure.
    fn share(&self, round: Round, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let (claimed, outcome) = (AtomicUsize::new(0), Mutex::new(Ok(())));
        self.workers.run(self.threads, &|| {
            let offsets = core::iter::repeat_with(|| claimed.fetch_add(self.piece, Relaxed));
            if let Err(error) =
                offsets.take_while(|&offset| offset < round.span.bytes).try_for_each(&work)
            {
                *outcome.lock() = Err(error);
            }
        });
        outcome.into_inner()
    }

    /// Whichever thread completes a chunk sends it.
    ///
    /// # Safety
    ///
    /// As for [`Bulk::copy`].
    unsafe fn upload(&self, ring: &mut Ring) -> Result<()> {
        for span in self.rounds() {
            let round = self.begin(ring, span)?;
            let filled = [const { AtomicUsize::new(0) }; EVENTS];
            self.share(round, |offset| {
                let (piece, index) =
                    (round.first_leg().part(offset, self.piece), offset / round.chunk);
                let chunk = round.second_leg().part(index * round.chunk, round.chunk);
                // SAFETY: the source is readable, only this thread has this piece, and no queued
                // copy uses that part of the buffer.
                unsafe { stage(piece, self.whole.bytes) };
                if filled[index].fetch_add(piece.bytes, AcqRel) + piece.bytes < chunk.bytes {
                    return Ok(());
                }
                // SAFETY: the chunk is filled, and is not reused until the event below completes.
                unsafe { self.backend.copy(self.stream, Direction::Up, chunk) }
            })?;
            self.backend.record_event(self.stream, round.buffer.events[0])?;
        }
        Ok(())
    }

    /// Queues each round's transfers before it empties the previous round, so that they overlap.
    ///
    /// # Safety
    ///
    /// As for [`Bulk::copy`].
    unsafe fn download(&self, ring: &mut Ring) -> Result<()> {
        let mut earlier = None;
        for span in self.rounds() {
            let round = self.begin(ring, span)?;
            for index in 0..round.chunks() {
                let chunk = round.first_leg().part(index * round.chunk, round.chunk);
                // SAFETY: the chunk is not read or reused until its event has completed.
                unsafe { self.backend.copy(self.stream, Direction::Down, chunk) }?;
                self.backend.record_event(self.stream, round.buffer.events[index])?;
            }
            // SAFETY: the earlier round's chunks are queued, and its destination is writable.
            earlier.replace(round).map_or(Ok(()), |round| unsafe { self.empty(round) })?;
        }
        // SAFETY: as above.
        earlier.map_or(Ok(()), |round| unsafe { self.empty(round) })
    }

    /// # Safety
    ///
    /// The round's destination must be valid, and its chunks be queued.
    unsafe fn empty(&self, round: Round) -> Result<()> {
        // One thread at a time calls `cuEventQuery`, to avoid contention on the driver's lock.
        let (landed, asking) = (AtomicUsize::new(0), Mutex::new(()));
        self.share(round, |offset| {
            let (wanted, backoff) = (offset / round.chunk, Backoff::start());
            while landed.load(Acquire) <= wanted {
                let event = round.buffer.events[wanted];
                if asking
                    .try_lock()
                    .map_or(Ok(false), |_asking| self.backend.is_event_done(event))?
                {
                    landed.fetch_max(wanted + 1, Release);
                } else {
                    backoff.pause();
                }
            }
            // SAFETY: the chunk has arrived, only this thread has this piece, and its destination
            // is writable.
            unsafe { unstage(round.second_leg().part(offset, self.piece), self.whole.bytes) };
            Ok(())
        })
    }
}
