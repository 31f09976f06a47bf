//! A loader auditor (see `rtld-audit(7)`) that answers every request for `libomptarget.so*` with
//! the drop-in in its own folder.
//!
//! `LD_LIBRARY_PATH` loses to a `DT_RPATH`. `LD_PRELOAD` wins, but puts the drop-in ahead of libomp,
//! whose `RTLD_NEXT` look-ups then miss it. An auditor changes the file and keeps the order.

use std::ffi::{CStr, CString, OsStr, c_char, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use oxload_core::image::{Abi, release_of_soname};
use oxload_text::NewerCompiler;

/// `LA_SER_ORIG`: the name as it was asked for, before any folder is tried.
const AS_REQUESTED: c_uint = 1;

static DROP_IN: LazyLock<Option<CString>> = LazyLock::new(|| {
    let drop_in = path(own_file()?).with_file_name("libomptarget.oxload.so");
    CString::new(drop_in.into_os_string().into_vec()).ok()
});

/// Tells the loader which version of its interface this uses. Both suit it, but on aarch64 a glibc
/// that has the second refuses the first.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(newest: c_uint) -> c_uint {
    newest.min(2)
}

/// Returns the file that the loader is to try in place of `name`.
///
/// # Safety
///
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _requester: *mut usize,
    stage: c_uint,
) -> *const c_char {
    static LOADED: AtomicBool = AtomicBool::new(false);

    // SAFETY: the caller's promise.
    let requested = path(unsafe { CStr::from_ptr(name) });
    let file = requested.file_name().unwrap_or_default().as_bytes();
    if !file.starts_with(b"libomptarget.so") {
        return name;
    }
    if let Some(release) = release_of_soname(file).filter(|&release| release > Abi::NEWEST_RELEASE)
    {
        if stage == AS_REQUESTED {
            eprintln!(
                "oxload: the program needs the libomptarget of LLVM {release}: {NewerCompiler}"
            );
        }
        return std::ptr::null();
    }
    // glibc forgets a replaced soname if the file is loaded already, and then fails an assertion.
    // So a second soname, from another LLVM, is left to be replaced once the search has begun.
    let is_soname = requested.as_os_str().len() == file.len();
    if stage == AS_REQUESTED && LOADED.swap(true, Ordering::Relaxed) && is_soname {
        return name;
    }
    // Null fails the load, which is better than LLVM's runtime in silence.
    DROP_IN.as_deref().map_or(std::ptr::null(), CStr::as_ptr)
}

fn own_file() -> Option<&'static CStr> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills `info`, with a name that lives as long as this library.
    unsafe {
        (libc::dladdr(own_file as *const c_void, info.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(info.assume_init().dli_fname))
    }
}

fn path(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}
