//! One stream and its staging buffers: copies and launches run in order, and one wait covers all.

mod chain;
mod environment;
mod host_side;
mod launch;
mod parameters;
mod pool;
mod strided;
mod transfer;
mod wait;

use core::hash::BuildHasher;
use core::time::Duration;

use environment::Environment;
pub use environment::Fallback;
pub(crate) use host_side::CopyLabel;
pub use launch::Call;
pub use pool::{Lease, QueuePool};
use rustc_hash::FxBuildHasher;
pub(crate) use strided::FEWEST_STRIDED_ROWS;
pub(crate) use transfer::always_packed;

use crate::base::HostRange;
use crate::base::journal::Argument;
use crate::base::pages::CheckedRanges;
use crate::base::storage::{Box, List};
use crate::device::activity::QueueId;
use crate::device::{Batch, Device, Fence, Progress, RpcServer, SERVES_OPENMP};
use crate::driver::{Chain, Stream};
use crate::{Result, Text};

/// A stream with staging buffers, used by one thread at a time.
///
/// Small copies are collected in a staging buffer and sent together. No work is guaranteed to be
/// complete until [`wait`](Self::wait) returns. Keep and reuse queues: a device never reuses the
/// stream of a dropped one.
///
/// A queue's work is divided into numbered *steps*. [`publish`](Self::publish) ends a step by
/// submitting its work to the stream, and a [`Fence`] names a step for other queues to wait for.
pub struct Queue<'d> {
    device: &'d Device,
    progress: &'d Progress,
    uploads: Batch<'d>,
    downloads: Batch<'d>,
    /// Each small download's destination, and its staged copy that goes there after the wait.
    staged_downloads: List<(HostRange, HostRange)>,
    arguments: List<Argument>,
    argument_addresses: List<usize>,
    /// The launches that are not yet submitted.
    chain: Chain,
    environment: Option<Environment<'d>>,
    checked_ranges: Option<Box<CheckedRanges>>,
    pub(crate) label: CopyLabel,
    state: StreamState,
    /// The value of the flag that ends a wait. It is `None` if the device cannot write one.
    done_value: Option<u32>,
    /// Whether another queue may need the current step's uploads.
    is_awaited: bool,
    /// Whether its constructs may return before their work has ended.
    runs_ahead: bool,
    /// Whether a copy since the last wait went to or from the program's own memory.
    borrows_host: bool,
    /// Whether a kernel of ours since the last wait writes one of the flags.
    writes_flags: bool,
    /// A hash of the work since the last wait, by which its length is predicted.
    signature: u64,
    /// How many kernels were launched since the last wait, and the name of the last.
    launches: usize,
    last_kernel: Text,
    /// The journal's serial of the last launch that was submitted since the last wait.
    last_sent: Option<u64>,
    /// Whether a kernel launched since the last wait may call `printf`.
    has_output: bool,
    /// The GPU libc's RPC server, kept polling while this queue's kernels may call it.
    rpc_server: Option<&'static dyn RpcServer>,
    /// When the first kernel since the last wait was launched, if a wait on this device could
    /// return without reporting a kernel's fault.
    watched_since: Option<Duration>,
}

/// What was submitted to a queue's stream since the last wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamState {
    Idle,
    Busy,
    /// Work that ends with an unpacked copy. That is either long or already complete, so a
    /// flag would not shorten the wait.
    LongCopy,
    /// Work that ends by raising the flag that ends a wait.
    Signalled,
}

impl<'d> Queue<'d> {
    /// Opens a queue. Its staging buffers are made when it first needs them.
    pub(crate) fn new(device: &'d Device) -> Result<Self> {
        let (heap, items) = (device.services().heap, device.services().capacities.items);
        Ok(Self {
            device,
            uploads: Batch::for_uploads(device)?,
            downloads: Batch::for_downloads(device)?,
            staged_downloads: List::new(heap, items.max(1))?,
            arguments: List::new(heap, items + 1)?,
            argument_addresses: List::new(heap, 0)?,
            chain: Chain::new(heap, if heap.grows() { 4 * items } else { 0 })?,
            progress: device.add_queue()?,
            environment: None,
            checked_ranges: (SERVES_OPENMP && device.services().settings.checks_host_ranges)
                .then(|| heap.boxed(CheckedRanges::new()))
                .transpose()?,
            label: CopyLabel::default(),
            state: StreamState::Idle,
            done_value: Some(0),
            is_awaited: false,
            runs_ahead: false,
            borrows_host: false,
            writes_flags: false,
            signature: 0,
            launches: 0,
            last_kernel: Text::NONE,
            last_sent: None,
            has_output: false,
            rpc_server: None,
            watched_since: None,
        })
    }

    /// Allocates the pinned staging buffers and the flags now, and not on first use.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        self.progress.flags(self.device);
        self.uploads.buffer().and(self.downloads.buffer()).map(drop)
    }

    /// Allocates the pinned upload staging buffer now, and not on first use.
    #[inline]
    pub(crate) fn prepare_uploads(&mut self) -> Result<()> {
        self.uploads.buffer().map(drop)
    }

    /// Submits later work to `stream`, or with `None` to the queue's own stream again.
    /// The queue must be idle.
    pub(crate) fn use_stream(&mut self, stream: Option<Stream>) {
        self.progress.use_stream(stream);
    }

    /// Its device.
    pub fn device(&self) -> &'d Device {
        self.device
    }

    /// The id that identifies this queue to a listener.
    pub fn id(&self) -> QueueId {
        self.progress.id()
    }

    /// Submits the staged copies and returns the stream, so that the caller can add work after
    /// them.
    pub fn stream(&mut self) -> Result<Stream> {
        self.send()?;
        Ok(self.busy_stream())
    }

    fn is_busy(&self) -> bool {
        self.state != StreamState::Idle
    }

    fn busy_stream(&mut self) -> Stream {
        self.state = StreamState::Busy;
        self.progress.stream.handle()
    }

    /// A fence for the current step: all work up to the next [`publish`](Self::publish) or wait. A
    /// queue that follows it blocks until then, so to avoid deadlock this queue must follow only
    /// fences that were created before this one.
    pub fn fence(&self) -> Fence<'d> {
        self.progress.next_step()
    }

    /// Submits all work so far to the stream, and returns a fence that other queues can wait for.
    pub fn publish(&mut self) -> Result<Fence<'d>> {
        self.send()?;
        let fence = self.progress.publish();
        // Record the event now, so that queues that wait for this step do not wait for later work.
        if core::mem::take(&mut self.is_awaited) && self.is_busy() {
            fence.record_event()?;
        }
        Ok(fence)
    }

    /// Says that another queue may need the uploads so far, and must not wait for what comes after.
    pub(crate) fn expect_followers(&mut self) {
        self.is_awaited = true;
    }

    #[inline]
    fn add_to_signature(&mut self, work: (usize, usize)) {
        self.signature = FxBuildHasher.hash_one((self.signature, work));
    }

    /// Whether its next work comes after `fence` with no need to [`follow`](Self::follow) that.
    #[inline]
    pub(crate) fn is_after(&self, fence: Fence<'_>) -> bool {
        fence.belongs_to(self.progress) || fence.is_done()
    }

    /// Makes all work that is not yet submitted wait for `fence`, as `cuStreamWaitEvent` does.
    /// Blocks until the fence is published.
    pub fn follow(&mut self, fence: Fence<'d>) -> Result<()> {
        if self.is_after(fence) {
            return Ok(());
        }
        fence.make_stream_wait(self.busy_stream())
    }

    fn reset(&mut self) {
        (self.state, self.has_output, self.writes_flags) = (StreamState::Idle, false, false);
        (self.is_awaited, self.borrows_host, self.launches) = (false, false, 0);
        self.rpc_server.take().inspect(|server| server.end_kernels());
        self.uploads.clear();
        self.progress.finish();
    }

    /// Copies the small downloads from staging to their destinations. They must have completed.
    pub(crate) fn copy_from_staging(&mut self) {
        self.staged_downloads.iter().for_each(|&(to, staged)| to.copy_from(staged));
        self.discard();
    }

    /// Drops the staged downloads without writing to their destinations.
    pub(crate) fn discard(&mut self) {
        self.staged_downloads.clear();
        self.downloads.clear();
    }

    /// Resets the queue after a failure, and fails the queues that wait for its current step. Work
    /// queued so far may or may not have run, but none of it runs after this returns.
    pub fn abandon(&mut self) {
        // The batch may hold writes that earlier constructs deferred.
        _ = self.send();
        self.chain.clear();
        self.progress.publish_failure();
        if self.is_busy() {
            _ = self.progress.stream.wait();
        }
        self.reset();
        self.discard();
        self.environment = None;
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        self.abandon();
    }
}
