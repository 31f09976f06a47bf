//! Which libraries cannot leave the start of the driver to their first region.
//!
//! `dlopen` holds the loader's lock while a library's constructors run, and `cuInit` needs it. So
//! a constructor that waited for another thread's first region would wait for ever.

use std::ffi::CStr;

use oxload_core::{Listed, LoadedFile};

/// The compiler's own, and the one that registers the library.
const USUAL_CONSTRUCTORS: usize = 2;

/// How the functions that give work to another thread start.
const THREAD_MAKERS: [&[u8]; 5] =
    [b"__kmpc_omp_target_task", b"__kmpc_fork", b"pthread_create", b"thrd_create", b"_ZNSt6thread"];

/// Whether the library at `address` is being opened, and has a constructor that could do that.
pub(super) fn is_needed_by(address: usize) -> bool {
    let makes_threads =
        |name: &CStr| THREAD_MAKERS.iter().any(|it| name.to_bytes().starts_with(it));
    let could_wait = |file: Listed<'_>| {
        file.symbols().is_some_and(|it| {
            it.constructor_count() > USUAL_CONSTRUCTORS && it.imports().any(makes_threads)
        })
    };
    // SAFETY: this only reads the process's auxiliary vector.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    // The program and the preloaded libraries come before the loader. After it, only a library that
    // was opened is needed by no other.
    let (mut is_after_loader, mut is_opened) = (false, false);
    LoadedFile::find_map(|file| {
        is_opened = is_opened || is_after_loader && !is_dependency(file);
        is_after_loader |= file.holds(loader);
        file.holds(address).then(|| is_opened && could_wait(file))
    }) == Some(true)
}

fn is_dependency(file: Listed<'_>) -> bool {
    let is_it = |name: &CStr| name.to_bytes() == file.name() || name == file.path();
    LoadedFile::find_map(|other| other.symbols()?.needed().any(is_it).then_some(())).is_some()
}
