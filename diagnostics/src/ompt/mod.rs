//! OMPT's device and target callbacks and its device tracing, for tools such as Score-P, TAU and
//! HPCToolkit.
//!
//! libomp starts the tool and keeps its callbacks. We ask for those when the devices are counted or
//! one is opened, and then call them for the core's activities.

mod caller;
mod devices;
mod operations;
mod record;
mod recording;
mod tool;
mod tracer;
mod tracing;

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{mem, ptr};

use oxload_core::base::sync::Mutex;
use oxload_core::device::Device;
use oxload_core::device::activity::Activity;
use oxload_core::driver::Properties;
use oxload_core::driver::cuda::Gpu;
use tool::{LookupFn, Tool};

/// `ompt_start_tool_result_t`: how one runtime joins another's tool.
#[repr(C)]
pub struct Guest {
    initialize: unsafe extern "C" fn(LookupFn, i32, *mut c_void) -> i32,
    finalize: Option<unsafe extern "C" fn(*mut c_void)>,
    data: u64,
}

static TOOL: OnceLock<Tool> = OnceLock::new();
/// True from the connection until libomp has finalised the tool.
static IS_LIVE: AtomicBool = AtomicBool::new(false);
static GUEST_FINALIZERS: Mutex<Vec<unsafe extern "C" fn(*mut c_void)>> = Mutex::new(Vec::new());

fn live_tool() -> Option<&'static Tool> {
    TOOL.get().filter(|_| IS_LIVE.load(Acquire))
}

/// Connects to libomp's tool, if it has started one, and returns whether this call did so.
///
/// `join` calls `ompt_libomp_connect`. `start_listening` runs before any other thread can see the
/// connection. `host` is the host's device number, which libomp does not pass, and `wall_time` is
/// `omp_get_wtime`.
pub fn connect(
    host: i32,
    wall_time: fn() -> f64,
    join: impl FnOnce(&'static Guest),
    start_listening: impl FnOnce(),
) -> bool {
    static LOOKUP: OnceLock<LookupFn> = OnceLock::new();
    unsafe extern "C" fn initialize(lookup: LookupFn, _host: i32, _data: *mut c_void) -> i32 {
        LOOKUP.set(lookup).is_ok().into()
    }
    unsafe extern "C" fn finalize(_data: *mut c_void) {
        IS_LIVE.store(false, Release);
        for finalize in mem::take(&mut *GUEST_FINALIZERS.lock()) {
            // SAFETY: a runtime registered this `ompt_finalize_t` through `admit`.
            unsafe { finalize(ptr::null_mut()) };
        }
    }
    static US: Guest = Guest { initialize, finalize: Some(finalize), data: 0 };
    if TOOL.get().is_some() {
        return false;
    }
    join(&US);
    let Some(&lookup) = LOOKUP.get() else { return false };
    let mut is_new = false;
    TOOL.get_or_init(|| {
        is_new = true;
        IS_LIVE.store(true, Release);
        start_listening();
        // SAFETY: the look-up is libomp's.
        unsafe { Tool::find(lookup, host, wall_time) }
    });
    is_new
}

/// Tells the tool of a device, of which `gpu` is `None` if it is the host device.
pub fn introduce(number: usize, gpu: Option<&Properties>) {
    live_tool().inspect(|tool| _ = devices::introduce(tool, number, gpu));
}

/// Lets a further runtime reach the tool, if there is one.
///
/// # Safety
///
/// The functions of `guest` must have OMPT's signatures.
pub unsafe fn admit(guest: &Guest) {
    if let Some(tool) = live_tool() {
        GUEST_FINALIZERS.lock().extend(guest.finalize);
        // SAFETY: `initialize` has the signature of `ompt_initialize_t`, and `lookup` is libomp's.
        unsafe { (guest.initialize)(tool.lookup, tool.host, ptr::null_mut()) };
    }
}

/// Tells the tool that the program has finished with its devices.
pub fn finalize_devices() {
    live_tool().inspect(|tool| devices::finalize(tool));
}

/// Whether there is a tool, which may be tracing.
pub(crate) fn is_wanted() -> bool {
    live_tool().is_some()
}

pub(crate) fn notify(device: &Device, activity: &Activity<'_>) {
    let Some(tool) = live_tool() else { return };
    let tracer = devices::introduce(tool, device.number(), device.gpu().map(Gpu::properties));
    match *activity {
        Activity::Loaded(image) => devices::load(tool, device, image.bytes()),
        _ => operations::notify(tool, tracer, device, activity),
    }
}
