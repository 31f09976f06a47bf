//! Whether the driver can start, or must start, as a library registers its images.

use std::ffi::CStr;

use memchr::memmem;
use oxload_core::base::loaded::{Listed, LoadedFile, Symbols};

use crate::loaded::{any_other_file, may_import};

/// Name prefixes of MPI's and NVIDIA's libraries. They fork, open files and set variables for their
/// own ends, which an early start does not disturb.
const HARMLESS: [&[u8]; 14] = [
    b"libmpi",
    b"libopen-",
    b"libpmi",
    b"libuc",
    b"libfabric",
    b"libhwloc",
    b"libcudart",
    b"libcublas",
    b"libcusparse",
    b"libcusolver",
    b"libcufft",
    b"libcurand",
    b"libnv",
    b"libnccl",
];

/// What a program cannot do once the driver has started and a context is open.
const FIRST_THINGS: [&[u8]; 9] = [
    b"fork",
    b"_Fork",
    b"forkpty",
    b"daemon",
    b"clone",
    b"cudaDeviceReset",
    b"cudaSetDeviceFlags",
    b"cuDevicePrimaryCtxReset_v2",
    b"cuDevicePrimaryCtxSetFlags_v2",
];

/// Whether nothing in the process suggests that it forks, chooses its GPU, changes a runtime's
/// settings or opens a library of its own before it first uses a device.
pub fn is_safe() -> bool {
    let is_own = |file: Listed<'_>| file.path().is_empty() || has_images(file);
    let sets_variables = |file: Listed<'_>| {
        may_import(file, |name| matches!(name, b"setenv" | b"putenv" | b"unsetenv" | b"clearenv"))
    };
    let names_a_setting = |file: Listed<'_>| {
        let names: [&[u8]; 3] = [b"CUDA_", b"OMP_", b"KMP_"];
        file.constants().any(|bytes| names.iter().any(|name| memmem::find(bytes, name).is_some()))
    };
    let is_risky = |file: Listed<'_>| {
        may_import(file, |name| FIRST_THINGS.contains(&name) || name == b"dlopen" && is_own(file))
    };
    // Fortran's runtime imports `setenv`, so that alone says little.
    let may_change_settings = || {
        any_other_file(&HARMLESS, sets_variables)
            && any_other_file(&HARMLESS, |file| {
                (is_own(file) || sets_variables(file)) && names_a_setting(file)
            })
    };
    !any_other_file(&HARMLESS, is_risky) && !may_change_settings()
}

/// How many loaded files register images.
pub fn files_with_images() -> usize {
    let mut count = 0;
    LoadedFile::find_map::<()>(|file| {
        count += usize::from(has_images(file));
        None
    });
    count
}

fn has_images(file: Listed<'_>) -> bool {
    file.symbols().is_some_and(|it| it.imports().any(|name| name == c"__tgt_register_lib"))
}

/// Name prefixes of the functions that hand work to another thread.
const THREAD_MAKERS: [&[u8]; 5] =
    [b"__kmpc_omp_target_task", b"__kmpc_fork", b"pthread_create", b"thrd_create", b"_ZNSt6thread"];

/// Whether the library at `address` is being loaded by `dlopen`, and a constructor in it or in a
/// library that depends on it could wait for another thread.
///
/// `dlopen` holds the loader's lock while constructors run, and `cuInit` needs it. So a constructor
/// that waited for another thread's first region would wait for ever.
pub fn is_needed_by(address: usize) -> bool {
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
