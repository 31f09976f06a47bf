//! The `omp_target_*` memory routines, and LLVM's allocators.

use std::ffi::c_void;
use std::{ptr, slice};

use oxload_core::backend::MemoryKind;
use oxload_core::mapping::Backing;
use oxload_core::openmp::{self, Location, Rectangle};
use oxload_core::{Error, Result, Text, Variable};

use super::{FAILURE, SUCCESS, device};
use crate::report::Context;

fn status(result: Result<()>) -> i32 {
    Context::default().check(result).map_or(FAILURE, |()| SUCCESS)
}

fn locate(address: *const c_void, offset: usize, number: i32) -> Result<Location<'static>> {
    let address = if address.is_null() { 0 } else { (address as usize).saturating_add(offset) };
    Ok(Location { device: device(number)?, address })
}

fn allocate(kind: MemoryKind, bytes: usize, number: i32) -> *mut c_void {
    if bytes == 0 {
        return ptr::null_mut();
    }
    let address = device(number).and_then(|device| match device {
        // SAFETY: `malloc` has no preconditions.
        None => Ok(unsafe { libc::malloc(bytes) } as usize),
        // Programs probe for room, and null is their answer.
        Some(device) => device.allocations().allocate(kind, bytes).or_else(|error| match error {
            Error::OutOfMemory(_) => Ok(0),
            error => Err(error),
        }),
    });
    Context::default().check(address).unwrap_or(0) as *mut c_void
}

/// # Safety
///
/// No work may be using the memory, which on the host must be from [`allocate`].
unsafe fn free(address: *mut c_void, number: i32) {
    if address.is_null() {
        return;
    }
    // SAFETY: the caller vouches for the memory.
    status(device(number).and_then(|device| unsafe {
        match device {
            Some(device) => device.allocations().free(address as usize)?,
            None => libc::free(address),
        }
        Ok(())
    }));
}

macro_rules! export_allocators {
    ($($kind:ident: $allocate:ident, $free:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $allocate(bytes: usize, device: i32) -> *mut c_void {
            allocate(MemoryKind::$kind, bytes, device)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $free(address: *mut c_void, device: i32) {
            // SAFETY: OpenMP gives the program these duties.
            unsafe { free(address, device) }
        }
    )*};
}

export_allocators! {
    Device: omp_target_alloc, omp_target_free;
    Device: llvm_omp_target_alloc_device, llvm_omp_target_free_device;
    Pinned: llvm_omp_target_alloc_host, llvm_omp_target_free_host;
    Managed: llvm_omp_target_alloc_shared, llvm_omp_target_free_shared;
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn omp_target_memcpy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
) -> i32 {
    if bytes == 0 {
        return SUCCESS;
    }
    status(locate(to, to_offset, to_device).and_then(|to| {
        // SAFETY: OpenMP has the program vouch for both ranges.
        unsafe { openmp::copy(to, locate(from, from_offset, from_device)?, bytes) }
    }))
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn omp_target_memcpy_rect(
    to: *mut c_void,
    from: *const c_void,
    element: usize,
    rank: i32,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_dimensions: *const usize,
    from_dimensions: *const usize,
    to_device: i32,
    from_device: i32,
) -> i32 {
    // This is how a program asks for the most dimensions.
    if to.is_null() && from.is_null() {
        return i32::MAX;
    }
    let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
    if rank < 1 || element == 0 || lists.iter().any(|list| list.is_null()) {
        return FAILURE;
    }
    // SAFETY: each list has a value for each dimension.
    let [volume, to_offsets, from_offsets, to_dimensions, from_dimensions] =
        lists.map(|list| unsafe { slice::from_raw_parts(list, rank as usize) });
    status(locate(to, 0, to_device).and_then(|array| {
        let to = Rectangle { array, dimensions: to_dimensions, offsets: to_offsets };
        let from = Rectangle {
            array: locate(from, 0, from_device)?,
            dimensions: from_dimensions,
            offsets: from_offsets,
        };
        // SAFETY: OpenMP has the program vouch for both arrays.
        unsafe { openmp::copy_rectangle(to, from, volume, element) }
    }))
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn omp_target_memset(
    to: *mut c_void,
    value: i32,
    bytes: usize,
    device: i32,
) -> *mut c_void {
    if !to.is_null() && bytes > 0 {
        // SAFETY: OpenMP has the program vouch for the range.
        let filled =
            locate(to, 0, device).and_then(|to| unsafe { openmp::fill(to, bytes, value as u8) });
        // The result cannot tell of a failure.
        Context::default().require(filled);
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_associate_ptr(
    host: *const c_void,
    address: *const c_void,
    bytes: usize,
    offset: usize,
    number: i32,
) -> i32 {
    let Some(Location { device: Some(device), address: address @ 1.. }) =
        Context::default().check(locate(address, offset, number))
    else {
        return FAILURE;
    };
    if host.is_null() {
        return FAILURE;
    }
    let host = Variable { begin: host as usize, bytes, name: Text::NONE };
    // SAFETY: OpenMP has the program vouch for the device's memory.
    status(unsafe { device.environment().associate(host, address, Backing::Associated) })
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_disassociate_ptr(host: *const c_void, number: i32) -> i32 {
    match Context::default().check(device(number)).flatten() {
        Some(device) => {
            status(device.environment().disassociate(host as usize, Backing::Associated))
        }
        None => FAILURE,
    }
}
