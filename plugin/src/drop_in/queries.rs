//! Questions about the devices and the mappings.

use std::ffi::c_void;
use std::ptr;

use oxload_core::openmp::Policy;
use oxload_diagnostics::info;
use oxload_diagnostics::report::{self, Context};

use super::{RUNTIME, device, libomp};
use crate::services;

#[unsafe(no_mangle)]
pub(super) extern "C" fn omp_get_num_devices() -> i32 {
    if libomp::policy() == Policy::Disabled {
        return 0;
    }
    let count = RUNTIME.device_count().unwrap_or(0);
    report::drain();
    super::tool::connect();
    count as i32
}

/// The name that libomp asks for first, and finds wherever we are in the search order.
#[unsafe(no_mangle)]
extern "C" fn __tgt_get_num_devices() -> i32 {
    omp_get_num_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> i32 {
    omp_get_num_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> i32 {
    omp_get_num_devices()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(host: *const c_void, number: i32) -> i32 {
    let is_present = device(number)
        .map(|device| device.is_none_or(|device| device.environment().is_present(host as usize)));
    (Context::default().check(is_present) == Some(true) && !host.is_null()).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(host: *const c_void, bytes: usize, number: i32) -> i32 {
    let start = host as usize;
    let Some(end) = start.checked_add(bytes).filter(|_| start != 0) else { return 0 };
    let is_accessible =
        device(number).map(|device| device.is_none_or(|open| open.device().reaches(start..end)));
    (Context::default().check(is_accessible) == Some(true)).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(host: *const c_void, number: i32) -> *mut c_void {
    let address = device(number).and_then(|device| match device {
        Some(device) => device.environment().expose(host as usize),
        None => Ok(Some(host as usize)),
    });
    Context::default()
        .check(address)
        .flatten()
        .map_or(ptr::null_mut(), |address| address as *mut c_void)
}

/// Clang 23's code for the host device asks for the counterpart of a virtual function. The host's
/// own runs there too.
#[unsafe(no_mangle)]
extern "C" fn __llvm_omp_indirect_call_lookup(function: *const c_void) -> *const c_void {
    function
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(mask: u32) {
    services::set_info_mask(mask);
}

#[unsafe(no_mangle)]
extern "C" fn ompx_dump_mapping_tables() {
    info::print_tables();
}
