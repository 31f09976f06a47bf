//! The exported functions, under the real driver's names.
//!
//! Their callers have the duties that `cuda.h` lists.

#![allow(non_snake_case)]

/// Exports each function behind the gate, with its arguments in their C types.
macro_rules! entry_points {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            $($argument: <$type as super::argument::Argument>::Raw),*
        ) -> oxload_cuda_sys::CUresult {
            // SAFETY: the caller passes what the driver's documentation asks for.
            $(let $argument: $type = unsafe { super::argument::Argument::wrap($argument) };)*
            crate::gate::call(stringify!($name), || $body)
        }
    )*};
}

mod argument;
mod context;
mod copy;
mod device;
mod graph;
mod kernel;
mod link;
mod memory;
mod module;
mod probe;
mod stream;

use self::{
    context::*, copy::*, device::*, graph::*, kernel::*, link::*, memory::*, module::*, stream::*,
};

/// Fails to compile unless the fake has every function of the runtime's table, with its type.
macro_rules! check_signatures {
    ($($group:ident: [$($function:ident),*]),*) => {
        $($(const _: oxload_cuda_sys::signature::$function = $function;)*)*
    };
}

oxload_cuda_sys::with_driver_functions!(check_signatures);
