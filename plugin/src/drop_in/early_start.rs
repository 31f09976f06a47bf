//! Finds the libraries that need the driver started at registration, not at their first region.
//!
//! `dlopen` holds the loader's lock while a library's constructors run, and `cuInit` needs it. So
//! a constructor that waited for another thread's first region would wait for ever.

use std::ffi::CStr;

use oxload_core::base::loaded::{Listed, LoadedFile, Symbols};

/// Name prefixes of the functions that hand work to another thread.
const THREAD_MAKERS: [&[u8]; 5] =
    [b"__kmpc_omp_target_task", b"__kmpc_fork", b"pthread_create", b"thrd_create", b"_ZNSt6thread"];

/// Whether the library at `address` is being loaded by `dlopen`, and a constructor in it or in a
/// library that depends on it could wait for another thread.
pub(super) fn is_needed_by(address: usize) -> bool {
    // SAFETY: this only reads the process's auxiliary vector.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    // The program and the preloaded libraries come before the loader. After it, only a library that
    // was opened is needed by no other.
    let (mut is_after_loader, mut waits) = (false, None);
    let found = LoadedFile::find_map(|file| {
        if is_after_loader && !is_dependency(file) {
            waits = Some(false);
        }
        is_after_loader |= file.holds(loader);
        waits = waits.map(|waits| waits || file.symbols().is_some_and(could_wait));
        file.holds(address).then_some(waits)
    });
    found == Some(Some(true))
}

/// Every file has one constructor from the compiler, and one with an image another to register it.
fn could_wait(file: Symbols<'_>) -> bool {
    let makes_threads =
        |name: &CStr| THREAD_MAKERS.iter().any(|it| name.to_bytes().starts_with(it));
    let usual = 1 + usize::from(file.imports().any(|name| name == c"__tgt_register_lib"));
    file.constructor_count() > usual && file.imports().any(makes_threads)
}

fn is_dependency(file: Listed<'_>) -> bool {
    let is_it = |name: &CStr| name.to_bytes() == file.name() || name == file.path();
    LoadedFile::find_map(|other| other.symbols()?.needed().any(is_it).then_some(())).is_some()
}
