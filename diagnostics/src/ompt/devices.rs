//! The callbacks about a device and its images.

use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use oxload_core::base::sync::Mutex;
use oxload_core::device::Device;

use super::tool::Tool;

/// `ompt_addr_none`.
const NO_ADDRESS: usize = usize::MAX;

/// The devices that the tool knows of.
static KNOWN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Tells the tool of a device, unless it knows: after [`finalize`], a new library may use it again.
pub(super) fn introduce(tool: &Tool, number: usize, sm: Option<u16>) {
    let mut known = KNOWN.lock();
    if known.contains(&number) {
        return;
    }
    known.push(number);
    drop(known);
    let Some(initialize) = tool.device_initialize else { return };
    let kind = sm.map_or("generic-64bit".into(), |sm| format!("sm_{sm}"));
    // The tool may keep both.
    let kind = CString::new(kind).unwrap_or_default().into_raw();
    let handle = Box::into_raw(Box::new(number)).cast();
    // SAFETY: the arguments are OMPT's. libomp's look-up says that there is no tracing on devices.
    unsafe { initialize(number as i32, kind, handle, tool.lookup, ptr::null()) };
}

pub(super) fn load(tool: &Tool, device: &Device, image: &[u8]) {
    static MODULES: AtomicU64 = AtomicU64::new(1);
    if let Some(load) = tool.device_load {
        let (number, id, file) =
            (device.number() as i32, MODULES.fetch_add(1, Relaxed), ptr::null());
        // SAFETY: the arguments are OMPT's, for an image that is in memory and in no file.
        unsafe { load(number, file, -1, NO_ADDRESS, image.len(), image.as_ptr(), NO_ADDRESS, id) };
    }
}

pub(super) fn finalize(tool: &Tool) {
    let known = mem::take(&mut *KNOWN.lock());
    if let Some(finalize) = tool.device_finalize {
        // SAFETY: the tool knows each of these devices.
        known.into_iter().for_each(|number| unsafe { finalize(number as i32) });
    }
}
