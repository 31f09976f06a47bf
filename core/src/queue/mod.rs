//! One stream and its staging: copies and launches in order, and one wait for them all.

mod environment;
mod host_range;
mod host_side;
mod launch;
mod signal;
mod strided;
mod transfer;
mod wait;

use core::time::Duration;

use environment::Environment;
pub use environment::Fallback;
use host_range::CheckedRanges;
pub(crate) use host_side::Subject;
pub use launch::Call;
use signal::Signal;
pub(crate) use strided::FEWEST_STRIDED_ROWS;
pub(crate) use transfer::always_packed;

use crate::Result;
use crate::base::journal::Argument;
use crate::base::storage::{Box, List};
use crate::device::activity::QueueId;
use crate::device::{Batch, Device, Fence, GraphInFlight, Progress, RpcServer};
use crate::driver::{Direction, Span, Stream};

/// A way into a device for one thread at a time.
///
/// Small copies are held back so that they travel together. Nothing is sure to have happened
/// until [`wait`](Self::wait) returns. Queues are meant to be kept: a device never reuses the
/// stream of one that was dropped.
pub struct Queue<'d> {
    device: &'d Device,
    progress: &'d Progress,
    uploads: Batch<'d>,
    downloads: Batch<'d>,
    /// From the staging buffer to where the caller wants it, after the wait.
    deliveries: List<Span>,
    arguments: List<Argument>,
    argument_addresses: List<usize>,
    environment: Option<Environment>,
    checked: Option<Box<CheckedRanges>>,
    pub(crate) subject: Subject,
    signal: Signal,
    graph: Option<GraphInFlight<'d>>,
    load: Load,
    /// Whether that work may have printed.
    has_output: bool,
    /// The server that it keeps awake for that work.
    rpc_server: Option<&'static dyn RpcServer>,
    /// When its first kernel was launched, if the device could hide a fault.
    watched_since: Option<Duration>,
}

/// What a queue's stream was given since the last wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Load {
    Idle,
    Busy,
    /// Work that ends with a copy which is too long to gain by a signal, or is over already.
    LongCopy,
    /// Work, and after all of it a signal.
    Signalled,
}

impl<'d> Queue<'d> {
    /// Opens a queue. Its staging buffers are made when it first needs them.
    pub fn new(device: &'d Device) -> Result<Self> {
        let (heap, items) = (device.services().heap, device.services().capacities.items);
        Ok(Self {
            device,
            uploads: Batch::new(device, Direction::Up),
            downloads: Batch::new(device, Direction::Down),
            deliveries: List::new(heap, items.max(1))?,
            arguments: List::new(heap, items + 1)?,
            argument_addresses: List::new(heap, items + 1)?,
            progress: device.add_queue()?,
            environment: None,
            checked: device
                .services()
                .settings
                .checks_host_ranges
                .then(|| heap.boxed(CheckedRanges::new()))
                .transpose()?,
            subject: Subject::default(),
            signal: Signal::default(),
            graph: None,
            load: Load::Idle,
            has_output: false,
            rpc_server: None,
            watched_since: None,
        })
    }

    /// Takes now the pinned memory that its copies need.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        self.signal.prepare(self.device);
        self.uploads.buffer().and(self.downloads.buffer()).map(drop)
    }

    /// Takes now the pinned memory that its small uploads need.
    #[inline]
    pub(crate) fn prepare_uploads(&mut self) -> Result<()> {
        self.uploads.buffer().map(drop)
    }

    /// Sends later work to `stream`, or with `None` to its own again.
    ///
    /// # Safety
    ///
    /// The queue must be idle. The stream must be of its device, and live while the queue uses it.
    pub(crate) unsafe fn use_stream(&mut self, stream: Option<Stream>) {
        self.progress.use_stream(stream);
    }

    /// Its device.
    pub fn device(&self) -> &'d Device {
        self.device
    }

    /// What activities call it.
    pub fn id(&self) -> QueueId {
        self.progress.id()
    }

    /// Its stream, for work of the caller's own, which comes after all that the queue was given.
    pub fn stream(&mut self) -> Result<Stream> {
        self.send()?;
        Ok(self.busy_stream())
    }

    fn is_busy(&self) -> bool {
        self.load != Load::Idle
    }

    fn busy_stream(&mut self) -> Stream {
        self.load = Load::Busy;
        self.progress.stream.handle()
    }

    /// A fence for everything up to the next [`publish`](Self::publish) or wait. Followers are
    /// stuck until then, so follow only fences that were handed out before this one.
    pub fn fence(&self) -> Fence<'d> {
        self.progress.next_step()
    }

    /// Puts everything so far in the stream, where other queues can follow it.
    pub fn publish(&mut self) -> Result<Fence<'d>> {
        self.send()?;
        Ok(self.progress.publish())
    }

    /// As [`publish`](Self::publish), and followers will not wait for what comes next too.
    pub fn publish_exactly(&mut self) -> Result<()> {
        let fence = self.publish()?;
        if self.is_busy() { fence.mark(self.device.backend()) } else { Ok(()) }
    }

    /// Makes all that this queue has not yet sent come after `fence`.
    pub fn follow(&mut self, fence: Fence<'d>) -> Result<()> {
        if fence.is_done() || fence.belongs_to(self.progress) {
            return Ok(());
        }
        fence.precede(self.device.backend(), self.busy_stream())
    }

    fn reset(&mut self) {
        (self.load, self.has_output) = (Load::Idle, false);
        self.graph = None;
        self.rpc_server.take().inspect(|server| server.end_kernels());
        self.uploads.clear();
        self.progress.finish();
    }

    /// Hands over the small downloads. The device must have done with them.
    pub(crate) fn deliver(&mut self) {
        // SAFETY: the staging buffer is complete, and the callers of `read` vouched for the rest.
        self.deliveries.iter().for_each(|span| unsafe { span.copy_here() });
        self.discard();
    }

    pub(crate) fn discard(&mut self) {
        self.deliveries.clear();
        self.downloads.clear();
    }

    /// Makes the queue fit for use after a failure, and passes the failure on to its followers.
    /// What it had been given may or may not have happened, but none of it will happen later.
    pub fn abandon(&mut self) {
        // The batch may hold writes that earlier constructs deferred.
        _ = self.send();
        self.progress.publish_failure();
        if self.is_busy() {
            _ = self.progress.stream.wait(self.device.backend());
        }
        self.reset();
        self.discard();
        self.release_environment();
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        self.abandon();
        // SAFETY: the queue is idle, so no signal is on its way.
        unsafe { self.signal.close(self.device) };
    }
}
