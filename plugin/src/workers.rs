//! The threads that help with large copies. They start on first need, and never end.

use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use oxload_core::Workers;
use oxload_core::sync::Patience;

/// Copies come in bursts, and a sleeping thread takes as long to wake as a megabyte takes to copy.
const STAY_AWAKE: Duration = Duration::from_micros(300);

type Job = &'static (dyn Fn(usize) + Sync);

/// The one job on offer. A general pool would allocate for each.
struct Offer {
    job: Option<Job>,
    untaken: Range<usize>,
    started: usize,
    sleeping: usize,
}

struct Shared {
    offer: Mutex<Offer>,
    wake: Condvar,
    /// Counts offers, so that an idle worker can watch for one without the lock.
    offers: AtomicUsize,
    running: AtomicUsize,
}

static SHARED: Shared = Shared {
    offer: Mutex::new(Offer { job: None, untaken: 0..0, started: 0, sleeping: 0 }),
    wake: Condvar::new(),
    offers: AtomicUsize::new(0),
    running: AtomicUsize::new(0),
};

/// The cores that this process may use, which MPI launchers and containers limit.
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The process's workers.
pub struct WorkerPool;

impl Workers for WorkerPool {
    fn count(&self) -> usize {
        *CORES
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        let mut offer = lock();
        if offer.job.is_some() {
            drop(offer);
            return job(0);
        }
        // SAFETY: the offer is withdrawn, and every call of it has ended, before this returns.
        offer.job = Some(unsafe { mem::transmute::<&(dyn Fn(usize) + Sync), Job>(job) });
        offer.untaken = 1..count;
        while offer.started + 1 < count && start_worker() {
            offer.started += 1;
        }
        let has_sleepers = offer.sleeping > 0;
        SHARED.offers.fetch_add(1, Relaxed);
        drop(offer);
        if has_sleepers {
            SHARED.wake.notify_all();
        }

        job(0);
        lock().untaken = 0..0;
        let patience = Patience::start();
        while SHARED.running.load(Acquire) > 0 {
            patience.pause();
        }
        lock().job = None;
    }
}

fn lock() -> MutexGuard<'static, Offer> {
    SHARED.offer.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A worker blocks every signal from birth, so that none of the program's is delivered to it.
fn start_worker() -> bool {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let started = thread::Builder::new().name("oxload-copy".into()).spawn(serve);
    // SAFETY: the call above filled the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    started.is_ok()
}

fn serve() {
    let (mut offer, mut idle_since) = (lock(), Instant::now());
    loop {
        if let Some((job, index)) = offer.job.zip(offer.untaken.next()) {
            SHARED.running.fetch_add(1, Relaxed);
            drop(offer);
            job(index);
            SHARED.running.fetch_sub(1, Release);
            (offer, idle_since) = (lock(), Instant::now());
        } else if idle_since.elapsed() < STAY_AWAKE {
            let seen = SHARED.offers.load(Relaxed);
            drop(offer);
            while SHARED.offers.load(Relaxed) == seen && idle_since.elapsed() < STAY_AWAKE {
                thread::yield_now();
            }
            offer = lock();
        } else {
            offer.sleeping += 1;
            offer = SHARED.wake.wait(offer).unwrap_or_else(PoisonError::into_inner);
            offer.sleeping -= 1;
        }
    }
}
