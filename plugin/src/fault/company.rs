//! Who else in this process has a say in what happens when a kernel faults.

use std::env;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

/// The section in which `nvcc` and clang put CUDA kernels.
const CUDA_CODE: &[u8] = b".nv_fatbin";

/// A variable with which the user, or a tool that started the program, took charge of faults.
pub fn fault_variable() -> Option<String> {
    env::vars_os().filter_map(|(name, _)| name.into_string().ok()).find(|name| {
        name.starts_with("CUDA_") && name.contains("COREDUMP")
            || name.starts_with("NV_SANITIZER_")
            || matches!(&**name, "CUDA_DEVICE_WAITS_ON_EXCEPTION" | "CUDA_INJECTION64_PATH")
    })
}

/// Whether a debugger is attached.
pub fn is_debugged() -> bool {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let tracer = status.split(|&byte| byte == b'\n').find_map(|l| l.strip_prefix(b"TracerPid:"));
    tracer.is_some_and(|process| process.trim_ascii() != b"0")
}

/// A loaded file that can launch kernels of its own. Call this before opening the driver, which
/// counts as one: whoever loaded it may use it.
pub fn other_cuda_user() -> Option<PathBuf> {
    loaded_files().into_iter().find(|path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"libcuda.so")
            || name.starts_with(b"libcudart")
            || File::open(path).ok().and_then(has_cuda_code).unwrap_or(false)
    })
}

/// Reads only the section headers and their names.
fn has_cuda_code(file: File) -> Option<bool> {
    let file = &ReadCache::new(file);
    let sections = elf::FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    Some(sections.section_by_name(LE, CUDA_CODE).is_some_and(|(_, code)| code.sh_size(LE) > 0))
}

/// The program and its libraries.
fn loaded_files() -> Vec<PathBuf> {
    unsafe extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live entry, and the list that it was given.
        let (name, list) =
            unsafe { (CStr::from_ptr((*file).dlpi_name), &mut *list.cast::<Vec<PathBuf>>()) };
        list.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    // The loader has no name for the program itself.
    let mut list = Vec::from_iter(env::current_exe());
    // SAFETY: `add` takes the list for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}
