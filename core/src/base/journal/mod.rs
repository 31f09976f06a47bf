//! Fixed-size ring buffers of failures and recent launches.
//!
//! Recording cannot fail and never allocates. A front end drains the records and formats them.

mod failure;
mod launches;

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

pub(crate) use failure::Name;
pub use failure::{Failure, Subject};
use heapless::Deque;
pub use launches::{ARGUMENTS, Argument, LAUNCHES, Launched, Launches, Passing};

use crate::base::sync::Mutex;
use crate::{Error, Text};

/// How many undrained records a journal holds.
pub const RECORDS: usize = 32;

/// What a failure means for the operation that met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The operation continued with a fallback.
    Recovered,
    /// No GPU could be used, so the program's host images run instead.
    UsedHostDevice,
    /// No device could be used, so regions run on the host.
    UsedHost,
    /// The operation returned the error to its caller.
    Failed,
}

/// One failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// The cause.
    pub error: Error,
    /// The consequence.
    pub outcome: Outcome,
    /// The device's number, if the failure belongs to one.
    pub device: Option<usize>,
    /// The construct's source location, as the compiler encodes it.
    pub site: Text,
}

impl Record {
    pub(crate) fn failed(error: Error) -> Self {
        Self { error, outcome: Outcome::Failed, device: None, site: Text::NONE }
    }
}

/// The failures that have not been drained, and the recent launches.
pub struct Journal {
    failures: Mutex<Deque<Failure, RECORDS>>,
    lost: AtomicU64,
    has_records: AtomicBool,
    launches: Mutex<Launches>,
}

impl Journal {
    /// An empty journal.
    pub const fn new() -> Self {
        Self {
            failures: Mutex::new(Deque::new()),
            lost: AtomicU64::new(0),
            has_records: AtomicBool::new(false),
            launches: Mutex::new(Launches::new()),
        }
    }

    /// Adds a record. A full ring keeps the older ones, since the first failure causes the rest.
    pub fn record(&self, record: Record) {
        self.record_about(record, Subject::Nothing, b"");
    }

    /// As [`record`](Self::record), with a copy of a name that may not outlive the call.
    #[cold]
    pub(crate) fn record_about(&self, record: Record, subject: Subject, name: &[u8]) {
        let mut failures = self.failures.lock();
        if failures.push_back(Failure::new(record, subject, name)).is_err() {
            self.lost.fetch_add(1, Relaxed);
        }
        self.has_records.store(true, Relaxed);
    }

    /// Whether [`take`](Self::take) may give something. This takes no lock.
    #[inline]
    pub fn has_records(&self) -> bool {
        self.has_records.load(Relaxed)
    }

    /// Removes the oldest record.
    pub fn take(&self) -> Option<Record> {
        self.take_failure().map(|failure| failure.record())
    }

    /// As [`take`](Self::take), with the record's name.
    pub(crate) fn take_failure(&self) -> Option<Failure> {
        let mut failures = self.failures.lock();
        let oldest = failures.pop_front();
        self.has_records.store(!failures.is_empty(), Relaxed);
        oldest
    }

    /// How many records found the ring full since this was last called.
    pub fn take_lost(&self) -> u64 {
        self.lost.swap(0, Relaxed)
    }

    /// A copy of the recent launches.
    pub fn launches(&self) -> Launches {
        self.launches.lock().clone()
    }

    /// Records a launch, and returns its [`serial`](Launched::serial).
    #[inline]
    pub(crate) fn launched(&self, kernel: Text, device: usize, arguments: &[Argument]) -> u64 {
        self.launches.lock().add(kernel, device, arguments)
    }

    /// Forgets the launches, whose names may be in a library that is being closed.
    pub fn forget_launches(&self) {
        self.launches.lock().clear();
    }
}

impl Default for Journal {
    fn default() -> Self {
        Self::new()
    }
}
