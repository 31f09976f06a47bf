//! Graphs of kernels that run one after another.

use oxload_cuda_sys::{CUDA_KERNEL_NODE_PARAMS, CUgraph, CUgraphExec, CUgraphNode};

use super::argument::{GraphId, KernelId, Out, StreamId};
use super::kernel::{describe, submit};
use crate::error::{INVALID_HANDLE, INVALID_VALUE, NOT_SUPPORTED, Result, ensure};
use crate::kernel::{Launch, Shape};
use crate::machine::{Handle, context, machine};

entry_points!(
    fn cuGraphCreate(graph: Out<CUgraph>, flags: u32) {
        ensure(flags == 0, INVALID_VALUE)?;
        let handle = Handle::fresh();
        machine().graphs.insert(handle, Vec::new());
        graph.put(handle.0 as CUgraph)
    }

    /// A node must depend on the last one, and on nothing else.
    #[since = 12000]
    fn cuGraphAddKernelNode_v2(
        node: Out<CUgraphNode>,
        graph: GraphId,
        dependencies: *const CUgraphNode,
        dependency_count: usize,
        parameters: *const CUDA_KERNEL_NODE_PARAMS,
    ) {
        // SAFETY: `parameters` is null, or a node with a pointer to each of its kernel's arguments.
        let launch = unsafe { read(parameters) }?;
        // SAFETY: there are that many dependencies.
        let after = (dependency_count > 0).then(|| Handle(unsafe { dependencies.read() } as usize));
        let (mut machine, handle) = (machine(), Handle::fresh());
        let nodes = machine.graphs.get_mut(&graph.0).ok_or(INVALID_HANDLE)?;
        ensure(dependency_count <= 1 && after == nodes.last().map(|last| last.0), NOT_SUPPORTED)?;
        nodes.push((handle, launch));
        node.put(handle.0 as CUgraphNode)
    }

    fn cuGraphInstantiateWithFlags(executable: Out<CUgraphExec>, graph: GraphId, flags: u64) {
        context()?;
        ensure(flags == 0, NOT_SUPPORTED)?;
        let (mut machine, handle) = (machine(), Handle::fresh());
        let nodes = machine.graphs.get(&graph.0).cloned().ok_or(INVALID_HANDLE)?;
        machine.executables.insert(handle, (graph.0, nodes));
        executable.put(handle.0 as CUgraphExec)
    }

    #[since = 12000]
    fn cuGraphExecKernelNodeSetParams_v2(
        executable: CUgraphExec,
        node: CUgraphNode,
        parameters: *const CUDA_KERNEL_NODE_PARAMS,
    ) {
        // SAFETY: `parameters` is null, or a node with a pointer to each of its kernel's arguments.
        let new = unsafe { read(parameters) }?;
        let (mut machine, executable) = (machine(), Handle(executable as usize));
        let (graph, _) = machine.executables.get(&executable).ok_or(INVALID_HANDLE)?;
        ensure(machine.graphs.contains_key(graph), INVALID_VALUE)?;
        let nodes = &mut machine.executables.get_mut(&executable).ok_or(INVALID_HANDLE)?.1;
        let (_, launch) =
            nodes.iter_mut().find(|it| it.0 == Handle(node as usize)).ok_or(INVALID_VALUE)?;
        ensure(launch.kernel == new.kernel, INVALID_VALUE)?;
        *launch = new;
        Ok(())
    }

    fn cuGraphLaunch(executable: CUgraphExec, stream: StreamId) {
        let found = machine().executables.get(&Handle(executable as usize)).cloned();
        found.ok_or(INVALID_HANDLE)?.1.iter().try_for_each(|(_, launch)| submit(launch, &stream))
    }

    fn cuGraphExecDestroy(executable: CUgraphExec) {
        machine().executables.remove(&Handle(executable as usize)).map(drop).ok_or(INVALID_HANDLE)
    }

    fn cuGraphDestroy(graph: GraphId) {
        machine().graphs.remove(&graph.0).map(drop).ok_or(INVALID_HANDLE)
    }
);

/// # Safety
///
/// The pointer must be null, or describe a launch.
unsafe fn read(node: *const CUDA_KERNEL_NODE_PARAMS) -> Result<Launch> {
    // SAFETY: `node` is null or readable.
    let node = unsafe { node.as_ref() }.ok_or(INVALID_VALUE)?;
    let shape = Shape {
        grid: [node.gridDimX, node.gridDimY, node.gridDimZ],
        block: [node.blockDimX, node.blockDimY, node.blockDimZ],
        dynamic_shared_bytes: node.sharedMemBytes,
    };
    // SAFETY: a node's two lists have the same form as `cuLaunchKernel`'s.
    unsafe { describe(&KernelId(Handle(node.func as usize)), shape, node.kernelParams, node.extra) }
}
