//! The launches of clang 14, which passes a region's arguments one by one.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ptr;

use super::constructs::{self, Location};
use crate::kernel_arguments::{Arrays, KernelArguments};

/// What a plain `target` asks for.
const NO_TEAMS: [i32; 2] = [-1, 0];

thread_local! {
    /// The iterations of the loop in this thread's next region.
    static TRIP_COUNT: Cell<u64> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount_mapper(_: *const Location, _device: i64, count: u64) {
    TRIP_COUNT.set(count);
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount(_device: i64, count: u64) {
    TRIP_COUNT.set(count);
}

/// # Safety
///
/// As for [`constructs::target`].
unsafe fn target(
    location: Option<&Location>,
    device: i64,
    region_id: usize,
    count: u32,
    arrays: Arrays,
    [teams, threads]: [i32; 2],
) -> i32 {
    let arguments = KernelArguments::from_parts(count, arrays, teams, threads, TRIP_COUNT.take());
    // SAFETY: the arrays hold the `count` items of the region `region_id`.
    unsafe { constructs::target(location, device, region_id, &arguments) }
}

/// Exports a launch that takes a location, names and mappers, and its older form. Parameters in
/// brackets come last. A `nowait` form is called from a task of its own, and does its work there.
macro_rules! export_launches {
    ($($current:ident, $old:ident: [$($last:ident),*] => $shape:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $current(
            location: Option<&Location>,
            device: i64,
            region_id: usize,
            count: u32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            kinds: *const u64,
            names: *const *const c_char,
            mappers: *const c_void,
            $($last: i32,)*
        ) -> i32 {
            let arrays = Arrays { bases, begins, sizes, kinds, names, mappers: mappers.cast() };
            // SAFETY: the compiler passes the `count` items of the region `region_id`.
            unsafe { target(location, device, region_id, count, arrays, $shape) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $old(
            device: i64,
            region_id: usize,
            count: u32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const usize,
            kinds: *const u64,
            $($last: i32,)*
        ) -> i32 {
            let (names, mappers) = (ptr::null(), ptr::null());
            // SAFETY: the items are passed on unchanged; location, names and mappers may be null.
            unsafe {
                $current(None, device, region_id, count, bases, begins, sizes, kinds, names, mappers, $($last),*)
            }
        }
    )*};
}

export_launches! {
    __tgt_target_mapper, __tgt_target: [] => NO_TEAMS;
    __tgt_target_nowait_mapper, __tgt_target_nowait: [] => NO_TEAMS;
    __tgt_target_teams_mapper, __tgt_target_teams: [teams, threads] => [teams, threads];
    __tgt_target_teams_nowait_mapper, __tgt_target_teams_nowait: [teams, threads] => [teams, threads];
}
