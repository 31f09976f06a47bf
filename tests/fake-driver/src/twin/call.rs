//! Calls a twin's function with any number of arguments, and turns its crash into a device fault.
//!
//! Only a crash on the calling thread is caught. One on a libomp worker ends the process.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use oxload_cuda_sys::CUresult;

use crate::cpu::{REGISTER_ARGUMENTS, enter, leave_on_return};
use crate::error::{ILLEGAL_ADDRESS, LAUNCH_FAILED, Result, SUCCESS, ensure};

/// Each signal, with the fault that a GPU reports for the same mistake.
const CRASHES: [(c_int, CUresult); 4] = [
    (libc::SIGSEGV, ILLEGAL_ADDRESS),
    (libc::SIGBUS, ILLEGAL_ADDRESS),
    (libc::SIGILL, LAUNCH_FAILED),
    // What `__builtin_trap` raises on aarch64.
    (libc::SIGTRAP, LAUNCH_FAILED),
];

/// The handlers that ours replaced, in the order of [`CRASHES`].
static PREVIOUS: OnceLock<[libc::sigaction; 4]> = OnceLock::new();

thread_local! {
    /// The frame of the [`enter`] that this thread is in, or zero.
    static FRAME: Cell<usize> = const { Cell::new(0) };
}

/// Calls the C function at `function`.
///
/// # Safety
///
/// It must take at most these arguments, each as an integer.
pub unsafe fn guarded(function: usize, arguments: &[usize]) -> Result {
    PREVIOUS.get_or_init(|| CRASHES.map(|(signal, _)| install(signal)));
    // An even count keeps the stack aligned.
    let mut words = arguments.to_vec();
    words.resize(words.len().max(REGISTER_ARGUMENTS).next_multiple_of(2), 0);
    let outer = FRAME.get();
    // SAFETY: the function takes at most these integers, and `words` is padded as `enter` needs.
    let code = unsafe { enter(function, words.as_ptr(), words.len(), FRAME.with(Cell::as_ptr)) };
    FRAME.set(outer);
    ensure(code == SUCCESS, code)
}

fn install(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the handler has the form that `SA_SIGINFO` asks for.
    unsafe {
        let [mut action, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = on_crash as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, &mut previous);
        previous
    }
}

extern "C" fn on_crash(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(index) = CRASHES.iter().position(|&(crash, _)| crash == signal) else { return };
    if FRAME.get() != 0 {
        // SAFETY: the kernel passes the interrupted thread's context.
        let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext };
        leave_on_return(registers, FRAME.get(), CRASHES[index].1);
    } else if let Some(previous) = PREVIOUS.get() {
        // The crash is not a kernel's. It recurs on return, and then meets the earlier handler.
        // SAFETY: the action came from `sigaction`.
        unsafe { libc::sigaction(signal, &previous[index], std::ptr::null_mut()) };
    }
}
