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

/// Exports launches. The parameters in brackets come last, and give the values after the arrow: the
/// teams, the threads, the trip count and the queue. A plain `target` has one team of one thread.
macro_rules! export_launches {
    ($($name:ident[$($last:ident: $type:ty),*] => $values:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            device: i32,
            kernel: &Handle,
            bases: *const usize,
            offsets: *const usize,
            count: u32,
            $($last: $type),*
        ) -> i32 {
            let (teams, threads, trips, info) = $values;
            let call = KernelArguments::from_parts(count, NO_ITEMS, teams, threads, trips);
            // SAFETY: LLVM passes `count` bases and offsets, which are the arguments of `kernel`.
            status(device, || unsafe { work::launch(device, kernel, [bases, offsets], &call, info) })
        }
    )*};
}

export_launches! {
    __tgt_rtl_run_target_region[] => (1, 1, 0, None);
    __tgt_rtl_run_target_region_async[info: Option<&mut AsyncInfo>] => (1, 1, 0, info);
    __tgt_rtl_run_target_team_region[teams: i32, threads: i32, trips: u64] =>
        (teams, threads, trips, None);
    __tgt_rtl_run_target_team_region_async[
        teams: i32, threads: i32, trips: u64, info: Option<&mut AsyncInfo>
    ] => (teams, threads, trips, info);
}
