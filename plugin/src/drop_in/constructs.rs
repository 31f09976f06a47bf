//! `target`, `target data`, `enter data`, `exit data` and `update`.

use std::ffi::{c_char, c_void};
use std::ptr;

use oxload_core::Text;
use oxload_core::mapping::Construct;
use oxload_core::openmp::Accelerator;
use oxload_core::region::{Pace, Region};
use oxload_diagnostics::report::Context;

use super::{FAILURE, RUNTIME, SUCCESS, libomp, lifetime, nowait};
use crate::kernel_arguments::{Arrays, Head, KernelArguments};

pub(super) const DEFAULT_DEVICE: i64 = -1;

/// `ident_t`.
#[repr(C)]
pub(super) struct Location {
    reserved: [i32; 4],
    description: *const c_char,
}

/// The device that a construct runs on, or `None` for the host.
#[inline(always)]
pub(super) fn select(
    location: Option<&Location>,
    number: i64,
) -> Option<(&'static Accelerator, Context)> {
    let site = location.map_or(Text::NONE, |location| Text::new(location.description));
    Context { site, ..Context::default() }.or_abort(lifetime::check_usable());
    let number = if number == DEFAULT_DEVICE { libomp::default_device().into() } else { number };
    let accelerator =
        Context { site, ..Context::default() }.require(RUNTIME.select(number, libomp::policy()))?;
    let context = Context { site, ..Context::on(accelerator.device().number()) };
    context.or_abort(accelerator.device().make_current());
    Some((accelerator, context))
}

/// # Safety
///
/// As for [`Arrays::push_to`].
#[inline(always)]
unsafe fn begin(
    (accelerator, context): (&'static Accelerator, Context),
    construct: Construct,
    count: usize,
    arrays: &Arrays,
) -> Region<'static, 'static> {
    let mut region = context.or_abort(accelerator.environment().begin(construct, context.site));
    // SAFETY: the arrays hold `count` items, whose memory is valid until the construct ends.
    context.or_abort(unsafe { arrays.push_to(&mut region, count) });
    region
}

/// Returns [`FAILURE`] only to have the program run the region on the host, and so only before it
/// has had any effect.
///
/// # Safety
///
/// The arguments must be the compiler's for the region `region_id`.
#[inline]
pub(super) unsafe fn target(
    location: Option<&Location>,
    device: i64,
    region_id: usize,
    arguments: &KernelArguments,
) -> i32 {
    let Some((accelerator, context)) = select(location, device) else { return FAILURE };
    let kernel = context.require(accelerator.kernel(region_id));
    let (name, construct) = (kernel.kernel().name().into(), Some(Construct::Target));
    let context = Context { kernel: name, construct, ..context };
    let KernelArguments { arrays, count, call, is_nowait } = arguments;
    let task = is_nowait.then(libomp::task_slot).flatten();
    // SAFETY: the arrays hold `count` items, whose memory is valid until the construct ends.
    let mut region = unsafe { begin((accelerator, context), Construct::Target, *count, arrays) };
    region.set_nowait(*is_nowait);
    // Only a `teams` construct with no `num_teams` asks for 0.
    if kernel.forks_teams() && call.request.teams[0] == 0 {
        libomp::expect_default_teams();
    }
    let pace = if task.is_some() { Pace::Nowait } else { Pace::Blocking };
    // SAFETY: the kernel is this region's, and the items give its arguments.
    context.require(unsafe { kernel.launch(&mut region, call, pace) });
    match task {
        // SAFETY: the slot is this task's.
        Some(slot) => unsafe { nowait::finish_or_park(region, slot) },
        None => context.require(region.finish()),
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel(
    location: Option<&Location>,
    device: i64,
    teams: i32,
    threads: i32,
    region_id: usize,
    arguments: *const Head,
) -> i32 {
    // SAFETY: `arguments` is the whole `KernelArgsTy` that the compiler built for `region_id`.
    unsafe {
        let arguments =
            Context::default().require(KernelArguments::read(arguments, teams, threads));
        target(location, device, region_id, &arguments)
    }
}

/// The compiler also passes dependences, which libomp has already resolved.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_nowait(
    location: Option<&Location>,
    device: i64,
    teams: i32,
    threads: i32,
    region_id: usize,
    arguments: *const Head,
) -> i32 {
    // SAFETY: the leading parameters are those of `__tgt_target_kernel`.
    unsafe { __tgt_target_kernel(location, device, teams, threads, region_id, arguments) }
}

/// # Safety
///
/// As for [`Arrays::push_to`].
unsafe fn data(
    construct: Construct,
    is_nowait: bool,
    location: Option<&Location>,
    device: i64,
    count: i32,
    arrays: Arrays,
) {
    let Some((accelerator, context)) = select(location, device) else { return };
    let context = Context { construct: Some(construct), ..context };
    // SAFETY: the arrays hold `count` items, whose memory is valid until the construct ends.
    let mut region =
        unsafe { begin((accelerator, context), construct, count.max(0) as usize, &arrays) };
    region.set_nowait(is_nowait);
    context.require(region.run());
    if construct == Construct::Enter {
        // SAFETY: the region's items are these.
        unsafe { arrays.return_addresses(&region) };
    }
}

/// Exports the names of one data construct: one that takes a location, names and mappers, then
/// that of older compilers. A `nowait` form is called from a task of its own, and does its work
/// there; the dependences that follow its parameters have been resolved.
macro_rules! export_data {
    ($construct:ident: $($is_nowait:literal => $current:ident, $old:ident;)*) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $current(
                location: Option<&Location>,
                device: i64,
                count: i32,
                bases: *mut usize,
                begins: *const usize,
                sizes: *const usize,
                kinds: *const u64,
                names: *const *const c_char,
                mappers: *const c_void,
            ) {
                let arrays = Arrays { bases, begins, sizes, kinds, names, mappers: mappers.cast() };
                // SAFETY: the compiler passes `count` items of this construct.
                unsafe { data(Construct::$construct, $is_nowait, location, device, count, arrays) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $old(
                device: i64,
                count: i32,
                bases: *mut usize,
                begins: *const usize,
                sizes: *const usize,
                kinds: *const u64,
            ) {
                let arrays = Arrays { bases, begins, sizes, kinds, names: ptr::null(), mappers: ptr::null() };
                // SAFETY: the compiler passes `count` items of this construct.
                unsafe { data(Construct::$construct, $is_nowait, None, device, count, arrays) }
            }
        )*
    };
}

export_data!(Enter:
    false => __tgt_target_data_begin_mapper, __tgt_target_data_begin;
    true => __tgt_target_data_begin_nowait_mapper, __tgt_target_data_begin_nowait;
);
export_data!(Exit:
    false => __tgt_target_data_end_mapper, __tgt_target_data_end;
    true => __tgt_target_data_end_nowait_mapper, __tgt_target_data_end_nowait;
);
export_data!(Update:
    false => __tgt_target_data_update_mapper, __tgt_target_data_update;
    true => __tgt_target_data_update_nowait_mapper, __tgt_target_data_update_nowait;
);
