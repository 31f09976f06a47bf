//! Steps and flags, with a thread for the GPU.

#[path = "../../../core/src/device/flags/flag.rs"]
mod flag;
#[path = "../../../core/src/device/fence/steps.rs"]
mod steps;

use flag::Flag;
use loom::sync::atomic::Ordering::{Relaxed, Release};
use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use loom::thread::{self, JoinHandle, yield_now};
use steps::{Awaited, Steps};

use crate::base::HostRange;
use crate::{check, leak};

pub const SERVES_OPENMP: bool = true;

/// A GPU whose constructs run ahead. It is its own services, settings and properties.
pub struct Device {
    pub settings: Settings,
    pub checker: std::sync::Once,
}

pub struct Settings {
    pub runs_ahead: bool,
}

impl Device {
    pub fn services(&self) -> &Self {
        self
    }

    pub fn properties(&self) -> &Self {
        self
    }

    pub fn is_gpu(&self) -> bool {
        true
    }

    pub fn has_other_cuda_users(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Fence<'d>(&'d Steps, u64);

impl Fence<'_> {
    /// The first step of a new queue.
    pub fn first() -> Self {
        Self(leak(Steps::default()), 1)
    }

    /// Publishes it, and gives the next.
    pub fn publish(self) -> Self {
        Self(self.0, self.0.publish() + 1)
    }

    pub fn is_published(self) -> bool {
        self.0.last_published() >= self.1
    }

    pub fn is_done(self) -> bool {
        self.0.is_done(self.1)
    }
}

fn new_flag() -> Flag {
    Flag { word: HostRange(leak(AtomicU32::new(0))), value: 1 }
}

/// Submits `work` and the raising of `flag`, as the copy kernel does them. Joining the thread is a
/// wait through the driver.
fn launch(flag: Flag, work: impl FnOnce() + 'static) -> JoinHandle<()> {
    thread::spawn(move || {
        work();
        fence(Release);
        flag.word.0.store(flag.value, Relaxed);
    })
}

#[test]
fn staging_is_read_and_reused_only_after_the_flag() {
    check(|| {
        let (flag, [up, down]) = (new_flag(), leak([0; 2].map(AtomicU64::new)));
        for round in 1..=2 {
            up.store(round, Relaxed);
            flag.lower();
            launch(flag, || down.store(up.load(Relaxed), Relaxed));
            while !flag.is_raised() {
                yield_now();
            }
            assert_eq!(down.load(Relaxed), round);
        }
    });
}

/// The queue lowers the flag for its second step while the first may still have a follower.
#[test]
fn a_follower_sees_the_uploads_of_its_step() {
    for followed in 1..=2 {
        check(move || {
            let (steps, flag) = (leak(Steps::default()), new_flag());
            let uploaded = leak(AtomicU64::new(0));
            let follower = thread::spawn(move || {
                // One poll is enough, as loom tries it at every moment.
                match steps.awaited(followed) {
                    None => return,
                    Some(Awaited::Flag) if flag.is_raised() || steps.is_done(followed) => {}
                    Some(Awaited::Flag) => return,
                    // It would otherwise wait for an event behind a later kernel.
                    Some(other) => assert!(other == Awaited::End && steps.is_done(followed)),
                }
                assert!(uploaded.load(Relaxed) >= followed);
            });
            for step in 1..=2 {
                flag.lower();
                steps.announce();
                let work = launch(flag, move || uploaded.store(step, Relaxed));
                steps.publish();
                work.join().unwrap();
                steps.finish();
            }
            follower.join().unwrap();
        });
    }
}

#[test]
fn a_failure_is_seen_with_its_step() {
    check(|| {
        let steps = leak(Steps::default());
        thread::spawn(|| assert!(matches!(steps.awaited(1), None | Some(Awaited::Failure))));
        steps.publish_failure();
    });
}

#[test]
fn whoever_finds_a_step_done_sees_its_work() {
    for finish in [Steps::finish, |steps: &Steps| steps.set_done(1)] {
        check(move || {
            let (steps, result) = (leak(Steps::default()), leak(AtomicU64::new(0)));
            steps.publish();
            thread::spawn(move || {
                result.store(1, Relaxed);
                finish(steps);
            });
            thread::spawn(|| assert!(!steps.is_done(1) || result.load(Relaxed) == 1));
        });
    }
}
