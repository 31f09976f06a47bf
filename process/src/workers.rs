//! The threads that help with large copies. They start on first need, and never end.

use std::sync::Condvar;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, thread};

use oxload_core::base::sync::{Backoff, Mutex, now};
use oxload_core::device::Workers;

use crate::{cores, thread_count, threads};

/// Copies come in bursts, and a sleeping thread takes as long to wake as a megabyte takes to copy.
const STAY_AWAKE: Duration = Duration::from_micros(300);

/// A job that has to wait this long for a worker that lost its core shows that the cores are busy.
const STALL: Duration = Duration::from_micros(500);
/// How long the caller then works alone, since one stall costs more than the workers save.
const ALONE_FOR: Duration = Duration::from_millis(100);

type Job = &'static (dyn Fn() + Sync);

/// The single job that workers can join. A general thread pool would allocate for each job.
struct Offer {
    job: Option<Job>,
    vacancies: usize,
    started: usize,
    /// No job is offered before this time.
    alone_until: Duration,
}

/// A spin lock, as all workers contend for it at once and must not be put to sleep.
static OFFER: Mutex<Offer> =
    Mutex::new(Offer { job: None, vacancies: 0, started: 0, alone_until: Duration::ZERO });
/// Counts offers, so that an idle worker can watch for one without the lock.
static OFFERS: AtomicUsize = AtomicUsize::new(0);
static RUNNING: AtomicUsize = AtomicUsize::new(0);
/// Whether a worker was preempted during the current job.
static WAS_PREEMPTED: AtomicBool = AtomicBool::new(false);
static SLEEPERS: std::sync::Mutex<usize> = std::sync::Mutex::new(0);
static WAKE: Condvar = Condvar::new();

/// The process's workers.
pub struct WorkerPool;

impl Workers for WorkerPool {
    fn count(&self) -> usize {
        *cores::COUNT
    }

    fn run(&self, count: usize, job: &(dyn Fn() + Sync)) {
        let mut offer = OFFER.lock();
        if offer.job.is_some() || now() < offer.alone_until {
            drop(offer);
            return job();
        }
        // SAFETY: the offer is withdrawn, and every call of it has ended, before this returns.
        offer.job = Some(unsafe { mem::transmute::<&(dyn Fn() + Sync), Job>(job) });
        offer.vacancies = count - 1;
        while offer.started < offer.vacancies && start_worker() {
            offer.started += 1;
        }
        drop(offer);
        OFFERS.fetch_add(1, SeqCst);
        if SLEEPERS.lock().is_ok_and(|sleepers| *sleepers > 0) {
            WAKE.notify_all();
        }

        job();
        OFFER.lock().vacancies = 0;
        let backoff = Backoff::start();
        while RUNNING.load(Acquire) > 0 {
            backoff.pause();
        }
        let has_stalled = WAS_PREEMPTED.swap(false, Relaxed) && backoff.waited() > STALL;
        let mut offer = OFFER.lock();
        offer.job = None;
        if has_stalled {
            offer.alone_until = now() + ALONE_FOR;
        }
    }
}

fn serve() -> ! {
    let mut idle_since = Instant::now();
    loop {
        let seen = OFFERS.load(SeqCst);
        if let Some(job) = take_vacancy() {
            let before = preemptions();
            job();
            WAS_PREEMPTED.fetch_or(preemptions() != before, Relaxed);
            RUNNING.fetch_sub(1, Release);
            idle_since = Instant::now();
        }
        while OFFERS.load(SeqCst) == seen {
            if idle_since.elapsed() < STAY_AWAKE {
                thread::yield_now();
            } else {
                sleep_through(seen);
            }
        }
    }
}

/// How often this thread has lost its core to another.
fn preemptions() -> i64 {
    // SAFETY: `usage` is writable, and all zeros is a value of its type.
    unsafe {
        let mut usage = mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}

fn take_vacancy() -> Option<Job> {
    let mut offer = OFFER.lock();
    offer.vacancies = offer.vacancies.checked_sub(1)?;
    RUNNING.fetch_add(1, Relaxed);
    offer.job
}

/// Sleeps until there has been an offer after the one that was `seen`.
fn sleep_through(seen: usize) {
    let Ok(mut sleepers) = SLEEPERS.lock() else { return };
    *sleepers += 1;
    if let Ok(mut sleepers) = WAKE.wait_while(sleepers, |_| OFFERS.load(SeqCst) == seen) {
        *sleepers -= 1;
    }
}

fn start_worker() -> bool {
    thread_count::begin_internal_threads();
    let is_started = threads::spawn(c"oxload-copy", serve);
    thread_count::end_internal_threads();
    is_started
}
