//! What every call passes first: the driver's life from `cuInit` to exit, and injected failures.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use oxload_cuda_sys::CUresult;

use crate::device::{self, Device};
use crate::error::{self, DEINITIALIZED, NO_DEVICE, NOT_INITIALIZED, Result, SUCCESS, ensure};
use crate::machine::machine;
use crate::record::{calls, log};
use crate::settings::{Failure, SETTINGS};

static STARTED: OnceLock<Result> = OnceLock::new();
static EXITED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

/// Runs `body` as the driver call `function`, if the driver is in a state to take it.
pub fn call(function: &'static str, body: impl FnOnce() -> Result) -> CUresult {
    admit(function).and_then(|()| body()).err().unwrap_or(SUCCESS)
}

fn admit(function: &'static str) -> Result {
    let stateless = matches!(function, "cuGetErrorString" | "cuDriverGetVersion");
    // A thread that the child did not inherit may hold any lock.
    if FORKED.load(SeqCst) {
        return ensure(stateless, NOT_INITIALIZED);
    }
    count_and_inject(function)?;
    if stateless {
        return Ok(());
    }
    ensure(!EXITED.load(SeqCst), DEINITIALIZED)?;
    ensure(function == "cuInit" || STARTED.get() == Some(&Ok(())), NOT_INITIALIZED)
}

fn count_and_inject(function: &'static str) -> Result {
    log(format_args!("call {function}"));
    let (of_all, of_function) = {
        let mut calls = calls();
        calls.total += 1;
        (calls.total, *calls.by_function.entry(function).and_modify(|n| *n += 1).or_insert(1))
    };
    let due = SETTINGS.failures.iter().find(|failure| match &failure.function {
        Some(name) => name == function && failure.calls.contains(&of_function),
        // The report of a failure should not be a second failure.
        None => function != "cuGetErrorString" && failure.calls.contains(&of_all),
    });
    let Some(&Failure { code, .. }) = due else { return Ok(()) };
    log(format_args!("injected {function} {}", code.0));
    if let Some(device) = device::current().filter(|_| error::is_sticky(code)) {
        machine().devices[device].fault.get_or_insert(code);
    }
    Err(code)
}

/// Starts the driver, once.
pub fn start() -> Result {
    extern "C" fn shut_down(_: *mut c_void) {
        EXITED.store(true, SeqCst);
    }
    extern "C" fn enter_child() {
        FORKED.store(true, SeqCst);
    }
    unsafe extern "C" {
        static __dso_handle: c_void;
    }

    *STARTED.get_or_init(|| {
        let devices = Device::visible();
        ensure(!devices.is_empty(), NO_DEVICE)?;
        machine().devices = devices;
        // SAFETY: the handlers only set a flag, and this library is never unloaded.
        unsafe {
            at_exit_through_plt(shut_down, std::ptr::null_mut(), &raw const __dso_handle);
            libc::pthread_atfork(None, None, Some(enter_child));
        }
        Ok(())
    })
}

/// Calls `__cxa_atexit` through a `DT_JMPREL` slot, as the real driver does. The drop-in patches
/// that slot, and a call from Rust would go around it.
#[unsafe(naked)]
unsafe extern "C" fn at_exit_through_plt(
    handler: extern "C" fn(*mut c_void),
    argument: *mut c_void,
    library: *const c_void,
) -> c_int {
    std::arch::naked_asm!(crate::cpu::jump!("__cxa_atexit"))
}
