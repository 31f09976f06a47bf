//! How one lane waits for another's work, without asking anything of that lane's thread.
//!
//! A lane numbers its *steps*. It hands out a [`Ticket`] for the step that it is preparing, and
//! publishes the step once its work is in the stream. Whoever holds the ticket can then put their
//! own stream behind it. Nothing is spent on a step that nobody follows.

use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::backend::{Backend, Marker, Stream};
use crate::device::{Channel, Device, wait_for};
use crate::event::{Event, LaneId, Work};
use crate::sync::{Mutex, Patience};
use crate::{Error, Result};

/// The part of a lane that other threads see.
pub(crate) struct Progress {
    pub(super) channel: Channel,
    marker: Marker,
    /// The last step that `marker` is known to lie after.
    marked: Mutex<u64>,
    published: AtomicU64,
    done: AtomicU64,
    failed: AtomicU64,
    /// The serial of the lane's last launch, or 0 once that is known to have succeeded.
    running: AtomicU64,
}

impl Progress {
    pub(crate) fn open(device: &Device) -> Result<Self> {
        let channel = Channel::open(device)?;
        // SAFETY: the channel was never used.
        let marker =
            device.backend().create_marker().inspect_err(|_| unsafe { channel.close(device) })?;
        let [published, done, failed, running] = [const { AtomicU64::new(0) }; 4];
        Ok(Self { channel, marker, marked: Mutex::new(0), published, done, failed, running })
    }

    /// # Safety
    ///
    /// As for [`Channel::close`].
    pub(crate) unsafe fn close(&self, device: &Device) {
        // SAFETY: the caller gives both up.
        unsafe {
            device.tolerate(device.backend().destroy_marker(self.marker));
            self.channel.close(device);
        }
    }

    pub(super) fn id(&self) -> LaneId {
        LaneId(ptr::from_ref(self) as usize)
    }

    /// Calls `queue` with the stream, between the two events by which a listener can time it.
    #[inline]
    pub(super) fn queue<T>(
        &self,
        device: &Device,
        work: Work,
        queue: impl FnOnce(Stream) -> Result<T>,
    ) -> Result<T> {
        let (lane, stream) = (self.id(), self.channel.stream());
        device.announce(|| Event::Queueing { lane, stream, work });
        queue(stream).inspect(|_| device.announce(|| Event::Queued { lane, stream }))
    }

    pub(crate) fn running(&self) -> Option<u64> {
        Some(self.running.load(Relaxed)).filter(|&serial| serial != 0)
    }

    /// The last step that is published.
    pub(crate) fn last_step(&self) -> Ticket<'_> {
        Ticket { progress: self, step: self.published.load(Acquire) }
    }

    // Only the lane itself calls the rest.

    /// Under the marker's lock, so that no other thread is left marking the old stream.
    pub(super) fn use_stream(&self, stream: Option<Stream>) {
        let _marked = self.marked.lock();
        self.channel.use_stream(stream);
    }

    pub(super) fn set_running(&self, serial: Option<u64>) {
        self.running.store(serial.unwrap_or(0), Relaxed);
    }

    pub(super) fn next_step(&self) -> Ticket<'_> {
        Ticket { progress: self, step: self.published.load(Relaxed) + 1 }
    }

    pub(super) fn publish(&self) -> Ticket<'_> {
        let ticket = self.next_step();
        self.published.store(ticket.step, Release);
        ticket
    }

    pub(super) fn publish_failure(&self) {
        self.failed.store(self.next_step().step, Relaxed);
        self.publish();
    }

    pub(super) fn finish(&self) {
        self.done.store(self.published.load(Relaxed), Release);
    }
}

/// One step of one lane.
#[derive(Clone, Copy)]
pub struct Ticket<'d> {
    progress: &'d Progress,
    step: u64,
}

impl PartialEq for Ticket<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.belongs_to(other.progress) && self.step == other.step
    }
}

impl Ticket<'_> {
    /// Whether the step's work is in its stream.
    pub fn is_published(self) -> bool {
        self.progress.published.load(Acquire) >= self.step
    }

    /// Whether the step's work is known to have ended.
    #[inline]
    pub fn is_done(self) -> bool {
        self.progress.done.load(Acquire) >= self.step
    }

    pub(super) fn belongs_to(self, progress: &Progress) -> bool {
        ptr::eq(self.progress, progress)
    }

    /// Puts the lane's marker after this step, unless it is there. That may be after later steps
    /// too, which makes a follower wait longer than it must, but never too little.
    pub(super) fn mark(self, backend: &dyn Backend) -> Result<()> {
        let progress = self.progress;
        let mut marked = progress.marked.lock();
        if *marked < self.step {
            let published = progress.published.load(Acquire);
            backend.mark(progress.channel.stream(), progress.marker)?;
            *marked = published;
        }
        Ok(())
    }

    /// Waits on any thread for this step, which must be published, to end on the device.
    pub(crate) fn wait(self, backend: &dyn Backend) -> Result<()> {
        if !self.is_done() {
            self.mark(backend)?;
            wait_for(backend, self.progress.marker)?;
            self.progress.done.fetch_max(self.step, Release);
        }
        Ok(())
    }

    /// Makes later work in `stream` wait for this step.
    pub(super) fn precede(self, backend: &dyn Backend, stream: Stream) -> Result<()> {
        let patience = Patience::start();
        while !self.is_published() {
            patience.pause();
        }
        if self.progress.failed.load(Relaxed) == self.step {
            return Err(Error::FailedElsewhere);
        }
        self.mark(backend)?;
        backend.follow(stream, self.progress.marker)
    }
}
