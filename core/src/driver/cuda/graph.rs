//! The driver's calls for a [`Graph`].

use core::ptr::{self, null_mut};

use oxload_cuda_sys::CUDA_KERNEL_NODE_PARAMS;

use super::{Gpu, call_if_present};
use crate::driver::{Geometry, Graph, Node, Stream};
use crate::{Result, Step};

impl Node<'_> {
    fn parameters(&self) -> CUDA_KERNEL_NODE_PARAMS {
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
            kernelParams: self
                .arguments
                .first()
                .map_or(null_mut(), |_| self.arguments.as_ptr() as _),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        }
    }
}

impl Gpu {
    /// # Safety
    ///
    /// The node's function must be this GPU's, with an argument for each of its parameters.
    pub(super) unsafe fn instantiate(&self, node: &Node<'_>) -> Result<Graph> {
        let (mut template, mut added, mut executable) = (null_mut(), null_mut(), null_mut());
        let (cuda, step, parameters) = (&self.cuda, Step::Launch, node.parameters());
        // SAFETY: the results are writable, and the node's function is this GPU's, with an argument
        // for each parameter.
        self.current(|| unsafe {
            call_if_present!(cuda, step, cuGraphCreate(&raw mut template, 0))?;
            let mut complete = || {
                let (added, parameters) = (&raw mut added, &raw const parameters);
                call_if_present!(
                    cuda,
                    step,
                    cuGraphAddKernelNode_v2(added, template, ptr::null(), 0, parameters)
                )?;
                call_if_present!(
                    cuda,
                    step,
                    cuGraphInstantiateWithFlags(&raw mut executable, template, 0)
                )
            };
            complete().inspect_err(|_| _ = call_if_present!(cuda, step, cuGraphDestroy(template)))
        })?;
        Ok(Graph { template: template as _, node: added as _, executable: executable as _ })
    }

    /// # Safety
    ///
    /// As for [`Backend::launch`](crate::driver::Backend::launch). The graph must have been made on
    /// this GPU, for the same function, and no other thread may be launching it.
    #[inline]
    pub(super) unsafe fn relaunch(
        &self,
        stream: Stream,
        graph: Graph,
        node: &Node<'_>,
    ) -> Result<()> {
        let (cuda, step, parameters) = (&self.cuda, Step::Launch, node.parameters());
        let (executable, replaced) = (graph.executable as _, graph.node as _);
        // SAFETY: the graph was made for the node's function, no other thread is launching it, and
        // the node's arguments are valid for that kernel.
        self.current(|| unsafe {
            call_if_present!(
                cuda,
                step,
                cuGraphExecKernelNodeSetParams_v2(executable, replaced, &raw const parameters)
            )?;
            call_if_present!(cuda, step, cuGraphLaunch(executable, stream.as_raw()))
        })
    }

    /// # Safety
    ///
    /// The graph must have been made on this GPU, and must not be used again.
    pub(super) unsafe fn destroy_graph_and_exec(&self, graph: Graph) -> Result<()> {
        let (cuda, step) = (&self.cuda, Step::Free);
        // SAFETY: the handles are live, and the driver lets a launch in flight finish.
        self.current(|| unsafe {
            let executable =
                call_if_present!(cuda, step, cuGraphExecDestroy(graph.executable as _));
            executable.and(call_if_present!(cuda, step, cuGraphDestroy(graph.template as _)))
        })
    }
}
