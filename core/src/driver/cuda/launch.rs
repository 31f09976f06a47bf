//! A launch in the forms that the driver takes.

use core::ffi::c_void;
use core::ptr::null_mut;

use oxload_cuda_sys::CUDA_KERNEL_NODE_PARAMS;

use crate::driver::{Geometry, Launch};

impl Launch<'_> {
    /// The driver's `kernelParams`.
    pub(super) fn values(&self) -> *mut *mut c_void {
        if self.arguments.is_empty() { null_mut() } else { self.arguments.as_ptr() as _ }
    }

    pub(super) fn node(&self) -> CUDA_KERNEL_NODE_PARAMS {
        let Geometry { blocks, threads, shared_bytes } = *self.geometry;
        CUDA_KERNEL_NODE_PARAMS {
            func: self.function.as_raw(),
            gridDimX: blocks[0],
            gridDimY: blocks[1],
            gridDimZ: blocks[2],
            blockDimX: threads[0],
            blockDimY: threads[1],
            blockDimZ: threads[2],
            sharedMemBytes: shared_bytes,
            kernelParams: self.values(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        }
    }
}
