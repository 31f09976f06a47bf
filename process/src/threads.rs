//! Starts the runtime's own threads.

use std::ffi::{CStr, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;

use crate::cores;

/// Runs `body` on a thread that never ends, and returns whether it could.
///
/// `std::thread` would take the dynamic loader's lock, which a library's constructor may hold while
/// it waits for us. The thread blocks signals from birth, so that none of the program's is delivered
/// to it. Its own faults on the program's memory still go to the program's handlers.
pub fn spawn(name: &CStr, body: fn() -> !) -> bool {
    extern "C" fn start(body: *mut c_void) -> *mut c_void {
        cores::use_all();
        // SAFETY: `spawn` passed a function of this type.
        unsafe { mem::transmute::<*mut c_void, fn() -> !>(body)() }
    }
    let (mut all, mut before, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
    // SAFETY: each set is filled before it is read, and the thread is named only if it exists.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigdelset(all.as_mut_ptr(), libc::SIGSEGV);
        libc::sigdelset(all.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let is_started =
            libc::pthread_create(&raw mut thread, ptr::null(), start, body as *mut c_void) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        if is_started {
            libc::pthread_setname_np(thread, name.as_ptr());
        }
        is_started
    }
}
