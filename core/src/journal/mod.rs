//! Fixed rings of plain records: what failed, and what was launched last.
//!
//! Recording cannot fail and never allocates. A door drains the records and turns them into words.

use core::mem;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use heapless::{Deque, HistoryBuf};

use crate::sync::Mutex;
use crate::{Error, Text};

/// How many undrained records the journal holds.
pub const RECORDS: usize = 32;
/// How many launches the journal remembers.
pub const LAUNCHES: usize = 8;

/// What a failure means for the operation that met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It went on another way.
    Recovered,
    /// No GPU could be used, so the program's host images run instead.
    UsedHostDevice,
    /// No device could be used, so regions run on the host.
    UsedHost,
    /// It ended, and its caller got the error.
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
    /// The compiler's description of the construct.
    pub site: Text,
}

/// One launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launched {
    /// The kernel's symbol.
    pub kernel: Text,
    /// The device's number.
    pub device: usize,
}

struct Failures {
    records: Deque<Record, RECORDS>,
    lost: u64,
}

/// The failures that have not been drained, and the recent launches.
pub struct Journal {
    failures: Mutex<Failures>,
    has_records: AtomicBool,
    launches: Mutex<HistoryBuf<Launched, LAUNCHES>>,
}

impl Journal {
    /// An empty journal.
    pub const fn new() -> Self {
        Self {
            failures: Mutex::new(Failures { records: Deque::new(), lost: 0 }),
            has_records: AtomicBool::new(false),
            launches: Mutex::new(HistoryBuf::new()),
        }
    }

    /// Adds a record. A full ring keeps the older ones, since the first failure causes the rest.
    #[cold]
    pub fn record(&self, record: Record) {
        let mut failures = self.failures.lock();
        if failures.records.push_back(record).is_err() {
            failures.lost += 1;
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
        let mut failures = self.failures.lock();
        let oldest = failures.records.pop_front();
        self.has_records.store(!failures.records.is_empty(), Relaxed);
        oldest
    }

    /// How many records found the ring full since this was last called.
    pub fn take_lost(&self) -> u64 {
        mem::take(&mut self.failures.lock().lost)
    }

    /// The recent launches, oldest first.
    pub fn launches(&self) -> heapless::Vec<Launched, LAUNCHES> {
        self.launches.lock().oldest_ordered().copied().collect()
    }

    pub(crate) fn launched(&self, launch: Launched) {
        self.launches.lock().write(launch);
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
