//! The errors that the fake can name, with the real driver's text.

use std::ffi::CStr;

use oxload_cuda_sys::CUresult;

/// The outcome of a driver call.
pub type Result<T = ()> = std::result::Result<T, CUresult>;

macro_rules! errors {
    ($($name:ident = $code:ident: $text:literal,)*) => {
        $(pub const $name: CUresult = CUresult::$code;)*

        /// What `cuGetErrorString` says for `code`, if it knows it.
        pub fn text(code: CUresult) -> Option<&'static CStr> {
            match code {
                $($name => Some($text),)*
                _ => None,
            }
        }
    };
}

errors! {
    SUCCESS = CUDA_SUCCESS: c"no error",
    INVALID_VALUE = CUDA_ERROR_INVALID_VALUE: c"invalid argument",
    OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY: c"out of memory",
    NOT_INITIALIZED = CUDA_ERROR_NOT_INITIALIZED: c"initialization error",
    DEINITIALIZED = CUDA_ERROR_DEINITIALIZED: c"driver shutting down",
    DEVICE_UNAVAILABLE = CUDA_ERROR_DEVICE_UNAVAILABLE: c"CUDA-capable device(s) is/are busy or unavailable",
    NO_DEVICE = CUDA_ERROR_NO_DEVICE: c"no CUDA-capable device is detected",
    INVALID_DEVICE = CUDA_ERROR_INVALID_DEVICE: c"invalid device ordinal",
    INVALID_IMAGE = CUDA_ERROR_INVALID_IMAGE: c"device kernel image is invalid",
    INVALID_CONTEXT = CUDA_ERROR_INVALID_CONTEXT: c"invalid device context",
    NO_BINARY_FOR_GPU = CUDA_ERROR_NO_BINARY_FOR_GPU: c"no kernel image is available for execution on the device",
    ECC_UNCORRECTABLE = CUDA_ERROR_ECC_UNCORRECTABLE: c"uncorrectable ECC error encountered",
    UNSUPPORTED_LIMIT = CUDA_ERROR_UNSUPPORTED_LIMIT: c"limit is not supported on this architecture",
    PEER_UNSUPPORTED = CUDA_ERROR_PEER_ACCESS_UNSUPPORTED: c"peer access is not supported between these two devices",
    INVALID_PTX = CUDA_ERROR_INVALID_PTX: c"a PTX JIT compilation failed",
    UNSUPPORTED_PTX = CUDA_ERROR_UNSUPPORTED_PTX_VERSION: c"the provided PTX was compiled with an unsupported toolchain.",
    INVALID_HANDLE = CUDA_ERROR_INVALID_HANDLE: c"invalid resource handle",
    NOT_FOUND = CUDA_ERROR_NOT_FOUND: c"named symbol not found",
    NOT_READY = CUDA_ERROR_NOT_READY: c"device not ready",
    ILLEGAL_ADDRESS = CUDA_ERROR_ILLEGAL_ADDRESS: c"an illegal memory access was encountered",
    OUT_OF_RESOURCES = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: c"too many resources requested for launch",
    LAUNCH_TIMEOUT = CUDA_ERROR_LAUNCH_TIMEOUT: c"the launch timed out and was terminated",
    PEER_ALREADY_ENABLED = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED: c"peer access is already enabled",
    CONTEXT_IS_DESTROYED = CUDA_ERROR_CONTEXT_IS_DESTROYED: c"context is destroyed",
    ASSERT = CUDA_ERROR_ASSERT: c"device-side assert triggered",
    TOO_MANY_PEERS = CUDA_ERROR_TOO_MANY_PEERS: c"peer mapping resources exhausted",
    ALREADY_REGISTERED = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED: c"part or all of the requested memory range is already mapped",
    NOT_REGISTERED = CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED: c"pointer does not correspond to a registered memory region",
    ILLEGAL_INSTRUCTION = CUDA_ERROR_ILLEGAL_INSTRUCTION: c"an illegal instruction was encountered",
    MISALIGNED_ADDRESS = CUDA_ERROR_MISALIGNED_ADDRESS: c"misaligned address",
    LAUNCH_FAILED = CUDA_ERROR_LAUNCH_FAILED: c"unspecified launch failure",
    NOT_SUPPORTED = CUDA_ERROR_NOT_SUPPORTED: c"operation not supported",
    DRIVER_MISMATCH = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: c"system has unsupported display driver / cuda driver combination",
    UNKNOWN = CUDA_ERROR_UNKNOWN: c"unknown error",
}

/// Whether `code` leaves its context unusable, so that later calls return it too.
pub fn is_sticky(code: CUresult) -> bool {
    matches!(code, ECC_UNCORRECTABLE | ILLEGAL_ADDRESS | LAUNCH_TIMEOUT | ASSERT)
        || (CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR.0..=LAUNCH_FAILED.0).contains(&code.0)
}

/// Fails with `error` unless `rule` holds.
pub fn ensure(rule: bool, error: CUresult) -> Result {
    if rule { Ok(()) } else { Err(error) }
}

/// Says on stderr what the bare code `error` would leave a test's author to guess.
pub fn explain(error: CUresult, reason: impl std::fmt::Display) -> CUresult {
    eprintln!("fake driver: {reason}");
    error
}
