//! Holds other threads back while one exits, so that they do not call into libomp or the driver as
//! those shut down.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use oxload_core::base::sync::now;

/// The longest that threads are held back. An exit that takes longer may be waiting for one of them.
const TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The `pthread_t` of the thread that called [`begin`], or 0.
static EXITING_THREAD: AtomicU64 = AtomicU64::new(0);
/// When the other threads may go on, in milliseconds of [`now`].
static DEADLINE: AtomicU64 = AtomicU64::new(0);

fn this_thread() -> u64 {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Makes every other thread sleep at its next [`wait_if_begun`], for up to a second from now.
pub fn begin() {
    DEADLINE.store((now() + TIMEOUT).as_millis() as u64, SeqCst);
    EXITING_THREAD.store(this_thread(), SeqCst);
}

/// Sleeps if another thread is about to end the process.
#[inline]
pub fn wait_if_begun() {
    let exiting = EXITING_THREAD.load(SeqCst);
    if exiting != 0 && exiting != this_thread() {
        while now() < Duration::from_millis(DEADLINE.load(SeqCst)) {
            thread::sleep(POLL_INTERVAL);
        }
    }
}
