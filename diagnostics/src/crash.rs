//! Faults that arrive as signals: a kernel's on the host device, and the driver's as it starts a
//! core dump. Each is reported, then passed to the program's handler or the default action.

use std::ffi::{CStr, c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{mem, ptr, thread};

use libc::{sigaction, siginfo_t};
use oxload_core::base::processor::{TRAP_SIGNAL, interrupted_instruction};
use oxload_process::flush;

use crate::fault::{FaultSite, Frame, HostStack, file_name_at, region_of};
use crate::registry::journal;
use crate::report;

const SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, TRAP_SIGNAL];

/// Driver 580 can crash in this library if one thread launches just after another's kernel faulted.
/// It may not be loaded until then.
const DUMPER: &[u8] = b"libcudadebugger.so";

/// A kernel that crashed inside `malloc` holds a lock that the report needs.
const SECONDS_FOR_REPORT: u32 = 20;

/// Gives the number of a host device that is running a kernel. It must not allocate.
pub type BusyDevice = fn() -> Option<usize>;

static BUSY_DEVICE: OnceLock<BusyDevice> = OnceLock::new();
/// The actions that the program had installed, by signal number.
static PREVIOUS: [OnceLock<sigaction>; 32] = [const { OnceLock::new() }; 32];

/// Reports the crashes of host devices' kernels from now on.
pub fn watch_host_kernels(busy_device: BusyDevice) {
    BUSY_DEVICE.get_or_init(|| busy_device);
    SIGNALS.into_iter().for_each(intercept);
}

/// Reports a crash of the driver's core dumper from now on.
pub fn watch_dumper() {
    intercept(libc::SIGSEGV);
}

fn current_action(signal: c_int) -> sigaction {
    // SAFETY: all zeros is the default action, and the result is writable.
    unsafe {
        let mut action = mem::zeroed();
        sigaction(signal, ptr::null(), &raw mut action);
        action
    }
}

/// Whether the program has a handler for `signal`, in front of ours or behind it.
pub fn is_handled_by_program(signal: c_int) -> bool {
    let current = current_action(signal);
    let is_ours = current.sa_sigaction == handle as *const () as usize;
    let behind_ours = PREVIOUS.get(signal as usize).and_then(OnceLock::get).filter(|_| is_ours);
    !matches!(behind_ours.unwrap_or(&current).sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
}

/// Puts our handler in front of the program's, once. One that it installs later replaces ours.
fn intercept(signal: c_int) {
    let theirs = current_action(signal);
    let is_first = PREVIOUS[signal as usize].set(theirs).is_ok();
    if is_first && theirs.sa_sigaction != libc::SIG_IGN {
        // With their mask and flags, their handler runs as it would have without us.
        let (sa_sigaction, sa_flags) =
            (handle as *const () as usize, theirs.sa_flags | libc::SA_SIGINFO);
        // SAFETY: `handle` has the signature that `SA_SIGINFO` calls for.
        unsafe {
            sigaction(signal, &sigaction { sa_sigaction, sa_flags, ..theirs }, ptr::null_mut())
        };
    }
}

extern "C" fn handle(signal: c_int, info: &mut siginfo_t, context: &mut libc::ucontext_t) {
    let Some(theirs) = PREVIOUS[signal as usize].get() else { return };
    let instruction = interrupted_instruction(context);
    if let Some(device) = BUSY_DEVICE.get().and_then(|busy_device| busy_device()) {
        let stack = HostStack::capture();
        if stack.is_in_kernel() {
            report_once(|| report_kernel(device, signal, &stack, instruction));
        }
    }
    if file_name_at(instruction).starts_with(DUMPER) {
        report_once(report::dumper_crash);
    }
    // SAFETY: `info` and `context` are this signal's, and `theirs` is the program's action for it.
    unsafe { pass_on(theirs, signal, info, ptr::from_mut(context).cast()) }
}

/// Other threads may crash too, and must not end the process meanwhile. The report has a thread of
/// its own, as the program may have given its handlers a stack that is too small to read symbols on.
fn report_once(report: impl FnOnce() + Send) {
    static REPORT: Once = Once::new();
    REPORT.call_once(|| {
        // SAFETY: `alarm` has no preconditions.
        let their_alarm = unsafe { libc::alarm(SECONDS_FOR_REPORT) };
        flush::all();
        thread::scope(|scope| _ = scope.spawn(report));
        // SAFETY: as above.
        unsafe { libc::alarm(their_alarm) };
    });
}

fn report_kernel(device: usize, signal: c_int, stack: &HostStack, instruction: usize) {
    // SAFETY: `strsignal` has a text for every number.
    let cause = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    let frames = stack.kernel_frames(instruction);
    let site = FaultSite { kernel: kernel_of(&frames), thread: None, frames };
    let cause = format_args!("Signal {signal}: {}", cause.to_string_lossy());
    report::host_crash(device, cause, signal == TRAP_SIGNAL, site);
}

/// The launched kernel that one of `frames` is, or was outlined from.
fn kernel_of(frames: &[Frame]) -> Option<Vec<u8>> {
    let crashed = frames.iter().rev().find_map(Frame::region)?;
    let launches = journal().launches();
    let mut kernels = launches.iter().filter_map(|launch| report::bytes_of(launch.kernel));
    kernels.find(|kernel| region_of(kernel) == Some(crashed)).map(Vec::from)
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
