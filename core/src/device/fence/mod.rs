//! How one queue waits for another's work, with no help from that queue's thread.
//!
//! A queue numbers its submissions, called *steps*. It hands out a [`Fence`] for the step that it
//! is preparing, and *publishes* the step once its work is in the stream. A holder of the fence can
//! then make its own stream wait for it. The CUDA event is recorded only when somebody waits.
//!
//! If a step ends with a kernel, its uploads may *announce* themselves through a flag, so that
//! nobody who needs them has to wait for that kernel too.

mod steps;

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use steps::{Awaited, Steps};

use super::activity::{Activity, QueueId, Work};
use super::{Device, Flags, OwnedStream, wait_for, wait_until};
use crate::base::sync::{Backoff, Mutex, Once};
use crate::driver::{Event, Factory, Owned, Stream};
use crate::{Error, Result};

/// The part of a queue that other threads see.
pub(crate) struct Progress {
    pub(crate) stream: OwnedStream<'static>,
    event: Owned<'static, Event>,
    /// The last step that `event` is known to have been recorded after.
    recorded_step: Mutex<u64>,
    steps: Steps,
    /// The serial of the queue's last launch, or 0 once that is known to have succeeded.
    running: AtomicU64,
    /// Whether several launches may be in flight, so that only [`Flags::mark`] knows which runs.
    is_marked: AtomicBool,
    flags: Once<Option<Flags>>,
}

impl Progress {
    pub(super) fn open(factory: Factory<'static>) -> Result<Self> {
        Ok(Self {
            stream: OwnedStream::open(factory)?,
            event: factory.event()?,
            recorded_step: Mutex::new(0),
            steps: Steps::default(),
            running: AtomicU64::new(0),
            is_marked: AtomicBool::new(false),
            flags: Once::new(),
        })
    }

    /// Its flags, which are allocated at the first call.
    #[inline]
    pub(crate) fn flags(&self, device: &Device) -> Option<&Flags> {
        self.flags.call_once(|| Flags::open(device.factory)).as_ref()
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

    /// As [`running`](Self::running), after a fault. The marked kernel gets a new entry in the
    /// journal, whose few entries may all be of later launches.
    pub(super) fn faulted(&self, device: &Device) -> Option<u64> {
        if let Some(flags) = self.flags.get().and_then(Option::as_ref)
            && self.is_marked.swap(false, Acquire)
        {
            let serial =
                device.services.journal.launched(flags.marked_kernel(), device.number(), &[]);
            self.running.store(serial, Relaxed);
        }
        self.running()
    }

    /// The last step that is published.
    pub(crate) fn last_step(&self) -> Fence<'_> {
        Fence { progress: self, step: self.steps.last_published() }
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

    pub(crate) fn set_marked(&self, is_marked: bool) {
        self.is_marked.store(is_marked, Release);
    }

    /// Says that the uploads of the next step raise [`Flags::uploaded`], which is lowered now.
    pub(crate) fn announce(&self) {
        self.steps.announce();
    }

    pub(crate) fn next_step(&self) -> Fence<'_> {
        Fence { progress: self, step: self.steps.next() }
    }

    pub(crate) fn publish(&self) -> Fence<'_> {
        Fence { progress: self, step: self.steps.publish() }
    }

    pub(crate) fn publish_failure(&self) {
        self.steps.publish_failure();
    }

    pub(crate) fn finish(&self) {
        self.steps.finish();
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
        self.progress.steps.last_published() >= self.step
    }

    /// Whether the step's work is known to have ended.
    #[inline]
    pub fn is_done(self) -> bool {
        self.progress.steps.is_done(self.step)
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
            let published = progress.steps.last_published();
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
            self.progress.steps.set_done(self.step);
        }
        Ok(())
    }

    /// Makes later work in `stream` wait for this step, or if it is announced, for its uploads.
    pub(crate) fn make_stream_wait(self, stream: Stream) -> Result<()> {
        let (progress, backoff) = (self.progress, Backoff::start());
        let awaited = loop {
            match progress.steps.awaited(self.step) {
                Some(awaited) => break awaited,
                None => backoff.pause(),
            }
        };
        match (awaited, progress.flags.get().and_then(Option::as_ref)) {
            (Awaited::Failure, _) => Err(Error::FailedElsewhere),
            (Awaited::Flag, Some(flags)) => {
                let has_landed = || flags.uploaded().is_raised() || self.is_done();
                wait_until(0, Some(has_landed), || progress.stream.is_idle())
            }
            _ if self.is_done() => Ok(()),
            _ => {
                self.record_event()?;
                progress.event.backend().wait_event(stream, *progress.event)
            }
        }
    }
}
