//! Large copies of pageable memory.
//!
//! The driver stages these on one thread, at a fifth of the host-device link's bandwidth. Here a
//! copy is split into *rounds*, each staged in one buffer of a pinned ring. A round is transferred
//! as a few *chunks*, one `cuMemcpy` each, while several threads fill or empty it in small
//! *pieces*.
//!
//! A GPU that shares the host's page tables needs no staging, and so gets none.

mod ring;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::time::Duration;

pub(super) use ring::RING_BYTES;
use ring::{Buffer, EVENTS, QUARTER, Ring};

use super::stage::{stage, unstage};
use crate::Result;
use crate::base::sync::{Backoff, Mutex, Once};
use crate::device::{Device, OwnedStream, Workers};
use crate::driver::{Backend, Stream, Transfer};

/// Below these sizes, a multi-threaded copy is slower than the driver's in some processes.
const SMALLEST_UPLOAD: usize = 768 << 10;
const SMALLEST_DOWNLOAD: usize = 512 << 10;
/// A copy gets one thread for each this many bytes.
const BYTES_PER_THREAD: usize = 128 << 10;
/// Each chunk costs a driver call, and leaves the link idle for a moment.
const SMALLEST_CHUNK: usize = 256 << 10;
/// A chunk arrives within this time. A thread that gave way sooner would hold up its piece.
const LONGEST_CHUNK: Duration = Duration::from_micros(300);
/// More threads add no bandwidth.
const MOST_THREADS: usize = 8;

/// One device's means of making large copies.
pub(crate) struct Bulk {
    /// Made on first need.
    ring: Mutex<Option<Ring>>,
    shares_page_tables: Once<bool>,
}

/// One copy.
struct Job<'a> {
    backend: &'a dyn Backend,
    workers: &'a dyn Workers,
    threads: usize,
    stream: Stream,
    whole: Transfer,
    piece: usize,
}

/// A part of a copy, and its buffer in the ring.
#[derive(Clone, Copy)]
struct Round {
    part: Transfer,
    buffer: Buffer,
    /// The chunk size in bytes: a multiple of the piece size.
    chunk: usize,
}

impl Bulk {
    pub(crate) const fn new() -> Self {
        Self { ring: Mutex::new(None), shares_page_tables: Once::new() }
    }

    /// The threads that stage the device's large copies, unless those are left to the driver.
    fn workers(device: &Device) -> Option<&'static dyn Workers> {
        let ask = || {
            let gpu = device.gpu().filter(|gpu| gpu.properties().reaches_host_memory)?;
            device.ok_or_record(gpu.cuda().shares_page_tables(gpu.device()))
        };
        let is_direct = device.bulk().shares_page_tables.call_once(|| ask() == Some(true));
        device.services().workers.filter(|_| !is_direct)
    }

    /// How many threads would share a copy of this size. Below two, leave the copy to the driver.
    pub(crate) fn threads_for(device: &Device, transfer: Transfer) -> usize {
        let smallest = if transfer.is_download { SMALLEST_DOWNLOAD } else { SMALLEST_UPLOAD };
        let bytes = transfer.host.bytes();
        let workers = (bytes >= smallest).then(|| Self::workers(device)).flatten();
        workers.map_or(1, |workers| workers.count().min(MOST_THREADS).min(bytes / BYTES_PER_THREAD))
    }

    /// Copies `whole` in `stream`. The host range has been read or written when this returns, but
    /// an upload may still be in flight. Returns `false`, having done nothing, if another thread is
    /// using the ring or it cannot be allocated. `comes_back` says that an upload's range is writable,
    /// and likely to be written by a download later.
    pub(crate) fn copy(
        &self,
        device: &Device,
        stream: &OwnedStream<'_>,
        whole: Transfer,
        comes_back: bool,
    ) -> Result<bool> {
        let (Some(workers), Some(mut ring)) = (Self::workers(device), self.ring.try_lock()) else {
            return Ok(false);
        };
        if ring.is_none() {
            *ring = Ring::new(device)?;
        }
        let Some(ring) = ring.as_mut() else { return Ok(false) };
        let job = Job {
            backend: device.backend(),
            workers,
            threads: Self::threads_for(device, whole),
            stream: stream.handle(),
            whole,
            // Small pieces let the first transfer start sooner, and large ones are read faster.
            piece: if whole.host.bytes() < QUARTER { 64 << 10 } else { 128 << 10 },
        };
        let copied =
            if whole.is_download { job.download(ring) } else { job.upload(ring, comes_back) };
        // After a failure, queued copies may have no event after them, so wait before reuse.
        copied.inspect_err(|_| _ = stream.wait()).map(|()| true)
    }

    /// Makes the ring now, if large copies would use it.
    pub(super) fn open(&self, device: &Device) {
        if let Some(mut ring) =
            self.ring.try_lock().filter(|ring| ring.is_none() && Self::workers(device).is_some())
        {
            *ring = device.ok_or_record(Ring::new(device)).flatten();
        }
    }

    /// Frees the ring, unless it is in use.
    pub(super) fn close(&self, device: &Device) {
        if let Some(ring) = self.ring.try_lock().and_then(|mut ring| ring.take()) {
            ring.close(device);
        }
    }
}

impl Round {
    fn bytes(self) -> usize {
        self.part.host.bytes()
    }

    /// The transfer of one chunk between the buffer and the device.
    fn chunk(self, index: usize) -> Transfer {
        Transfer { host: self.buffer.range, ..self.part }.part(index * self.chunk, self.chunk)
    }
}

impl Job<'_> {
    fn rounds(&self) -> impl Iterator<Item = Transfer> {
        (0..self.whole.host.bytes()).step_by(QUARTER).map(|offset| self.whole.part(offset, QUARTER))
    }

    fn begin(&self, ring: &mut Ring, part: Transfer) -> Result<Round> {
        let bytes = part.host.bytes();
        let chunk = bytes.div_ceil(EVENTS).max(SMALLEST_CHUNK).next_multiple_of(self.piece);
        Ok(Round { part, buffer: ring.take(self.backend, self.stream, bytes)?, chunk })
    }

    /// Has the threads call `work` with the offset of each piece, in order. A thread stops at its
    /// first failure.
    fn share(&self, round: Round, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let (claimed, outcome) = (AtomicUsize::new(0), Mutex::new(Ok(())));
        self.workers.run(self.threads, &|| {
            let offsets = core::iter::repeat_with(|| claimed.fetch_add(self.piece, Relaxed));
            if let Err(error) =
                offsets.take_while(|&offset| offset < round.bytes()).try_for_each(&work)
            {
                *outcome.lock() = Err(error);
            }
        });
        outcome.into_inner()
    }

    /// Whichever thread completes a chunk sends it.
    fn upload(&self, ring: &mut Ring, comes_back: bool) -> Result<()> {
        for part in self.rounds() {
            let round = self.begin(ring, part)?;
            // Reading untouched pages would make them copy-on-write, which is far slower to undo.
            let faults_in = comes_back && part.host.seems_untouched();
            let filled = [const { AtomicUsize::new(0) }; EVENTS];
            self.share(round, |offset| {
                let (piece, index) = (part.host.part(offset, self.piece), offset / round.chunk);
                if faults_in {
                    piece.fault_in();
                }
                stage(round.buffer.range.part(offset, self.piece), piece, self.whole.host.bytes());
                let filled = filled[index].fetch_add(piece.bytes(), AcqRel) + piece.bytes();
                let chunk = Some(round.chunk(index)).filter(|chunk| filled == chunk.host.bytes());
                chunk.map_or(Ok(()), |chunk| self.backend.transfer(self.stream, chunk))
            })?;
            self.backend.record_event(self.stream, round.buffer.events[0])?;
        }
        Ok(())
    }

    /// Queues each round's transfers before it empties the previous round, so that they overlap.
    fn download(&self, ring: &mut Ring) -> Result<()> {
        let mut earlier = None;
        for part in self.rounds() {
            let round = self.begin(ring, part)?;
            for index in 0..round.bytes().div_ceil(round.chunk) {
                self.backend.transfer(self.stream, round.chunk(index))?;
                self.backend.record_event(self.stream, round.buffer.events[index])?;
            }
            earlier.replace(round).map_or(Ok(()), |round| self.empty(round))?;
        }
        earlier.map_or(Ok(()), |round| self.empty(round))
    }

    /// Copies each piece of a round out of the buffer, once its chunk has arrived.
    fn empty(&self, round: Round) -> Result<()> {
        round.part.host.unshare();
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
                } else if backoff.waited() > LONGEST_CHUNK {
                    backoff.pause();
                }
            }
            let piece = round.part.host.part(offset, self.piece);
            unstage(round.buffer.range.part(offset, self.piece), piece, self.whole.host.bytes());
            Ok(())
        })
    }
}
