//! Lets one construct or routine run at a time, so that what changes during a kernel is its doing.
//!
//! A kernel may be waiting for another thread's construct. So a thread that has waited long goes
//! ahead, and the launches that it overlaps are not judged.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use oxload_core::device::activity::QueueId;

use super::lock;

const PATIENCE: Duration = Duration::from_secs(2);

struct Turns {
    in_progress: Vec<QueueId>,
    /// How many turns have been taken.
    taken: u64,
    /// Whether a thread has gone ahead since the last time that nothing was in progress.
    is_open: bool,
}

static TURNS: Mutex<Turns> = Mutex::new(Turns { in_progress: vec![], taken: 0, is_open: false });
static OVER: Condvar = Condvar::new();

pub fn take(queue: QueueId) {
    let mut turns = lock(&TURNS);
    // A routine that failed never gave its turn back.
    turns.in_progress.retain(|&other| other != queue);
    while !turns.in_progress.is_empty() && !turns.is_open {
        let before = turns.taken;
        let waited;
        (turns, waited) =
            OVER.wait_timeout(turns, PATIENCE).unwrap_or_else(PoisonError::into_inner);
        turns.is_open |= waited.timed_out() && turns.taken == before;
    }
    turns.in_progress.push(queue);
    turns.taken += 1;
}

pub fn give_back(queue: QueueId) {
    let mut turns = lock(&TURNS);
    turns.in_progress.retain(|&other| other != queue);
    if turns.in_progress.is_empty() {
        turns.is_open = false;
        OVER.notify_one();
    }
}

/// A number for the turn in progress, unless there are several.
pub fn only() -> Option<u64> {
    let turns = lock(&TURNS);
    (turns.in_progress.len() == 1).then_some(turns.taken)
}

pub fn all_are_over() -> bool {
    lock(&TURNS).in_progress.is_empty()
}
