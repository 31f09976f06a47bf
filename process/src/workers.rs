//! The threads that help with large copies. They start on first need, and never end.

use std::sync::Condvar;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};
use std::{mem, thread};

use oxload_core::base::sync::{Backoff, Mutex};
use oxload_core::device::Workers;

use crate::{cores, thread_count, threads};

/// Copies come in bursts, and a sleeping thread takes as long to wake as a megabyte takes to copy.
const STAY_AWAKE: Duration = Duration::from_micros(300);

type Job = &'static (dyn Fn() + Sync);

/// The single job that workers can join. A general thread pool would allocate for each job.
struct Offer {
    job: Option<Job>,
    vacancies: usize,
    started: usize,
}

/// A spin lock, as all workers contend for it at once and must not be put to sleep.
static OFFER: Mutex<Offer> = Mutex::new(Offer { job: None, vacancies: 0, started: 0 });
/// Counts offers, so that an idle worker can watch for one without the lock.
static OFFERS: AtomicUsize = AtomicUsize::new(0);
static RUNNING: AtomicUsize = AtomicUsize::new(0);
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
        if offer.job.is_some() {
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
        OFFER.lock().job = None;
    }
}

fn serve() -> ! {
    let mut idle_since = Instant::now();
    loop {
        let seen = OFFERS.load(SeqCst);
        if let Some(job) = take_vacancy() {
            job();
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
