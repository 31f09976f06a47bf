//! Making a [`Graph`].

use core::ffi::c_void;
use core::ptr::{null, null_mut};

use oxload_cuda_sys::CUDA_KERNEL_NODE_PARAMS;

use super::{Gpu, call};
use crate::driver::{Geometry, Graph, Launch};
use crate::{Result, Step};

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

impl Gpu {
    pub(super) fn instantiate(&self, launch: &Launch<'_>) -> Result<Graph> {
        let (mut graph, mut node, mut executable) = (null_mut(), null_mut(), null_mut());
        let (cuda, step, parameters) = (&self.cuda, Step::Launch, launch.node());
        // SAFETY: the results are writable, and there is an argument for each parameter.
        self.current(|| unsafe {
            call!(cuda, step, cuGraphCreate?(&mut graph, 0))?;
            call!(cuda, step, cuGraphAddKernelNode_v2?(&mut node, graph, null(), 0, &parameters))
                .and_then(|()| {
                    call!(cuda, step, cuGraphInstantiateWithFlags?(&mut executable, graph, 0))
                })
                .inspect_err(|_| _ = call!(cuda, step, cuGraphDestroy?(graph)))
        })?;
        Ok(Graph { template: graph as _, node: node as _, executable: executable as _ })
    }
}
