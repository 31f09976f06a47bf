//! The launches of LLVM 14 and 15, which pass a kernel's shape one value at a time.

use std::ptr;

use super::devices::Handle;
use super::queue::AsyncInfo;
use super::{status, work};
use crate::kernel_arguments::{Arrays, KernelArguments};

/// LLVM has done the mapping.
const NO_ITEMS: Arrays = Arrays {
    bases: ptr::null_mut(),
    begins: ptr::null(),
    sizes: ptr::null(),
    kinds: ptr::null(),
    names: ptr::null(),
    mappers: ptr::null(),
};

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_run_target_team_region_async(
    device: i32,
    kernel: &Handle,
    bases: *const usize,
    offsets: *const usize,
    count: u32,
    teams: i32,
    threads: i32,
    trip_count: u64,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    let arguments = KernelArguments::from_parts(count, NO_ITEMS, teams, threads, trip_count);
    // SAFETY: LLVM passes `count` bases and offsets, which are the arguments of `kernel`.
    status(device, || unsafe { work::launch(device, kernel, [bases, offsets], &arguments, info) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_run_target_team_region(
    device: i32,
    kernel: &Handle,
    bases: *const usize,
    offsets: *const usize,
    count: u32,
    teams: i32,
    threads: i32,
    trip_count: u64,
) -> i32 {
    // SAFETY: LLVM passes `count` bases and offsets, which are the arguments of `kernel`.
    unsafe {
        __tgt_rtl_run_target_team_region_async(
            device, kernel, bases, offsets, count, teams, threads, trip_count, None,
        )
    }
}

/// A plain `target` has one team, and one thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_run_target_region_async(
    device: i32,
    kernel: &Handle,
    bases: *const usize,
    offsets: *const usize,
    count: u32,
    info: Option<&mut AsyncInfo>,
) -> i32 {
    // SAFETY: LLVM passes `count` bases and offsets, which are the arguments of `kernel`.
    unsafe {
        __tgt_rtl_run_target_team_region_async(device, kernel, bases, offsets, count, 1, 1, 0, info)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_rtl_run_target_region(
    device: i32,
    kernel: &Handle,
    bases: *const usize,
    offsets: *const usize,
    count: u32,
) -> i32 {
    // SAFETY: LLVM passes `count` bases and offsets, which are the arguments of `kernel`.
    unsafe { __tgt_rtl_run_target_region_async(device, kernel, bases, offsets, count, None) }
}
