//! How one queue waits for another's work, with no help from that queue's thread.
//!
//! A queue numbers its submissions, called *steps*. It hands out a [`Fence`] for the step that it
//! is preparing, and *publishes* the step once its work is in the stream. A holder of the fence can
//! then make its own stream wait for it. The CUDA event is recorded only when somebody waits.

use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::activity::{Activity, QueueId, Work};
use super::{Device, OwnedStream, wait_for};
use crate::base::sync::{Backoff, Mutex};
use crate::driver::{Event, Factory, Owned, Stream};
use crate::{Error, Result};

/// The part of a queue that other threads see.
pub(crate) struct Progress {
    pub(crate) stream: OwnedStream<'static>,
    event: Owned<'static, Event>,
    /// The last step that `event` is known to have been recorded after.
    recorded_step: Mutex<u64>,
    published: AtomicU64,
    done: AtomicU64,
    failed: AtomicU64,
    /// The serial of the queue's last launch, or 0 once that is known to have succeeded.
    running: AtomicU64,
}

impl Progress {
    pub(super) fn open(factory: Factory<'static>) -> Result<Self> {
        let (stream, event) = (OwnedStream::open(factory)?, factory.event()?);
        let [published, done, failed, running] = [const { AtomicU64::new(0) }; 4];
        Ok(Self { stream, event, recorded_step: Mutex::new(0), published, done, failed, running })
    }

    pub(crate) fn id(&self) -> QueueId {
        QueueId(ptr::from_ref(self) as usize)
    }

    /// Calls `submit` with the stream, between the two activities by which a listener can time it.
    #[inline]
    pub(crate) fn submit<T>(
        &self,
        device: &Device,
        work: Work,
        submit: impl FnOnce(Stream) -> Result<T>,
    ) -> Result<T> {
        let (queue, stream) = (self.id(), self.stream.handle());
        device.notify(|| Activity::Queueing { queue, stream, work });
        submit(stream).inspect(|_| device.notify(|| Activity::Queued { queue, stream }))
    }

    pub(crate) fn running(&self) -> Option<u64> {
        Some(self.running.load(Relaxed)).filter(|&serial| serial != 0)
    }

    /// The last step that is published.
    pub(crate) fn last_step(&self) -> Fence<'_> {
        Fence { progress: self, step: self.published.load(Acquire) }
    }

    // Only the owning queue calls the methods below.

    /// Switches streams under the event's lock, so that no thread is recording on the old one.
    pub(crate) fn use_stream(&self, stream: Option<Stream>) {
        let _marked = self.recorded_step.lock();
        self.stream.use_stream(stream);
    }

    pub(crate) fn set_running(&self, serial: Option<u64>) {
        self.running.store(serial.unwrap_or(0), Relaxed);
    }

    pub(crate) fn next_step(&self) -> Fence<'_> {
        Fence { progress: self, step: self.published.load(Relaxed) + 1 }
    }

    pub(crate) fn publish(&self) -> Fence<'_> {
        let fence = self.next_step();
        self.published.store(fence.step, Release);
        fence
    }

    pub(crate) fn publish_failure(&self) {
        self.failed.store(self.next_step().step, Relaxed);
        self.publish();
    }

    pub(crate) fn finish(&self) {
        self.done.store(self.published.load(Relaxed), Release);
    }
}

/// One step (submission) of one queue, which other queues and threads can wait for.
#[derive(Clone, Copy)]
pub struct Fence<'d> {
    progress: &'d Progress,
    step: u64,
}

impl PartialEq for Fence<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.belongs_to(other.progress) && self.step == other.step
    }
}

impl Fence<'_> {
    /// Whether the step's work is in its stream.
    pub fn is_published(self) -> bool {
        self.progress.published.load(Acquire) >= self.step
    }

    /// Whether the step's work is known to have ended.
    #[inline]
    pub fn is_done(self) -> bool {
        self.progress.done.load(Acquire) >= self.step
    }

    pub(crate) fn belongs_to(self, progress: &Progress) -> bool {
        ptr::eq(self.progress, progress)
    }

    /// Records the queue's event after this step, unless that is done already. It may land after
    /// later steps too, so a waiter may wait longer than it must, but never too little.
    pub(crate) fn record_event(self) -> Result<()> {
        let progress = self.progress;
        let mut recorded_step = progress.recorded_step.lock();
        if *recorded_step < self.step {
            let published = progress.published.load(Acquire);
            progress.event.backend().record_event(progress.stream.handle(), *progress.event)?;
            *recorded_step = published;
        }
        Ok(())
    }

    /// Waits on any thread for this step, which must be published, to end on the device.
    pub(crate) fn wait(self) -> Result<()> {
        if !self.is_done() {
            self.record_event()?;
            wait_for(self.progress.event.backend(), *self.progress.event)?;
            self.progress.done.fetch_max(self.step, Release);
        }
        Ok(())
    }

    /// Makes later work in `stream` wait for this step.
    pub(crate) fn make_stream_wait(self, stream: Stream) -> Result<()> {
        let backoff = Backoff::start();
        while !self.is_published() {
            backoff.pause();
        }
        if self.progress.failed.load(Relaxed) == self.step {
            return Err(Error::FailedElsewhere);
        }
        self.record_event()?;
        self.progress.event.backend().wait_event(stream, *self.progress.event)
    }
}
