//! The `omp_target_*` memory routines, and LLVM's allocators.

use std::ffi::c_void;
use std::{ptr, slice};

use oxload_core::driver::MemoryKind;
use oxload_core::mapping::Backing;
use oxload_core::openmp::{self, Location, Rectangle};
use oxload_core::{Error, Result, Text, Variable};
use oxload_diagnostics::report::Context;

use super::{FAILURE, SUCCESS, device};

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
        // Programs probe for free memory, so running out returns null with no report.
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
    // SAFETY: no work uses the memory, and a host address came from `malloc` in `allocate`.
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
    let locked = locate(host, 0, number).and_then(|start| {
        let range = start.range(bytes)?;
        // SAFETY: the program keeps the memory until it unlocks it.
        start.device.map_or(Ok(()), |device| unsafe { device.locks().lock(range) })
    });
    Context::default().check(locked).map_or(ptr::null_mut(), |()| host)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn llvm_omp_target_unlock_mem(host: *mut c_void, number: i32) {
    status(locate(host, 0, number).and_then(|Location { device, address }| {
        // SAFETY: the program has finished with the memory.
        device.map_or(Ok(()), |device| unsafe { device.locks().unlock(address) })
    }));
}

/// An address, an offset from it, and a device's number.
type Side<P> = (P, usize, i32);

pub(super) fn locate_both(
    to: Side<*mut c_void>,
    from: Side<*const c_void>,
) -> Result<[Location<'static>; 2]> {
    Ok([locate(to.0, to.1, to.2)?, locate(from.0, from.1, from.2)?])
}

/// Returns a closure that does the copy of `omp_target_memcpy`.
///
/// # Safety
///
/// Both ranges must be valid when the closure runs.
pub(super) unsafe fn copy(
    to: Side<*mut c_void>,
    from: Side<*const c_void>,
    bytes: usize,
) -> Result<impl FnOnce() -> Result<()> + Send + 'static> {
    let sides = (bytes > 0).then(|| locate_both(to, from)).transpose()?;
    // SAFETY: both ranges are valid when this closure runs.
    Ok(move || sides.map_or(Ok(()), |[to, from]| unsafe { openmp::copy(to, from, bytes) }))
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

/// What `omp_target_memcpy_rect` copies.
pub(super) struct Block<'a> {
    pub(super) element: usize,
    /// The volume, both arrays' offsets, and both arrays' dimensions.
    pub(super) lists: [&'a [usize]; 5],
}

impl Block<'_> {
    /// Validates the arguments. `Err` holds the routine's return value when there is nothing to
    /// copy.
    ///
    /// # Safety
    ///
    /// Each list must be null, or have a value for each dimension.
    pub(super) unsafe fn read(
        arrays: [*const c_void; 2],
        element: usize,
        rank: i32,
        lists: [*const usize; 5],
    ) -> Result<Self, i32> {
        // Two null arrays query the maximum number of dimensions.
        if arrays.iter().all(|array| array.is_null()) {
            return Err(i32::MAX);
        }
        if rank < 1 || element == 0 || lists.iter().any(|list| list.is_null()) {
            return Err(FAILURE);
        }
        // SAFETY: no list is null, and each has `rank` values.
        let lists = lists.map(|list| unsafe { slice::from_raw_parts(list, rank as usize) });
        Ok(Self { element, lists })
    }

    /// # Safety
    ///
    /// Both arrays must be valid.
    pub(super) unsafe fn copy(&self, [to, from]: [Location<'_>; 2]) -> Result<()> {
        let [volume, to_offsets, from_offsets, to_dimensions, from_dimensions] = self.lists;
        let to = Rectangle { array: to, dimensions: to_dimensions, offsets: to_offsets };
        let from = Rectangle { array: from, dimensions: from_dimensions, offsets: from_offsets };
        // SAFETY: both arrays are valid for the dimensions in `lists`.
        unsafe { openmp::copy_rectangle(to, from, volume, self.element) }
    }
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
    let arrays = || locate_both((to, 0, to_device), (from, 0, from_device));
    // SAFETY: OpenMP requires `rank` values in each list, and arrays of those dimensions.
    unsafe {
        match Block::read([to, from], element, rank, lists) {
            Ok(block) => status(arrays().and_then(|arrays| block.copy(arrays))),
            Err(answer) => answer,
        }
    }
}

/// Returns a closure that does the fill of `omp_target_memset`.
///
/// # Safety
///
/// The range must be valid when the closure runs.
pub(super) unsafe fn fill(
    to: *mut c_void,
    value: i32,
    bytes: usize,
    device: i32,
) -> Result<impl FnOnce() -> Result<()> + Send + 'static> {
    let to = (!to.is_null() && bytes > 0).then(|| locate(to, 0, device)).transpose()?;
    // SAFETY: the range is writable when this closure runs.
    Ok(move || to.map_or(Ok(()), |to| unsafe { openmp::fill(to, bytes, value as u8) }))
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
    let Some(Location { device: Some(device), address: address @ 1.. }) =
        Context::default().check(locate(address, offset, number))
    else {
        return FAILURE;
    };
    if host.is_null() {
        return FAILURE;
    }
    let host = Variable { begin: host as usize, bytes, name: Text::NONE };
    // SAFETY: OpenMP requires `bytes` of device memory at `address` until it is disassociated.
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
