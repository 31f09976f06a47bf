//! The callbacks about a device and its images.

use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use oxload_core::base::sync::Mutex;
use oxload_core::device::Device;
use oxload_core::driver::Properties;

use super::tool::Tool;
use super::tracer::Tracer;
use super::tracing;

/// `ompt_addr_none`.
const NO_ADDRESS: usize = usize::MAX;

/// The devices that the tool knows of.
static KNOWN: Mutex<Vec<&'static Tracer>> = Mutex::new(Vec::new());

/// Tells the tool of a device, unless it knows: after [`finalize`], a new library may use it again.
/// `gpu` is `None` for the host device.
pub(super) fn introduce(tool: &Tool, number: usize, gpu: Option<&Properties>) -> &'static Tracer {
    let mut known = KNOWN.lock();
    if let Some(tracer) = known.iter().find(|tracer| tracer.number == number) {
        return tracer;
    }
    // The tool may keep the tracer, and the name of the kind.
    let tracer = &*Box::leak(Box::new(Tracer::new(number, gpu.map_or(1, |it| it.multiprocessors))));
    known.push(tracer);
    drop(known);
    if let Some(initialize) = tool.device_initialize {
        let kind = gpu.and_then(|it| it.sm).map_or("generic-64bit".into(), |sm| format!("sm_{sm}"));
        let (kind, handle) =
            (CString::new(kind).unwrap_or_default().into_raw(), ptr::from_ref(tracer));
        // SAFETY: the arguments are OMPT's.
        unsafe { initialize(number as i32, kind, handle.cast(), tracing::lookup, ptr::null()) };
    }
    tracer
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
    for tracer in known {
        tracer.stop();
        // SAFETY: the tool knows this device.
        tool.device_finalize.inspect(|finalize| unsafe { finalize(tracer.number as i32) });
    }
}
