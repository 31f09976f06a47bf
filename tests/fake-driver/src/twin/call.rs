//! Calls a twin's function with any number of arguments, and turns its crash into a device fault.
//!
//! Only a crash on the calling thread is caught. One on a libomp worker ends the process.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use oxload_cuda_sys::CUresult;

use crate::error::{ILLEGAL_ADDRESS, LAUNCH_FAILED, Result, SUCCESS, ensure};

const REGISTER_ARGUMENTS: usize = 6;

/// Each signal, with the fault that a GPU reports for the same mistake.
const CRASHES: [(c_int, CUresult); 3] = [
    (libc::SIGSEGV, ILLEGAL_ADDRESS),
    (libc::SIGBUS, ILLEGAL_ADDRESS),
    (libc::SIGILL, LAUNCH_FAILED),
];

/// The handlers that ours replaced, in the order of [`CRASHES`].
static PREVIOUS: OnceLock<[libc::sigaction; 3]> = OnceLock::new();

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
    // SAFETY: the caller vouches for the function, and the words are as `enter` needs them.
    let code = unsafe { enter(function, words.as_ptr(), words.len(), FRAME.with(Cell::as_ptr)) };
    FRAME.set(outer);
    ensure(code == SUCCESS, code)
}

/// Stores its frame in `frame`, then calls `function` with `count` words: at least six, and an
/// even number.
#[unsafe(naked)]
unsafe extern "C" fn enter(
    function: usize,
    words: *const usize,
    count: usize,
    frame: *mut usize,
) -> CUresult {
    std::arch::naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax",
        "mov rbx, rsp",
        "mov [rcx], rsp",
        "mov r11, rdi",
        "2: push qword ptr [rsi + 8 * rdx - 8]",
        "dec rdx",
        "jnz 2b",
        "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9",
        "call r11",
        "mov rsp, rbx",
        "xor eax, eax",
        "jmp {leave}",
        leave = sym leave,
    )
}

/// Returns from [`enter`], given its frame in `rsp` and its result in `eax`.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    std::arch::naked_asm!("pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp", "ret")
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
        let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        registers[libc::REG_RSP as usize] = FRAME.get() as i64;
        registers[libc::REG_RIP as usize] = leave as *const () as i64;
        registers[libc::REG_RAX as usize] = CRASHES[index].1.0.into();
    } else if let Some(previous) = PREVIOUS.get() {
        // The crash is not a kernel's. It recurs on return, and then meets the earlier handler.
        // SAFETY: the action came from `sigaction`.
        unsafe { libc::sigaction(signal, &previous[index], std::ptr::null_mut()) };
    }
}
