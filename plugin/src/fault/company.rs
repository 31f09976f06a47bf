//! Who else in this process has a say in what happens when a kernel faults.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs};

use crate::loaded;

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
    loaded::files().into_iter().find(|path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"libcuda.so")
            || name.starts_with(b"libcudart")
            || loaded::has_section(path, CUDA_CODE)
    })
}
