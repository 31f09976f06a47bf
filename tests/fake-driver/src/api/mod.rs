//! The exported functions, under the real driver's names.
//!
//! Their callers have the duties that `cuda.h` lists.

#![allow(non_snake_case)]

/// Exports each function behind the gate, with its arguments in their C types. `since` marks one
/// that driver 470 lacks, with the first CUDA version that has it.
macro_rules! entry_points {
    ($(
        $(#[doc = $doc:literal])*
        $(#[since = $version:literal])?
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block
    )*) => {$(
        export! {
            $name $(since $version)?,
            $(#[doc = $doc])*
            pub unsafe extern "C" fn $name(
                $($argument: <$type as super::argument::Argument>::Raw),*
            ) -> oxload_cuda_sys::CUresult {
                // SAFETY: each pointer is null or valid for its use, as `cuda.h` requires.
                $(let $argument: $type = unsafe { super::argument::Argument::wrap($argument) };)*
                crate::gate::call(stringify!($name), || $body)
            }
        }
    )*};
}

/// A newer function is exported as a GNU indirect function. `dlsym` returns what its resolver
/// returns, so one library can lack the symbol for some versions.
macro_rules! export {
    ($name:ident, $function:item) => {
        #[unsafe(no_mangle)]
        $function
    };
    ($name:ident since $version:literal, $function:item) => {
        $function
        const _: () = {
            extern "C" fn resolve() -> *const () {
                let exists = crate::settings::SETTINGS.version >= $version;
                if exists { $name as *const () } else { std::ptr::null() }
            }

            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($name))]
            extern "C" fn indirect() {
                std::arch::naked_asm!(
                    concat!(".type ", stringify!($name), ", %gnu_indirect_function"),
                    crate::cpu::jump!("{}"),
                    sym resolve,
                )
            }
        };
    };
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
