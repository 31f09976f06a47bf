//! The entry points of OMPT's device tracing interface, which a tool looks up for each device.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::OnceLock;

use super::TOOL;
use super::record::{self, Record};
use super::tracer::{BATCH, Complete, Request, Tracer};

// `ompt_set_result_t`.
const SET_ERROR: i32 = 0;
const SET_NEVER: i32 = 1;
const SET_ALWAYS: i32 = 5;
// `ompt_record_t`.
const RECORD_OMPT: i32 = 1;
const RECORD_INVALID: i32 = 3;

/// `ompt_device_t *`.
type Handle = Option<&'static Tracer>;

/// `ompt_function_lookup_t`.
pub(super) unsafe extern "C" fn lookup(name: *const c_char) -> *mut c_void {
    if name.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: OMPT has the tool pass a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ompt_get_device_num_procs" => get_device_num_procs as _,
        b"ompt_get_device_time" => get_device_time as _,
        b"ompt_translate_time" => translate_time as _,
        b"ompt_set_trace_ompt" => set_trace_ompt as _,
        b"ompt_set_trace_native" => set_trace_native as _,
        b"ompt_get_buffer_limits" => get_buffer_limits as _,
        b"ompt_start_trace" => start_trace as _,
        b"ompt_pause_trace" => pause_trace as _,
        b"ompt_flush_trace" => flush_trace as _,
        b"ompt_stop_trace" => stop_trace as _,
        b"ompt_advance_buffer_cursor" => advance_buffer_cursor as _,
        b"ompt_get_record_type" => get_record_type as _,
        b"ompt_get_record_ompt" => get_record_ompt as _,
        b"ompt_get_record_native" | b"ompt_get_record_abstract" => get_native_record as _,
        _ => ptr::null_mut(),
    }
}

extern "C" fn get_device_num_procs(device: Handle) -> i32 {
    device.map_or(0, |device| device.processors as i32)
}

extern "C" fn get_device_time(_: Handle) -> u64 {
    record::now()
}

/// Gives the time on `omp_get_wtime`'s clock. The offset is found once, so that order is kept.
extern "C" fn translate_time(_: Handle, time: u64) -> f64 {
    static OFFSET: OnceLock<f64> = OnceLock::new();
    let seconds = |time| time as f64 / 1e9;
    let Some(wall_time) = TOOL.get().map(|tool| tool.wall_time) else { return 0.0 };
    // The first reading may be slow, as it has to find libomp's function.
    let offset = || (wall_time(), wall_time() - seconds(record::now())).1;
    OFFSET.get_or_init(offset) + seconds(time)
}

extern "C" fn set_trace_ompt(device: Handle, enable: u32, kind: u32) -> i32 {
    let Some(device) = device else { return SET_ERROR };
    if device.enable(kind, enable != 0) { SET_ALWAYS } else { SET_NEVER }
}

/// There are no native records.
extern "C" fn set_trace_native(_: Handle, _enable: i32, _flags: i32) -> i32 {
    SET_NEVER
}

extern "C" fn get_native_record() -> *mut c_void {
    ptr::null_mut()
}

extern "C" fn get_buffer_limits(_: Handle, buffers: Option<&mut i32>, bytes: Option<&mut usize>) {
    buffers.into_iter().for_each(|buffers| *buffers = 1);
    bytes.into_iter().for_each(|bytes| *bytes = 2 * BATCH * size_of::<Record>());
}

extern "C" fn start_trace(
    device: Handle,
    request: Option<Request>,
    complete: Option<Complete>,
) -> i32 {
    let (Some(device), Some(request), Some(complete)) = (device, request, complete) else {
        return 0;
    };
    device.start(request, complete);
    1
}

extern "C" fn pause_trace(device: Handle, begins_pause: i32) -> i32 {
    device.is_some_and(|device| device.pause(begins_pause != 0)).into()
}

extern "C" fn flush_trace(device: Handle) -> i32 {
    device.map(Tracer::flush).is_some().into()
}

extern "C" fn stop_trace(device: Handle) -> i32 {
    device.map(Tracer::stop).is_some().into()
}

extern "C" fn advance_buffer_cursor(
    _: Handle,
    buffer: u64,
    bytes: u64,
    current: u64,
    next: Option<&mut u64>,
) -> i32 {
    let step = size_of::<Record>() as u64;
    let has_next = current.checked_sub(buffer).is_some_and(|offset| offset + 2 * step <= bytes);
    next.filter(|_| has_next).map(|next| *next = current + step).is_some().into()
}

extern "C" fn get_record_type(buffer: u64, current: u64) -> i32 {
    if get_record_ompt(buffer, current).is_null() { RECORD_INVALID } else { RECORD_OMPT }
}

extern "C" fn get_record_ompt(buffer: u64, current: u64) -> *mut Record {
    let is_record =
        current.checked_sub(buffer).is_some_and(|it| it % size_of::<Record>() as u64 == 0);
    if is_record { current as _ } else { ptr::null_mut() }
}
