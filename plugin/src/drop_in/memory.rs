//! The `omp_target_*` memory routines, and LLVM's allocators.

use std::ffi::c_void;
use std::{ptr, slice};

use oxload_core::base::{DeviceRange, HostRange};
use oxload_core::driver::MemoryKind;
use oxload_core::mapping::Backing;
use oxload_core::openmp::{self, Location, Rectangle};
use oxload_core::{Error, Result, Text, Variable};
use oxload_diagnostics::report::Context;

use super::devices::INITIAL_DEVICE;
use super::{FAILURE, SUCCESS, device};

fn status(result: Result<()>) -> i32 {
    Context::default().check(result).map_or(FAILURE, |()| SUCCESS)
}

/// An address, an offset from it, and a device's number.
pub(super) type Side = (*const c_void, usize, i32);

/// Fails if the address is null, or the range ends above `isize::MAX`.
///
/// # Safety
///
/// Otherwise the range must be valid memory of that device, until the routine's work has ended.
unsafe fn locate((address, offset, number): Side, bytes: usize) -> Result<Location<'static>> {
    let (device, begin) = (device(number)?, (address as usize).saturating_add(offset));
    if address.is_null() || isize::try_from(begin.saturating_add(bytes)).is_err() {
        let begin = if address.is_null() { 0 } else { begin };
        return Err(Error::BadRange(Variable { begin, bytes, name: Text::NONE }));
    }
    // SAFETY: the range is valid on that side.
    Ok(unsafe {
        match device {
            Some(device) => Location::Device(device, DeviceRange::new(begin, bytes)),
            None => Location::Host(HostRange::new(begin, bytes)),
        }
    })
}

fn allocate(kind: MemoryKind, bytes: usize, number: i32) -> *mut c_void {
    if bytes == 0 {
        return ptr::null_mut();
    }
    let address = device(number).and_then(|device| match device {
        // SAFETY: `malloc` has no preconditions.
        None => Ok(unsafe { libc::malloc(bytes) } as usize),
        // Programs probe for free memory, so running out returns null with no report.
        Some(device) => device.allocate(kind, bytes).or_else(|error| match error {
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
    // SAFETY: no work uses the memory, and a host address came from `malloc` in `allocate`.
    status(device(number).and_then(|device| unsafe {
        match device {
            Some(device) => {
                device.environment().settle()?;
                device.allocations().free(address as usize)?;
            }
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
            // SAFETY: OpenMP requires an address from the matching allocator that is no longer in
            // use.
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

/// Dynamic shared memory exists only in a kernel, so on the host this is null.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> *mut c_void {
    ptr::null_mut()
}

/// LLVM 14's name.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_get_dynamic_shared() -> *mut c_void {
    llvm_omp_target_dynamic_shared_alloc()
}

/// Returns `host`, or null after a failure.
#[unsafe(no_mangle)]
unsafe extern "C" fn llvm_omp_target_lock_mem(
    host: *mut c_void,
    bytes: usize,
    number: i32,
) -> *mut c_void {
    if bytes == 0 {
        return ptr::null_mut();
    }
    // SAFETY: the program keeps the host memory until it unlocks it.
    let locked = unsafe { locate((host, 0, INITIAL_DEVICE), bytes) }.and_then(|range| {
        match (device(number)?, range) {
            (Some(device), Location::Host(range)) => device.locks().lock(range),
            _ => Ok(()),
        }
    });
    Context::default().check(locked).map_or(ptr::null_mut(), |()| host)
}

#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_unlock_mem(host: usize, number: i32) {
    status(device(number).and_then(|open| open.map_or(Ok(()), |open| open.locks().unlock(host))));
}

/// The work of a routine, which its `_async` form runs later.
pub(super) trait Job: FnOnce() -> Result<()> + Send + 'static {}
impl<F: FnOnce() -> Result<()> + Send + 'static> Job for F {}

/// # Safety
///
/// Both ranges must be valid when the job runs.
pub(super) unsafe fn copy(to: Side, from: Side, bytes: usize) -> Result<impl Job> {
    // SAFETY: both ranges are valid when the job runs.
    let both = || unsafe { Ok::<_, Error>((locate(to, bytes)?, locate(from, bytes)?)) };
    let sides = (bytes > 0).then(both).transpose()?;
    Ok(move || sides.map_or(Ok(()), |(to, from)| openmp::copy(to, from, bytes)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
) -> i32 {
    // SAFETY: OpenMP requires both ranges to be valid during this call, which runs the job.
    let job = unsafe { copy((to, to_offset, to_device), (from, from_offset, from_device), bytes) };
    status(job.and_then(|job| job()))
}

/// The job of `omp_target_memcpy_rect`, or in `Err` its answer if there is nothing to copy. `lists`
/// are the volume, both arrays' offsets, and both arrays' dimensions. They are copied.
///
/// # Safety
///
/// Each list must be null or have `rank` values, and both arrays must be valid when the job runs.
pub(super) unsafe fn copy_rectangle(
    [to, from]: [Side; 2],
    element: usize,
    rank: i32,
    lists: [*const usize; 5],
) -> Result<Result<impl Job>, i32> {
    // Two null arrays query the maximum number of dimensions.
    if to.0.is_null() && from.0.is_null() {
        return Err(i32::MAX);
    }
    if rank < 1 || element == 0 || lists.iter().any(|list| list.is_null()) {
        return Err(FAILURE);
    }
    // SAFETY: no list is null, and each has `rank` values.
    let lists = lists.map(|list| unsafe { slice::from_raw_parts(list, rank as usize) }.to_vec());
    fn sides(lists: &[Vec<usize>; 5]) -> [Rectangle<'_>; 2] {
        [1, 2].map(|side| Rectangle { offsets: &lists[side], dimensions: &lists[side + 2] })
    }
    let bytes = sides(&lists).map(|side| side.array_bytes(&lists[0], element));
    // SAFETY: both arrays have those dimensions when the job runs.
    let arrays = unsafe { locate(to, bytes[0]).and_then(|to| Ok([to, locate(from, bytes[1])?])) };
    Ok(arrays
        .map(|arrays| move || openmp::copy_rectangle(arrays, sides(&lists), &lists[0], element)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect(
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
    let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
    // SAFETY: OpenMP requires `rank` values in each list, and arrays of those dimensions.
    let job = unsafe {
        copy_rectangle([(to, 0, to_device), (from, 0, from_device)], element, rank, lists)
    };
    job.map_or_else(|answer| answer, |job| status(job.and_then(|job| job())))
}

/// # Safety
///
/// The range must be writable when the job runs.
pub(super) unsafe fn fill(
    to: *mut c_void,
    value: i32,
    bytes: usize,
    device: i32,
) -> Result<impl Job> {
    // SAFETY: the range is writable when the job runs.
    let to = (!to.is_null() && bytes > 0)
        .then(|| unsafe { locate((to, 0, device), bytes) })
        .transpose()?;
    Ok(move || to.map_or(Ok(()), |to| openmp::fill(to, value as u8)))
}

/// The return value cannot signal a failure, so a failure ends the process.
#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset(
    to: *mut c_void,
    value: i32,
    bytes: usize,
    device: i32,
) -> *mut c_void {
    // SAFETY: OpenMP requires the range to be writable during this call, which runs the job.
    Context::default().require(unsafe { fill(to, value, bytes, device) }.and_then(|job| job()));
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
    let open = Context::default().check(device(number)).flatten();
    let Some(open) = open.filter(|_| !host.is_null() && !address.is_null()) else { return FAILURE };
    let (host, begin) = (
        Variable { begin: host as usize, bytes, name: Text::NONE },
        (address as usize).saturating_add(offset),
    );
    // SAFETY: OpenMP requires `bytes` of device memory there until it is disassociated.
    let copy = unsafe { DeviceRange::new(begin, bytes.min(!begin)) };
    status(open.environment().associate(host, copy, Backing::Associated))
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
