//! Fixed-size ring buffers of failures and recent launches.
//!
//! Recording cannot fail and never allocates. A front end drains the records and formats them.

mod launches;
mod ring;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use launches::{ARGUMENTS, Argument, LAUNCHES, Launched, Launches, Passing};
pub use ring::RECORDS;
pub(crate) use ring::Ring;

use crate::base::sync::Mutex;
use crate::{Error, Text};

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

/// The failures that have not been drained, and the recent launches.
pub struct Journal {
    failures: Mutex<Ring<Record>>,
    has_records: AtomicBool,
    launches: Mutex<Launches>,
}

impl Journal {
    /// An empty journal.
    pub const fn new() -> Self {
        Self {
            failures: Mutex::new(Ring::new()),
            has_records: AtomicBool::new(false),
            launches: Mutex::new(Launches::new()),
        }
    }

    /// Adds a record. A full ring keeps the older ones, since the first failure causes the rest.
    #[cold]
    pub fn record(&self, record: Record) {
        let mut failures = self.failures.lock();
        failures.push(record);
        self.has_records.store(true, Relaxed);
    }

    /// Whether [`take`](Self::take) may give something. This takes no lock.
    #[inline]
    pub fn has_records(&self) -> bool {
        self.has_records.load(Relaxed)
    }

    /// Removes the oldest record.
    pub fn take(&self) -> Option<Record> {
        let mut failures = self.failures.lock();
        let oldest = failures.take();
        self.has_records.store(!failures.is_empty(), Relaxed);
        oldest
    }

    /// How many records found the ring full since this was last called.
    pub fn take_lost(&self) -> u64 {
        self.failures.lock().take_lost()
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
