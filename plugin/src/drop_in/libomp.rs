//! What we ask of LLVM's host runtime, which the program has loaded.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use oxload_core::Text;
use oxload_core::base::loaded::{Listed, LoadedFile};
use oxload_core::openmp::Policy;
use oxload_diagnostics::ompt::Guest;

use super::constructs::Location;

/// Applies `question` to libomp: the file of that name, or else one that defines its interface.
fn ask<T>(question: impl Fn(Listed<'_>) -> Option<T>) -> Option<T> {
    let is_named = |file: Listed<'_>| file.name().starts_with(b"libomp.so");
    let has_interface =
        |file: Listed<'_>| file.symbols().is_some_and(|it| it.find(c"__kmpc_fork_call").is_some());
    let tests: [&dyn Fn(Listed<'_>) -> bool; 2] = [&is_named, &has_interface];
    tests
        .into_iter()
        .find_map(|is_it| LoadedFile::find_map(|file| is_it(file).then(|| question(file))))?
}

/// libomp's file.
pub(super) fn path() -> Option<&'static CStr> {
    // SAFETY: `keep_loaded` keeps the name too.
    unsafe { ask(|file| Some(Text::from(file.path())))?.get() }
}

/// Makes libomp's functions outlast any library that brought it in. This takes the loader's lock.
pub(super) fn keep_loaded() {
    if let Some(path) = path() {
        // SAFETY: the path is a C string, and nothing is loaded.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    }
}

/// The function `name` of libomp, if it is loaded and has it. `dlsym` would take the loader's lock.
///
/// # Safety
///
/// `F` must be the type of a pointer to that function.
unsafe fn find<F: Copy>(name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    let address = ask(|file| file.symbols()?.find(name))?.start;
    // SAFETY: `F` is a pointer to that function.
    Some(unsafe { std::mem::transmute_copy(&address) })
}

/// Declares functions that call libomp's of the same name, or give `None` if it has none.
macro_rules! import {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $(#[$doc])*
        #[inline]
        $visibility unsafe fn $name($($parameter: $type),*) -> Option<$result> {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static FUNCTION: std::sync::LazyLock<Option<Function>> = std::sync::LazyLock::new(|| {
                let name = std::ffi::CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
                // SAFETY: the type is the declared one.
                unsafe { find(name.ok()?) }
            });
            // SAFETY: the wrapper is `unsafe`, with the preconditions of libomp's function.
            FUNCTION.map(|function| unsafe { function($($parameter),*) })
        }
    )*};
}

import! {
    fn omp_get_default_device() -> i32;
    fn omp_get_wtime() -> f64;
    fn __kmpc_get_target_offload() -> i32;
    fn __kmpc_global_thread_num(location: *const c_void) -> i32;
    fn __kmpc_push_num_teams(location: *const c_void, thread: i32, teams: i32, threads: i32) -> ();
    fn __kmpc_omp_has_task_team(thread: i32) -> bool;
    fn __kmpc_omp_get_target_async_handle_ptr(thread: i32) -> *mut *mut c_void;
    fn ompt_libomp_connect(guest: &'static Guest) -> ();
    fn __kmpc_omp_wait_deps(
        location: *const Location, thread: i32, count: i32, dependences: *const Dependence,
        unaliased_count: i32, unaliased: *const Dependence
    ) -> ();
    fn __kmpc_omp_target_task_alloc(
        location: *const Location, thread: i32, flags: i32, task_bytes: usize, shared_bytes: usize,
        routine: unsafe extern "C" fn(i32, &Task) -> i32, device: i64
    ) -> *mut Task;
    fn __kmpc_omp_task_with_deps(
        location: *const Location, thread: i32, task: *mut Task, count: i32,
        dependences: *mut Dependence, unaliased_count: i32, unaliased: *const Dependence
    ) -> i32;
}

/// `kmp_depend_info_t`, which only libomp reads.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Dependence([MaybeUninit<usize>; 3]);

/// `kmp_task_t`.
#[repr(C)]
struct Task {
    shared: *mut c_void,
    _rest: [MaybeUninit<usize>; 4],
}

/// The calling task's default device.
pub(super) fn default_device() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { omp_get_default_device() }.unwrap_or(0)
}

/// The time on OpenMP's clock, in seconds.
pub(super) fn wall_time() -> f64 {
    // SAFETY: it has no preconditions.
    unsafe { omp_get_wtime() }.unwrap_or(0.0)
}

/// `OMP_TARGET_OFFLOAD`, as libomp read it.
///
/// libomp counts the devices while it starts, so this cannot be worked out under a lock of ours.
pub(super) fn policy() -> Policy {
    // SAFETY: it has no preconditions.
    match unsafe { __kmpc_get_target_offload() } {
        Some(0) => Policy::Disabled,
        Some(2) => Policy::Mandatory,
        _ => Policy::Default,
    }
}

/// Asks for the default number of teams in this thread's next `teams` construct.
///
/// libomp would do so itself, but skips it, and then aborts, on a thread that once worked for
/// another's `teams`.
pub(super) fn expect_default_teams() {
    // SAFETY: the location may be null, and the number is this thread's.
    unsafe {
        __kmpc_global_thread_num(ptr::null())
            .and_then(|thread| __kmpc_push_num_teams(ptr::null(), thread, 0, 0));
    }
}

/// The calling task's async handle slot, if libomp can requeue the task until the slot is null.
pub(super) fn task_slot() -> Option<NonNull<*mut c_void>> {
    // SAFETY: the location may be null, and the other two get the number of this thread.
    unsafe {
        let thread = __kmpc_global_thread_num(ptr::null()).filter(|&thread| thread >= 0)?;
        __kmpc_omp_has_task_team(thread)?.then_some(())?;
        NonNull::new(__kmpc_omp_get_target_async_handle_ptr(thread)?)
    }
}

/// Calls `ompt_libomp_connect`, which initialises `guest` if libomp has started a tool.
pub(super) fn offer(guest: &'static Guest) {
    // SAFETY: it keeps the reference, which is static.
    unsafe { ompt_libomp_connect(guest) };
}

/// Waits for the tasks that a construct depends on.
///
/// # Safety
///
/// All must be the compiler's for one construct of the calling thread.
pub(super) unsafe fn wait_for(
    location: *const Location,
    thread: i32,
    count: i32,
    dependences: *const Dependence,
) {
    if count > 0 {
        // SAFETY: `dependences` has `count` records, and `thread` is the calling thread's number.
        unsafe { __kmpc_omp_wait_deps(location, thread, count, dependences, 0, ptr::null()) };
    }
}

/// Runs `job` in a target task with these dependences, or at once in a program without libomp.
pub(super) fn spawn<J: FnOnce() + Send + 'static>(dependences: &mut [Dependence], job: J) {
    unsafe extern "C" fn run<J: FnOnce()>(_thread: i32, task: &Task) -> i32 {
        // SAFETY: `spawn` put the job there, and libomp runs a task once.
        unsafe { task.shared.cast::<J>().read_unaligned()() };
        0
    }
    let (location, count) = (ptr::null(), dependences.len() as i32);
    // SAFETY: locations may be null. libomp gives the task the shared bytes that were asked for.
    unsafe {
        let task = __kmpc_global_thread_num(ptr::null()).and_then(|thread| {
            let (own, shared) = (size_of::<Task>(), size_of::<J>().max(1));
            Some((
                thread,
                __kmpc_omp_target_task_alloc(location, thread, 0, own, shared, run::<J>, -1)?,
            ))
        });
        let Some((thread, task)) = task else { return job() };
        (*task).shared.cast::<J>().write_unaligned(job);
        __kmpc_omp_task_with_deps(
            location,
            thread,
            task,
            count,
            dependences.as_mut_ptr(),
            0,
            ptr::null(),
        );
    }
}
