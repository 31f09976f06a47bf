//! The `omp_target_*_async` routines. Each runs the blocking routine in a libomp target task.

use std::ffi::c_void;
use std::slice;

use oxload_core::Result;
use oxload_diagnostics::report::Context;

use super::libomp::{self, Dependence};
use super::memory::{self, Job};
use super::{FAILURE, SUCCESS};

/// `omp_depend_t`: a list of dependences. The record before it starts with their count.
type DependObject = *const Dependence;

/// Runs `job` once the tasks that it depends on are complete. By then the routine has returned,
/// so a failure ends the process.
///
/// # Safety
///
/// There must be `count` live depend objects.
unsafe fn defer(count: i32, objects: *const DependObject, job: Result<impl Job>) -> i32 {
    let Some(job) = Context::default().check(job) else { return FAILURE };
    // SAFETY: there are `count` live objects, each a list whose length is in the record before it.
    let list = |index| unsafe {
        let first = objects.add(index).read();
        slice::from_raw_parts(first, first.sub(1).cast::<usize>().read())
    };
    let count = if objects.is_null() { 0 } else { count.max(0) as usize };
    let mut dependences: Vec<_> = (0..count).flat_map(list).copied().collect();
    libomp::spawn(&mut dependences, || Context::default().require(job()));
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_async(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
    count: i32,
    objects: *const DependObject,
) -> i32 {
    // SAFETY: OpenMP requires `count` live objects, and both ranges to be valid until the task
    // ends.
    unsafe {
        let job = memory::copy((to, to_offset, to_device), (from, from_offset, from_device), bytes);
        defer(count, objects, job)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect_async(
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
    count: i32,
    objects: *const DependObject,
) -> i32 {
    let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
    // SAFETY: OpenMP requires `rank` values in each list, `count` live objects, and both arrays to
    // be valid until the task ends.
    unsafe {
        let arrays = [(to.cast_const(), 0, to_device), (from, 0, from_device)];
        let job = memory::copy_rectangle(arrays, element, rank, lists);
        job.map_or_else(|answer| answer, |job| defer(count, objects, job))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset_async(
    to: *mut c_void,
    value: i32,
    bytes: usize,
    device: i32,
    count: i32,
    objects: *const DependObject,
) -> *mut c_void {
    // SAFETY: OpenMP requires `count` live objects, and the range to be valid until the task ends.
    unsafe {
        let job = Context::default().require(memory::fill(to, value, bytes, device));
        defer(count, objects, Ok(job));
    }
    to
}
