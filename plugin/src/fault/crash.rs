//! On the host device a kernel's fault is a signal. It is reported, and then takes its course.

use std::ffi::{CStr, c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{mem, ptr, thread};

use libc::{sigaction, siginfo_t};

use super::site::region_of;
use super::{Frame, HostStack, Site};
use crate::report;
use crate::services::SERVICES;

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

/// A kernel that crashed inside `malloc` holds a lock that the report needs.
const SECONDS_FOR_REPORT: u32 = 20;

/// Gives the number of a host device that is running a kernel. It must not allocate.
pub type BusyDevice = fn() -> Option<usize>;

struct Watch {
    busy_device: BusyDevice,
    /// What the program had asked for, in the order of [`SIGNALS`].
    previous: [sigaction; SIGNALS.len()],
}

static WATCH: OnceLock<Watch> = OnceLock::new();

/// Puts our handler in front of the program's, once. One that it installs later replaces ours.
pub fn watch_host_kernels(busy_device: BusyDevice) {
    let previous = SIGNALS.map(|signal| {
        // SAFETY: all zeros is the default action, and the result is writable.
        unsafe {
            let mut action = mem::zeroed();
            sigaction(signal, ptr::null(), &raw mut action);
            action
        }
    });
    if WATCH.set(Watch { busy_device, previous }).is_err() {
        return;
    }
    for (signal, theirs) in SIGNALS.into_iter().zip(previous) {
        if theirs.sa_sigaction != libc::SIG_IGN {
            // With their mask and flags, their handler runs as it would have without us.
            let (sa_sigaction, sa_flags) =
                (handle as *const () as usize, theirs.sa_flags | libc::SA_SIGINFO);
            // SAFETY: `handle` has the signature that `SA_SIGINFO` calls for.
            unsafe {
                sigaction(signal, &sigaction { sa_sigaction, sa_flags, ..theirs }, ptr::null_mut())
            };
        }
    }
}

extern "C" fn handle(signal: c_int, info: &mut siginfo_t, context: &mut libc::ucontext_t) {
    let (Some(watch), Some(index)) = (WATCH.get(), SIGNALS.iter().position(|&s| s == signal))
    else {
        return;
    };
    if let Some(device) = (watch.busy_device)() {
        let stack = HostStack::capture();
        if stack.is_in_kernel() {
            // The other threads of a team crash too, and must not end the process meanwhile.
            static REPORT: Once = Once::new();
            let instruction = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
            REPORT.call_once(|| report_on_own_stack(device, signal, &stack, instruction));
        }
    }
    // SAFETY: these are the kernel's arguments, and the program's own action.
    unsafe { pass_on(&watch.previous[index], signal, info, ptr::from_mut(context).cast()) }
}

/// The program may have given its handlers a stack that is too small to read symbols on.
fn report_on_own_stack(device: usize, signal: c_int, stack: &HostStack, instruction: usize) {
    // SAFETY: `alarm` has no preconditions, and `strsignal` has a text for every number.
    let (their_alarm, cause) =
        unsafe { (libc::alarm(SECONDS_FOR_REPORT), CStr::from_ptr(libc::strsignal(signal))) };
    report::flush_output();
    thread::scope(|scope| {
        scope.spawn(|| {
            let frames = stack.kernel_frames(instruction);
            let site = Site { kernel: kernel_of(&frames), thread: None, frames };
            let cause = format_args!("Signal {signal}: {}", cause.to_string_lossy());
            report::host_crash(device, cause, signal == libc::SIGILL, site);
        });
    });
    // SAFETY: as above.
    unsafe { libc::alarm(their_alarm) };
}

/// The launched kernel that one of `frames` is, or was outlined from.
fn kernel_of(frames: &[Frame]) -> Option<Vec<u8>> {
    let crashed = frames.iter().rev().find_map(Frame::region)?;
    let launches = SERVICES.journal.launches();
    // SAFETY: launches are forgotten when their library is closed.
    let mut kernels = launches.iter().filter_map(|launch| unsafe { launch.kernel.get() });
    kernels
        .find(|kernel| region_of(kernel.to_bytes()) == Some(crashed))
        .map(|kernel| kernel.to_bytes().into())
}

/// # Safety
///
/// `action` must be what the program had installed for `signal`, which is being handled.
unsafe fn pass_on(action: &sigaction, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Detailed = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: the action's flags say which signature its handler has.
    unsafe {
        match action.sa_sigaction {
            // The signal stays blocked until we return, so a core file shows the kernel.
            libc::SIG_DFL => {
                sigaction(signal, action, ptr::null_mut());
                libc::raise(signal);
            }
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Detailed>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
