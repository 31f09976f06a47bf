//! Records that wait to be drained.

use core::mem;

use heapless::Deque;

/// How many undrained records a journal holds.
pub const RECORDS: usize = 32;

/// A bounded queue that drops new records when full, since the first failure causes the rest.
pub(crate) struct Ring<T> {
    records: Deque<T, RECORDS>,
    lost: u64,
}

impl<T> Ring<T> {
    pub(crate) const fn new() -> Self {
        Self { records: Deque::new(), lost: 0 }
    }

    pub(crate) fn push(&mut self, record: T) {
        self.lost += u64::from(self.records.push_back(record).is_err());
    }

    pub(crate) fn take(&mut self) -> Option<T> {
        self.records.pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(crate) fn take_lost(&mut self) -> u64 {
        mem::take(&mut self.lost)
    }
}
