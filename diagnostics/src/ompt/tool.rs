//! The tool's callbacks, with the signatures of `omp-tools.h`.

use std::ffi::{CStr, c_char, c_void};
use std::mem;
use std::ptr::NonNull;

/// `ompt_function_lookup_t`.
pub(super) type LookupFn = unsafe extern "C" fn(*const c_char) -> *mut c_void;
/// `ompt_data_t *` or `ompt_id_t *`: a word that is the tool's to write.
pub(super) type Data = *mut u64;

/// `ompt_scope_endpoint_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) enum Endpoint {
    Begin = 1,
    End = 2,
}

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum DataOperation {
    Allocate = 1,
    TransferToDevice = 2,
    TransferFromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
}

/// Declares [`Tool`], with a field for each callback and its number in `ompt_callbacks_t`.
macro_rules! callbacks {
    ($($callback:ident = $number:literal: fn($($parameter:ty),*);)*) => {
        /// What a tool had registered when we connected.
        pub(super) struct Tool {
            pub(super) lookup: LookupFn,
            /// The host's device number.
            pub(super) host: i32,
            pub(super) wall_time: fn() -> f64,
            pub(super) task_data: Option<unsafe extern "C" fn() -> Data>,
            pub(super) target_task_data: Option<unsafe extern "C" fn() -> Data>,
            $(pub(super) $callback: Option<unsafe extern "C" fn($($parameter),*)>,)*
        }

        impl Tool {
            /// # Safety
            ///
            /// `lookup` must be libomp's.
            pub(super) unsafe fn find(lookup: LookupFn, host: i32, wall_time: fn() -> f64) -> Self {
                // SAFETY: each has the type that it is declared with here.
                unsafe {
                    Self {
                        lookup,
                        host,
                        wall_time,
                        task_data: function(lookup, c"ompt_get_task_data"),
                        target_task_data: function(lookup, c"ompt_get_target_task_data"),
                        $($callback: callback(lookup, $number),)*
                    }
                }
            }
        }
    };
}

callbacks! {
    target = 8: fn(i32, Endpoint, i32, Data, u64, usize);
    data_op = 9: fn(u64, u64, DataOperation, usize, i32, usize, i32, usize, usize);
    submit = 10: fn(u64, u64, u32);
    device_initialize = 12: fn(i32, *const c_char, *const c_void, LookupFn, *const c_char);
    device_finalize = 13: fn(i32);
    device_load = 14: fn(i32, *const c_char, i64, usize, usize, *const u8, usize, u64);
    target_emi = 33: fn(i32, Endpoint, i32, Data, Data, Data, usize);
    data_op_emi = 34: fn(Endpoint, Data, Data, Data, DataOperation, usize, i32, usize, i32, usize, usize);
    submit_emi = 35: fn(Endpoint, Data, Data, u32);
}

/// # Safety
///
/// `lookup` must be libomp's, and `F` the type of a pointer to its function `name`.
unsafe fn function<F>(lookup: LookupFn, name: &CStr) -> Option<F> {
    // SAFETY: `lookup` is libomp's, and `F` is a function pointer of the type of `name`.
    unsafe { NonNull::new(lookup(name.as_ptr())).map(|found| mem::transmute_copy(&found)) }
}

/// # Safety
///
/// `lookup` must be libomp's, and `F` the type of a pointer to the callback `number`.
unsafe fn callback<F>(lookup: LookupFn, number: i32) -> Option<F> {
    type Get<F> = unsafe extern "C" fn(i32, *mut Option<F>) -> i32;
    let mut found = None;
    // SAFETY: libomp writes the callback's address, if the tool registered one.
    unsafe { function::<Get<F>>(lookup, c"ompt_get_callback")?(number, &raw mut found) };
    found
}
