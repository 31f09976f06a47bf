//! What we ask of LLVM's host runtime, which the program has loaded.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use oxload_core::openmp::Policy;

/// The function `name` of libomp, if it is loaded and has it.
///
/// # Safety
///
/// `F` must be the type of a pointer to that function.
pub(super) unsafe fn find<F: Copy>(name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // The handle is never closed, so that the functions outlast any library that brought libomp in.
    static LIBRARY: LazyLock<usize> = LazyLock::new(|| {
        // SAFETY: the name is a C string. If it fails, the handle is null: `RTLD_DEFAULT`.
        unsafe {
            libc::dlopen(c"libomp.so.5".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) as usize
        }
    });
    // SAFETY: the handle is live, and the name is a C string.
    let address = NonNull::new(unsafe { libc::dlsym(*LIBRARY as *mut c_void, name.as_ptr()) })?;
    // SAFETY: the caller vouches for the type.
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
                unsafe { $crate::drop_in::libomp::find(name.ok()?) }
            });
            // SAFETY: the caller has the duties of libomp's function.
            FUNCTION.map(|function| unsafe { function($($parameter),*) })
        }
    )*};
}

import! {
    fn omp_get_default_device() -> i32;
    fn __kmpc_get_target_offload() -> i32;
    fn __kmpc_global_thread_num(location: *const c_void) -> i32;
    fn __kmpc_omp_has_task_team(thread: i32) -> bool;
    fn __kmpc_omp_get_target_async_handle_ptr(thread: i32) -> *mut *mut c_void;
}

/// The calling task's default device.
pub(super) fn default_device() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { omp_get_default_device() }.unwrap_or(0)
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

/// Where the calling task can leave unfinished work, if libomp would run it again later.
pub(super) fn task_slot() -> Option<NonNull<*mut c_void>> {
    // SAFETY: the location may be null, and the other two get the number of this thread.
    unsafe {
        let thread = __kmpc_global_thread_num(ptr::null()).filter(|&thread| thread >= 0)?;
        __kmpc_omp_has_task_team(thread)?.then_some(())?;
        NonNull::new(__kmpc_omp_get_target_async_handle_ptr(thread)?)
    }
}
